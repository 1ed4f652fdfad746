"""The format of a group: several packed chunks in one object.

An object starts with the length of its index, in four big-endian bytes. The index follows as a JSON array of
`InboxEntry`, and then the chunks in the same order, each as `protocol.pack` made it.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from tflogs.errors import BadInputError

SUFFIX = ".chunks"
_INDEX_LENGTH = struct.Struct(">I")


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
    index = msgspec.json.encode([chunk.entry for chunk in chunks])
    return b"".join([_INDEX_LENGTH.pack(len(index)), index, *(chunk.body for chunk in chunks)])


def decode_group(name: str, data: bytes) -> Iterator[GroupMember]:
    """Yields the members that an object's index lists, or raises BadInputError."""
    try:
        offset = _INDEX_LENGTH.size + _INDEX_LENGTH.unpack_from(data)[0]
        entries = msgspec.json.decode(data[_INDEX_LENGTH.size : offset], type=list[InboxEntry])
    except (struct.error, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInputError(f"{name} is damaged: {error}") from None
    for entry in entries:
        yield GroupMember(entry, name, offset)
        offset += entry.size
