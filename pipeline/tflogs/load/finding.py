"""Finds the inputs behind the paths that a user gives: files, folders, S3 prefixes, archives, standard input."""

import os
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from io import BufferedIOBase, BufferedReader, RawIOBase
from pathlib import Path
from typing import NoReturn, cast

import pyarrow as pa

from tflogs.errors import BadInputError
from tflogs.load import tars
from tflogs.load.inputs import NO_LOG_IN_ARCHIVE, Input, named_cause, refuse_bomb
from tflogs.parse.step_logs import repeated_steps
from tflogs.store.objects import S3, ObjectStore, full_location
from tflogs.wire.magic_numbers import ZIP

STDIN = "-"
_S3_REQUEST_BYTES = 8 << 20


def find_inputs(paths: Iterable[str], store: str | None = None) -> list[Input]:
    """Lists the inputs behind the paths, without the files of the store.

    What cannot be listed is returned too, as an input that fails when it is opened.
    """
    location = None if store is None else full_location(store)
    inputs = list(_in_paths(paths, location))
    steps = repeated_steps(one.name for one in inputs if one.size)
    return [one for one in inputs if one.name not in steps]


def _in_paths(paths: Iterable[str], store: str | None) -> Iterator[Input]:
    for path in paths:
        if path == STDIN:
            yield Input(STDIN, 0, _open_stdin, is_stream=True)
        elif path.startswith(S3):
            yield from _in_bucket(path.rstrip("/"), store)
        elif Path(path).is_dir():
            yield from _in_folder(Path(path).absolute(), store)
        else:
            yield from _in_file(Path(path).absolute())


@contextmanager
def _open_stdin() -> Iterator[BufferedIOBase]:
    if sys.stdin is None:
        raise BadInputError("standard input is closed")
    # A pipe may deliver its first bytes one by one; this second buffer waits until it can peek at enough of them.
    stream = BufferedReader(cast(RawIOBase, sys.stdin.buffer))
    try:
        yield stream
    finally:
        stream.detach()


def _failing(path: str | Path, error: Exception) -> Input:
    return Input(str(path), 0, partial(_fail, error))


def _fail(error: Exception) -> NoReturn:
    raise error


def _in_folder(folder: Path, store: str | None) -> Iterator[Input]:
    files: list[str] = []
    errors: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=errors.append):
        folders[:] = [name for name in folders if name[0] != "." and str(Path(parent, name).resolve()) != store]
        files += (f"{parent}/{name}" for name in names if name[0] != ".")
    yield from (_failing(error.filename, error) for error in errors)
    for file in map(Path, sorted(files)):
        if file.is_file() or not file.exists():  # a pipe or a socket would never end
            yield from _in_file(file)


def _in_file(path: Path) -> list[Input]:
    name = os.path.normpath(path)
    try:
        status, opener = path.stat(), partial(_open_file, str(path))
        if not path.is_file() or name.startswith(("/dev/fd/", "/dev/stdin", "/proc/")):
            return [Input(name, 0, opener, is_stream=True)]
        with opener() as file:
            is_zip = cast(BufferedReader, file).peek(len(ZIP)).startswith(ZIP)
            is_tar = tars.holds_tar(file)
    except OSError as error:
        return [_failing(path, error)]
    if is_tar:
        return _in_tar(tars.Archive(name, status.st_size, status.st_mtime, _open_file))
    return _in_zip(name, status.st_mtime) if is_zip else [Input(name, status.st_size, opener)]


def _open_file(path: str) -> BufferedIOBase:
    return Path(path).open("rb")


def _in_bucket(url: str, store: str | None) -> Iterator[Input]:
    """The URL names an object, or a prefix that ends where a `/` does."""
    bucket, _, key = url.removeprefix(S3).partition("/")
    try:
        files = _bucket(bucket)
        info = files.filesystem.get_file_info(files.path(key).rstrip("/"))
        entries = [(key, info.size, info.mtime_ns / 1e9)] if info.is_file else files.list(key, recursive=True)
    except (OSError, pa.ArrowInvalid) as error:
        yield _failing(url, OSError(str(error)))
        return
    if not entries:
        yield _failing(url, OSError("no object has this name or lies under it"))
    objects = {f"{S3}{bucket}/{name}": (size, modified_at) for name, size, modified_at in entries}
    for name, (size, modified_at) in objects.items():
        is_in_store = store is not None and name.startswith(f"{store}/")
        if not is_in_store and "/." not in name.removeprefix(url):
            if name.endswith(".zip"):
                yield from _in_zip(name, modified_at)
            elif name.endswith(tars.SUFFIXES):
                yield from _in_tar(tars.Archive(name, size, modified_at, _get))
            else:
                yield Input(name, size, partial(_get, name))


@lru_cache(maxsize=16)
def _bucket_for(bucket: str, _process: int, _endpoint: str | None) -> ObjectStore:
    return ObjectStore(S3 + bucket)


def _bucket(bucket: str) -> ObjectStore:
    return _bucket_for(bucket, os.getpid(), os.environ.get("AWS_ENDPOINT_URL"))


def _get(url: str) -> BufferedIOBase:
    bucket, _, key = url.removeprefix(S3).partition("/")
    return BufferedReader(_bucket(bucket).open(key), _S3_REQUEST_BYTES)


def _in_tar(archive: tars.Archive) -> list[Input]:
    try:
        members = tars.list_members(archive)
    except BadInputError as error:
        return [_failing(archive.name, error)]
    if not members:
        return [_failing(archive.name, BadInputError(NO_LOG_IN_ARCHIVE))]
    return [Input(f"{archive.name}/{one.name}", one.size, one.open, archive.name) for one in members]


def _in_zip(name: str, modified_at: float) -> list[Input]:
    try:
        with named_cause():
            members = [one for one in _zip(name, modified_at, os.getpid()).infolist() if not one.is_dir()]
        refuse_bomb(sum(one.compress_size for one in members), sum(one.file_size for one in members))
    except BadInputError as error:
        return [_failing(name, error)]
    return [
        Input(f"{name}/{member.filename}", member.file_size, partial(_open_member, name, modified_at, member), name)
        for member in sorted(members, key=lambda member: member.filename)
    ]


@lru_cache(maxsize=1)
def _zip(name: str, _modified_at: float, _process: int) -> zipfile.ZipFile:
    """Opening one reads its whole directory, so that is done once for all its members."""
    return zipfile.ZipFile(_get(name) if name.startswith(S3) else name)


def _open_member(archive: str, modified_at: float, member: zipfile.ZipInfo) -> BufferedIOBase:
    return cast(BufferedIOBase, _zip(archive, modified_at, os.getpid()).open(member))
