"""Makes a stack's move between Terraform and OpenTofu an upgrade, so that the same questions apply to it.

The tool that a stack began with counts as the oldest version of the other. That holds in one direction only, or a move
that ends a fault would blame the tool that was left for having had it.
"""

from dataclasses import replace

import numpy as np

from tflogs.analysis.advisories.history import History
from tflogs.analysis.advisories.trials import DAY
from tflogs.analysis.arrays import is_first, numbered, stable_order

_FIRST_DAYS = 7 * DAY


def with_moves(cores: list[History]) -> list[History]:
    """The histories of the core tools, each with the other tool as its first version if a stack has moved to it.

    They must have no faults yet.
    """
    if len(cores) != 2:
        return cores
    runs = cores[0].runs
    known = np.flatnonzero(runs.tool >= 0)
    firsts = known[is_first(runs.stack[known])]
    first_tool = np.full(len(runs.stacks), -1)
    first_tool[runs.stack[firsts]] = runs.tool[firsts]
    # Without a stack label, two tools from the start are those of different stacks.
    is_early = runs.time[known] < runs.time[firsts][numbered(runs.stack[known])] + _FIRST_DAYS
    mixed = runs.stack[known[is_early & (runs.tool[known] != first_tool[runs.stack[known]])]]
    first_tool[mixed[~runs.has_stack_label[mixed]]] = -1

    def with_former(own: History, other: History) -> History:
        began_with_other = first_tool[runs.stack] == runs.tool[other.run[0]]
        if not began_with_other[own.run].any():
            return own
        # The stacks that have yet to move are taken too: they show whether the old tool stayed well.
        taken = began_with_other[other.run]
        run = np.append(own.run, other.run[taken])
        order = stable_order(run)
        return replace(
            own,
            versions=[other.component.name, *own.versions],
            first_own_version=1,
            run=run[order],
            version=np.append(own.version + 1, np.zeros_like(other.version[taken]))[order],
            changed=np.append(own.changed, other.changed[taken])[order],
            crashed=np.append(own.crashed, other.crashed[taken])[order],
        )

    return [with_former(*cores), with_former(*reversed(cores))]
