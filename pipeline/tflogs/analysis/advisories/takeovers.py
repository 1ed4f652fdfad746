"""Tells a new tool that takes over a stack's work from one that runs beside the old, as a nightly drift job may.

Side by side, two tools run different jobs, so what differs between their runs says nothing about the tools.
A *group* is one stack's runs of one command, where `destroy` counts as `apply`.
"""

import numpy as np

from tflogs.analysis.advisories.history import Runs
from tflogs.analysis.advisories.trials import DAY, HOUR
from tflogs.analysis.arrays import Flags, Floats, Integers, is_first, numbered, stable_order

# The old tool may come back once: a stack goes back after a first try, or an old branch still runs.
_MAX_RETURNS = 1
# The old tool's usual pace is that of this time before the new one came. Old branches keep up a little of it.
_USUAL_PACE_TIME, _PACE_AFTER_MOVE = 60 * DAY, 0.1
_MIN_LOG_EVIDENCE = np.log(20)
# So many tries in quick succession, and none on the next day, are the work of a person and not of a schedule.
_TRIES, _TIME_OF_TRIES, _SAME_DAY = 3, 3 * HOUR // 2, 20 * HOUR


def side_jobs(runs: Runs, run: Integers, is_new: Flags) -> Flags:
    """Marks those of some runs that have the new tool, in a group that has not been seen to move to it.

    A stack has moved once the new tool has taken over its applies. A new job that only plans looks like a move for as
    long as its stack happens to be quiet. So the stacks without such an apply must show the old tool's end together.
    """
    key = runs.stack[run] * (runs.command.max() + 2) + np.where(runs.applies[run], 0, runs.command[run] + 1)
    order = stable_order(key)
    groups = _Groups(runs, run[order], numbered(key[order]), is_new[order])

    has_stopped = groups.log_evidence_of_takeover()
    takes_over = groups.has_new & ((groups.returns() <= _MAX_RETURNS) | (has_stopped >= _MIN_LOG_EVIDENCE))
    has_applied = np.isin(groups.stack, groups.stack[takes_over & groups.applies])
    have_all_stopped = has_stopped[~has_applied].sum() >= _MIN_LOG_EVIDENCE
    has_moved = takes_over & (has_applied | have_all_stopped | groups.was_tried_by_hand())

    is_side_job = is_new.copy()
    is_side_job[order[has_moved[groups.of_run]]] = False
    return is_side_job


class _Groups:
    """Runs in the order of group and time. Each answer has an entry for each group."""

    def __init__(self, runs: Runs, run: Integers, group: Integers, is_new: Flags) -> None:
        self.of_run, self._time, self._is_new = group, runs.time[run], is_new
        self._starts = np.flatnonzero(is_first(group))
        self.stack, self.applies = runs.stack[run[self._starts]], runs.applies[run[self._starts]]
        self._has_stack_label = runs.has_stack_label[self.stack]
        self.has_new = self._count(is_new) > 0
        # The times of the new tool's first and last run, or 0.
        self._last = np.maximum.reduceat(np.where(is_new, self._time, 0), self._starts)
        self._first = np.minimum.reduceat(np.where(is_new, self._time, self._last[group]), self._starts)
        self._is_old_meanwhile = ~is_new & (self._time >= self._first[group]) & (self._time <= self._last[group])

    def returns(self) -> Integers:
        """How often the old tool came back between two runs of the new one."""
        return self._count(self._is_old_meanwhile & np.roll(self._is_new, 1))

    def log_evidence_of_takeover(self) -> Floats:
        """The log of how much better "the old tool made way" explains its runs than "it kept its pace".

        With a stack label it must all but stop. Without one other stacks may stay, so it need only lose as many runs
        as the new tool has, or half of its own.
        """
        lead = self._first[self.of_run] - self._time
        before, meanwhile = self._count((lead > 0) & (lead <= _USUAL_PACE_TIME)), self._count(self._is_old_meanwhile)
        time_ratio = (self._last - self._first) / lead[self._starts].clip(DAY, _USUAL_PACE_TIME)
        share_left = 1 - self._count(self._is_new) / np.maximum(before * time_ratio, 1)
        pace = np.where(self._has_stack_label, _PACE_AFTER_MOVE, share_left.clip(min=0.5))
        # Each of the old tool's runs fell before the new one came or meanwhile, with odds that depend on that pace.
        evidence = meanwhile * np.log(pace) + (before + meanwhile) * np.log((1 + time_ratio) / (1 + pace * time_ratio))
        return np.where(before > 0, evidence, 0)

    def was_tried_by_hand(self) -> Flags:
        """Whether the new tool ran on one day only, and several times in quick succession."""
        group, time, step = self.of_run[self._is_new], self._time[self._is_new], _TRIES - 1
        is_quick = (group[step:] == group[:-step]) & (time[step:] - time[:-step] < _TIME_OF_TRIES)
        has_tries = np.bincount(group[step:][is_quick], minlength=len(self._starts)) > 0
        was_tried: Flags = has_tries & (self._last - self._first < _SAME_DAY)
        return was_tried

    def _count(self, which: Flags) -> Integers:
        return np.bincount(self.of_run[which], minlength=len(self._starts))
