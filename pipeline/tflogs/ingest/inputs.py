"""Finds the logs behind the paths that a user gives, and opens each as plain bytes."""

import gzip
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from io import BufferedIOBase, BufferedReader, RawIOBase
from pathlib import Path, PurePosixPath
from typing import NamedTuple, cast

from tflogs.collect import spool
from tflogs.failures import BadInputError
from tflogs.zstd import zstd

STDIN = "-"
CHUNK_BYTES = 1 << 20
_ZIP = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Callable[[BufferedIOBase], BufferedIOBase]] = {
    b"\x1f\x8b": lambda stream: gzip.GzipFile(fileobj=stream),
    b"\x28\xb5\x2f\xfd": zstd.ZstdFile,
}
_DAMAGE = (zlib.error, zstd.ZstdError, zipfile.BadZipFile, gzip.BadGzipFile)
_STEP_NUMBER = re.compile(r"^-?\d+_")


class Input(NamedTuple):
    name: str
    size: int  # as it lies on disk; 0 if unknown
    open: Callable[[], AbstractContextManager[BufferedIOBase]]
    archive: str | None = None


def find_inputs(paths: Iterable[str], store: str) -> Iterator[Input]:
    """What cannot be listed is returned too, as an input that fails when it is opened."""
    for path in paths:
        if path == STDIN:
            yield Input(STDIN, 0, _open_stdin)
        elif Path(path).is_dir():
            yield from _in_folder(Path(path).absolute(), store)
        else:
            yield from _in_file(Path(path).absolute())


def is_spool(source: Input) -> bool:
    return source.name.rpartition("/")[2].removesuffix("-journal") == spool.FILE_NAME


def read_chunks(source: Input) -> Iterator[tuple[bytes, float]]:
    """The decompressed bytes, each chunk with the share of the input that has been read."""
    with _named_cause(), ExitStack() as stack:
        packed = stream = stack.enter_context(source.open())
        magic = cast(BufferedReader, packed).peek(len(_ZIP))
        if magic.startswith(_ZIP):
            raise BadInputError("a zip archive can be read only as a file of its own")
        for signature, decompress in _DECOMPRESSORS.items():
            if magic.startswith(signature):
                stream = stack.enter_context(decompress(packed))
        while chunk := stream.read(CHUNK_BYTES):
            yield chunk, min(packed.tell() / source.size, 1) if source.size else 0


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


@contextmanager
def _open_stdin() -> Iterator[BufferedIOBase]:
    # A pipe may deliver its first bytes one by one; this second buffer waits until it can peek at enough of them.
    stream = BufferedReader(cast(RawIOBase, sys.stdin.buffer))
    try:
        yield stream
    finally:
        stream.detach()


def _failing(path: str | Path, error: Exception) -> Input:
    def fail() -> AbstractContextManager[BufferedIOBase]:
        raise error

    return Input(str(path), 0, fail)


def _in_folder(folder: Path, store: str) -> Iterator[Input]:
    files: list[str] = []
    errors: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=errors.append):
        folders[:] = [name for name in folders if name[0] != "." and str(Path(parent, name).resolve()) != store]
        files += (Path(parent, name).as_posix() for name in names if name[0] != ".")
    yield from (_failing(error.filename, error) for error in errors)
    for file in map(Path, _without_step_logs(sorted(files))):
        if file.is_file() or not file.exists():  # a pipe or a socket would never end
            yield from _in_file(file)


def _in_file(path: Path) -> list[Input]:
    try:
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_ZIP)) == _ZIP:
                    return _in_zip(path)
        return [Input(os.path.normpath(path), path.stat().st_size if path.is_file() else 0, lambda: path.open("rb"))]
    except (OSError, zipfile.BadZipFile) as error:
        return [_failing(path, error)]


def _in_zip(path: Path) -> list[Input]:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
    return [
        Input(f"{path}/{name}", members[name].file_size, partial(_open_member, path, members[name]), str(path))
        for name in _without_step_logs(sorted(members))
    ]


@contextmanager
def _open_member(path: Path, member: zipfile.ZipInfo) -> Iterator[BufferedIOBase]:
    with zipfile.ZipFile(path) as archive, archive.open(member.filename) as stream:
        yield cast(BufferedIOBase, stream)


def _without_step_logs(names: list[str]) -> list[str]:
    """GitHub and Azure pack each job twice: whole, as `1_job.txt`, and by step, as `job/3_step.txt`."""
    numbered = {name: PurePosixPath(name) for name in names if _STEP_NUMBER.match(PurePosixPath(name).name)}
    jobs = {path.parent / _STEP_NUMBER.sub("", path.stem) for path in numbered.values() if path.suffix == ".txt"}
    return [name for name in names if name not in numbered or numbered[name].parent not in jobs]
