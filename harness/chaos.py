"""Kills a collector and its server at random moments while logs are written and rotated, and compares with `ingest`.

Each log holds a private key and an HTTP body, and its writer pauses inside both.

python -m harness.chaos [--kills 50] [--seed 1]
"""

import argparse
import gzip
import itertools
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from harness.relay import relay
from harness.servers import answers, eventually
from harness.service import COMMAND, Service
from tflogs.agent.spool import Spool
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.tables import ENRICHED
from tflogs.wire.zstd import zstd

EXAMPLES = Path(__file__).parent.parent / "examples" / "logs"
WRITERS = 3
SECRET = b"Planted0Secret"
KEY = b"-----BEGIN PRIVATE KEY-----\n" + (SECRET + b"\n") * 9 + b"-----END PRIVATE KEY-----\n"
BODY = b"HTTP/1.1 200 OK\nContent-Type: text/plain\n\n" + (SECRET + b"\n") * 9


class Result(NamedTuple):
    found: dict[str, Counter]
    wanted: dict[str, Counter]
    # For the spool, the traffic and the store: all the text that was seen there.
    texts: dict[str, bytes]


def comparable(store):
    """Every row of every table, without the ids, paths and times of receipt that depend on the way in."""
    database = Database(DeltaStore.existing(store))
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


def write_logs(path, dice, minutes):
    """Appends one piece at each step. Between logs, and now and then inside one, the file is rotated."""
    examples = [path.read_bytes() for path in sorted(EXAMPLES.glob("*.log")) if path.stat().st_size > 8000]
    examples += [gzip.decompress(path.read_bytes()) for path in sorted(EXAMPLES.glob("*json.log.gz"))]
    generations = itertools.count()
    while True:
        # Another minute makes it another run.
        log = re.sub(rb"T\d\d:\d\d:", b"T%02d:%02d:" % divmod(next(minutes) % 1440, 60), dice.choice(examples))
        first, second, rest = (line + b"\n" for line in log.rstrip(b"\n").split(b"\n", 2))
        head, in_key, in_body = first + KEY + second + BODY, len(first), len(first + KEY + second)
        log = head + rest
        cuts = [in_key + dice.randrange(len(KEY)), in_body + dice.randrange(len(BODY))]
        cuts += sorted(dice.sample(range(len(head) + 2000, len(log) - 4000), 2))
        for start, end in itertools.pairwise([0, *cuts, len(log)]):
            with path.open("ab") as file:
                file.write(log[start:end])
            yield end == len(log)
            if end == len(log) or (end == cuts[2] and dice.random() < 0.2):
                rotate(path, f"{path}.{next(generations)}", dice)


def rotate(path, new_name, dice):
    how = dice.choice(["not at all", "rename", "copy"])
    if how == "rename":
        path.rename(new_name)
    elif how == "copy":
        shutil.copy(path, new_name)
        time.sleep(dice.uniform(0, 0.1))
        os.truncate(path, 0)


def spooled(state):
    with closing(Spool(state)) as spool:
        return b"".join(zstd.decompress(body) for key in spool.waiting() if (body := spool.body(*key)))


def kill_again_and_again(commands, kills, dice, write, is_at_work, after_kill, output):
    processes = [subprocess.Popen(command, stderr=output) for command in commands]
    try:
        for _kill in range(kills):
            victim, lets_start, seconds = dice.randrange(2), dice.random() < 0.8, dice.uniform(0, 3.5)
            given_up_at = time.monotonic() + 120
            while lets_start and not is_at_work() and time.monotonic() < given_up_at:
                write()
                time.sleep(0.5)
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                write()
            assert processes[victim].poll() is None, Path(output.name).read_text()
            processes[victim].kill()
            processes[victim].wait()
            after_kill()
            processes[victim] = subprocess.Popen(commands[victim], stderr=output)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def run(folder, seed, kills):
    logs, state, service = folder / "logs", folder / "state", Service(folder, folder / "store")
    logs.mkdir()
    dice, minutes, spools, sent = random.Random(f"writers {seed}"), itertools.count(), [], 0
    writers = [write_logs(logs / f"job-{index}.log", dice, minutes) for index in range(WRITERS)]

    def write():
        next(dice.choice(writers))
        time.sleep(dice.uniform(0, 0.3))

    def after_kill():
        nonlocal sent
        spools.append(spooled(state))
        sent = len(tap.bodies)

    with relay(service.url) as tap, (folder / "output").open("ab") as output:
        collect = [*COMMAND, "collect", f"{logs}/*", "--state", state, "--server", tap.url]

        def is_at_work():
            return len(tap.bodies) > sent and answers(f"{service.url}/healthz")

        commands = [collect, service.command]
        kill_again_and_again(commands, kills, random.Random(seed), write, is_at_work, after_kill, output)
        assert "Traceback" not in (said := (folder / "output").read_text()), said
        for writer in writers:
            while not next(writer):
                pass
        with service.running():
            subprocess.run([*collect, "--once"], check=True)
            eventually(service.is_in_sync, 600, "an empty inbox")
            service.stop()
    subprocess.run([*COMMAND, "ingest", logs, "--store", folder / "expected"], check=True, stdout=subprocess.DEVNULL)
    found = comparable(service.store)
    stored = b"".join(zstd.decompress(path.read_bytes()) for path in service.store.rglob("*.zst"))
    texts = {
        "spool": b"".join(spools),
        "traffic": b"".join(map(zstd.decompress, tap.bodies)),
        "store": stored + repr(found).encode(),
    }
    return Result(found, comparable(folder / "expected"), texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this empty folder, and leave it as it is")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found, wanted, texts = run(options.keep or Path(scratch), options.seed, options.kills)
    for name in wanted:
        lost, repeated = (wanted[name] - found[name]).total(), (found[name] - wanted[name]).total()
        print(f"{name}: {wanted[name].total()} rows, {lost} lost, {repeated} too many")
    for place, text in texts.items():
        print(f"{place}: {text.count(b'BEGIN PRIVATE KEY')} keys, {text.count(SECRET)} secrets")
    sys.exit(found != wanted or any(SECRET in text for text in texts.values()))


if __name__ == "__main__":
    main()
