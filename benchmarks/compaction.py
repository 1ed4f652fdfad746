"""`rates` after many small commits and one `compact`, and a commit to an old store: python -m benchmarks.compaction"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness.synthetic import Run
from tflogs.load.consumer import InboxConsumer
from tflogs.load.intake import Intake
from tflogs.maintenance.compact import compact
from tflogs.redact.policy import Policy
from tflogs.store.catalog import Catalog
from tflogs.store.delta import DeltaStore
from tflogs.store.sources import Shipment, StoredSource
from tflogs.store.staged_write import StagedWrite
from tflogs.tables import TABLES
from tflogs.wire.prefix_hashes import PrefixHasher
from tflogs.wire.protocol import Chunk, Header, Process

EXAMPLES = Path(__file__).parent.parent / "examples" / "logs"
TEXTS = [(EXAMPLES / f"{name}-random-3.1.0{end}.log").read_bytes() for name, end in (("crashed", ""), ("ok", "-1"))]
ROUNDS = 7


def tflogs(*arguments):
    """Returns its result, its CPU seconds and its seconds on the clock, start-up included."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "tflogs", *map(str, arguments), "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        result, usage = json.loads(process.stdout.read()), os.wait4(process.pid, 0)[2]
    return result, usage.ru_utime + usage.ru_stime, time.perf_counter() - began


def log(number):
    return b"job %d\n" % number + TEXTS[bool(number % 20)]


class Server:
    """Commits one log at a time, as `tflogs serve` does when it has little to do."""

    def __init__(self, store):
        self.folder = DeltaStore.existing_or_new(store)
        self._consumer, self._numbers = InboxConsumer(self.folder), itertools.count()

    def commit(self):
        """Returns the CPU seconds."""
        hasher, text = PrefixHasher(), log(next(self._numbers))
        hasher.update(text)
        header = Header(uuid.uuid4().hex, 0, "job.log", hasher.size, hasher.marks, last=True)
        Intake(self.folder, Policy()).accept(Chunk(header, text))
        began = time.process_time()
        assert self._consumer.step(lambda _source_id: True)
        return time.process_time() - began


def small_commits(scratch, count):
    (scratch / "logs").mkdir()
    for number in range(count):
        (scratch / "logs" / f"{number}.log").write_bytes(log(number))
    at_once, piecemeal = scratch / "at once", scratch / "piecemeal"
    tflogs("ingest", scratch / "logs", "--store", at_once, "--jobs", 1)
    server = Server(piecemeal)
    costs = [server.commit() for _ in range(count)]
    first, last = (statistics.fmean(part) * 1000 for part in (costs[10:110], costs[-100:]))
    print(f"a commit, with no compaction: {first:.0f} CPU ms at first, {last:.0f} after {count:,}")
    compare(f"after {count:,} commits", piecemeal, at_once)
    [counts], seconds, _clock = tflogs("compact", "--store", piecemeal)
    print(f"compact: {counts['merged']:,} files into {counts['written']}, {seconds:.1f} CPU s")
    compare("after one compact", piecemeal, at_once)


def compare(name, store, at_once):
    rounds = [[tflogs("rates", "--store", one) for one in (store, at_once)] for _ in range(ROUNDS)]
    assert all(ours[0] == theirs[0] != [] for ours, theirs in rounds)
    for column, unit in ((1, "CPU s"), (2, "s")):
        ours, theirs = (statistics.median(one[side][column] for one in rounds) for side in (0, 1))
        print(f"rates {name}: {ours:.2f} {unit}; written at once: {theirs:.2f}; ratio {ours / theirs:.2f}", flush=True)


def shipped_source(dice, source_id, seen_at):
    """With as much in it that cannot be compressed as `tflogs run` sends from a CI job."""
    repository, pipeline, size = f"acme/service-{dice.randrange(500)}", dice.randrange(10**10), dice.randrange(1 << 20)
    labels = {
        "ci_system": "github_actions",
        "repository": repository,
        "commit": dice.randbytes(20).hex(),
        "branch": f"change-{dice.randrange(10**5)}",
        "pipeline": str(pipeline),
        "job": "apply",
        "attempt": "1",
        "job_url": f"https://ci.example/{repository}/actions/runs/{pipeline}/attempts/1",
        "runner": f"runner-{dice.randbytes(4).hex()}",
        "stack": f"stacks/{dice.randrange(20)}",
    }
    raw, stderr = (f"raw/2026-01-01/{dice.randbytes(16).hex()}.log.zst" for _ in range(2))
    return StoredSource(
        source_id=source_id,
        source=f"/builds/{repository}/{dice.randbytes(4).hex()}/terraform.log",
        labels=labels,
        size=size,
        marks=[dice.getrandbits(64) - (1 << 63) for _ in range(17)],
        seen_at=seen_at + dice.randrange(1000),
        raw=raw,
        stderr=stderr,
        shipment=Shipment(10, 10, size, 1, size // 200, Process(), finished=True, heard_at=dice.getrandbits(50)),
    )


def write_history(store, days, logs_a_day):
    """As compaction leaves it, up to today."""
    folder, dice = DeltaStore.existing_or_new(store), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        staged, catalog = StagedWrite(Path(scratch)), Catalog(folder)
        for age in reversed(range(days)):
            run = Run(
                datetime.now(UTC) - timedelta(days=age), {"aws": "5.0.0"}, "f", error_class="auth", resources={"a": 1}
            )
            for number in range(logs_a_day):
                source_id, seen_at = dice.randbytes(16).hex(), int(run.at.timestamp() * 1e6)
                source = shipped_source(dice, source_id, seen_at)
                if not number:
                    staged.add_rows(source_id, (), run.rows(source_id))
                    (store / source.raw).parent.mkdir(parents=True, exist_ok=True)
                    (store / source.raw).touch()  # a commit looks for its first raw text
                staged.set_source(source)
            if len(staged.transaction.sources) > 50_000 or not age:  # in parts, to bound the memory
                staged.publish(folder).commit(catalog)
                staged = StagedWrite(Path(scratch))
    for name in TABLES:
        folder.delta(name).create_checkpoint()


def old_store(scratch, days, logs_a_day):
    """A hundred commits are five minutes, after which a server compacts."""
    for name, length in (("new", 1), ("old", days)):
        write_history(scratch / name, length, logs_a_day)
    servers = [Server(scratch / name) for name in ("new", "old")]
    costs = []
    for number in range(120):
        if number % 100 == 19:
            for server in servers:
                compact(server.folder)
        costs.append([server.commit() for server in servers])
    new, old = (statistics.fmean(column[20:]) * 1000 for column in zip(*costs, strict=True))
    print(f"a commit: {new:.0f} CPU ms on the first day, {old:.0f} after {days:,} days of {logs_a_day:,} logs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=2000, help="0 leaves this part out")
    parser.add_argument("--days", type=int, default=1095, help="0 leaves this part out")
    parser.add_argument("--logs-a-day", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.commits:
            small_commits(Path(scratch), options.commits)
        if options.days:
            old_store(Path(scratch), options.days, options.logs_a_day)


if __name__ == "__main__":
    main()
