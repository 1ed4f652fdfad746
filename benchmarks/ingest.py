"""What `tflogs ingest` costs, on Linux: python -m benchmarks.ingest [--only PART] [LOG...]

Without LOGs, it records a TRACE log with real Terraform, as text and as JSON. A name with `json` in it is a JSON log.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.shapes import SHAPES

COMMAND = Path(sys.executable).with_name("tflogs")
SMALL_LOGS = Path(__file__).parent.parent / "examples" / "logs"
ROUNDS, ROUNDS_FOR_RATIOS, SMALL_COUNT = 3, 9, 5000
MEGABYTES_FOR_SPEED, MEGABYTES_FOR_CORES = 400, (400, 1600)
RESOURCES = """
resource "random_pet" "name" { count = 300 }
resource "random_integer" "port" {
  count   = 300
  min     = 1
  max     = 9999
  keepers = { name = random_pet.name[count.index].id }
}
"""
# The least that a person with SQL would do: cut each line's header off, and write Parquet.
DUCKDB = r"""
import sys, duckdb
duckdb.execute("set threads = 1")
duckdb.execute('''
    copy (
        from (
            from read_csv($logs, columns = {'text': 'varchar'}, delim = chr(1), quote = '', auto_detect = false,
                          max_line_size = 4000000)
            select text, regexp_extract(text, '^((\\d\\S+) \\[(\\w+)\\] +(?:([\\w.-]+): )?)', ['all', 't', 'l', 'm']) h
        )
        select try_cast(h.t as timestamp), h.l, h.m, text[len(h."all") + 1:]
    ) to 'split.parquet' (compression zstd)
''', {"logs": sys.argv[1:]})
"""


class Cost(NamedTuple):
    cpu: float  # seconds, with those of its workers
    wall: float
    megabytes: float  # the peak of the largest process


def cost(*command):
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
    assert not status, command[:3]
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss / 1024)


def ingest(*arguments):
    shutil.rmtree("store", ignore_errors=True)
    return cost(COMMAND, "ingest", *arguments, "--store", "store")


def medians(*measures, count=ROUNDS):
    """They take turns, so that a busy moment costs each the same."""
    rounds = [[measure() for measure in measures] for _round in range(count)]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def megabytes(paths):
    return sum(path.stat().st_size for path in paths) / 1e6


def copies(logs, count, folder):
    """Each under another year, so that none is a duplicate."""
    Path(folder).mkdir(exist_ok=True)
    paths = []
    for number, log in ((number, log) for number in range(count) for log in logs):
        paths.append(Path(folder, f"{number}-{log.name}"))
        with log.open("rb") as lines, paths[-1].open("wb") as copy:
            year = re.search(rb"(\d{4})-\d\d-\d\dT", lines.peek(4096))[1]
            while part := b"".join(lines.readlines(1 << 20)):
                copy.write(part.replace(year + b"-", b"%d-" % (2000 + number)))
    return paths


def many(logs, folder, total=MEGABYTES_FOR_SPEED):
    return copies(logs, max(round(total / megabytes(logs)), 2), folder)


def speed(text, json):
    text, json = many(text, "text"), many(json, "json")
    cases = {
        "text": (text, []),
        "JSON": (json, []),
        "text, --jobs 1": (text, ["--jobs", "1"]),
        "JSON, --jobs 1": (json, ["--jobs", "1"]),
    }
    ours = (partial(ingest, *logs, *options) for logs, options in cases.values())
    baseline, *costs = medians(partial(cost, sys.executable, "-c", DUCKDB, *text), *ours, count=ROUNDS_FOR_RATIOS)
    duckdb = megabytes(text) / baseline.cpu
    print(f"DuckDB, splitting text: {duckdb:.0f} MB per CPU second")
    for (name, (logs, _options)), one in zip(cases.items(), costs, strict=True):
        rate = megabytes(logs) / one.cpu
        print(f"{name}: {rate:.0f} MB per CPU second, {rate / duckdb:.2f} times DuckDB, peak {one.megabytes:.0f} MB")


def cores(text, _json):
    for total in MEGABYTES_FOR_CORES:
        logs = many(text, "text", total)
        one, default = medians(partial(ingest, *logs, "--jobs", "1"), partial(ingest, *logs), count=ROUNDS_FOR_RATIOS)
        walls = f"{one.wall:.1f} s in one process, {default.wall:.1f} s by default"
        print(f"{megabytes(logs):.0f} MB: {walls}: {one.wall / default.wall:.2f} times")


def repeated(log, scale):
    for _copy in range(scale // 10):
        with log.open() as lines:
            yield from lines


def memory(text, json):
    for name, shape in ({log.name: partial(repeated, log) for log in (*text, *json)} | SHAPES).items():
        figures = []
        for scale in (10, 100):
            with Path("shape.log").open("w") as log:
                log.writelines(shape(scale))
            one = ingest("shape.log")
            figures.append(f"{megabytes([Path('shape.log')]):.0f} MB in {one.cpu:.1f} s, peak {one.megabytes:.0f} MB")
        print(f"{name}: {figures[0]}; ten times that: {figures[1]}")


def small(_text, _json):
    logs = [path.read_bytes() for path in sorted(SMALL_LOGS.glob("*random*.log"))]
    Path("small").mkdir()
    with Path("joined.log").open("wb") as joined:
        for number in range(SMALL_COUNT):
            log = b"job %d\n" % number + logs[number % len(logs)]
            Path(f"small/{number}.log").write_bytes(log)
            joined.write(log)
    apart, together = medians(lambda: ingest("small"), lambda: ingest("joined.log"))
    print(
        f"{SMALL_COUNT} logs of {megabytes([Path('joined.log')]) / SMALL_COUNT * 1000:.0f} kB: "
        f"{apart.cpu / SMALL_COUNT * 1000:.1f} ms of CPU each, "
        f"{(apart.cpu - together.cpu) / SMALL_COUNT * 1000:.1f} ms more than the same bytes in one file"
    )


def size(text, json):
    zstd = "import sys; from tflogs.wire.zstd import zstd; print(len(zstd.compress(sys.stdin.buffer.read(), 3)))"
    for log in (*text, *json):
        ingest(log)
        with log.open("rb") as file:
            packed = int(subprocess.check_output([sys.executable, "-c", zstd], stdin=file)) / 1e6
        events = megabytes(Path("store/events").glob("*/*.parquet"))
        print(f"{log.name}: events {events:.2f} MB, zstd -3 {packed:.2f} MB: {events / packed:.2f} times")


def start(_text, _json):
    print(f"tflogs --help: {medians(lambda: cost(COMMAND, '--help'))[0].wall:.2f} s")


def record_logs():
    from harness import terraform as tf

    for level in ("TRACE", "JSON"):
        log = Path(f"recorded-{level.lower()}.log").absolute()
        project = tf.Project(log.with_suffix(""), "terraform==1.9.8", {"random": "3.7.2"}, RESOURCES)
        environment = project.environment | {"TF_LOG": level, "TF_LOG_PATH": str(log)}
        command = [project.binary, "apply", "-auto-approve"]
        subprocess.run(command, cwd=project.folder, env=environment, check=True, capture_output=True)
        yield log


PARTS = {part.__name__: part for part in (speed, cores, memory, small, size, start)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", metavar="LOG", type=lambda path: Path(path).absolute())
    parser.add_argument("--only", choices=PARTS, action="append")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        logs = arguments.logs or list(record_logs())
        for name in arguments.only or PARTS:
            PARTS[name]([log for log in logs if "json" not in log.name], [log for log in logs if "json" in log.name])


if __name__ == "__main__":
    main()
