"""Runs the fleet and its checks."""

import argparse
import random
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import fleet, opensearch
from harness.fleet.checks import check_all
from harness.fleet.driver import Fleet
from harness.fleet.story import plan_jobs


def run(folder, cluster, seed, repositories, faults):
    """Returns the number of rows in each table."""
    dice = random.Random(seed)
    jobs = plan_jobs(repositories, dice)
    with ExitStack() as stack:
        running = Fleet(folder, cluster, stack)
        running.work(jobs, dice.sample(faults, len(faults)), dice)
        stored = running.settle()
        check_all(running, jobs)
        running.service.stop()
    return stored


def main():
    parser = argparse.ArgumentParser(description=fleet.__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repositories", type=int, default=8, help="at least 4; each runs six jobs")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this empty folder, and leave it as it is")
    options = parser.parse_args()
    faults = ["server_killed", "connections_cut", "disk_full"] * 2 + ["opensearch_stopped", "opensearch_frozen"]
    with tempfile.TemporaryDirectory() as scratch, opensearch.server() as cluster:
        stored = run(options.keep or Path(scratch), cluster, options.seed, options.repositories, faults)
    print(f"seed {options.seed}: every count matches:", ", ".join(f"{rows:,} {name}" for name, rows in stored.items()))


if __name__ == "__main__":
    main()
