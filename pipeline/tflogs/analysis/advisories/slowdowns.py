"""Finds the releases with which runs take longer.

A run is slow if it takes much longer than its stack did just before the upgrade. Slowness is then put to the same
questions as any other fault.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from tflogs.analysis.advisories.faults import Findings
from tflogs.analysis.advisories.history import UNCHANGED, Fault, History
from tflogs.analysis.advisories.outbreaks import find_outbreaks, set_apart
from tflogs.analysis.advisories.questions import Comparison
from tflogs.analysis.advisories.sides import Case
from tflogs.analysis.advisories.trials import CHANGE, READ, Series
from tflogs.analysis.arrays import Flags, Floats, Integers, distinct

SLOWDOWN = Fault("slowdown")
MIN_FACTOR, MIN_EXTRA_SECONDS = 1.5, 5
# A stack's usual time is the median of its latest runs.
_USUAL_RUNS, _MIN_USUAL_RUNS = 8, 3
_PAST_RUNS = 30
# A stack that grows gets slower too, but not from one run to the next.
_STEP_RUNS, _MIN_STEP = 2, 1.3
# A rise must be so many standard deviations, and times are taken to vary by at least 5%.
_MIN_DEVIATIONS, _MIN_NOISE = 4.5, 0.05
_ENOUGH_PAIRS = 20_000  # of neighbouring runs, to tell how much times vary
# Without a stack label, a group mixes small and large stacks. Its usual time is then that of its slowest runs.
_MIXED_RUNS, _MIXED_QUANTILE = 100, 0.95


@dataclass(frozen=True, kw_only=True)
class Slowdown(Comparison):
    """A comparison with the median times of the groups that got slower."""

    seconds: float
    baseline_seconds: float
    case_of_all_runs: Callable[[], Case]  # `case` has only the runs around the upgrade

    def over_all_runs(self) -> Comparison:
        return Comparison(self.case_of_all_runs(), self.version, self.sound)


class _Upgrades(NamedTuple):
    """The first run of each group on each higher version, and whether its time changed there."""

    row: Integers
    slowed: Flags
    sped_up: Flags


def find_slowdowns(history: History) -> Findings:
    """Judges each release's speed, among a stack's successful runs with one command, kind of work and providers."""
    found, runs = Findings(), history.runs
    if len(history.versions) < 2:
        return found
    provider_set = runs.provider_set[history.run]
    provider_set = distinct(provider_set).searchsorted(provider_set)
    is_timed = runs.seconds[history.run] > 0
    for work, does_it in ((CHANGE, history.changed != UNCHANGED), (READ, history.changed == UNCHANGED)):
        uses = np.flatnonzero(is_timed & does_it)
        kinds = history.changed[uses], runs.command[history.run[uses]], provider_set[uses]
        _judge_releases(Series.of(history, uses, *kinds), work, found)
    found.drop_outages()
    return found


def _judge_releases(series: Series, work: str, found: Findings) -> None:
    sound, upgrades = np.ones(len(series.history.versions), bool), _upgrades(series)
    for version in range(1, len(sound)):
        own = series.version[upgrades.row] == version
        slowed = upgrades.row[own & upgrades.slowed]
        # Times that only vary a lot make as many stacks faster as slower.
        if len(slowed) <= 2 * np.count_nonzero(own & upgrades.sped_up) or not _is_lasting_step(series, slowed):
            continue
        if not _stands_out_from_noise(series, upgrades.row[own]):
            continue
        if slowdown := _compare(series, work, version, sound.copy(), slowed):
            slowdown = replace(slowdown, earlier_blames=tuple(one for one in found.blamed if one.version < version))
            found.add(slowdown)
            if slowdown.confidence:
                # The next version is compared with the last good one, or it would inherit the slowdown unseen.
                sound[version] = False
                series = series.take(series.version != version)
                upgrades = _upgrades(series)


def _seconds(series: Series, rows: Integers) -> Floats:
    return series.history.runs.seconds[series.history.run[series.use[rows]]]


def _is_slower(seconds: Floats, usual: Floats, factor: float = MIN_FACTOR) -> Flags:
    return seconds >= np.maximum(usual * factor, usual + MIN_EXTRA_SECONDS)


def _neighbours(
    series: Series, rows: Integers, offsets: range, *, same_version: bool = False
) -> tuple[Integers, Flags]:
    """For each row, the rows at these offsets from it, and whether each is still in its group."""
    near = rows[:, None] + np.array(offsets)
    starts = series.group_starts[series.group[rows]][:, None]
    is_valid = (near >= starts) & (near < starts + series.group_sizes[series.group[rows]][:, None])
    near = np.where(is_valid, near, rows[:, None])
    if same_version:
        is_valid &= series.version[near] == series.version[rows][:, None]
    return near, is_valid


def _medians(
    series: Series, rows: Integers, offsets: range, *, min_runs: int = 1, same_version: bool = False
) -> Floats:
    """For each row, the median time of the runs of its group at these offsets; NaN if there are too few."""
    near, is_valid = _neighbours(series, rows, offsets, same_version=same_version)
    seconds, count = np.sort(np.where(is_valid, _seconds(series, near), np.inf), axis=1), is_valid.sum(axis=1)
    low, high = (seconds[np.arange(len(rows)), middle] for middle in ((count - 1) // 2, count // 2))
    return np.where(count >= min_runs, (low + high) / 2, np.nan)


def _usual_seconds(series: Series, rows: Integers) -> Floats:
    return _medians(series, rows, range(-_USUAL_RUNS, 0), min_runs=_MIN_USUAL_RUNS)


def _upgrades(series: Series) -> _Upgrades:
    rows = 1 + np.flatnonzero((series.group[1:] == series.group[:-1]) & (series.version[1:] > series.version[:-1]))
    _, firsts = np.unique(series.group[rows] * len(series.history.versions) + series.version[rows], return_index=True)
    rows = rows[firsts]
    before, after = _usual_seconds(series, rows), _medians(series, rows, range(_USUAL_RUNS), same_version=True)
    return _Upgrades(rows, _is_slower(after, before), _is_slower(before, after))


def _is_lasting_step(series: Series, slowed: Integers) -> bool:
    """Whether the time rose at the upgrade itself, by more than it was rising anyway, and has stayed up since."""
    just_before = _medians(series, slowed, range(-_STEP_RUNS, 0))
    just_after = _medians(series, slowed, range(_STEP_RUNS), same_version=True)
    ever_after = _medians(series, slowed, range(_PAST_RUNS), same_version=True)
    is_step = np.median(just_after / just_before) >= _MIN_STEP
    usual = _usual_seconds(series, slowed)
    if not is_step or np.median(ever_after / usual) < MIN_FACTOR:
        return False
    earlier = _medians(series, slowed, range(-2 * _USUAL_RUNS, -_USUAL_RUNS), min_runs=_MIN_USUAL_RUNS)
    growth_before = np.fmax(usual / earlier, 1)
    rise = _medians(series, slowed, range(_USUAL_RUNS), same_version=True) / usual
    return bool(np.median(rise / growth_before) >= _MIN_STEP)


def _stands_out_from_noise(series: Series, upgrades: Integers) -> bool:
    """Whether the times rose by more than they vary from run to run, in all upgraded groups together or in one.

    A usual time rests on a few runs. If those happened to be quick, ordinary runs after them all look slow.
    """
    pairs = np.flatnonzero((series.group[1:] == series.group[:-1]) & (series.version[1:] == series.version[:-1]))
    if not len(pairs):
        return False
    pairs = pairs[:: len(pairs) // _ENOUGH_PAIRS + 1]
    # Of normally distributed values, the median distance between two is 0.95 standard deviations.
    noise = max(np.median(np.abs(np.log(_seconds(series, pairs + 1) / _seconds(series, pairs)))) / 0.95, _MIN_NOISE)
    sides = (
        _neighbours(series, upgrades, range(-_PAST_RUNS, 0)),
        _neighbours(series, upgrades, range(_PAST_RUNS), same_version=True),
    )
    before, after = (np.mean(np.log(_seconds(series, near)), axis=1, where=is_valid) for near, is_valid in sides)
    deviations = (after - before) / (noise * np.sqrt(sum(1 / is_valid.sum(axis=1) for _, is_valid in sides)))
    return bool(max(deviations.max(), deviations.sum() / np.sqrt(len(deviations))) >= _MIN_DEVIATIONS)


def _compare(series: Series, work: str, version: int, sound: Flags, slowed: Integers) -> Slowdown | None:
    """Marks the slow runs. A group is held against its time before it upgraded, or else before the first one did."""
    series_rows, on_release = np.arange(len(series.use)), series.version == version
    anchor = np.full(len(series.group_sizes), -1)
    for candidates in ((series.version < version) & (series.time >= series.time[on_release].min()), on_release):
        rows = series_rows[candidates][::-1]
        anchor[series.group[rows]] = rows  # the last write, which is the earliest row, stays
    usual = np.full(len(anchor), np.nan)
    usual[anchor >= 0] = _usual_seconds(series, anchor[anchor >= 0])
    for group in np.flatnonzero(~np.isnan(usual) & ~series.has_stack_label[series.group_starts]):
        past = np.arange(max(anchor[group] - _MIXED_RUNS, series.group_starts[group]), anchor[group])
        usual[group] = np.quantile(_seconds(series, past), _MIXED_QUANTILE) if len(past) >= _USUAL_RUNS else np.nan

    has_usual = ~np.isnan(usual[series.group])
    after, before = _medians(series, slowed, range(_PAST_RUNS), same_version=True), _usual_seconds(series, slowed)
    # Halfway between the old and the new times, chance puts the fewest runs on the wrong side.
    factor = max(MIN_FACTOR, float(np.sqrt(np.median(after / before))))
    is_slow = has_usual & _is_slower(_seconds(series, series_rows), usual[series.group], factor)
    if np.count_nonzero(is_slow & on_release) < 2:
        return None

    def case_of(rows: Flags) -> Case:
        chosen = series.take(rows)
        trials = chosen.trials(np.flatnonzero(is_slow[rows]))
        split = set_apart(trials, find_outbreaks(trials))
        return Case(SLOWDOWN, "slowdown", work, chosen, split, trials, lambda: trials, lambda: trials)

    is_around_upgrade = (series_rows >= anchor[series.group] - _PAST_RUNS) & (series.version <= version)
    return Slowdown(
        case_of(has_usual & is_around_upgrade),
        version,
        sound,
        suspects=len((CHANGE, READ)),
        seconds=float(np.median(after)),
        baseline_seconds=float(np.median(before)),
        case_of_all_runs=cache(lambda: case_of(has_usual)),
    )
