"""How often `regressions` is wrong on simulated fleets: python -m benchmarks.regressions

The runs go through the product's own SQL and statistics. Exit status 1 means that a bound was missed.
"""

import argparse
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tflogs.analysis.regressions.evidence import Evidence
from tflogs.analysis.regressions.findings import regressions
from tflogs.analysis.triage import Triage
from tflogs.store.query import LooseTables, Period
from tflogs.tables import PROVIDER_RUNS, RUNS

RUNS_A_VERSION, VERSIONS, REPOSITORIES, STACKS = 200, 3, 10, 4
BASE_RATES = np.array([0.01, 0.01, 0.02, 0.05])  # of each provider
RISEN_RATE = 0.1  # of the first provider's last version
MOST_RETRIES = 50
LABELS = {"repository and stack": ("repository", "stack"), "repository": ("repository",), "none": ()}
MOST_FALSE_ALARMS, LEAST_POWER = 0.05, 0.9
_MINUTE = 60_000_000
_FORTNIGHT = 14 * 24 * 60 * _MINUTE


def simulate(rng, fleets, has_rise):
    """Columns of runs. Each version is in use for two weeks, and in every fleet one pipeline crashes on each retry."""

    def placed(fleet, provider, minor):
        return {
            "fleet": fleet,
            "provider": provider,
            "minor": minor,
            "repository": rng.integers(REPOSITORIES, size=len(fleet)),
            "stack": rng.integers(STACKS, size=len(fleet)),
            "seen_at": minor * _FORTNIGHT + rng.integers(_FORTNIGHT, size=len(fleet)),
        }

    runs = placed(*np.indices((fleets, len(BASE_RATES), VERSIONS, RUNS_A_VERSION)).reshape(4, -1)[:3])
    is_risen = has_rise & (runs["provider"] == 0) & (runs["minor"] == VERSIONS - 1)
    runs["crashed"] = rng.random(len(is_risen)) < np.where(is_risen, RISEN_RATE, BASE_RATES[runs["provider"]])

    tries = rng.integers(2, MOST_RETRIES + 1, fleets)
    stuck = placed(np.arange(fleets), rng.integers(len(BASE_RATES), size=fleets), rng.integers(VERSIONS, size=fleets))
    stuck = {name: np.repeat(column, tries) for name, column in stuck.items()}
    stuck["seen_at"] += np.concatenate([np.arange(count) for count in tries]) * 3 * _MINUTE
    stuck["crashed"] = np.full(tries.sum(), True)
    return {name: np.concatenate([runs[name], stuck[name]]) for name in runs}


def write_tables(folder, runs, labels):
    """Fleets share the tables. Each has providers of its own, named by its number, so they do not mix."""
    count = len(runs["fleet"])
    columns = {
        "run_id": np.arange(count),
        "provider": runs["fleet"] * len(BASE_RATES) + runs["provider"],
        "provider_version": runs["minor"],
        "seen_at": runs["seen_at"],
        "crashed": runs["crashed"],
        "counted": np.full(count, True),
        **{key: runs[key] for key in labels},
    }
    for table in (RUNS, PROVIDER_RUNS):
        arrays = [pa.array(columns[name]) if name in columns else pa.nulls(count) for name in table.schema.names]
        pq.write_table(pa.table(arrays, table.schema.names).cast(table.schema), folder / f"{table.name}.parquet")


def findings(fleets, labels, *, has_rise, seed=1):
    """For each fleet, the numbers of the provider and the version in each of its findings."""
    with TemporaryDirectory() as scratch:
        write_tables(Path(scratch), simulate(np.random.default_rng([seed, has_rise]), fleets, has_rise), labels)
        providers = Evidence(LooseTables(Path(scratch)), Period()).providers
    providers.sort(key=lambda releases: int(releases[0].provider))
    return [
        {
            (int(row["provider"]) % len(BASE_RATES), int(row["provider_version"]))
            for row in regressions(SimpleNamespace(providers=list(own)), Triage())
        }
        for _, own in groupby(providers, lambda releases: int(releases[0].provider) // len(BASE_RATES))
    ]


def false_alarms(fleets, labels):
    return sum(map(bool, findings(fleets, labels, has_rise=False))) / fleets


def power(fleets, labels):
    return sum((0, VERSIONS - 1) in found for found in findings(fleets, labels, has_rise=True)) / fleets


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=1000)
    parser.add_argument("--labels", choices=LABELS, action="append", help="default: each in turn")
    arguments = parser.parse_args()
    holds = True
    for name in arguments.labels or LABELS:
        alarms, found = false_alarms(arguments.fleets, LABELS[name]), power(arguments.fleets, LABELS[name])
        print(f"labels: {name:21} false alarms {alarms:.1%}, rises found {found:.1%}", flush=True)
        holds &= alarms <= MOST_FALSE_ALARMS and found >= LEAST_POWER
    raise SystemExit(not holds)


if __name__ == "__main__":
    main()
