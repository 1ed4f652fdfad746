"""Follows the inbox: enriches the chunks that have come, and commits their rows in batches.

All that it holds in memory can be rebuilt from the store, and a commit checks that no other follower has changed its
sources. So a kill loses nothing, and two followers can waste work but cannot repeat a row.
"""

import logging
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import xxhash

from tflogs.load.micro_batch import Feed, Step
from tflogs.load.pending import Arrival
from tflogs.store.catalog import Catalog
from tflogs.store.delta import DeltaStore, now
from tflogs.store.inbox.groups import InboxEntry
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.sources import StoredSource
from tflogs.store.transaction import ConflictError
from tflogs.wire.protocol import DIGEST_NUMBER

# `tflogs run` sends a sign of life each minute, and `tflogs collect` finishes a file after ten quiet minutes.
DEFAULT_IDLE_SECONDS = 900
# A tailed file has no end. A run in it that looks over is counted when nothing has followed for so long.
QUIET_SECONDS = 5
# A job sends its backlog for ten seconds at most. After that, its digest stands in for what has not come.
_SECONDS_BEFORE_A_DIGEST = 12
_SECONDS_A_STEP = 3
_SECONDS_BEFORE_RETRY = 300

log = logging.getLogger(__name__)


class Backlog(NamedTuple):
    chunks: int = 0
    bytes: int = 0
    oldest_at: float | None = None  # seconds since the epoch
    out_of_order: int = 0  # chunks that wait for an earlier one; they are in none of the above
    open_sources: int = 0


class _Work(NamedTuple):
    source_id: str
    stored: StoredSource | None
    numbers: range
    close: bool = False
    with_digest: bool = False


class InboxConsumer:
    def __init__(
        self, folder: DeltaStore, idle_seconds: float = DEFAULT_IDLE_SECONDS, inbox: Inbox | None = None
    ) -> None:
        self._folder, self._inbox, self._catalog = folder, inbox or Inbox(folder), Catalog(folder)
        self._idle_seconds = idle_seconds
        self._feeds: dict[str, Feed] = {}
        self._failed_at: dict[str, float] = {}
        self.backlog = Backlog()

    def drain(self, owns: Callable[[str], bool] = lambda _source_id: True, *, close: bool = False) -> None:
        """Commit all that is waiting for those sources. With `close`, expect no more of them."""
        while self.step(owns, close=close):
            pass
        self._tidy(force=True)

    def poll(self, owns: Callable[[str], bool]) -> bool:
        """Returns whether it made a commit."""
        committed = self.step(owns)
        if self._inbox.chunks() and owns("inbox"):
            self._tidy()
        return committed

    def drain_present(self) -> None:
        """Commit the chunks that are waiting now, however many more other receivers add meanwhile."""
        wanted = {source_id: max(chunks, default=-1) for source_id, chunks in self._list_inbox()[0].items()}

        def is_behind(source_id: str) -> bool:
            stored = self._catalog.by_id([source_id])
            return wanted.get(source_id, -1) >= (stored[0].shipment.chunks if stored and stored[0].shipment else 0)

        self.drain(is_behind)

    def step(self, owns: Callable[[str], bool], *, close: bool = False) -> bool:
        """Make one commit. Return False if there was nothing to do."""
        waiting, digests = self._list_inbox()
        self._catalog.refresh()
        if self._pass_on(waiting):
            return True
        work = [one for one in self._find_work(waiting, digests, owns, close) if self._may_try(one.source_id)]
        if work:
            with TemporaryDirectory(prefix="tflogs-") as scratch:
                step = Step(self._catalog, self._feeds, Path(scratch))
                try:
                    if self._stage(step, work):
                        self._commit(step)
                finally:
                    step.draft.discard()
        return bool(work)

    def _list_inbox(self) -> tuple[dict[str, dict[int, InboxEntry]], dict[str, InboxEntry]]:
        """The waiting chunks of each source, and apart from them its digest."""
        self._inbox.refresh()
        waiting = self._inbox.chunks()
        return waiting, {id: chunks.pop(DIGEST_NUMBER) for id, chunks in waiting.items() if DIGEST_NUMBER in chunks}

    def _pass_on(self, waiting: dict[str, dict[int, InboxEntry]]) -> bool:
        """A file that grows after its text was pruned goes on as another source, and its earlier runs stay."""
        moved = False
        for source in self._catalog.by_id(waiting):
            if source.is_sealed and source.shipment:
                first, new_id = source.shipment.chunks, xxhash.xxh3_128_hexdigest(source.source_id.encode())
                if numbers := [number for number in waiting[source.source_id] if number >= first]:
                    self._inbox.reassign(source.source_id, numbers, new_id, source.lines.stop, shift=first)
                    moved = True
        return moved

    def _find_work(
        self,
        waiting: dict[str, dict[int, InboxEntry]],
        digests: dict[str, InboxEntry],
        owns: Callable[[str], bool],
        close: bool,
    ) -> Iterator[_Work]:
        open_sources = {source.source_id: source for source in self._catalog.open_sources()}
        known = open_sources | {one.source_id: one for one in self._catalog.by_id(waiting.keys() - open_sources.keys())}
        self._feeds = {id: feed for id, feed in self._feeds.items() if id in open_sources and owns(id)}
        ready: list[InboxEntry] = []
        out_of_order = 0
        for source_id in {**waiting, **open_sources}:
            stored, chunks = known.get(source_id), waiting.get(source_id, {})
            first = stored.shipment.chunks if stored and stored.shipment else 0
            # No collector may add to a source that `ingest` made.
            refused = stored is not None and (stored.state == "erased" or not stored.shipment)
            numbers = range(first, first if refused else next(n for n in count(first) if n not in chunks))
            ready += (chunks[number] for number in numbers)
            out_of_order += 0 if refused else sum(number > numbers.stop for number in chunks)
            if not owns(source_id):
                continue
            if numbers:
                yield _Work(source_id, stored, numbers)
            elif stored and source_id in digests:
                if refused or stored.is_sealed or (stored.shipment and stored.shipment.is_ended):
                    continue
                if close or self._is_given_up(stored, digests[source_id]):
                    yield _Work(source_id, stored, numbers, close=True, with_digest=True)
            elif stored and stored.state == "open" and (work := self._when_silent(stored, close)):
                yield work
        oldest_at = min((entry.received_at for entry in ready), default=None)
        self.backlog = Backlog(len(ready), sum(one.size for one in ready), oldest_at, out_of_order, len(open_sources))

    def _is_given_up(self, source: StoredSource, digest: InboxEntry) -> bool:
        assert source.shipment
        silence = now() / 1e6 - max(source.shipment.heard_at / 1e6, digest.received_at)
        return silence > min(_SECONDS_BEFORE_A_DIGEST, self._idle_seconds)

    def _when_silent(self, source: StoredSource, close: bool) -> _Work | None:
        assert source.shipment
        silence = (now() - source.shipment.heard_at) / 1e6
        if close or silence > self._idle_seconds:
            return _Work(source.source_id, source, range(0), close=True)
        if silence < QUIET_SECONDS or source.shipment.quiet or source.has_process:
            return None
        # A collector that lost its state sends again what is stored, and that must not wait to be found out.
        same = self._catalog.latest(source.marks[-1], range(source.size, source.size + 1), 8)
        return _Work(source.source_id, source, range(0), close=sum(one.has_rows for one in same) > 1)

    def _may_try(self, source_id: str) -> bool:
        return source_id not in self._failed_at or time.monotonic() - self._failed_at[source_id] > _SECONDS_BEFORE_RETRY

    def _stage(self, step: Step, work: list[_Work]) -> bool:
        deadline = time.monotonic() + _SECONDS_A_STEP
        for source_id, stored, numbers, close, with_digest in work:
            if source_id in step.claimed:
                continue
            try:
                arrival = Arrival(self._folder, self._inbox, source_id, stored, numbers, with_digest)
                if close or arrival.is_last or step.may_repeat_erased(arrival):
                    step.close(arrival)
                else:
                    step.advance(arrival, quiet=not numbers)
            except Exception as error:
                if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                    raise  # the store is at fault, not this source
                self._catalog.refresh()
                if self._catalog.by_id([source_id]) == ([stored] if stored else []):  # else another follower has it
                    log.exception("cannot enrich source %s; its chunks are kept, and it will be tried again", source_id)
                    self._failed_at[source_id] = time.monotonic()
                return False
            if time.monotonic() > deadline:
                break
        return True

    def _commit(self, step: Step) -> None:
        batch, number = step.draft.publish(self._folder), self._catalog.number
        try:
            batch.commit(self._catalog, lambda: self._catalog.number == number or step.still_holds())
        except ConflictError:
            batch.abandon(self._folder)
            return
        for source_id, source in batch.sources.items():
            if source_id in step.advanced:
                self._feeds[source_id] = Feed(step.advanced[source_id], source)
        shipped = [(source, source.shipment) for source in batch.sources.values() if source.shipment]
        for source, shipment in shipped:
            if shipment.packed_chunks == shipment.chunks:
                self._inbox.drop_committed(source.source_id)

    def _tidy(self, *, force: bool = False) -> None:
        """Take chunks that their sources account for out of the inbox."""
        self._catalog.refresh()
        self._inbox.tidy({one.source_id: one for one in self._catalog.by_id(self._inbox.chunks())}, force=force)
