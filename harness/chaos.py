"""Kills a collector and its server at random moments while logs are written and rotated, and compares with `ingest`.

python -m harness.chaos [KILLS [SEED]]
"""

import gzip
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness.service import COMMAND, Service
from tflogs.store.folder import Folder
from tflogs.store.query import Database
from tflogs.tables import ENRICHED

EXAMPLES = Path(__file__).parent.parent / "examples" / "logs"
WRITERS = 3


def comparable(store):
    """Every row of every table, without the ids, paths and times of receipt that depend on the way in."""
    database = Database(Folder.existing(store))
    apart = {"run_id", "source_id", "source", "seen_at"}
    return {
        table.name: Counter(
            map(
                repr,
                database.read(f"from {table.name}")
                .select([name for name in table.schema.names if name not in apart])
                .to_pylist(),
            )
        )
        for table in ENRICHED
    }


def write_logs(path, dice):
    """Appends one piece at each step. Between logs, and now and then inside one, the file is rotated."""
    examples = [one for one in sorted(EXAMPLES.iterdir()) if "no-log" not in one.name and "0.12" not in one.name]
    for generation in range(10**6):
        example = dice.choice(examples)
        log = gzip.decompress(example.read_bytes()) if example.suffix == ".gz" else example.read_bytes()
        # Another year makes it another run.
        log = log.replace(b"2026-", b"%d-" % dice.randrange(1980, 2200))
        cuts = sorted(dice.sample(range(500, len(log) - 2000), 4))
        for start, end in zip([0, *cuts], [*cuts, len(log)], strict=True):
            with path.open("ab") as file:
                file.write(log[start:end])
            yield end == len(log)
        rotation = dice.choice(["none", "rename", "copy"])
        if rotation == "rename":
            path.rename(f"{path}.{generation}")
        elif rotation == "copy":
            shutil.copy(path, f"{path}.{generation}")
            time.sleep(dice.uniform(0, 0.1))
            os.truncate(path, 0)


def run(folder, seed, kills):
    """Return the tables that were shipped, and those that `ingest` makes of the files."""
    dice, logs = random.Random(seed), folder / "logs"
    logs.mkdir()
    service = Service(folder, folder / "store")
    collect = [*COMMAND, "collect", f"{logs}/*", "--state", folder / "state", "--server", service.url]
    writers = [write_logs(logs / f"job-{index}.log", dice) for index in range(WRITERS)]
    with service.log.open("ab") as output:
        commands = [collect, service.command]
        processes = [subprocess.Popen(command, stderr=output) for command in commands]
        try:
            for _kill in range(kills):
                deadline = time.monotonic() + dice.uniform(0.2, 3)
                while time.monotonic() < deadline:
                    next(dice.choice(writers))
                    time.sleep(dice.uniform(0, 0.2))
                victim = dice.randrange(2)
                assert processes[victim].poll() is None, service.log.read_text()
                processes[victim].kill()
                processes[victim].wait()
                processes[victim] = subprocess.Popen(commands[victim], stderr=output)
        finally:
            for process in processes:
                process.kill()
                process.wait()
    assert "Traceback" not in service.log.read_text(), service.log.read_text()
    for writer in writers:
        while not next(writer):
            pass
    with service.running():
        subprocess.run([*collect, "--once"], check=True)
        service.stop()
    subprocess.run([*COMMAND, "ingest", logs, "--store", folder / "expected"], check=True, stdout=subprocess.DEVNULL)
    return comparable(folder / "store"), comparable(folder / "expected")


if __name__ == "__main__":
    kills, seed = [*map(int, sys.argv[1:]), *(50, 1)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        found, wanted = run(Path(scratch), seed, kills)
    for name in wanted:
        lost, repeated = (wanted[name] - found[name]).total(), (found[name] - wanted[name]).total()
        print(f"{name}: {wanted[name].total()} rows, {lost} lost, {repeated} too many")
    sys.exit(found != wanted)
