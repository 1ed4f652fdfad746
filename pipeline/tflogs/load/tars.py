"""Lists and opens the files in a tar archive, plain or compressed, without unpacking it to disk."""

import os
import tarfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from io import BufferedIOBase, BufferedReader, RawIOBase
from typing import NamedTuple, cast

from tflogs.errors import BadInputError
from tflogs.load.inputs import decompressed, named_cause, refuse_bomb
from tflogs.wire.magic_numbers import TAR_BLOCK_BYTES, is_tar

SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.zst", ".tar.bz2", ".tar.xz")
# Newer Pythons read a long header in pieces of 1 MiB, so the limit must lie below that.
_MAX_HEADER_BYTES = 512 << 10


class Archive(NamedTuple):
    name: str
    size: int
    modified_at: float
    open_file: Callable[[str], BufferedIOBase]


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], BufferedIOBase]


class _ShortReads(BufferedReader):
    """A stream for listing, since `tarfile` reads all of a member's extended header, whatever size that has."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or not 0 <= size <= _MAX_HEADER_BYTES:
            raise BadInputError("the archive is damaged: a member's header is too long")
        return super().read(size)


def holds_tar(file: BufferedIOBase) -> bool:
    """Damage is reported when the file is read."""
    with suppress(BadInputError), named_cause():
        return is_tar(decompressed(file).read(TAR_BLOCK_BYTES))
    return False


def list_members(archive: Archive) -> list[Member]:
    """Returns the regular files, in the archive's order: a compressed one is quick to read only from front to back."""
    members, unpacked = [], 0
    with named_cause(), archive.open_file(archive.name) as file:
        stream = _stream(file)
        while True:
            tar = tarfile.TarFile(fileobj=stream)
            for member in tar:
                unpacked += member.size
                refuse_bomb(archive.size, max(unpacked, tar.offset))
                if member.isfile():
                    name = member.name.removeprefix("./").lstrip("/").encode(errors="replace").decode()
                    members.append(Member(name, member.size, partial(_open_member, archive, member)))
            # `tarfile` takes a cut or damaged header for the end, which is really a block of zeros.
            stream.seek(tar.offset)
            if stream.read(TAR_BLOCK_BYTES) != bytes(TAR_BLOCK_BYTES):
                raise BadInputError("the archive is cut short or damaged")
            if not _finds_next_archive(stream, archive.size):
                return members


def _finds_next_archive(stream: BufferedReader, packed_size: int) -> bool:
    """Moves past the zeros, to an archive that `cat` has appended or to the end, where a checksum is checked."""
    while ahead := stream.peek():
        refuse_bomb(packed_size, stream.tell())
        if not (zeros := len(ahead) - len(ahead.lstrip(b"\0"))):
            return True
        stream.read(zeros)
    return False


def _stream(file: BufferedIOBase) -> BufferedReader:
    return _ShortReads(cast(RawIOBase, decompressed(file)))


@lru_cache(maxsize=1)
def _open_archive(archive: Archive, _process: int, _thread: int) -> tarfile.TarFile:
    """It stays open, so that each member is found from the end of the one before."""
    file = archive.open_file(archive.name)
    weakref.finalize(tar := tarfile.TarFile(fileobj=decompressed(file)), file.close)
    return tar


def _open_member(archive: Archive, member: tarfile.TarInfo) -> BufferedIOBase:
    return cast(BufferedIOBase, _open_archive(archive, os.getpid(), threading.get_ident()).extractfile(member))
