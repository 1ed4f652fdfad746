"""Sees that a version which crashes after a rollback may always have had that crash."""

import numpy as np

from tflogs.analysis.advisories.details import changed_only_other_types
from tflogs.analysis.advisories.history import Fault
from tflogs.analysis.advisories.trials import Series, Trials
from tflogs.analysis.arrays import Flags, distinct
from tflogs.store.query import Queries


def without_untried_runs(trials: Trials, series: Series, fault: Fault, database: Queries) -> Trials:
    """Leaves out the good runs of a version that was first given the crashing work after a rollback.

    They changed only other resource types. They would make its crashes look new, and so like those of an outage.
    """
    run, untried = trials.history.run[trials.use], np.zeros(len(trials.use), bool)
    for version in distinct(trials.version[trials.failed])[:-1]:
        good = (trials.version == version) & trials.succeeded & ~trials.failed
        if good.any() and _failed_only_after_rollbacks(trials, version) and _has_a_control(trials, series, version):
            passed_by = changed_only_other_types(database, trials.history.runs, fault, run[trials.failed], run[good])
            untried |= good & np.isin(run[good], passed_by).all()
    return trials.take(~untried) if untried.any() else trials


def _failed_only_after_rollbacks(trials: Trials, version: int) -> bool:
    """Whether each group in which the version failed had first failed on a later one."""
    failed = np.flatnonzero(trials.failed)
    _, first = np.unique(trials.group[failed], return_index=True)
    began_later: Flags = trials.version[failed[first]] > version
    return bool(began_later[trials.group[trials.failed & (trials.version == version)]].all())


def _has_a_control(trials: Trials, series: Series, version: int) -> bool:
    """Whether the groups that were hit have run a yet earlier version, and the fleet still runs one."""
    in_use = series.version[series.time >= trials.time[trials.failed].min()]
    return bool((trials.version < version).any() and (in_use < version).any())
