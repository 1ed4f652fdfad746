"""Decides which groups leave `inbox/`, and what becomes of their chunks. It makes no request."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from tflogs.store.inbox.conflicts import contradicts
from tflogs.store.inbox.groups import GroupMember
from tflogs.store.inbox.index import InboxIndex
from tflogs.store.sources import StoredSource
from tflogs.wire.protocol import DIGEST_NUMBER

# A longer time makes the inbox slow to list, and a shorter one costs more writes: one for each open log.
SECONDS_BEFORE_ARCHIVING = 60


class ChunkState(Enum):
    PENDING = auto()  # its rows are not committed
    COMMITTED = auto()  # its text is needed until its log closes
    SPENT = auto()  # its text is in `raw/`, or is not needed
    ERASED = auto()
    CONFLICTING = auto()  # its log has committed another chunk of this number


@dataclass
class TidyPlan:
    archive: defaultdict[str, dict[int, GroupMember]] = field(default_factory=lambda: defaultdict(dict))
    rewrite: list[list[GroupMember]] = field(default_factory=list)  # the pending chunks of each deleted group
    separate: list[GroupMember] = field(default_factory=list)  # each becomes a log of its own
    delete: list[str] = field(default_factory=list)


def plan_tidying(index: InboxIndex, stored: Mapping[str, StoredSource], *, force: bool) -> TidyPlan:
    """Spent groups go at once. The others wait until one is old, and then go together, so that archives are few."""
    groups, plan = index.groups(), TidyPlan()
    states = {name: [_state(member, index, stored) for member in members] for name, members in groups.items()}
    kinds = {name: set(its) for name, its in states.items() if set(its) - {ChunkState.PENDING}}
    cutoff = time.time() - SECONDS_BEFORE_ARCHIVING
    urgent = {ChunkState.ERASED, ChunkState.CONFLICTING}
    due = {name for name in kinds if force or kinds[name] & urgent or groups[name][0].entry.received_at < cutoff}
    for name in kinds:
        if name in due or kinds[name] == {ChunkState.SPENT} or (due and ChunkState.PENDING not in kinds[name]):
            _dissolve(plan, groups[name], states[name])
    return plan


def _dissolve(plan: TidyPlan, members: list[GroupMember], states: list[ChunkState]) -> None:
    pending = []
    for member, state in zip(members, states, strict=True):
        if state is ChunkState.PENDING:
            pending.append(member)
        elif state is ChunkState.COMMITTED:
            plan.archive[member.entry.source_id].setdefault(member.entry.number, member)
        elif state is ChunkState.CONFLICTING:
            plan.separate.append(member)
    if pending:
        plan.rewrite.append(pending)
    plan.delete.append(members[0].object_name)


def _state(member: GroupMember, index: InboxIndex, stored: Mapping[str, StoredSource]) -> ChunkState:
    entry = member.entry
    if not (source := stored.get(entry.source_id)):
        return ChunkState.PENDING
    if source.state == "erased":
        return ChunkState.ERASED
    shipment = source.shipment
    if entry.number == DIGEST_NUMBER:
        return ChunkState.SPENT if not shipment or shipment.is_ended or source.is_sealed else ChunkState.PENDING
    if not shipment:
        return ChunkState.CONFLICTING
    if entry.number >= shipment.chunks:
        return ChunkState.PENDING
    # A receiver refuses the conflicts that it can see. Here are those that came by two replicas at one moment, and
    # first chunks, which are taken without a look at the tables.
    is_second = index.find(entry.source_id, entry.number) is not member or entry.received_at > shipment.heard_at / 1e6
    if is_second and entry.marks and contradicts(source, entry.number, entry.log_size, entry.marks):
        return ChunkState.CONFLICTING
    return ChunkState.SPENT if entry.number < shipment.packed_chunks else ChunkState.COMMITTED
