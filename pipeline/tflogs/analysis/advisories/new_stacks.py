"""Finds the releases that cannot be judged, and look bad: they crash in stacks that are new or were renamed."""

from collections.abc import Collection

import numpy as np

from tflogs.analysis.advisories.history import History
from tflogs.analysis.advisories.sides import CLEAR_EVIDENCE
from tflogs.analysis.statistics import Contrast


def crashing_without_a_past(history: History, bad_versions: Collection[str]) -> set[str]:
    """Returns the versions that mostly ran in stacks with no sound earlier one, and crashed clearly more than those."""
    stack, width = history.runs.stack[history.run], len(history.versions)
    is_sound = np.array([version not in bad_versions for version in history.versions])[history.version]
    oldest = np.full(len(history.runs.stacks), width)
    np.minimum.at(oldest, stack[is_sound], history.version[is_sound])
    has_no_past = is_sound & (history.version == oldest[stack])
    is_retry = np.append(False, history.crashed[:-1] & (stack[1:] == stack[:-1]))
    all_runs, own_runs, runs, crashes = (
        np.bincount(history.version[rows], minlength=width)
        for rows in (is_sound, has_no_past, has_no_past & ~is_retry, has_no_past & ~is_retry & history.crashed)
    )

    def is_worse(version: int) -> bool:
        counts = crashes[version], runs[version], crashes[:version].sum(), runs[:version].sum()
        return Contrast.of_totals(*map(int, counts)).evidence() >= CLEAR_EVIDENCE

    candidates = np.flatnonzero((crashes > 1) & (2 * own_runs > all_runs)).tolist()
    return {history.versions[one] for one in candidates if is_worse(one)}
