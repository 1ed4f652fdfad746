"""The format of a group: several packed chunks in one object.

An object is a row of zstd frames, so `zstd -dc` shows it. The first holds the index, a JSON array of `InboxEntry` on
one line. The chunks follow in the same order, each as `protocol.pack` made it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from tflogs.errors import BadInputError
from tflogs.wire.zstd import FAST_AND_CHECKED, zstd

SUFFIX = ".group.zst"


class InboxEntry(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What can be known of a stored chunk without unpacking it."""

    source_id: str
    number: int
    received_at: float  # seconds since the epoch
    size: int  # packed
    text_bytes: int = 0
    # The rest is unknown for a chunk that is an object of its own, as in format 1 of the store.
    checksum: str | None = None  # of the chunk as it was sent, to tell a repeat from a contradiction
    log_size: int = 0  # the header's `size`
    marks: tuple[int, ...] = ()
    redactor_state: str | None = None


class PackedChunk(NamedTuple):
    entry: InboxEntry
    body: bytes


class GroupMember(NamedTuple):
    """A chunk's place in an object."""

    entry: InboxEntry
    object_name: str
    offset: int

    def body_in(self, data: bytes) -> bytes:
        """Cuts the chunk out of its object's bytes."""
        return data[self.offset : self.offset + self.entry.size]


def encode_group(chunks: Sequence[PackedChunk]) -> bytes:
    index = zstd.compress(msgspec.json.encode([chunk.entry for chunk in chunks]) + b"\n", options=FAST_AND_CHECKED)
    return b"".join([index, *(chunk.body for chunk in chunks)])


def decode_group(name: str, data: bytes) -> Iterator[GroupMember]:
    """Yields the members that an object's index lists, or raises BadInputError."""
    first_frame = zstd.ZstdDecompressor()
    try:
        entries = msgspec.json.decode(first_frame.decompress(data), type=list[InboxEntry])
    except (zstd.ZstdError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInputError(f"{name} is damaged: {error}") from None
    offset = len(data) - len(first_frame.unused_data)
    for entry in entries:
        yield GroupMember(entry, name, offset)
        offset += entry.size
