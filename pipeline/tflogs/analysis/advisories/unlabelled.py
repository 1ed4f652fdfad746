"""Tells a release that is worse from a stack that is worse, where runs have no stack label.

Such runs share one group, in which a faulty stack that is alone on a newer version is compared with all the others.
"""

from dataclasses import replace

import numpy as np

from tflogs.analysis.advisories.details import runs_with_same_resources
from tflogs.analysis.advisories.questions import Comparison
from tflogs.analysis.advisories.sides import EARLY_EVIDENCE, MAX_GAPS
from tflogs.analysis.arrays import Flags, Integers, distinct
from tflogs.analysis.statistics import Contrast
from tflogs.store.query import Queries

_MIN_GAPS = 2
_LIKE_THE_HITS, _OTHER_RESOURCES, _NEVER_UPGRADED = range(3)


def compares_different_stacks(comparison: Comparison, database: Queries | None) -> bool:
    """Whether a release no longer looks worse, once the runs that seem to be of other stacks are set apart."""
    trials, runs = comparison.case.trials, comparison.case.trials.history.runs
    run, is_unlabelled = trials.history.run[trials.use], ~trials.has_stack_label
    hits = run[comparison.hit & is_unlabelled]
    if not len(hits):
        return False
    kind = np.full(len(run), _LIKE_THE_HITS)
    compared = run[is_unlabelled & (comparison.on_release | comparison.in_baseline)]
    if database is not None:
        kind[is_unlabelled & ~np.isin(run, runs_with_same_resources(database, runs, hits, compared))] = _OTHER_RESOURCES
    kind[comparison.on_release & np.isin(trials.stack, _without_an_upgrade(comparison, hits))] = _NEVER_UPGRADED
    held = replace(comparison, case=replace(comparison.case, trials=trials.split(kind)))
    return bool(kind.any()) and not held.looks_worse


def _without_an_upgrade(comparison: Comparison, hits: Integers) -> list[int]:
    """Those stacks of the hits in which a newer version, with the fault, has always run beside the old ones."""
    trials, history = comparison.case.unsplit, comparison.case.unsplit.history
    newest_old = np.flatnonzero(comparison.sound[: comparison.version]).max(initial=-1)
    uses = np.flatnonzero((history.version >= 0) & (history.version <= comparison.version))
    stack, is_newer = history.runs.stack[history.run[uses]], history.version[uses] > newest_old
    is_hit = is_newer & np.isin(uses, trials.use[trials.failed])
    found = []
    for one in distinct(history.runs.stack[hits]).tolist():
        own = slice(*stack.searchsorted([one, one + 1]))
        if _was_always_there(is_newer[own]) and _was_always_there(is_hit[own]) and not _has_spread(is_newer[own]):
            found.append(one)
    return found


def _was_always_there(marked: Flags) -> bool:
    """Whether the first of the marked runs came about as soon as they come again."""
    places = np.flatnonzero(marked)
    gaps = np.diff(places) - 1
    gaps = gaps[gaps > 0]
    return len(gaps) >= _MIN_GAPS and bool(places[0] < min(gaps.sum(), MAX_GAPS * gaps.mean()))


def _has_spread(marked: Flags) -> bool:
    """Whether the marked runs have become more common, from the first quarter of their time to the last."""
    first, *_, last = np.array_split(marked[: np.flatnonzero(marked)[-1] + 1], 4)
    return Contrast.of_totals(int(last.sum()), len(last), int(first.sum()), len(first)).evidence() >= EARLY_EVIDENCE
