"""The redacted text of stored logs, from which the tables can be rebuilt."""

import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from tflogs.store.days import day_name, day_of
from tflogs.store.objects import ObjectStore
from tflogs.wire.zstd import FAST_AND_CHECKED, zstd

# What reading raw text raises if it is lost or damaged.
UNREADABLE = (FileNotFoundError, EOFError, zstd.ZstdError)
_CHUNK_BYTES = 1 << 20


def new_raw_name(received_at: int) -> str:
    return f"raw/{day_name(day_of(received_at))}/{uuid.uuid4().hex}.log.zst"


def raw_writer(path: Path, *, append: bool = False) -> zstd.ZstdFile:
    return zstd.ZstdFile(path, "ab" if append else "wb", options=FAST_AND_CHECKED)


@contextmanager
def raw_frames(path: Path) -> Iterator[Callable[[bytes], None]]:
    """Yields a function that writes a text as a frame of its own, which suits long ones: zstd reads them in place."""
    compressor = zstd.ZstdCompressor(options=FAST_AND_CHECKED)

    def write(text: bytes) -> None:
        file.write(compressor.compress(text, compressor.FLUSH_FRAME))

    with path.open("wb") as file:
        yield write


@contextmanager
def open_raw(objects: ObjectStore, raw: str | Path) -> Iterator[zstd.ZstdFile]:
    """Opens raw text, given its name in the store or the path of a file that is not published yet."""
    with raw.open("rb") if isinstance(raw, Path) else objects.reading(raw) as packed, zstd.ZstdFile(packed) as file:
        yield file


def read_raw(objects: ObjectStore, raw: str | Path) -> Iterator[bytes]:
    with open_raw(objects, raw) as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def read_lines(file: zstd.ZstdFile, count: int) -> Iterator[bytes]:
    """Yields the next so many lines, or all that are left, in blocks that are cut anywhere."""
    while (block := file.peek()) and (lines := block.count(b"\n")) < count:
        count -= lines
        yield file.read(len(block))
    yield from islice(file, count)


def skip_lines(file: zstd.ZstdFile, count: int) -> int:
    """Reads past so many lines, and returns their size."""
    return sum(map(len, read_lines(file, count)))


def lines_before(objects: ObjectStore, raw: str | Path, offset: int = sys.maxsize) -> int:
    """Returns how many lines of a text end before an offset, or in all."""
    lines = 0
    for chunk in read_raw(objects, raw):
        lines += chunk.count(b"\n", 0, max(offset, 0))
        offset -= len(chunk)
    return lines


def same_place(objects: ObjectStore, old: str | Path, offset: int, new: str | Path) -> int:
    """Given the offset of a line's start in one text, returns that of the same line in a line-for-line copy."""
    with open_raw(objects, new) as file:
        return skip_lines(file, lines_before(objects, old, offset))
