"""Writes, lists, reads and removes the chunks of a store."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import xxhash
from msgspec.structs import replace

from tflogs.errors import BadInputError, DamagedFileError
from tflogs.store.inbox import archives
from tflogs.store.inbox.groups import GroupMember, InboxEntry, PackedChunk
from tflogs.store.inbox.index import InboxIndex
from tflogs.store.inbox.parallel import REQUESTS_AT_ONCE, in_parallel
from tflogs.store.inbox.tidying import plan_tidying
from tflogs.store.objects import ObjectStore
from tflogs.store.sources import StoredSource
from tflogs.wire.protocol import Chunk, pack, unpack

# So many packed bytes are read, or written as one object, at a time.
_BATCH_BYTES = 4 << 20
_MAX_READ_ATTEMPTS = 3

log = logging.getLogger(__name__)


class Inbox:
    """Any thread may use it. It knows what others have written as of its last `refresh`."""

    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects
        self._index = InboxIndex(objects)

    def refresh(self) -> None:
        """Lists the inbox, and reads each group that is new."""
        self._index.refresh()

    def put(self, chunks: Sequence[PackedChunk]) -> None:
        """Makes redacted chunks durable, in one request."""
        self._index.write(chunks)

    def chunks(self) -> dict[str, dict[int, InboxEntry]]:
        """Returns each source's chunks by number, the oldest source first. Committed ones stay until `tidy`."""
        return self._index.entries()

    @property
    def log_count(self) -> int:
        """The number of logs that have a chunk here."""
        return self._index.source_count

    def entry(self, source_id: str, number: int) -> InboxEntry | None:
        member = self._index.find(source_id, number)
        return member.entry if member else None

    def read(self, source_id: str, number: int) -> Chunk:
        return next(self.read_committed(source_id, range(number, number + 1)))

    def read_committed(self, source_id: str, numbers: range) -> Iterator[Chunk]:
        """Yields a log's chunks in order, from the inbox or from its archives.

        Raises FileNotFoundError for a gap, and DamagedFileError for a chunk that cannot be unpacked.
        """
        attempts = 0
        while numbers:
            try:
                for body in self._next_bodies(source_id, numbers):
                    chunk = unpack(body)
                    numbers, attempts = numbers[1:], 0
                    yield chunk
            except BadInputError as error:
                where = f"{self._objects.location}: chunk {numbers.start} of log {source_id}"
                raise DamagedFileError(f"{where} is damaged ({error})") from None
            except FileNotFoundError:  # another process may have moved the chunk
                if (attempts := attempts + 1) == _MAX_READ_ATTEMPTS:
                    raise
                self.refresh()

    def damaged_groups(self) -> list[str]:
        """Reads every chunk, and returns the names of the groups of which some part cannot be unpacked."""
        damaged = []
        for name, members in self._index.groups().items():
            with suppress(FileNotFoundError):  # another process has tidied it away
                # A group has no members only if its list of them is damaged.
                if not members or not all(map(_is_whole, self._index.bodies(members))):
                    damaged.append(name)
        return sorted(damaged)

    def drop_damaged(self) -> int:
        """Deletes the damaged groups, but for their whole chunks, and returns how many they were."""
        names, groups = self.damaged_groups(), self._index.groups()
        for name in names:
            if whole := [chunk for chunk in self._packed(groups[name]) if _is_whole(chunk.body)]:
                self._index.write(whole)
            self._index.delete([name])
        return len(names)

    def tidy(self, stored: Mapping[str, StoredSource], *, force: bool = False) -> None:
        """Takes out the chunks that those sources account for. Without `force`, some stay for another minute."""
        for _attempt in range(_MAX_READ_ATTEMPTS):
            with suppress(FileNotFoundError):  # another process tidies too
                return self._tidy(stored, force)
            self.refresh()
        raise FileNotFoundError(f"{self._objects.location}: the inbox keeps changing while it is tidied")

    def drop_committed(self, source: StoredSource) -> None:
        """Deletes a log's archives whose chunks are packed or erased. Another process may have added later ones."""
        listed = archives.list_archives(self._objects, source.source_id)
        self._objects.delete_all(file.name for file in archives.spent_archives(listed, {source.source_id: source}))
        self._objects.remove_if_empty(f"{archives.FOLDER}/{source.source_id}")

    def reassign(self, source_id: str, numbers: Sequence[int], new_id: str, first_line: int, *, shift: int) -> None:
        """Makes pending chunks those of another log, in which their numbers are lower by `shift`."""
        with suppress(FileNotFoundError):  # another process has moved one; the next poll finds what is left to do
            wanted = {(source_id, number) for number in numbers}
            for name, members in self._index.groups().items():
                if not any((member.entry.source_id, member.entry.number) in wanted for member in members):
                    continue
                chunks = [
                    _renamed(chunk, new_id, chunk.entry.number - shift, first_line)
                    if (chunk.entry.source_id, chunk.entry.number) in wanted
                    else chunk
                    for chunk in self._packed(members)
                ]
                self._index.write(chunks)
                self._index.delete([name])

    def _next_bodies(self, source_id: str, numbers: range) -> Iterator[bytes]:
        """Yields the first of those chunks, and as many of the next as are in the same kind of place."""
        members = []
        for number in numbers:
            if not (member := self._index.find(source_id, number)):
                break
            members.append(member)
        if members:
            for batch in _batches(members):
                yield from self._index.bodies(batch)
        else:
            yield from self._archived_bodies(source_id, numbers)

    def _archived_bodies(self, source_id: str, numbers: range) -> Iterator[bytes]:
        listed = archives.list_archives(self._objects, source_id)
        unread = [archive for archive in listed if archive.numbers.stop > numbers.start]
        bodies: dict[int, bytes] = {}
        for number in numbers:
            while number not in bodies and unread and unread[0].numbers.start <= number:
                some, unread = unread[:REQUESTS_AT_ONCE], unread[REQUESTS_AT_ONCE:]
                for found in in_parallel(lambda archive: archive.read(self._objects), some):
                    bodies |= found
            if number in bodies:
                yield bodies.pop(number)
            elif number == numbers.start:
                raise FileNotFoundError(f"{self._objects.location}: chunk {number} of log {source_id} is missing")
            else:
                return

    def _tidy(self, stored: Mapping[str, StoredSource], force: bool) -> None:
        plan = plan_tidying(self._index, stored, force=force)
        runs = [batch for its in plan.archive.values() for batch in _batches(its[number] for number in sorted(its))]
        in_parallel(lambda members: archives.write_archive(self._objects, self._packed(members)), runs)
        for members in plan.rewrite:
            self._index.write(self._packed(members))
        for chunk in self._packed(plan.separate):
            entry = chunk.entry
            new_id = xxhash.xxh3_128_hexdigest(f"{entry.source_id} {entry.number} {entry.checksum}".encode())
            log.warning("two senders use the log id %s; a chunk is stored as log %s", entry.source_id, new_id)
            self._index.write([_renamed(chunk, new_id, 0)])
        if plan.delete:
            self._index.delete(plan.delete)

    def _packed(self, members: Sequence[GroupMember]) -> list[PackedChunk]:
        return list(map(PackedChunk, (member.entry for member in members), self._index.bodies(members)))


def _batches(members: Iterable[GroupMember]) -> Iterator[list[GroupMember]]:
    batch: list[GroupMember] = []
    size = 0
    for member in members:
        if batch and size + member.entry.size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(member)
        size += member.entry.size
    if batch:
        yield batch


def _is_whole(body: bytes) -> bool:
    try:
        unpack(body)
    except BadInputError:
        return False
    return True


def _renamed(packed: PackedChunk, source_id: str, number: int, first_line: int | None = None) -> PackedChunk:
    chunk = unpack(packed.body)
    header = replace(chunk.header, source_id=source_id, number=number, first_line=first_line or chunk.header.first_line)
    body = pack(replace(chunk, header=header))
    return PackedChunk(replace(packed.entry, source_id=source_id, number=number, size=len(body)), body)
