"""The unit costs from which a fleet is sized, on Linux: python -m benchmarks.sizing [LOG]

Without a LOG, it records a DEBUG log of an apply with real Terraform.
"""

import argparse
import subprocess
import tempfile
import time
import uuid
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.compaction import tflogs
from harness.terraform import Project
from tflogs.load.consumer import InboxConsumer
from tflogs.load.intake import Intake
from tflogs.maintenance.compact import compact
from tflogs.maintenance.reprocess import reprocess
from tflogs.maintenance.sweep import sweep
from tflogs.maintenance.text import Cleaning
from tflogs.redact.policy import Policy
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Period
from tflogs.tables import TABLES
from tflogs.wire.prefix_hashes import PrefixHasher
from tflogs.wire.protocol import Chunk, Header, Process

RESOURCES = 'resource "random_pet" "name" { count = 100 }\n'
RUNS, CHUNKS = 40, 10


def record(folder):
    project = Project(folder, "terraform==1.9.8", {"random": "3.7.2"}, RESOURCES)
    environment = project.environment | {"TF_LOG": "DEBUG", "TF_LOG_PATH": str(folder / "apply.log")}
    subprocess.run(
        [project.binary, "apply", "-auto-approve"], cwd=folder, env=environment, check=True, capture_output=True
    )
    return folder / "apply.log"


def stored_size(log, store):
    """Of one log alone, since copies would pack too well; without the footers, which many logs share."""
    tflogs("ingest", log, "--store", store)
    print(f"a run: {log.stat().st_size / 1e3:,.0f} kB of text")
    print(f"  raw: {sum(path.stat().st_size for path in store.glob('raw/*/*')) / 1e3:.1f} kB")
    for name in TABLES:
        files = {path: pq.read_metadata(path) for path in store.glob(f"{name}/day=*/*")}
        size = sum(path.stat().st_size - metadata.serialized_size for path, metadata in files.items())
        print(f"  {name}: {sum(one.num_rows for one in files.values()):,} rows, {size / 1e3:.1f} kB")


def chunks(text):
    lines, hasher, source_id = text.splitlines(keepends=True), PrefixHasher(), uuid.uuid4().hex
    for number in range(CHUNKS):
        hasher.update(part := b"".join(lines[len(lines) * number // CHUNKS : len(lines) * (number + 1) // CHUNKS]))
        last = number == CHUNKS - 1
        yield Chunk(Header(source_id, number, "job.log", hasher.size, hasher.marks, last=last, process=Process()), part)


def cpu_costs(log, store):
    folder = DeltaStore.existing_or_new(store)
    consumer, intake = InboxConsumer(folder), Intake(folder, Policy())
    turns = list(zip(*(chunks(b"job %d\n" % number + log.read_bytes()) for number in range(RUNS)), strict=True))

    def receive():
        for turn in turns:
            for chunk in turn:
                intake.accept(chunk)
            consumer.drain()

    for name, work in {
        f"receiving, {RUNS} at once in {CHUNKS} chunks each": receive,
        "compact": lambda: compact(folder) + sweep(folder, timedelta(0)),
        "reprocess, if nothing changes": lambda: reprocess(folder, Cleaning(Policy()), Period()),
        "reprocess, if all changes": lambda: reprocess(folder, Cleaning(Policy(patterns=("^job",))), Period()),
    }.items():
        began = time.process_time()
        work()
        print(f"{name}: {(time.process_time() - began) * 1000 / RUNS:.0f} CPU ms a run", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", nargs="?", type=Path)
    given = parser.parse_args().log
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        log = given or record(scratch / "project")
        stored_size(log, scratch / "one")
        cpu_costs(log, scratch / "many")


if __name__ == "__main__":
    main()
