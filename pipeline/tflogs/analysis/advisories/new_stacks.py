"""Finds the releases that cannot be judged, and look bad: they crash or fail in stacks that are new or were renamed."""

from collections.abc import Collection

import numpy as np

from tflogs.analysis.advisories.history import History
from tflogs.analysis.advisories.sides import CLEAR_EVIDENCE, MIN_RATIO
from tflogs.analysis.arrays import Flags
from tflogs.analysis.statistics import Contrast


def failing_without_a_past(history: History, bad_versions: Collection[str]) -> set[str]:
    """Returns the versions that mostly ran in stacks with no sound earlier one, and did clearly worse than those."""
    failed = ~history.runs.is_ok[history.run]
    return crashing_without_a_past(history, bad_versions) | _worse(history, bad_versions, failed, "error")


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
