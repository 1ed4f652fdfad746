"""Finds the releases that cannot be judged, and look bad: they crash or fail in stacks that are new or were renamed."""

from collections.abc import Collection

import numpy as np

from tflogs.analysis.advisories.history import History
from tflogs.analysis.advisories.sides import CLEAR_EVIDENCE, MIN_RATIO, RARELY_THE_RELEASE
from tflogs.analysis.arrays import Flags
from tflogs.analysis.statistics import Contrast


def failing_without_a_past(history: History, bad_versions: Collection[str]) -> set[str]:
    """Returns the versions that mostly ran in stacks with no sound earlier one, and did clearly worse than those."""
    failed = np.zeros(len(history.run), bool)
    for fault, uses in history.faults.items():
        # New stacks make more mistakes than others, so only an error that came with the version counts.
        if fault.symptom == "error" and history.fault_classes[fault] not in RARELY_THE_RELEASE:
            failed[uses] |= history.version[uses] == history.version[uses].min()
    with_errors = _worse(history, bad_versions, failed, "error")
    fixes = {one for one in with_errors if _ends_crashes(history, one, bad_versions)}
    return crashing_without_a_past(history, bad_versions) | (with_errors - fixes)


def _ends_crashes(history: History, version: str, bad_versions: Collection[str]) -> bool:
    """Whether the earlier versions that could be pinned in its place crash clearly more."""
    index = history.versions.index(version)
    earlier = [place for place, one in enumerate(history.versions[:index]) if one not in bad_versions]
    sides = np.isin(history.version, earlier), history.version == index
    counts = (int(count) for rows in sides for count in (history.crashed[rows].sum(), rows.sum()))
    return Contrast.of_totals(*counts).evidence() >= CLEAR_EVIDENCE


def crashing_without_a_past(history: History, bad_versions: Collection[str]) -> set[str]:
    """Is `failing_without_a_past` for crashes alone."""
    return _worse(history, bad_versions, history.crashed, "crash")


def _worse(history: History, bad_versions: Collection[str], failed: Flags, symptom: str) -> set[str]:
    stack, width = history.runs.stack[history.run], len(history.versions)
    is_sound = np.array([version not in bad_versions for version in history.versions])[history.version]
    oldest = np.full(len(history.runs.stacks), width)
    np.minimum.at(oldest, stack[is_sound], history.version[is_sound])
    has_no_past = is_sound & (history.version == oldest[stack])
    is_retry = np.append(False, failed[:-1] & (stack[1:] == stack[:-1]))
    all_runs, own_runs, runs, failures = (
        np.bincount(history.version[rows], minlength=width)
        for rows in (is_sound, has_no_past, has_no_past & ~is_retry, has_no_past & ~is_retry & failed)
    )

    def is_worse(version: int) -> bool:
        counts = failures[version], runs[version], failures[:version].sum(), runs[:version].sum()
        contrast = Contrast.of_totals(*map(int, counts))
        return contrast.evidence() >= CLEAR_EVIDENCE and contrast.rate_ratio() >= MIN_RATIO[symptom]

    candidates = np.flatnonzero((failures > 1) & (2 * own_runs > all_runs)).tolist()
    return {history.versions[one] for one in candidates if is_worse(one)}
