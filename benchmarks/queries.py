"""Times the reading commands, as whole processes, on a made-up store: python -m benchmarks.queries [FOLDER]

The store takes a few minutes and 500 MB to build, and is kept for the next call. Exit status 1 means that a bound was
missed.
"""

import argparse
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

import tflogs
from harness.synthetic import Run, store_runs
from tflogs.tables import EVENTS

START = datetime(2026, 1, 5, tzinfo=UTC)
DAYS, STACKS, PROVIDERS, EVENTS_A_RUN = 182, 5000, 20, 2000


def made_up_run(rng, day):
    """Each stack has two providers, and takes up their releases and the core's after a delay of its own."""
    stack = rng.randrange(STACKS)
    minor = max(day - stack % 21, 0) // 14
    first = stack % PROVIDERS
    crash = f"bug{rng.randrange(5)}" if rng.random() < 0.01 else None
    if (first, minor) == (3, 11) and rng.random() < 0.1:
        crash = "regressed"
    error_class = rng.choice(["auth", "timeout", "conflict"]) if rng.random() < 0.08 else None
    return Run(
        START + timedelta(days=day + rng.random() * 0.99),
        {f"cloud{first}": f"5.{minor}.0", "random": f"3.{minor // 4}.0"},
        crash,
        {"repository": f"acme/repository-{stack // 10}", "stack": f"stacks/{stack}"},
        rng.choice(["plan", "plan", "apply"]),
        error_class=error_class,
        error=error_class and f"{error_class} {int(rng.expovariate(0.5))}",
        seconds=(20 + stack % 200) * rng.lognormvariate(0, 0.25),
        tool_version=f"1.{9 + max(day - stack % 45, 0) // 60}.0",
        resources={f"acme_box.b{number}": rng.expovariate(0.1) for number in range(3)},
    )


def build(store, runs, events):
    """The runs of the last days have events, as after `prune`."""
    rng = random.Random(1)
    messages = pa.array(f'vertex "acme_box.b{rng.getrandbits(40):x}": visit complete {"." * 60}' for _ in range(99_999))
    daily = runs // DAYS + 1
    days_with_events = -(-events // EVENTS_A_RUN // daily)
    runs_left, events_left = runs, events

    def events_of(run, source_id):
        nonlocal events_left
        if (run.at - START).days < DAYS - days_with_events - 1 or events_left <= 0:
            return []
        events_left -= EVENTS_A_RUN
        same = {"run_id": f"{source_id}-1", "source_id": source_id, "seen_at": run.at, "time": run.at, "level": "TRACE"}
        columns = {one.name: pa.repeat(pa.scalar(same.get(one.name), one.type), EVENTS_A_RUN) for one in EVENTS.schema}
        numbers, text = np.arange(EVENTS_A_RUN), messages.slice(rng.randrange(90_000), EVENTS_A_RUN)
        return [pa.table(columns | {"seq": numbers, "line": numbers + 1, "message": text.take(numbers)}, EVENTS.schema)]

    for week in range(0, DAYS, 7):
        days = [day for day in range(week, week + 7) for _ in range(daily)][:runs_left]
        runs_left -= len(days)
        store_runs(store, (made_up_run(rng, day) for day in days), lambda: f"{rng.getrandbits(64):016x}", events_of)


def measure(command, repeats):
    """The median seconds on the clock, and of the processor."""
    samples = []
    for _ in range(repeats):
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        took, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        samples.append((took, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime))
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(tempfile.gettempdir(), "tflogs-queries"))
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=50_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    location = arguments.folder / f"store-{arguments.runs}-{arguments.events}"
    if not location.exists():
        unfinished = location.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        build(unfinished, arguments.runs, arguments.events)
        unfinished.rename(location)
    store = tflogs.Store(location)
    runs, events, run_id = store.sql(
        "select (select count(*) from runs), count(*), arg_max(run_id, seen_at) from events"
    ).iloc[0]
    print(f"{runs:,} runs, {events:,} events; regressions: {store.regressions()['provider_version'].tolist()}")
    commands = [
        ("start-up (sql 'select 1')", None, ["sql", "select 1"]),
        ("rates", 2, ["rates"]),
        ("advisories", 3, ["advisories"]),
        ("regressions", 3, ["regressions"]),
        ("report", 15, ["report", "--week", "2026-W26", "--out", arguments.folder / "report"]),
        ("one run's events (sql)", 1, ["sql", f"select * from events where run_id = '{run_id}'", "--format", "json"]),
        ("explain RUN_ID", None, ["explain", run_id]),
    ]
    missed = False
    for name, bound, command in commands:
        wall, processor = measure([sys.executable, "-m", "tflogs", *command, "--store", location], arguments.repeats)
        print(
            f"{name:28} {wall:6.2f} s, {processor:6.2f} s of processor" + f"; bound {bound} s" * bool(bound), flush=True
        )
        missed |= bool(bound) and wall >= bound
    started = time.perf_counter()
    count = len(store.events(run_id))
    print(f"{'Store.events, in process':28} {time.perf_counter() - started:6.2f} s for {count:,} events")
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
