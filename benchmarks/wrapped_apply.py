"""What `tflogs run` adds to a real apply of 300 resources, in time and in storage: python -m benchmarks.wrapped_apply

It fails if the job takes both 5% and 0.5 s longer, or if the store grows by 1.5 times what a log at DEBUG takes.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import terraform as tf
from harness.service import COMMAND, Service
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database

RESOURCES = 300
CONFIGURATION = "".join(
    f'resource "random_id" "id{number}" {{ byte_length = 4 }}\n'
    f'resource "random_pet" "pet{number}" {{ prefix = random_id.id{number}.hex }}\n'
    for number in range(RESOURCES // 2)
)
APPLY = ["terraform", "apply", "-auto-approve"]
MAX_SHARE, MAX_SECONDS, MAX_GROWTH = 0.05, 0.5, 1.5


def apply(project, wrapper, **variables):
    """Creates all resources anew. Returns the wall time, and the CPU time of the whole job."""
    (project.folder / "terraform.tfstate").unlink(missing_ok=True)
    started, cpu = time.monotonic(), children_cpu()
    environment = project.environment | variables
    done = subprocess.run([*wrapper, *APPLY], cwd=project.folder, env=environment, check=True, capture_output=True)
    assert not done.stderr, done.stderr
    assert f"{RESOURCES} added".encode() in done.stdout
    return time.monotonic() - started, children_cpu() - cpu


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_time(project, scratch, rounds):
    """Returns whether the added time is within its bound. The two sides take turns at going first.

    A machine's speed drifts by more than `run` costs, so each round's two applies are compared with each other.
    """
    service = Service(scratch, scratch / "served")
    service.command = ["chrt", "--idle", "0", *service.command]  # a real server takes no CPU from the job
    with service.running():
        sides = {"alone": [], "under run": [*COMMAND, "run", "--server", service.url, "--"]}
        times = {name: [] for name in sides}
        for number in range(rounds):
            for name in sorted(sides, reverse=bool(number % 2)):
                times[name].append(apply(project, sides[name]))
    for name, pairs in times.items():
        walls, cpus = zip(*pairs, strict=True)
        spread = f"{min(walls):.2f} to {max(walls):.2f}"
        print(f"{name}: {statistics.median(walls):.2f} s ({spread}), {statistics.median(cpus):.2f} s of CPU")
    alone = statistics.median(wall for wall, _cpu in times["alone"])
    differences = [wrapped - plain for (plain, _), (wrapped, _) in zip(*times.values(), strict=True)]
    low, added, high = statistics.quantiles(differences)
    print(f"run adds {added:.2f} s, or {added / alone:.1%}; half of the rounds lie between {low:.2f} and {high:.2f} s")
    return added < max(MAX_SHARE * alone, MAX_SECONDS)


def growth(project, store, command, **variables):
    """Returns the bytes that a second apply adds to a store, in which the first has made the tables."""
    sizes = []
    for _apply in range(2):
        apply(project, [*command, "run", "--store", store, "--"], **variables)
        sizes.append(sum(path.stat().st_size for path in store.rglob("*") if path.is_file()))
    return sizes[1] - sizes[0]


def measure_storage(project, scratch, baseline):
    """Returns whether the store's growth is within its bound."""
    default = growth(project, scratch / "default", COMMAND)
    other = {"PYTHONPATH": str(baseline.absolute() / "pipeline")} if baseline else {}
    debug = growth(project, scratch / "debug", [sys.executable, "-m", "tflogs"], TF_LOG="DEBUG", **other)
    query = "select count(duration_ms) as timed from spans where kind = 'resource' and phase = 'apply'"
    [row] = Database(DeltaStore.existing_or_new(str(scratch / "default"))).read(query).to_pylist()
    assert row["timed"] == 2 * RESOURCES, row
    print(
        f"an apply takes {default / 1e3:.0f} kB by default, {debug / 1e3:.0f} kB at DEBUG: {default / debug:.2f} times"
    )
    return default < MAX_GROWTH * debug


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["time", "storage"])
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--baseline", type=Path, help="another checkout of tflogs, which stores the log at DEBUG")
    options, results = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        project = tf.Project(scratch / "project", "terraform==1.9.8", {"random": "3.7.2"}, CONFIGURATION)
        print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        if options.only != "storage":
            results.append(measure_time(project, scratch, options.rounds))
        if options.only != "time":
            results.append(measure_storage(project, scratch, options.baseline))
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
