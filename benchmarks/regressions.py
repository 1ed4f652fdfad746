"""How often `regressions` is wrong on simulated fleets: python -m benchmarks.regressions

Each fleet goes through the product's own SQL and statistics. Exit status 1 means that a bound was missed.
"""

import argparse
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.synthetic import Run, write_loose
from tflogs.analysis.regressions.evidence import Evidence
from tflogs.analysis.regressions.findings import regressions
from tflogs.analysis.triage import Triage
from tflogs.store.query import LooseTables, Period

START = datetime(2026, 3, 2, tzinfo=UTC)
RUNS_A_VERSION, VERSIONS, REPOSITORIES, STACKS = 200, 3, 10, 4
BASE_RATES = {"alpha": 0.01, "beta": 0.01, "gamma": 0.02, "delta": 0.05}
PLANTED = ("alpha", "1.2.0")
LABELS = {"repository and stack": ("repository", "stack"), "repository": ("repository",), "none": ()}
MOST_FALSE_ALARMS, LEAST_POWER = 0.05, 0.9


def fleet(rng, keys, planted):
    """Each version is in use for two weeks. In every fleet, one pipeline crashes on up to 50 retries."""

    def labels():
        place = {"repository": f"r{rng.randrange(REPOSITORIES)}", "stack": f"s{rng.randrange(STACKS)}"}
        return {key: place[key] for key in keys}

    def some_time(minor):
        return START + timedelta(weeks=2 * (minor + rng.random()))

    for provider, base in BASE_RATES.items():
        for minor in range(VERSIONS):
            version = f"1.{minor}.0"
            rate = 0.1 if planted and (provider, version) == PLANTED else base
            for _ in range(RUNS_A_VERSION):
                yield Run(some_time(minor), {provider: version}, "bug" if rng.random() < rate else None, labels())
    provider, minor, place = rng.choice(list(BASE_RATES)), rng.randrange(VERSIONS), labels()
    began = some_time(minor)
    for attempt in range(rng.randint(2, 50)):
        yield Run(began + timedelta(minutes=3 * attempt), {provider: f"1.{minor}.0"}, "stuck", place)


def findings(runs):
    with TemporaryDirectory() as scratch:
        write_loose(Path(scratch), runs)
        found = regressions(Evidence(LooseTables(Path(scratch)), Period()), Triage())
    return {(row["provider"], row["provider_version"]) for row in found}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=1000)
    parser.add_argument("--labels", choices=LABELS, action="append", help="default: each in turn")
    arguments = parser.parse_args()
    seeds, holds = range(arguments.fleets), True
    for name in arguments.labels or LABELS:
        alarms = sum(bool(findings(fleet(random.Random(f"flat {seed}"), LABELS[name], False))) for seed in seeds)
        found = sum(PLANTED in findings(fleet(random.Random(f"rise {seed}"), LABELS[name], True)) for seed in seeds)
        print(
            f"labels: {name:21} false alarms {alarms / len(seeds):.1%}, rises found {found / len(seeds):.1%}",
            flush=True,
        )
        holds &= alarms <= MOST_FALSE_ALARMS * len(seeds) and found >= LEAST_POWER * len(seeds)
    raise SystemExit(not holds)


if __name__ == "__main__":
    main()
