"""One process's view of `inbox/`: which chunks each object holds, and the bytes of the latest objects."""

import logging
import re
import threading
import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tflogs.errors import BadInputError
from tflogs.store.inbox.groups import SUFFIX, GroupMember, InboxEntry, PackedChunk, decode_group, encode_group
from tflogs.store.inbox.parallel import in_parallel
from tflogs.store.objects import Entry, ObjectStore

FOLDER = "inbox"
# In format 1 of the store, each chunk is an object of its own.
_SINGLE_CHUNK = re.compile(rf"{FOLDER}/([0-9a-f]+)-(\d+)\.zst")
_MAX_CACHED_BYTES = 32 << 20

log = logging.getLogger(__name__)


class InboxIndex:
    """Groups never change, so each is read once. Any thread may use this."""

    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects
        self._lock = threading.Lock()
        self._refreshing = threading.Lock()
        self._groups: dict[str, list[GroupMember]] = {}
        self._by_source: dict[str, dict[int, GroupMember]] = {}
        self._cache: dict[str, bytes] = {}
        self._cached_bytes = 0

    def refresh(self) -> None:
        """Catches up with what other processes have written and deleted."""
        with self._refreshing:
            while not self._try_to_refresh():
                pass

    def write(self, chunks: Sequence[PackedChunk]) -> None:
        """Stores the chunks durably, as one new group."""
        name, data = f"{FOLDER}/{time.time_ns()}_{uuid.uuid4().hex}{SUFFIX}", encode_group(chunks)
        self._objects.write(name, data)
        self._add(name, list(decode_group(name, data)), data)

    def delete(self, names: Sequence[str]) -> None:
        self._objects.delete_all(names)
        self._forget(names)

    def groups(self) -> dict[str, list[GroupMember]]:
        with self._lock:
            return dict(self._groups)

    def entries(self) -> dict[str, dict[int, InboxEntry]]:
        """Returns each source's chunks by their numbers. The source that has waited longest comes first."""
        with self._lock:
            return {
                source_id: {number: member.entry for number, member in members.items()}
                for source_id, members in self._by_source.items()
            }

    @property
    def source_count(self) -> int:
        return len(self._by_source)

    def find(self, source_id: str, number: int) -> GroupMember | None:
        """Of several copies of a chunk, returns the one that was seen first."""
        return self._by_source.get(source_id, {}).get(number)

    def bodies(self, members: Sequence[GroupMember]) -> list[bytes]:
        """Reads packed chunks. Raises FileNotFoundError if another process has tidied one away."""
        if self._objects.is_local or all(member.object_name in self._cache for member in members):
            return [self._body(member) for member in members]
        return in_parallel(self._body, members)

    def _body(self, member: GroupMember) -> bytes:
        if data := self._cache.get(member.object_name):
            return member.body_in(data)
        with self._objects.reading(member.object_name) as file:
            body: bytes = file.read_at(member.entry.size, member.offset)
        return body

    def _try_to_refresh(self) -> bool:
        """Returns False if a listed group has gone meanwhile, since its chunks may then be in a newer one."""
        # This is taken before the listing, which may lack a group that another thread writes during it.
        known = self.groups().keys()
        listed = {entry.name: entry for entry in self._objects.list(FOLDER)}
        new = sorted((listed[name] for name in listed.keys() - known), key=lambda entry: entry.modified_at)
        loaded = in_parallel(self._load, new)
        for entry, members in zip(new, loaded, strict=True):
            if members:
                self._add(entry.name, members)
        self._forget(known - listed.keys())
        return None not in loaded

    def _load(self, entry: Entry) -> list[GroupMember] | None:
        """Returns the chunks of a listed object, or None if it has gone."""
        if single := _SINGLE_CHUNK.fullmatch(entry.name):
            return [GroupMember(InboxEntry(single[1], int(single[2]), entry.modified_at, entry.size), entry.name, 0)]
        if not entry.name.endswith(SUFFIX):
            return []
        with suppress(FileNotFoundError):
            data = self._objects.read(entry.name)
            try:
                members = list(decode_group(entry.name, data))
            except BadInputError as error:
                log.error("%s/%s; it is passed over", self._objects.location, error)
                self._add(entry.name, [])
                return []
            with self._lock:
                self._remember(entry.name, data)
            return members
        return None

    def _add(self, name: str, members: list[GroupMember], data: bytes | None = None) -> None:
        with self._lock:
            if name not in self._groups:
                self._groups[name] = members
                _index(members, self._by_source)
            if data:
                self._remember(name, data)

    def _remember(self, name: str, data: bytes) -> None:
        """Caches an object's bytes, at the cost of the oldest ones."""
        if name not in self._cache:
            self._cache[name] = data
            self._cached_bytes += len(data)
        while self._cached_bytes > _MAX_CACHED_BYTES:
            self._cached_bytes -= len(self._cache.pop(next(iter(self._cache))))

    def _forget(self, names: Iterable[str]) -> None:
        with self._lock:
            if not (gone := self._groups.keys() & names):
                return
            for name in gone:
                del self._groups[name]
                self._cached_bytes -= len(self._cache.pop(name, b""))
            by_source: dict[str, dict[int, GroupMember]] = {}
            for members in self._groups.values():
                _index(members, by_source)
            self._by_source = by_source


def _index(members: Iterable[GroupMember], by_source: dict[str, dict[int, GroupMember]]) -> None:
    for member in members:
        by_source.setdefault(member.entry.source_id, {}).setdefault(member.entry.number, member)
