"""Weighs what divides a fault's failures from the good runs best: the upgrade, a moment in time, or another upgrade.

Where releases come weekly, any outside cause begins within days of one. A stack that seldom runs cannot tell those days
apart, but all stacks together can. A *fit* is the log likelihood of the runs if two parts of them each have a rate.
"""

from typing import NamedTuple

import numpy as np

from tflogs.analysis.advisories.sides import EARLY_EVIDENCE, Sides
from tflogs.analysis.advisories.trials import DAY
from tflogs.analysis.arrays import Flags, Floats, Integers

# One explanation is clearly better than another if it makes the runs so many times as likely.
CLEAR_LEAD = float(np.log(20))
# A fault is over once its rate has dropped to this share.
_SHARE_LEFT = 0.2
# Releases are taken to come at most weekly, and at least quarterly.
_MIN_TIME_BETWEEN, _MAX_TIME_BETWEEN = 7 * DAY, 90 * DAY


class Spell(NamedTuple):
    """The time in which an outside cause would explain a release's failures best."""

    start: int
    end: int  # included
    lead: float  # the log of how much better than the upgrade an outside cause explains them; negative if worse


def likeliest_spell(sides: Sides) -> Spell:
    """Sets an outside cause against the upgrade, in the stacks that were hit.

    The cause could have begun at any moment, so its likelihood is the mean over the time between two releases.
    That makes a coincidence the less likely, the more closely the runs date the start and the rarer releases are.
    """
    trials = sides.case.unsplit
    was_hit = np.isin(trials.group, trials.group[np.isin(trials.stack, sides.case.trials.stack[sides.hit])])
    rows = np.flatnonzero(was_hit & (sides.is_old(trials) | (trials.version == sides.version)) & ~trials.retry)
    rows = rows[np.argsort(trials.time[rows], kind="stable")]
    time, failed = trials.time[rows], trials.failed[rows]
    if not failed.any():  # all of them are retries
        return Spell(0, 0, -np.inf)
    fit_of_upgrade = fit_of_versions(trials.version[rows], failed)
    # For each run, the chance that it is the first which such a cause reaches.
    between_releases = _time_between_releases(sides)
    chances = np.log(np.diff(time, prepend=time[0]).clip(1, between_releases) / between_releases)

    def ending_at(end: int) -> Spell:
        count = max(int(time.searchsorted(end, "right")), 1)
        failures, runs = failed[:count][::-1].cumsum()[::-1], np.arange(count, 0, -1)
        fits = _fit_of_part(failures, runs, failed) + chances[:count]
        return Spell(int(time[fits.argmax()]), end, float(np.logaddexp.reduce(fits)) - fit_of_upgrade)

    lasting = ending_at(int(trials.time.max()))
    if (end := _end(sides)) is None:
        return lasting
    passing = ending_at(end)
    # Any of the failures could have been the last.
    passing = passing._replace(lead=passing.lead - float(np.log(failed.sum())))
    return max(lasting, passing, key=lambda one: one.lead)


def is_explained_by(spell: Spell, sides: Sides) -> bool:
    """Whether the spell explains the failures clearly better than the upgrade, and the release is no worse in it."""
    if spell.lead < CLEAR_LEAD:
        return False
    trials = sides.case.unsplit
    is_inside = (trials.time >= spell.start) & (trials.time <= spell.end)
    at_the_same_time = trials.contrast(
        trials.version == sides.version, sides.is_old(trials), trials.group * 2 + is_inside
    )
    return not sides.shows_rise(at_the_same_time, EARLY_EVIDENCE)


def fit_of_versions(version: Integers, failed: Flags) -> float:
    """The best fit of some runs if the fault came with one version, and perhaps went with a later one."""
    failures, runs = (np.append(0, np.bincount(version, weights).cumsum()) for weights in (failed, None))
    first, after = np.triu_indices(len(runs), 1)
    return float(_fit_of_part(failures[after] - failures[first], runs[after] - runs[first], failed).max())


def _end(sides: Sides) -> int | None:
    """The last failure before the stacks got well on the release itself, or None if they have not.

    If the old versions ran well meanwhile, people have worked around the fault, which is no end of an outage.
    """
    trials, rows = sides.case.trials, np.flatnonzero(sides.hit | sides.ran_well)
    rows = rows[np.argsort(trials.time[rows], kind="stable")]
    failed = trials.failed[rows]
    failures, runs = failed.cumsum(), np.arange(1, len(rows) + 1)
    last = _fit_of_part(failures, runs, failed).argmax()
    later = failed[last + 1 :]
    is_over = len(later) and later.mean() <= _SHARE_LEFT * failures[last] / runs[last]
    if not is_over:
        return None
    start, end = trials.time[rows[failed.argmax()]], int(trials.time[rows[last]])
    return None if sides.across_stacks_between(start, end).evidence() >= EARLY_EVIDENCE else end


def _time_between_releases(sides: Sides) -> float:
    """The mean time between the arrivals of the releases up to this one. The oldest version was always there."""
    first_runs = sides.case.series.history.first_run_times
    ages = first_runs[sides.version] - first_runs[1:]
    ages = ages[(ages > 0) & (ages < _MAX_TIME_BETWEEN)]
    return max(float(ages.max()) / len(ages), _MIN_TIME_BETWEEN) if len(ages) else _MAX_TIME_BETWEEN


def _fit_of_part(failures: Integers, runs: Integers, failed: Flags) -> Floats:
    """The fit of all the outcomes `failed`, for each part with these counts, if that part fails more than the rest."""
    all_failures, all_runs = np.array([failed.sum()]), np.array([len(failed)])
    divided = _fit(failures, runs) + _fit(all_failures - failures, all_runs - runs)
    return np.where(failures * all_runs > all_failures * runs, divided, _fit(all_failures, all_runs))


def _fit(failures: Integers, runs: Integers) -> Floats:
    counts = np.array([failures, runs - failures])
    fit: Floats = (counts * np.log(counts.clip(min=1) / runs.clip(min=1))).sum(axis=0)
    return fit
