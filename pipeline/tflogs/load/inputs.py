"""One input, and how it is read as plain bytes."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from io import BufferedIOBase, BufferedReader
from typing import Any, NamedTuple, cast

from tflogs.agent import spool
from tflogs.errors import BadInputError, UnrelatedFileError
from tflogs.wire.magic_numbers import BZIP2, GZIP, XZ, ZIP, ZSTD, is_tar
from tflogs.wire.zstd import zstd

CHUNK_BYTES = 1 << 20
# A saved plan is a zip archive, whose first member has this name.
_PLAN, _ZIP_NAME_OFFSET = b"tfplan", 30
_DECOMPRESSORS: dict[bytes, Callable[[Any], BufferedIOBase]] = {
    GZIP: lambda stream: gzip.GzipFile(fileobj=stream),
    ZSTD: zstd.ZstdFile,
    XZ: lzma.LZMAFile,
    BZIP2: bz2.BZ2File,
}
_DAMAGE = (zlib.error, zstd.ZstdError, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile)
# Real logs shrink up to 60 times. What is small when unpacked does no harm, however it was packed.
MAX_COMPRESSION_RATIO, HARMLESS_BYTES = 500, 256 << 20
NO_LOG_IN_ARCHIVE = "no Terraform or OpenTofu log in the archive"


class Input(NamedTuple):
    name: str
    size: int  # as it lies on disk; 0 if unknown
    open: Callable[[], AbstractContextManager[BufferedIOBase]]  # can be pickled
    archive: str | None = None
    is_stream: bool = False  # only this process can read it


def is_spool(source: Input) -> bool:
    return source.name.rpartition("/")[2].removesuffix("-journal") == spool.FILE_NAME


def read_chunks(source: Input) -> Iterator[tuple[bytes, float]]:
    """The decompressed bytes, each chunk with the share of the input that has been read."""
    with named_cause(), ExitStack() as stack:
        packed = stack.enter_context(source.open())
        if (stream := decompressed(packed)) is not packed:
            stack.enter_context(stream)
        is_first = True
        while chunk := stream.read(CHUNK_BYTES):
            if is_first:
                _refuse_archive(chunk)
            is_first = False
            if source.size and stream is not packed:
                refuse_bomb(packed.tell(), stream.tell())
            yield chunk, min(packed.tell() / source.size, 1) if source.size else 0


def decompressed(file: BufferedIOBase) -> BufferedIOBase:
    """Returns the file's plain bytes, by its first ones. Closing what is returned may leave the file open."""
    magic = cast(BufferedReader, file).peek(max(map(len, _DECOMPRESSORS)))
    return next((unpack(file) for signature, unpack in _DECOMPRESSORS.items() if magic.startswith(signature)), file)


def _refuse_archive(head: bytes) -> None:
    if head.startswith(ZIP) and head.startswith(_PLAN, _ZIP_NAME_OFFSET) and head[26] == len(_PLAN):
        raise UnrelatedFileError("a saved plan, not a log")
    if kind := "zip" if head.startswith(ZIP) else "tar" if is_tar(head) else None:
        raise BadInputError(f"a {kind} archive can be read only as a file of its own, and in S3 only if named .{kind}")


def refuse_bomb(packed: int, unpacked: int) -> None:
    if unpacked > max(HARMLESS_BYTES, packed * MAX_COMPRESSION_RATIO):
        raise BadInputError(f"it unpacks to over {MAX_COMPRESSION_RATIO} times its size, which no log does")


@contextmanager
def named_cause() -> Iterator[None]:
    """Turns each way in which reading can fail into a `BadInputError`."""
    try:
        yield
    except EOFError:
        raise BadInputError("the archive is cut short") from None
    except (*_DAMAGE, UnicodeDecodeError) as error:  # the last is in a member's name
        raise BadInputError(f"the archive is cut short or damaged: {error}") from None
    except OSError as error:
        raise BadInputError(error.strerror or str(error)) from None
    except (RuntimeError, NotImplementedError) as error:  # how zipfile refuses a password or an unknown method
        raise BadInputError(f"the archive cannot be unpacked: {error}") from None
