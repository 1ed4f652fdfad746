"""`chunks/SOURCE_ID/`: the committed chunks of a log that is still open."""

import math
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tflogs.store.inbox.groups import SUFFIX, PackedChunk, decode_group, encode_group
from tflogs.store.objects import Entry, ObjectStore
from tflogs.store.sources import StoredSource

FOLDER = "chunks"
# A name starts with the first and the last number. In format 1 of the store, an object holds one bare chunk.
_NAME = re.compile(rf"{FOLDER}/(?P<source_id>\w+)/(?P<first>\d+)(?:\.zst|-(?P<last>\d+)-\w+{re.escape(SUFFIX)})")


class ChunkArchive(NamedTuple):
    file: Entry
    source_id: str
    numbers: range  # it holds the first and the last of them, and usually all

    def read(self, objects: ObjectStore) -> dict[int, bytes]:
        """Returns its packed chunks by their numbers."""
        data = objects.read(self.file.name)
        if not self.file.name.endswith(SUFFIX):
            return {self.numbers.start: data}
        return {member.entry.number: member.body_in(data) for member in decode_group(self.file.name, data)}


def write_archive(objects: ObjectStore, chunks: Sequence[PackedChunk]) -> None:
    """Stores chunks of one log, which are given in order."""
    first, last = chunks[0].entry, chunks[-1].entry
    name = f"{FOLDER}/{first.source_id}/{first.number:09}-{last.number:09}-{uuid.uuid4().hex[:8]}{SUFFIX}"
    objects.write(name, encode_group(chunks))


def list_archives(objects: ObjectStore, source_id: str | None = None) -> list[ChunkArchive]:
    """Lists the archives of one log, or of all, in the order of their chunks."""
    files = objects.list(f"{FOLDER}/{source_id}") if source_id else objects.list(FOLDER, recursive=True)
    return [
        ChunkArchive(file, name["source_id"], range(int(name["first"]), int(name["last"] or name["first"]) + 1))
        for file in files
        if (name := _NAME.fullmatch(file.name))
    ]


def spent_archives(archives: Sequence[ChunkArchive], stored: Mapping[str, StoredSource]) -> Iterator[Entry]:
    """Yields the archives whose text is in `raw/` or erased. The consumer deletes them, unless it is killed first."""
    for archive in archives:
        if (source := stored.get(archive.source_id)) and source.shipment:
            spent = math.inf if source.state == "erased" else source.shipment.packed_chunks
            if archive.numbers.stop <= spent:
                yield archive.file
