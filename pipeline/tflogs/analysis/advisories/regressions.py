"""A provider's crashes by version, as `tflogs regressions` lists them. A regression is a confirmed crash advisory."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tflogs.analysis.advisories.details import moment, most_common
from tflogs.analysis.advisories.history import History
from tflogs.analysis.advisories.new_stacks import crashing_without_a_past
from tflogs.analysis.advisories.questions import CONFIRMED, Comparison
from tflogs.analysis.advisories.trials import READ, Series, Trials
from tflogs.analysis.arrays import Integers
from tflogs.analysis.triage import Triage
from tflogs.tables import Row

# With no crash in so many runs, a rate of 10% is ruled out.
ENOUGH_RUNS = 30
_STUCK_CRASHES = 5


def crash_trials(history: History) -> Trials:
    """The runs of each stack and command that has had any crash."""
    series = Series.doing(history, READ)
    return series.trials(series.rows_of(np.flatnonzero(history.crashed)), range(len(history.versions)))


def version_rows(
    trials: Trials,
    advisories: Mapping[str, Row],
    comparisons: Sequence[Comparison],
    signatures: Sequence[Row],
    triage: Triage,
) -> Iterator[Row]:
    """A row of `VERSIONS` for each version. The other arguments are the provider's own, and are of crashes alone."""
    history, runs = trials.history, trials.history.runs

    def by_version(versions: Integers) -> list[int]:
        counts: list[int] = np.bincount(versions, minlength=len(history.versions)).tolist()
        return counts

    totals, crashes = by_version(history.version), by_version(history.version[history.crashed])
    retries, independent_crashes = by_version(trials.version[trials.retry]), trials.counts[0].sum(axis=0).tolist()
    crashed_uses, without_a_past = np.flatnonzero(history.crashed), crashing_without_a_past(history, advisories)
    for index, version in enumerate(history.versions):
        advisory = advisories.get(version)
        sound = [one for one in history.versions[:index] if one not in advisories]
        baseline = advisory["baseline_versions"] if advisory else sound[-1:]
        old_runs, old_crashes = (
            sum(counts[history.versions.index(one)] for one in baseline) for counts in (totals, crashes)
        )
        tested = [one for one in comparisons if one.version == index]
        crashed_runs = history.run[crashed_uses[history.version[crashed_uses] == index]]
        has_baseline = bool(baseline) and version not in without_a_past
        verdict = _verdict(advisory, totals[index] - retries[index], has_baseline=has_baseline)
        key, namespace = f"{history.component.name}@{version}", history.component.namespace
        culprits = advisory["signatures"] if advisory else []
        earlier = {row["signature"] for row in signatures if set(row["versions"]) & set(sound)}
        returned = {row["signature"] for row in signatures if row["returned_in"] == version}
        yield {
            "provider": history.component.name,
            "provider_namespace": namespace,
            "provider_version": version,
            "verdict": verdict,
            "recommended_version": advisory["recommended_version"] if advisory else None,
            "baseline_version": baseline[-1] if baseline else None,
            "baseline_versions": baseline,
            "runs": totals[index],
            "crashed_runs": crashes[index],
            "rate": crashes[index] / totals[index],
            "baseline_runs": old_runs,
            "baseline_crashed_runs": old_crashes,
            "baseline_rate": old_crashes / old_runs if old_runs else None,
            "independent_runs": totals[index] - retries[index],
            "independent_crashed_runs": independent_crashes[index],
            "p_value": min([1.0, *(one.p_value for one in tested)]) if baseline else None,
            "q_value": min([1.0, *(one.p_value * one.suspects for one in tested)]) if baseline else None,
            "first_crash_at": moment(runs.time[crashed_runs].min()) if len(crashed_runs) else None,
            "last_crash_at": moment(runs.time[crashed_runs].max()) if len(crashed_runs) else None,
            "new_signatures": [name for name in culprits if name not in earlier],
            "returned_signatures": [name for name in culprits if name in earlier and name in returned],
            "repositories": most_common(runs.stacks[one].repository for one in runs.stack[crashed_runs]),
            "muted": advisory["muted"] if advisory else triage.is_muted(key, namespace),
            "tickets": advisory["tickets"] if advisory else list(filter(None, [triage.ticket(key, namespace)])),
        }


def _verdict(advisory: Row | None, independent_runs: int, *, has_baseline: bool) -> str:
    if advisory:
        return "regression" if advisory["confidence"] == CONFIRMED else "suspect"
    if independent_runs < ENOUGH_RUNS:
        return "too little data"
    return "no regression" if has_baseline else "no baseline"


def stuck_pipelines(trials: Trials) -> Iterator[tuple[int, Row]]:
    """The streaks of five or more crashes: each one's last run, and its row of `PIPELINES` but for that run's names.

    A streak is ongoing until its stack succeeds with the same command.
    """
    history, (firsts, lengths) = trials.history, trials.streaks()
    for first, length in zip(firsts[lengths >= _STUCK_CRASHES], lengths[lengths >= _STUCK_CRASHES], strict=True):
        last, stack = first + length - 1, history.runs.stacks[trials.stack[first]]
        group_end = trials.group_starts[trials.group[last]] + trials.group_sizes[trials.group[last]]
        row = {
            "provider": history.component.name,
            "provider_namespace": history.component.namespace,
            "provider_version": history.versions[trials.version[first]],
            "repository": stack.repository,
            "stack": stack.name,
            "crashed_runs": int(length),
            "first_seen": moment(trials.time[first]),
            "last_seen": moment(trials.time[last]),
            "ongoing": not trials.succeeded[last:group_end].any(),
        }
        yield int(history.run[trials.use[last]]), row
