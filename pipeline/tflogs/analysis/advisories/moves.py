"""Makes a stack's move between Terraform and OpenTofu an upgrade, so that the same questions apply to it.

The tool that a stack began with counts as the oldest version of the other. That holds in one direction only, or a move
that ends a fault would blame the tool that was left for having had it.
"""

from dataclasses import replace

import numpy as np

from tflogs.analysis.advisories.history import History
from tflogs.analysis.advisories.takeovers import side_jobs
from tflogs.analysis.arrays import Integers, stable_order


def with_moves(cores: list[History]) -> list[History]:
    """The histories of the core tools, each with the other tool as its first version if a stack has moved to it.

    They must have no faults yet. The runs that have the other tool without a move are marked as side jobs.
    """
    if len(cores) != 2:
        return cores
    runs = cores[0].runs
    known = np.flatnonzero((runs.tool >= 0) & ~runs.is_misdated)
    # The tool of a stack's first apply, else of its first run. The last write, which is the earliest run, stays.
    first_tool = np.full(len(runs.stacks), -1)
    for candidates in (known[::-1], known[runs.applies[known]][::-1]):
        first_tool[runs.stack[candidates]] = runs.tool[candidates]
    is_new = runs.tool != first_tool[runs.stack]
    runs.is_side_job = is_new & (runs.tool >= 0)  # a misdated run stays one
    mixed = known[np.isin(runs.stack[known], runs.stack[runs.is_side_job], kind="table")]
    runs.is_side_job[mixed] = side_jobs(runs, mixed, is_new[mixed])

    def with_former(own: History, other: History) -> History:
        if not (is_new & ~runs.is_side_job)[own.run].any():
            return own
        # The stacks that have yet to move are taken too: they show whether the old tool stayed well.
        taken = ~is_new[other.run]
        run = np.append(own.run, other.run[taken])
        order = stable_order(run)
        return replace(
            own,
            versions=[other.component.name, *own.versions],
            run=run[order],
            version=np.append(own.version + 1, np.zeros_like(other.version[taken]))[order],
            changed=np.append(own.changed, other.changed[taken])[order],
            crashed=np.append(own.crashed, other.crashed[taken])[order],
        )

    return [with_former(*cores), with_former(*reversed(cores))]


def without_bad_former(history: History, bad_runs: Integers) -> History | None:
    """Takes those runs out of a core's former tool, since a bad release is no baseline. None if it has none of them."""
    is_bad = (history.version < history.releases.start) & np.isin(history.run, bad_runs)
    return replace(history, version=np.where(is_bad, -1, history.version)) if is_bad.any() else None
