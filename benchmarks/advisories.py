"""How soon and how rightly advisories come, over simulated rollouts: python -m benchmarks.advisories

Each rollout is read by the product's own SQL, and then judged anew after every batch. Every run of the release that
fails ends a batch, and so does each day. A pooled test of all runs, the usual method, is shown beside it. Exit status 1
means that a bound was missed.
"""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import hypergeom

from harness import rollout
from harness.synthetic import write_loose
from tflogs.analysis.advisories.attribution import attribute, find_all
from tflogs.analysis.advisories.faults import FaultJudge
from tflogs.analysis.advisories.history import Fault
from tflogs.analysis.advisories.loading import load_histories
from tflogs.analysis.advisories.questions import EARLY
from tflogs.store.query import LooseTables, Period

MAX_STACKS_HIT, MAX_CONFIRMED, MAX_EARLY, MIN_FOUND = 2, 0.02, 0.05, 0.9


def load(runs):
    with TemporaryDirectory() as scratch:
        write_loose(Path(scratch), runs)
        [history] = load_histories(LooseTables(Path(scratch)), Period())
    return history


def until(history, moment, faults):
    """The history as it was at this moment, with only these of its faults."""
    kept = history.runs.time[history.run] <= int(moment.timestamp() * 1e6)
    place = np.cumsum(kept) - 1
    columns = {name: getattr(history, name)[kept] for name in ("run", "version", "changed", "crashed")}
    uses = {fault: place[history.faults[fault][kept[history.faults[fault]]]] for fault in faults}
    return replace(history, **columns, faults={fault: own for fault, own in uses.items() if len(own)})


def advisories_at(history, moment, latest_fault):
    """The confidence of each fault that the new release is blamed for, given the runs up to this moment.

    After a failure, its fault is first judged alone. That is ten times as quick, and clears a release no sooner.
    """
    if latest_fault and not FaultJudge(until(history, moment, [latest_fault])).findings([latest_fault.symptom]).blamed:
        return {}
    histories = [until(history, moment, history.faults)]
    blames = attribute(find_all(histories).blamed, histories)
    return {
        one.comparison.case.fault: one.confidence for one in sorted(blames, key=lambda one: one.confidence != EARLY)
    }


def batch_ends(runs):
    """Each with the fault of the run that ends it, or None at the end of a day."""
    failures = [(run.at, fault_of(run)) for run in runs if is_new(run) and (run.crash or run.error)]
    days = [(rollout.START + timedelta(days=day + 1), None) for day in range(rollout.RELEASE_DAY, rollout.DAYS)]
    return sorted(failures + days, key=lambda end: end[0])


def fault_of(run):
    return Fault("crash", f"v1:cloud:index:{run.crash}") if run.crash else Fault("error", run.error)


def is_new(run):
    return run.versions["cloud"] == rollout.NEW


def pooled_finding(runs):
    """When the pooled method first blames the release, or None. It knows only crashes.

    Retries are dropped. Fisher's test must hold at 5%, also without the stack that crashed most, with three crashes
    and a rate 1.5 times as high.
    """

    def is_worse(crashed, total):
        return hypergeom.sf(crashed - 1, total + old_runs, crashed + old_crashes, total) <= 0.05

    last_crashed, trials, crashes, old_runs, old_crashes = {}, Counter(), Counter(), 0, 0
    for run in runs:
        stack = run.labels["stack"]
        key = (stack, is_new(run), run.command)
        is_retry, last_crashed[key] = last_crashed.get(key), bool(run.crash)
        if not is_retry and not is_new(run):
            old_runs, old_crashes = old_runs + 1, old_crashes + bool(run.crash)
        elif not is_retry:
            trials[stack] += 1
            crashes[stack] += bool(run.crash)
            if run.crash and (crashed := crashes.total()) >= 3:
                total, worst = trials.total(), max(crashes, key=lambda one: (crashes[one], trials[one]))
                is_large = crashed / total >= 1.5 * old_crashes / old_runs
                if is_large and is_worse(crashed, total) and is_worse(crashed - crashes[worst], total - trials[worst]):
                    return run.at
    return None


def healthy_life(seed):
    """Whether the release ever got any advisory, a confirmed one, and a finding of the pooled method."""
    runs = rollout.simulate(seed)
    history = load(runs)
    seen = {confidence for end in batch_ends(runs) for confidence in advisories_at(history, *end).values()}
    return bool(seen), "confirmed" in seen, pooled_finding(runs) is not None


def first_advisory(runs, fault, confidences):
    history = load(runs)
    wanted = Fault("crash", f"v1:cloud:index:{fault.name}")
    ends = (end for end in batch_ends(runs) if end[1] in (wanted, None))
    return next((end[0] for end in ends if advisories_at(history, *end).get(wanted) in confidences), None)


def stacks_hit(seed):
    """The stacks that a broken resource type hit until its first advisory, and until the pooled finding."""
    runs = rollout.simulate(seed, "breaks a type")
    hits = [run for run in runs if run.crash == rollout.BREAKING.name]
    moments = first_advisory(runs, rollout.BREAKING, ("early", "confirmed")), pooled_finding(runs)
    return [len({run.labels["stack"] for run in hits if not moment or run.at <= moment}) for moment in moments]


def changes_until_found(seed):
    """The release's changing runs until a rise is confirmed, and until the pooled finding; None if that never comes."""
    runs = rollout.simulate(seed, "rises")
    moments = first_advisory(runs, rollout.RISING, ("confirmed",)), pooled_finding(runs)
    return [moment and sum(is_new(run) and run.changed and run.at <= moment for run in runs) for moment in moments]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--healthy", type=int, default=200, help="the number of healthy rollouts")
    parser.add_argument("--bad", type=int, default=40, help="the number of each kind of bad one")
    parser.add_argument("--seed", type=int, default=30_000, help="of the first rollout")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    row = partial(print, sep=" | ", flush=True)

    def columns(measure, count):
        with ProcessPoolExecutor(arguments.jobs) as pool:
            return list(zip(*pool.map(measure, range(arguments.seed, arguments.seed + count)), strict=True))

    row("", "advisories", "pooled test")
    hit, pooled_hit = map(median, columns(stacks_hit, arguments.bad))
    row("median stacks hit by a broken type, up to the first warning", hit, pooled_hit)
    counts = [[count for count in column if count] for column in columns(changes_until_found, arguments.bad)]
    found = [len(column) / arguments.bad for column in counts]
    row("rises from 1% to 10% that are found", *(f"{share:.1%}" for share in found))
    row("median changing runs until then", *map(median, counts))
    early, confirmed, pooled = map(np.mean, columns(healthy_life, arguments.healthy))
    row("healthy releases that are ever confirmed as bad", f"{confirmed:.1%}", f"{pooled:.1%}")
    row("healthy releases that ever get an early advisory", f"{early:.1%}", "")
    holds = hit <= MAX_STACKS_HIT and found[0] >= MIN_FOUND and confirmed <= MAX_CONFIRMED and early <= MAX_EARLY
    raise SystemExit(not holds)


if __name__ == "__main__":
    main()
