"""Decides which logs the consumer must load, from the inbox's listing and their rows in `sources`. It does no I/O."""

import time
from collections.abc import Collection, Iterator, Sequence
from itertools import count, takewhile
from typing import NamedTuple

from tflogs.store.inbox.groups import InboxEntry
from tflogs.store.sources import StoredSource
from tflogs.wire.protocol import DIGEST_NUMBER

# A tailed file has no end. A run in it that looks over is counted when nothing has followed for so long.
QUIET_SECONDS = 5
# A job sends its backlog for ten seconds at most. After that, its digest stands in for what has not come.
_DIGEST_SECONDS = 12
# Collectors send in order, so a chunk that is so much later than its successor is lost, as after a restore.
_GAP_SECONDS = 120


class Timeouts(NamedTuple):
    """After how many seconds the consumer stops waiting."""

    idle: float  # for more of an open log
    digest: float  # for the chunks that a digest stands for
    gap: float  # for a chunk that later ones wait behind

    @classmethod
    def within(cls, idle_seconds: float) -> "Timeouts":
        return cls(idle_seconds, min(_DIGEST_SECONDS, idle_seconds), min(_GAP_SECONDS, idle_seconds))

    def closing(self) -> "Timeouts":
        """Returns those for logs of which no more is expected. A gap may still be filled from elsewhere."""
        return self._replace(idle=-float("inf"), digest=-float("inf"))

    def with_gap(self, seconds: float) -> "Timeouts":
        return self._replace(digest=min(self.digest, seconds), gap=min(self.gap, seconds))


class Backlog(NamedTuple):
    """The acknowledged chunks that are not in the tables."""

    chunks: int = 0
    bytes: int = 0
    oldest_at: float | None = None  # seconds since the epoch
    out_of_order: int = 0  # chunks that wait for an earlier one; they are in none of the above
    open_sources: int = 0


class DueLog(NamedTuple):
    source_id: str
    stored: StoredSource | None
    entries: Sequence[InboxEntry] = ()  # its next chunks, in order
    close: bool = False
    is_quiet: bool = False
    digest: InboxEntry | None = None  # it stands in for the rest
    first_after_gap: int | None = None  # the number of a chunk whose predecessor is given up


class WaitingChunks(NamedTuple):
    """The chunks of one log that are not committed."""

    ready: list[InboxEntry]
    behind_gap: list[InboxEntry]
    for_successor: list[InboxEntry]  # the log that goes on where this one cannot
    digest: InboxEntry | None


class InboxState:
    def __init__(self, chunks: dict[str, dict[int, InboxEntry]], stored: dict[str, StoredSource]) -> None:
        """`stored` has the sources of those chunks, and all open ones."""
        self.stored = stored
        self.waiting = {id: _sort_chunks(chunks.get(id, {}), stored.get(id)) for id in {**chunks, **stored}}

    @property
    def has_news(self) -> bool:
        """Whether a chunk may be ready. A gap before it can be a chunk that was committed and tidied away since."""
        return any(chunks.ready or chunks.behind_gap or chunks.for_successor for chunks in self.waiting.values())

    def is_open(self, source_id: str) -> bool:
        return source_id in self.stored and self.stored[source_id].state == "open"

    def backlog(self) -> Backlog:
        ready = [entry for chunks in self.waiting.values() for entry in chunks.ready]
        return Backlog(
            chunks=len(ready),
            bytes=sum(entry.size for entry in ready),
            oldest_at=min((entry.received_at for entry in ready), default=None),
            out_of_order=sum(len(chunks.behind_gap) for chunks in self.waiting.values()),
            open_sources=sum(map(self.is_open, self.stored)),
        )

    def waiting_since(self, moment: float) -> set[str]:
        """Returns the logs with an uncommitted chunk that was received by that time."""
        return {
            source_id
            for source_id, (ready, behind_gap, for_successor, digest) in self.waiting.items()
            if any(entry and entry.received_at <= moment for entry in (*ready, *behind_gap, *for_successor, digest))
        }

    def silent_since(self, moment: float) -> set[str]:
        """Returns the logs whose latest committed chunk was received by that time."""
        return {id for id, one in self.stored.items() if one.shipment and one.shipment.heard_at / 1e6 <= moment}

    def due(self, timeouts: Timeouts) -> list[DueLog]:
        """Returns the logs that have something to commit, with the one that has waited longest first."""
        now = time.time()
        due = filter(None, (self._due(source_id, timeouts, now) for source_id in self.waiting))
        return sorted(due, key=lambda one: one.entries[0].received_at if one.entries else 0)

    def to_close(self, source_ids: Collection[str]) -> Iterator[DueLog]:
        """Yields those of the logs that are open or have text outside their raw text, each to be closed."""
        for stored in filter(None, map(self.stored.get, source_ids)):
            if stored.state == "open" or (stored.state == "duplicate" and stored.has_unpacked_chunks):
                yield DueLog(stored.source_id, stored, self.waiting[stored.source_id].ready, close=True)

    def _due(self, source_id: str, timeouts: Timeouts, now: float) -> DueLog | None:
        stored, (ready, behind_gap, _, digest) = self.stored.get(source_id), self.waiting[source_id]
        if ready:
            return DueLog(source_id, stored, ready, is_quiet=now - ready[-1].received_at >= QUIET_SECONDS)
        shipment = stored.shipment if stored else None
        heard_at = shipment.heard_at / 1e6 if shipment else 0
        if digest and now - max(heard_at, digest.received_at) >= timeouts.digest:
            return DueLog(source_id, stored, close=True, digest=digest)
        if behind_gap and now - max(heard_at, behind_gap[0].received_at) >= timeouts.gap:
            return DueLog(source_id, stored, first_after_gap=behind_gap[0].number)
        if digest or not (stored and shipment and stored.state == "open"):
            return None
        if now - heard_at >= timeouts.idle or shipment.continues_at is not None:
            return DueLog(source_id, stored, close=True)
        if now - heard_at >= QUIET_SECONDS and not (shipment.quiet or stored.has_process):
            return DueLog(source_id, stored, is_quiet=True)
        return None


def _sort_chunks(chunks: dict[int, InboxEntry], stored: StoredSource | None) -> WaitingChunks:
    shipment = stored.shipment if stored else None
    # No collector may add to a source that `ingest` made.
    if not chunks or (stored and (stored.state == "erased" or not shipment)):
        return WaitingChunks([], [], [], None)
    first = shipment.chunks if shipment else 0
    entries = [chunks[number] for number in sorted(chunks) if first <= number < DIGEST_NUMBER]
    if stored and stored.is_sealed:
        return WaitingChunks([], [], entries, None)
    end = DIGEST_NUMBER if not shipment or shipment.continues_at is None else shipment.continues_at
    own = [entry for entry in entries if entry.number < end]
    ready = [chunks[number] for number in takewhile(lambda number: number in chunks and number < end, count(first))]
    digest = None if shipment and shipment.is_ended else chunks.get(DIGEST_NUMBER)
    return WaitingChunks(ready, own[len(ready) :], entries[len(own) :], digest)
