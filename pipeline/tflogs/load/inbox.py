"""Where chunks wait. A chunk is acknowledged once it is in `inbox/`, and moves to `chunks/` once it is committed.

A chunk's name follows from its source and number, so any number of receivers can store it, any number of times.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate
from pathlib import PurePosixPath
from typing import NamedTuple, TypeVar

import msgspec
import xxhash

from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes, redact_labels, redact_text
from tflogs.store.objects import Entry, ObjectStore
from tflogs.store.sources import StoredSource
from tflogs.wire.protocol import Chunk, pack, unpack

T = TypeVar("T")
U = TypeVar("U")

# A request to S3 takes tens of milliseconds, and a busy fleet sends a hundred chunks a second.
_REQUESTS_AT_ONCE = 32
_MOST_BYTES_READ_AHEAD = 32 << 20


class Clean(NamedTuple):
    name: str
    body: bytes
    text_bytes: int


class Inbox:
    def __init__(self, files: ObjectStore) -> None:
        self._files = files
        self._ahead: dict[str, bytes | None] = {}

    def each(self, request: Callable[[T], U], items: Sequence[T]) -> list[U]:
        """Side by side, unless the store is on a disk."""
        if self._files.is_local:
            return list(map(request, items))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(request, items))

    def read_ahead(self, entries: Sequence[Entry]) -> None:
        """Fetch the first of these waiting chunks for `read`, and forget the others."""

        def fetch(name: str) -> bytes | None:
            with suppress(FileNotFoundError):  # `read` looks in the other place too
                return self._ahead.get(name) or self._files.read(name)
            return None

        totals = accumulate(entry.size for entry in entries)
        names = [entry.name for entry, total in zip(entries, totals, strict=True) if total < _MOST_BYTES_READ_AHEAD]
        self._ahead = {} if self._files.is_local else dict(zip(names, self.each(fetch, names), strict=True))

    def accept(self, chunk: Chunk, policy: Policy) -> None:
        self.put(self.clean(chunk, policy))

    def clean(self, chunk: Chunk, policy: Policy) -> Clean:
        """Collectors redact too. This pass adds the receiver's own rules, and makes the text clean whoever sent it."""
        header, policy = chunk.header, policy.keeping(chunk.header.kept or ())
        path, labels = redact_text(header.path, policy), redact_labels(header.labels, policy)
        header = msgspec.structs.replace(header, path=path, labels=labels, kept=policy.kept)
        texts = [redact_bytes(text, policy) for text in (chunk.log, chunk.stderr, chunk.tail)]
        return Clean(_waiting(header.source_id, header.number), pack(Chunk(header, *texts)), sum(map(len, texts)))

    def put(self, chunk: Clean) -> None:
        self._files.write(chunk.name, chunk.body)

    def waiting(self) -> dict[str, dict[int, Entry]]:
        """The chunks of each source by their numbers, with the source that has waited longest first."""
        found: defaultdict[str, dict[int, Entry]] = defaultdict(dict)
        for entry in sorted(self._files.list("inbox"), key=lambda entry: entry.modified_at):
            source_id, _, number = PurePosixPath(entry.name).stem.partition("-")
            if source_id.isalnum() and number.isdecimal():
                found[source_id][int(number)] = entry
        return found

    def read(self, source_id: str, number: int) -> Chunk:
        return unpack(self._ahead.get(_waiting(source_id, number)) or self._body(source_id, number, committed=False))

    def read_committed(self, source_id: str, numbers: range) -> Iterator[Chunk]:
        for start in range(0, len(numbers), _REQUESTS_AT_ONCE):
            some = numbers[start : start + _REQUESTS_AT_ONCE]
            yield from map(unpack, self.each(lambda number: self._body(source_id, number, committed=True), some))

    def _body(self, source_id: str, number: int, *, committed: bool) -> bytes:
        """A kill may have come between a commit and the move that follows it."""
        places = [_waiting(source_id, number), _kept(source_id, number)]
        try:
            return self._files.read(places[committed])
        except FileNotFoundError:
            return self._files.read(places[not committed])

    def keep(self, source_id: str, number: int) -> None:
        with suppress(FileNotFoundError):  # another follower has moved it
            self._files.move(_waiting(source_id, number), _kept(source_id, number))

    def pass_on(self, source: StoredSource, number: int) -> bool:
        """Make it a chunk of the source that follows this one in its file, unless this one has it."""
        assert source.shipment
        if (new_number := number - source.shipment.chunks) < 0:
            return False
        with suppress(FileNotFoundError):  # another follower has done it
            chunk = self.read(source.source_id, number)
            new_id = xxhash.xxh3_128_hexdigest(source.source_id.encode())
            header = msgspec.structs.replace(
                chunk.header, source_id=new_id, number=new_number, first_line=source.lines.stop
            )
            self._files.write(_waiting(new_id, new_number), pack(msgspec.structs.replace(chunk, header=header)))
            self.drop(source.source_id, number)
        return True

    def drop(self, source_id: str, number: int) -> None:
        self._files.delete(_waiting(source_id, number))

    def drop_kept(self, source_id: str) -> None:
        self._files.delete_folder(f"chunks/{source_id}")


def _waiting(source_id: str, number: int) -> str:
    return f"inbox/{source_id}-{number:09}.zst"


def _kept(source_id: str, number: int) -> str:
    return f"chunks/{source_id}/{number:09}.zst"
