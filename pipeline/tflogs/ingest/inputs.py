"""One input, and how it is read as plain bytes."""

import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from io import BufferedIOBase, BufferedReader
from typing import NamedTuple, cast

from tflogs.collect import spool
from tflogs.failures import BadInputError
from tflogs.zstd import zstd

CHUNK_BYTES = 1 << 20
ZIP = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Callable[[BufferedIOBase], BufferedIOBase]] = {
    b"\x1f\x8b": lambda stream: gzip.GzipFile(fileobj=stream),
    b"\x28\xb5\x2f\xfd": zstd.ZstdFile,
}
_DAMAGE = (zlib.error, zstd.ZstdError, zipfile.BadZipFile, gzip.BadGzipFile)
# Real logs shrink up to 60 times. What is small when unpacked does no harm, however it was packed.
MOST_PACKING, HARMLESS_BYTES = 500, 256 << 20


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
    with _named_cause(), ExitStack() as stack:
        packed = stream = stack.enter_context(source.open())
        magic = cast(BufferedReader, packed).peek(len(ZIP))
        if magic.startswith(ZIP):
            raise BadInputError("a zip archive can be read only as a file of its own, and in S3 only if named .zip")
        for signature, decompress in _DECOMPRESSORS.items():
            if magic.startswith(signature):
                stream = stack.enter_context(decompress(packed))
        is_first = True
        while chunk := stream.read(CHUNK_BYTES):
            if is_first and b"\n" not in chunk and chunk.count(b"\r") > 1 and b"\0" not in chunk:
                raise BadInputError("its lines end in CR alone; convert it with tr '\\r' '\\n'")
            is_first = False
            if source.size and stream is not packed:
                refuse_bomb(packed.tell(), stream.tell())
            yield chunk, min(packed.tell() / source.size, 1) if source.size else 0


def refuse_bomb(packed: int, unpacked: int) -> None:
    if unpacked > max(HARMLESS_BYTES, packed * MOST_PACKING):
        raise BadInputError(f"it unpacks to over {MOST_PACKING} times its size, which no log does")


@contextmanager
def _named_cause() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise BadInputError("the archive is cut short") from None
    except _DAMAGE as error:
        raise BadInputError(f"the archive is cut short or damaged: {error}") from None
    except OSError as error:
        raise BadInputError(error.strerror or str(error)) from None
    except (RuntimeError, NotImplementedError) as error:  # how zipfile refuses a password or an unknown method
        raise BadInputError(f"the archive cannot be unpacked: {error}") from None
