"""Finds the stacks that are on a release or have yet to upgrade to it, and that still exist."""

import numpy as np

from tflogs.analysis.advisories.history import History, Runs
from tflogs.analysis.advisories.trials import DAY
from tflogs.analysis.arrays import Flags, Integers, is_first

# No log says that a stack was renamed or given up, so its silence must. Any stack is gone after the longest of these.
_MIN_SILENCE, _MAX_SILENCE = 14 * DAY, 90 * DAY
# One that has run for long enough to show a habit is gone once its silence is so many times its longest pause.
_MIN_HABIT, _PAUSES = 30 * DAY, 3


def waiting_and_upgraded(history: History, version: int) -> tuple[Integers, Integers]:
    """The stacks that are on a version before this one, and those that are on it."""
    runs = history.runs
    is_known = (history.version >= 0) & ~runs.is_misdated[history.run]
    run = history.run[is_known]
    current = _current(runs, run, history.version[is_known])
    is_user = np.isin(current, history.releases) & ~_is_destroyed(runs)
    if history.component.kind == "core":
        own_tool = runs.tool[history.run[history.version == version][0]]
        with_tool = np.flatnonzero((runs.tool >= 0) & ~runs.is_misdated)
        is_user &= _current(runs, with_tool, runs.tool[with_tool]) == own_tool
    active = _active_stacks(runs.stack[run], runs.time[run], runs.latest_time)
    users = active[is_user[active]]
    return users[current[users] < version], users[current[users] == version]


def _current(runs: Runs, run: Integers, values: Integers) -> Integers:
    """Given a value for each of some runs, returns each stack's latest, or -1.

    A pull request plans with what the stack does not have yet, so its latest apply decides, if it has any.
    """
    current, applies = np.full(len(runs.stacks), -1), runs.applies[run]
    current[runs.stack[run]] = values  # the last write, which is the latest run, stays
    current[runs.stack[run[applies]]] = values[applies]
    return current


def _is_destroyed(runs: Runs) -> Flags:
    """Whether each stack's last run destroyed it. Without a stack label, that may have been one of many modules."""
    is_destroyed, is_dated = np.zeros(len(runs.stacks), bool), ~runs.is_misdated
    # The apply of a saved plan does not show whether that had `-target`, so the stack's latest plan must.
    has_destroy_plan, plans = np.zeros(len(runs.stacks), bool), runs.plans & is_dated
    has_destroy_plan[runs.stack[plans]] = runs.destroys[plans]  # the last write stays
    destroys = (runs.destroys & runs.applies) | (runs.applies_destroy_plan & has_destroy_plan[runs.stack])
    is_destroyed[runs.stack[is_dated]] = (destroys & runs.is_ok)[is_dated]
    return is_destroyed & runs.has_stack_label


def _active_stacks(stack: Integers, time: Integers, now: int) -> Integers:
    """The stacks that have not fallen silent, given their runs in the order of stack and time."""
    firsts = np.flatnonzero(is_first(stack))
    pauses = np.diff(time, prepend=0)
    pauses[firsts] = 0
    last, longest_pause = np.maximum.reduceat(time, firsts), np.maximum.reduceat(pauses, firsts)
    has_habit = last - time[firsts] >= _MIN_HABIT
    allowed = np.where(has_habit, (_PAUSES * longest_pause).clip(_MIN_SILENCE, _MAX_SILENCE), _MAX_SILENCE)
    return stack[firsts[now - last < allowed]]
