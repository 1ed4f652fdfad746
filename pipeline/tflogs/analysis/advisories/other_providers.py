"""Tells when one provider's error is worth testing against the releases of another."""

import numpy as np

from tflogs.analysis.advisories.history import History
from tflogs.analysis.advisories.sides import CLEAR_EVIDENCE, OF_THE_SURROUNDINGS
from tflogs.analysis.advisories.trials import DAY
from tflogs.analysis.arrays import Integers
from tflogs.analysis.statistics import Contrast

_MIN_CURED_STACKS = 2


def ended_with_rollback(hits: Integers, fault_class: str, other: History) -> bool:
    """Whether a provider's error came only beside another provider, and ended where stacks took that one back.

    One provider can hand another a bad value. But among many, one is often upgraded just as an outage begins.
    """
    runs, when_hit = other.runs, other.versions_in(hits)
    is_beside = when_hit >= 0
    if not is_beside.any() or (runs.time[hits[~is_beside]] >= runs.time[hits[is_beside]].min()).any():
        return False
    hits, when_hit = hits[is_beside], when_hit[is_beside]
    last_hit, version_then = np.zeros((2, len(runs.stacks)), np.int64)
    last_hit[runs.stack[hits]], version_then[runs.stack[hits]] = hits, when_hit  # the last write stays
    stack = runs.stack[other.run]
    is_cured = (other.run > last_hit[stack]) & (other.version < version_then[stack]) & runs.is_ok[other.run]
    if len(np.unique(stack[is_cured])) < _MIN_CURED_STACKS:
        return False
    version = int(np.bincount(when_hit).argmax())
    hits = hits[when_hit == version]
    if fault_class in OF_THE_SURROUNDINGS and _may_be_a_bots_plans(hits, version, other):
        return False
    return not _looks_like_an_outage(hits, version, other)


def _may_be_a_bots_plans(hits: Integers, version: int, other: History) -> bool:
    """Whether all stacks were first hit within a day, or one has done the same work well on that version since.

    A bot's pull requests often lack credentials, and the next run of the main branch then looks like a rollback.
    """
    runs = other.runs
    hit_stacks, firsts = np.unique(runs.stack[hits], return_index=True)
    on_version = other.run[(other.version == version) & runs.is_ok[other.run]]
    is_alike = np.isin(runs.stack[on_version], hit_stacks) & np.isin(runs.command[on_version], runs.command[hits])
    return bool(
        np.ptp(runs.time[hits[firsts]]) < DAY or (runs.time[on_version[is_alike]] > runs.time[hits].max()).any()
    )


def _looks_like_an_outage(hits: Integers, version: int, other: History) -> bool:
    """Whether the version spared many stacks that came after the last hit, and no rollback had helped before that."""
    runs = other.runs
    hit_stacks, time, stack = np.unique(runs.stack[hits]), runs.time[other.run], runs.stack[other.run]
    is_alike = np.isin(runs.command[other.run], runs.command[hits])
    is_good, is_early = is_alike & runs.is_ok[other.run], time <= runs.time[hits].max()
    well_meanwhile = stack[is_good & is_early & (time > runs.time[hits].min()) & (other.version < version)]
    if len(np.intersect1d(well_meanwhile, hit_stacks)) >= _MIN_CURED_STACKS:
        return False
    early = np.unique(stack[is_alike & is_early & (other.version == version)])
    late = np.setdiff1d(stack[is_good & (other.version == version)], early)
    return Contrast.of_totals(len(hit_stacks), len(early), 0, len(late)).evidence() >= CLEAR_EVIDENCE
