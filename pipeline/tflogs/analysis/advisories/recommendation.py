"""Picks the version to pin: the newest that has done the work that fails, without the fault."""

from collections.abc import Collection, Sequence

import numpy as np

from tflogs.analysis.advisories.details import TypeUsage
from tflogs.analysis.advisories.questions import Comparison
from tflogs.analysis.advisories.sides import CHANCE_RATE
from tflogs.analysis.arrays import Flags
from tflogs.analysis.statistics import Contrast
from tflogs.text.versions import can_replace

_MIN_EVIDENCE = 10
_MIN_RUNS = 3


def recommend(findings: Sequence[tuple[Comparison, TypeUsage]], bad_versions: Collection[str]) -> str | None:
    """The version for a release with these findings. `bad_versions` are those that have an advisory."""
    history = findings[0][0].case.series.history
    versions = history.versions
    release = versions[findings[0][0].version]
    allowed = [index for index, one in enumerate(versions) if one not in bad_versions and can_replace(one, release)]
    last_choice = None
    proofs = [(finding, usage, _is_proof(finding)) for finding, usage in findings]
    for candidate in reversed(allowed):
        if all(_is_shown_better(candidate, finding, usage, is_proof) for finding, usage, is_proof in proofs):
            if not any(_is_untried_where_hit(candidate, finding, is_proof) for finding, _usage, is_proof in proofs):
                return versions[candidate]
            last_choice = last_choice or versions[candidate]
    # No version has enough runs alone. The baseline as a whole is better, so take the one that is most of it.
    well = np.array(
        [
            np.bincount(one.case.trials.version[one.in_baseline & ~one.case.trials.failed], minlength=len(versions))
            for one, _ in findings
        ]
    )
    proven = [candidate for candidate in allowed if well[:, candidate].all()]
    return versions[max(proven, key=lambda candidate: (well[:, candidate].sum(), candidate))] if proven else last_choice


def _is_shown_better(candidate: int, finding: Comparison, usage: TypeUsage, is_proof: Flags) -> bool:
    """Whether a version has done better than the release, in the stacks that were hit or use the resource type."""
    series, trials = finding.case.series, finding.case.trials
    is_untried = bool(usage.changed_by) and series.history.versions[candidate] not in usage.changed_by
    if is_untried or (candidate < finding.version and not finding.sound[candidate]):
        return False
    at_risk = np.isin(series.stack, np.union1d(trials.stack[finding.hit], usage.stacks))
    failures = int((trials.failed & (trials.version == candidate)).sum())
    runs = failures + int((at_risk & (series.version == candidate) & is_proof).sum())
    if runs < _MIN_RUNS or _has_the_fault(candidate, failures, runs, finding, at_risk):
        return False
    hits, runs_of_release = int(finding.hit.sum()), int((at_risk & (series.version == finding.version)).sum())
    return Contrast.of_totals(hits, max(runs_of_release, hits), failures, runs).evidence() >= _MIN_EVIDENCE


def _is_untried_where_hit(candidate: int, finding: Comparison, is_proof: Flags) -> bool:
    """Whether a later version has run well only in other stacks, which may lack the trigger of a fault that it keeps.

    That is no doubt if the stacks that were hit are gone, or if the release is a backport that came after it.
    """
    series, trials = finding.case.series, finding.case.trials
    ran_well = (series.version == candidate) & is_proof
    was_hit = np.isin(series.stack, trials.stack[finding.hit])
    if candidate < finding.version or not ran_well.any() or (ran_well & was_hit).any():
        return False
    proven_at = series.time[ran_well].min()
    return bool(series.history.first_run_times[finding.version] < proven_at < series.time[was_hit].max())


def _is_proof(finding: Comparison) -> Flags:
    """For each run of the series, whether it succeeded with a command that was hit, in a stack that was not spared.

    Where the bad release ran well too, a good run of another version shows nothing.
    """
    series, trials, commands = finding.case.series, finding.case.trials, finding.case.series.history.runs.command
    ran_well = series.stack[(series.version == finding.version) & series.succeeded]
    is_spared = np.isin(series.stack, np.setdiff1d(ran_well, trials.stack[finding.hit]))
    has_the_command = np.isin(commands[series.history.run[series.use]], commands[finding.hit_runs])
    is_proof = series.succeeded & has_the_command & ~is_spared
    is_proof[series.rows_of(trials.use[trials.failed])] = False
    return is_proof


def _has_the_fault(candidate: int, failures: int, runs: int, finding: Comparison, at_risk: Flags) -> bool:
    """Whether a candidate fails more than the versions before both it and the release. A fault may span several."""
    series, unsplit = finding.case.series, finding.case.unsplit
    first = min(candidate, finding.version)
    old_runs = int((at_risk & (series.version < first)).sum())
    if candidate < finding.version and old_runs < runs:
        return False  # it is most of the baseline itself
    old_failures = int(np.count_nonzero(unsplit.failed & (unsplit.version < first) & finding.sound[unsplit.version]))
    usual_rate = max(old_failures / max(old_runs, 1), CHANCE_RATE[finding.case.fault.symptom])
    # A fault that the old versions had now and then may show by chance. A new one may not show at all.
    return failures > (2 * usual_rate * runs + 1 if usual_rate else 0)
