"""Picks the version to pin: the newest that has done the work that fails, without the fault."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tflogs.analysis.advisories.questions import CHANCE_RATE, Comparison
from tflogs.analysis.statistics import Contrast
from tflogs.text.versions import is_prerelease

_MIN_EVIDENCE = 10
_MIN_RUNS = 3


class TypeUsage(NamedTuple):
    """What the logs show of the resource types that a fault hits."""

    stacks: list[int]  # those that use one of the types
    changed_by: set[str]  # the versions that have changed such a resource in a successful run


def recommend(findings: Sequence[tuple[Comparison, TypeUsage]], bad_versions: Collection[str]) -> str | None:
    """The version for a release with these findings. `bad_versions` are those that have an advisory."""
    versions = findings[0][0].case.series.history.versions
    allowed = [index for index, one in enumerate(versions) if one not in bad_versions and not is_prerelease(one)]
    for candidate in reversed(allowed):
        if all(_is_shown_better(candidate, *finding) for finding in findings):
            return versions[candidate]
    # No version has enough runs alone. The baseline as a whole is better, so take the one that is most of it.
    well = np.array(
        [
            np.bincount(one.case.trials.version[one.in_baseline & ~one.case.trials.failed], minlength=len(versions))
            for one, _ in findings
        ]
    )
    proven = [candidate for candidate in allowed if well[:, candidate].all()]
    return versions[max(proven, key=lambda candidate: (well[:, candidate].sum(), candidate))] if proven else None


def _is_shown_better(candidate: int, finding: Comparison, usage: TypeUsage) -> bool:
    """Whether a version has done better than the release, in the stacks that were hit or use the resource type."""
    series, trials = finding.case.series, finding.case.trials
    at_risk = np.union1d(trials.stack[finding.hit], usage.stacks)

    def tally(version: int) -> tuple[int, int]:
        failures = int((trials.failed & (trials.version == version)).sum())
        return failures, max(int(np.isin(series.stack[series.version == version], at_risk).sum()), failures)

    failures, runs = tally(candidate)
    if runs < _MIN_RUNS:
        return False
    if candidate < finding.version:
        if not finding.sound[candidate]:
            return False
    else:
        # A later version may well have inherited the fault, so it gets no benefit of the doubt.
        is_untried = bool(usage.changed_by) and series.history.versions[candidate] not in usage.changed_by
        was_ill = finding.case.unsplit.failed & (finding.case.unsplit.version < finding.version)
        old_runs = int(np.isin(series.stack[series.version < finding.version], at_risk).sum())
        old_failures = int(np.count_nonzero(was_ill & finding.sound[finding.case.unsplit.version]))
        usual_rate = max(old_failures / max(old_runs, 1), CHANCE_RATE[finding.case.fault.symptom])
        # A fault that the old versions had now and then may show by chance. A new one may not show at all.
        max_failures = 2 * usual_rate * runs + 1 if usual_rate else 0
        if is_untried or failures > max_failures:
            return False
    return Contrast.of_totals(*tally(finding.version), failures, runs).evidence() >= _MIN_EVIDENCE
