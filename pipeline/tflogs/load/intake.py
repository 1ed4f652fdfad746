"""Takes chunks into the inbox: compares each with what its log has so far, redacts it, and makes it durable.

A chunk is judged by its *predecessor*, the chunk before it. That is usually in memory. After a restart, or when it went
to another replica, the inbox is listed and then `sources` is asked, once for all the chunks of a group.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from typing import NamedTuple

import msgspec
import xxhash

from tflogs.errors import BadInputError
from tflogs.load.chunk_redaction import redact_chunk
from tflogs.redact.policy import Policy
from tflogs.store.catalog import SharedCatalog
from tflogs.store.delta import DeltaStore
from tflogs.store.inbox.conflicts import contradicts, may_begin
from tflogs.store.inbox.groups import InboxEntry, PackedChunk
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.sources import StoredSource
from tflogs.wire.protocol import DIGEST_NUMBER, Chunk, Header, pack, unpack

_MAX_REMEMBERED_LOGS = 20_000


class ConflictingChunkError(BadInputError):
    """Another sender has used this log's id for other text."""

    def __init__(self, header: Header) -> None:
        super().__init__(f"chunk {header.number} contradicts what is stored of log {header.source_id}")


class Receipt(NamedTuple):
    """Says that a chunk is durable."""

    text_bytes: int
    missing: int | None = None  # the number of an earlier chunk of its log that the store lacks


class _Predecessor(NamedTuple):
    size: int
    marks: Sequence[int]
    redactor_state: str | None

    def may_precede(self, header: Header) -> bool:
        return not self.marks or may_begin(self.size, self.marks, header.size, header.marks)


class Intake:
    """Any thread may use it."""

    def __init__(self, store: DeltaStore, policy: Policy, inbox: Inbox | None = None) -> None:
        self._catalog, self._policy, self._inbox = SharedCatalog(store), policy, inbox or Inbox(store)
        self._latest: dict[str, InboxEntry] = {}  # by log; it outlasts the chunk's time in the inbox
        self._lock = threading.Lock()

    def accept(self, chunk: Chunk) -> Receipt:
        """Stores one chunk, or raises BadInputError."""
        [outcome] = self.accept_all([pack(chunk)])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def accept_all(
        self, bodies: Sequence[bytes], memory_lock: AbstractContextManager[object] | None = None
    ) -> list[Receipt | Exception]:
        """Stores packed chunks as one group. Returns each one's receipt, or the error that is its alone.

        A chunk that is refused has a BadInputError. `memory_lock` is held while a chunk's text is in memory.
        """
        group = _PendingGroup(self._policy, self._known_entry)
        outcomes: dict[int, Receipt | Exception] = {}
        unplaced: dict[int, Header] = {}  # by the place in `bodies`

        def add(place: int, stored: StoredSource | None = None, *, may_defer: bool = False) -> None:
            with memory_lock or nullcontext():
                try:
                    chunk = unpack(bodies[place])
                    if may_defer and not group.can_place(chunk.header):
                        unplaced[place] = chunk.header
                    else:
                        outcomes[place] = group.add(chunk, stored)
                except BadInputError as error:
                    outcomes[place] = error.with_traceback(None)  # a traceback would keep the text in memory
                except Exception as error:  # a fault of tflogs, which must not fail the other senders
                    outcomes[place] = error

        for place in range(len(bodies)):
            add(place, may_defer=True)
        if unplaced:
            # In this order, since a chunk leaves the inbox only after its commit.
            self._inbox.refresh()
            sources = self._look_up({header.source_id for header in unplaced.values() if not group.can_place(header)})
            for place in sorted(unplaced, key=lambda place: unplaced[place].number):
                add(place, sources.get(unplaced[place].source_id))
        if group.chunks:
            self._inbox.put(list(group.chunks.values()))
            self._remember(chunk.entry for chunk in group.chunks.values())
        return [outcomes[place] for place in range(len(bodies))]

    def _look_up(self, source_ids: Collection[str]) -> dict[str, StoredSource]:
        return {source.source_id: source for source in self._catalog.by_id(source_ids)} if source_ids else {}

    def _known_entry(self, source_id: str, number: int) -> InboxEntry | None:
        latest = self._latest.get(source_id)
        return latest if latest and latest.number == number else self._inbox.entry(source_id, number)

    def _remember(self, entries: Iterable[InboxEntry]) -> None:
        with self._lock:
            for entry in entries:
                if entry.number != DIGEST_NUMBER:
                    self._latest.pop(entry.source_id, None)
                    self._latest[entry.source_id] = entry
            while len(self._latest) > _MAX_REMEMBERED_LOGS:
                del self._latest[next(iter(self._latest))]


class _PendingGroup:
    """The chunks that will be written together."""

    def __init__(self, policy: Policy, known_entry: Callable[[str, int], InboxEntry | None]) -> None:
        self._policy, self._known_entry = policy, known_entry
        self.chunks: dict[tuple[str, int], PackedChunk] = {}

    def can_place(self, header: Header) -> bool:
        """Whether a chunk needs no predecessor, or it or its predecessor is known.

        A first chunk is taken without a look at `sources`. A clone of a runner may repeat that of a tailed file and go
        on with other text, so the second is compared with what is stored.
        """
        if header.number in (0, DIGEST_NUMBER) or self._entry(header.source_id, header.number):
            return True
        return bool(self._entry(header.source_id, header.number - 1) and (header.number > 1 or header.process))

    def add(self, chunk: Chunk, stored: StoredSource | None) -> Receipt:
        """Adds the chunk, unless it is a repeat. `stored` is its log's row, if that was looked up and found."""
        header, checksum = chunk.header, _checksum(chunk)
        text_bytes = len(chunk.log) + len(chunk.stderr) + len(chunk.tail)
        if self._is_repeat(header, checksum, stored):
            return Receipt(text_bytes)
        before = self._predecessor(header, stored)
        # The log of a process starts its hashes anew when the job empties the file.
        if not header.process and not self._fits_between(before, header):
            raise ConflictingChunkError(header)
        redacted = redact_chunk(chunk, self._policy, before.redactor_state if before else None)
        body, state = pack(redacted), redacted.header.redactor_state
        del redacted
        unpack(body)  # what cannot be read again must not be acknowledged
        entry = InboxEntry(
            source_id=header.source_id,
            number=header.number,
            received_at=time.time(),
            size=len(body),
            text_bytes=text_bytes,
            checksum=checksum,
            log_size=header.size,
            marks=tuple(header.marks),
            redactor_state=state,
        )
        self.chunks[header.source_id, header.number] = PackedChunk(entry, body)
        return Receipt(text_bytes, None if before else self._first_missing(header, stored))

    def _entry(self, source_id: str, number: int) -> InboxEntry | None:
        own = self.chunks.get((source_id, number))
        return own.entry if own else self._known_entry(source_id, number)

    def _is_repeat(self, header: Header, checksum: str, stored: StoredSource | None) -> bool:
        """Whether the store has this chunk. Raises if it has another of that number."""
        if same := self._entry(header.source_id, header.number):
            if same.checksum not in (None, checksum) and header.number != DIGEST_NUMBER:
                raise ConflictingChunkError(header)
            return True
        if stored and contradicts(stored, header.number, header.size, header.marks):
            raise ConflictingChunkError(header)
        return bool(stored and stored.shipment and header.number < stored.shipment.chunks)

    def _predecessor(self, header: Header, stored: StoredSource | None) -> _Predecessor | None:
        if entry := self._entry(header.source_id, header.number - 1):
            return _Predecessor(entry.log_size, entry.marks, entry.redactor_state)
        if stored and stored.shipment and stored.shipment.chunks == header.number:
            return _Predecessor(stored.size, stored.marks, stored.shipment.redactor_state)
        return None

    def _fits_between(self, before: _Predecessor | None, header: Header) -> bool:
        """Whether a chunk is of the same file as its predecessor and as the next chunk, as far as those have come."""
        if before and not before.may_precede(header):
            return False
        after = self._entry(header.source_id, header.number + 1)
        return not (after and after.marks) or may_begin(header.size, header.marks, after.log_size, after.marks)

    def _first_missing(self, header: Header, stored: StoredSource | None) -> int | None:
        """Returns the number of the first chunk that the log lacks, if that is before this one."""
        # An erased log takes no chunks, and those of a sealed one go on under another id.
        if header.number == DIGEST_NUMBER or (stored and (stored.state == "erased" or stored.is_sealed)):
            return None
        first = stored.shipment.chunks if stored and stored.shipment else 0
        missing = next(number for number in count(first) if not self._entry(header.source_id, number))
        return missing if missing < header.number else None


def _checksum(chunk: Chunk) -> str:
    """Hashes what a chunk adds to its log. Labels are left out, since `ingest` may add some to a spool's chunks."""
    checksum = xxhash.xxh3_64(msgspec.json.encode([chunk.header.size, chunk.header.marks, chunk.header.last]))
    for text in (chunk.log, chunk.stderr, chunk.tail):
        checksum.update(text)
    return checksum.hexdigest()
