"""A fleet in miniature: real Terraform and OpenTofu jobs, through `serve` into OpenSearch, while things break.

It knows what it launched, and every count must match. Linux only.

python -m harness.fleet [--seed 1] [--jobs 48]
"""

import argparse
import csv
import json
import os
import random
import resource
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import urllib3

from harness import opensearch
from harness import terraform as tf
from harness.relay import relay
from harness.servers import eventually
from harness.service import COMMAND, Service
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.tables import ENRICHED

TOOLS = {"terraform": "terraform==1.9.8", "opentofu": "opentofu==1.11.5"}
GOOD, BAD = "3.6.3", "3.7.2"
CONFIGURATIONS = {"ok": tf.HEALTHY, "failed": tf.FAILING, "crashed": tf.PANICKING}
JOBS_AT_ONCE = 3
PREFIX = "fleet"


class Job(NamedTuple):
    repository: str
    tool: str
    version: str
    outcome: str

    @property
    def exit_code(self):
        return int(self.outcome != "ok")


def plan_jobs(count, dice):
    """Half are on the bad version, and three in four of those crash."""
    jobs = []
    for number in range(count):
        version, turn = (GOOD, BAD)[number % 2], number // 2
        outcome = "crashed" if version == BAD and turn % 4 < 3 else dice.choice(["ok", "ok", "failed"])
        jobs.append(Job(f"team-{number}", list(TOOLS)[turn % 2], version, outcome))
    return dice.sample(jobs, count)


class Fleet:
    def __init__(self, folder, cluster, stack):
        self.folder, self.cluster, self.is_cutting = folder, cluster, False
        self.index = ["--opensearch", cluster.url, "--index-prefix", PREFIX]
        tokens = {"TFLOGS_TOKEN": "send", "TFLOGS_CHECK_TOKEN": "ask"}
        self.service = Service(folder, folder / "store", *self.index, environment=tokens)
        self.projects = {
            (tool, version): tf.Project(folder / f"{tool}-{version}", package, {"random": version}, tf.HEALTHY)
            for tool, package in TOOLS.items()
            for version in (GOOD, BAD)
        }
        self.serving = stack.enter_context(ExitStack())
        self.serving.enter_context(self.service.running())
        self.relay = stack.enter_context(relay(self.service.url, lambda: self.is_cutting))
        self.shipping = ["--server", self.relay.url, "--state", folder / "state"]

    def launch(self, job):
        project, place = self.projects[job.tool, job.version], self.folder / job.repository
        place.mkdir()
        (place / "main.tf").write_text(CONFIGURATIONS[job.outcome])
        (place / ".terraform").symlink_to(project.folder / ".terraform")
        shutil.copy(project.folder / ".terraform.lock.hcl", place)
        wrapper = [*COMMAND, "run", *self.shipping, "--label", f"repository={job.repository}", "--"]
        done = subprocess.run(
            [*wrapper, project.binary.name, "apply", "-auto-approve"],
            cwd=place,
            env=project.environment | {"TFLOGS_TOKEN": "send"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == job.exit_code, done.stderr
        assert done.stderr.count("tflogs: warning") <= 1, done.stderr

    @contextmanager
    def server_killed(self):
        assert self.service.process.poll() is None, self.service.log.read_text()
        self.serving.close()
        yield
        self.serving.enter_context(self.service.running())

    @contextmanager
    def opensearch_stopped(self):
        self.cluster.stop()
        yield
        self.cluster.start()

    def opensearch_frozen(self):
        return self.cluster.frozen()

    @contextmanager
    def connections_cut(self):
        self.is_cutting = True
        yield
        self.is_cutting = False

    @contextmanager
    def disk_full(self):
        """For the server alone: each of its writes to a file fails."""
        pid = self.service.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)

    def work(self, jobs, faults, dice):
        """The jobs go in turns. Each turn meets one fault, which begins and ends at a random moment."""
        with ThreadPoolExecutor(JOBS_AT_ONCE) as pool:
            for number, name in enumerate(faults):
                turn = [pool.submit(self.launch, job) for job in jobs[number :: len(faults)]]
                time.sleep(dice.uniform(0, 3))
                with getattr(self, name)():
                    time.sleep(dice.uniform(1, 6))
                for job in turn:
                    job.result()
        self.tflogs("collect", "--once", *self.shipping, token="send")

    def tflogs(self, *arguments, token=""):
        environment = os.environ | {"TFLOGS_TOKEN": token, "TFLOGS_STORE": str(self.service.store)}
        return subprocess.run([*COMMAND, *arguments], env=environment, check=True, stdout=subprocess.PIPE).stdout

    def rows(self, *arguments, token=""):
        return json.loads(self.tflogs(*arguments, "--format", "json", token=token))

    def query(self, sql):
        return [tuple(row.values()) for row in Database(DeltaStore.existing(self.service.store)).read(sql).to_pylist()]

    def indexed(self):
        urls = {table.name: f"{self.cluster.url}/{PREFIX}-{table.name}*/_count" for table in ENRICHED}
        return {name: urllib3.request("GET", url).json().get("count") for name, url in urls.items()}

    def settle(self):
        """The server catches up by itself. Return the number of rows in each table."""
        eventually(self.service.is_level, 300, "an empty inbox")
        stored = {table.name: self.query(f"select count(*) from {table.name}")[0][0] for table in ENRICHED}
        eventually(lambda: self.indexed() == stored, 300, f"OpenSearch having {stored}")
        return stored


def expect(what, found, wanted):
    assert found == wanted, f"{what}: found {found}, wanted {wanted}"


def compare(fleet, jobs):
    runs, crashes = Counter(job.version for job in jobs), sum(job.outcome == "crashed" for job in jobs)
    rates = [(GOOD, runs[GOOD], 0), (BAD, runs[BAD], crashes)]
    sql = """
        select repository, runs.tool, provider_version, outcome, exit_code
        from runs left join provider_runs using (run_id) order by repository
    """
    expect("runs", fleet.query(sql), sorted((*job, job.exit_code) for job in jobs))
    lines = "select count(*) from events where stream = 'log' group by source_id, line having count(*) > 1"
    expect("repeated lines", fleet.query(lines), [])
    found = sorted((row["provider_version"], row["runs"], row["crashed_runs"]) for row in fleet.rows("rates"))
    expect("rates", found, rates)
    expect("crashes", [row["runs"] for row in fleet.rows("crashes")], [crashes])
    expect(
        "regressions",
        [(row["provider_version"], row["baseline_version"]) for row in fleet.rows("regressions")],
        [(BAD, GOOD)],
    )
    locks = [project.folder / ".terraform.lock.hcl" for project in fleet.projects.values()]
    warnings = fleet.rows("check", *locks, "--server", fleet.service.url, token="ask")
    expect("check", [(row["provider_version"], row["crashed_runs"]) for row in warnings], [(BAD, crashes)] * len(TOOLS))
    fleet.tflogs("dashboards", "check", *fleet.index)
    fleet.tflogs("verify", *fleet.index)
    expect("report", reported_rates(fleet), rates)


def reported_rates(fleet):
    """Over two weeks, if the fleet ran through a Sunday's midnight."""
    runs, crashed = Counter(), Counter()
    for (week,) in fleet.query("select distinct strftime(seen_at, '%G-W%V') from runs"):
        fleet.tflogs("report", "--week", week, "--out", fleet.folder / week)
        for row in csv.DictReader((fleet.folder / week / "rates.csv").read_text("utf-8-sig").splitlines()):
            runs[row["provider_version"]] += int(row["runs"])
            crashed[row["provider_version"]] += int(row["crashed_runs"])
    return [(version, runs[version], crashed[version]) for version in sorted(runs)]


def run(folder, cluster, seed, count, faults):
    dice = random.Random(seed)
    jobs = plan_jobs(count, dice)
    with ExitStack() as stack:
        fleet = Fleet(folder, cluster, stack)
        fleet.work(jobs, dice.sample(faults, len(faults)), dice)
        stored = fleet.settle()
        compare(fleet, jobs)
        fleet.service.stop()
    return stored


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=48, help="a regression takes at least 14")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this empty folder, and leave it as it is")
    options = parser.parse_args()
    faults = ["server_killed", "connections_cut", "disk_full"] * 2 + ["opensearch_stopped", "opensearch_frozen"]
    with tempfile.TemporaryDirectory() as scratch, opensearch.server() as cluster:
        stored = run(options.keep or Path(scratch), cluster, options.seed, options.jobs, faults)
    print(f"seed {options.seed}: every count matches:", ", ".join(f"{rows:,} {name}" for name, rows in stored.items()))


if __name__ == "__main__":
    main()
