"""Follows each crash signature of a provider through its versions: present, fixed, or back again."""

import numpy as np

from tflogs.analysis.advisories.faults import FaultJudge
from tflogs.analysis.advisories.history import History
from tflogs.analysis.advisories.sides import EARLY_EVIDENCE
from tflogs.analysis.advisories.trials import Trials
from tflogs.analysis.advisories.uncounted import UncountedCrashes
from tflogs.analysis.statistics import Contrast
from tflogs.tables import Row

_MIN_CRASHES = 3


def signature_histories(history: History, uncounted: UncountedCrashes) -> list[Row]:
    """A row of `SIGNATURES` for each signature. A version has a crash if any run shows that, counted or not."""
    judge, rows = FaultJudge(history), []
    for fault in sorted(fault for fault in history.faults if fault.symptom == "crash"):
        uses = history.faults[fault]
        cases = map(judge.case, judge.sightings(fault, uses))
        trials = max((case.trials for case, _ in cases), key=lambda one: one.counts[0].sum())
        component = {"provider": history.component.name, "provider_namespace": history.component.namespace}
        counted = set(np.unique(history.version[uses]).tolist())
        hit = sorted(counted.union(uncounted.versions(history, fault)))
        rows.append({"signature": fault.key, **component, **_course(trials, hit, counted)})
    return rows


def _course(trials: Trials, hit: list[int], counted: set[int]) -> Row:
    """A crash is absent from versions that have done enough of the work that crashed, in the stacks where it did."""
    versions, (failures, runs) = trials.history.versions, trials.counts

    def is_absent(others: range, shown_by: list[int]) -> bool:
        shown_by = [version for version in shown_by if version in counted]  # the others give no rate
        crashes = failures[:, shown_by].sum(axis=1)
        if crashes.sum() < _MIN_CRASHES or not runs[:, others].any():
            return False
        contrast = Contrast(crashes, runs[:, shown_by].sum(axis=1), crashes * 0, runs[:, others].sum(axis=1))
        return contrast.evidence() >= EARLY_EVIDENCE

    status, fixed_in, returned_in = "present", None, None
    for place, (version, following) in enumerate(zip(hit, [*hit[1:], len(versions)], strict=True)):
        if is_absent(range(version + 1, following), hit[: place + 1]):
            # A version with three runs cannot be said to hold the fix: name the one with which it is shown.
            ends = range(version + 1, following)
            fixed_in = next(versions[end] for end in ends if is_absent(range(version + 1, end + 1), hit[: place + 1]))
            status = "returned" if following < len(versions) else "fixed"
            returned_in = versions[following] if status == "returned" else None
    return {
        "status": status,
        "fixed_in": fixed_in,
        "returned_in": returned_in,
        "versions": [versions[one] for one in hit],
        "free_versions": [
            name for one, name in enumerate(versions) if one not in hit and is_absent(range(one, one + 1), hit)
        ],
    }
