"""Files under one root, on a disk or in S3. A file that is written is durable, and is never seen in part."""

import errno
import os
import re
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa
from pyarrow import fs

from tflogs.errors import UsageError
from tflogs.store.s3 import S3Settings

T = TypeVar("T")
U = TypeVar("U")

S3 = "s3://"
_S3_LOCATION = re.compile(rf"{S3}[\w.-]+(?:/[^/]+)*/*")
_WITH_LOGIN = re.compile(r"\w+://[^/]*(?::.*)?@")  # a secret key may hold a slash
# deltalake takes a path for a URL, and would look in another folder. Arrow takes only UTF-8.
_MISREAD_IN_PATH = re.compile(r"%[\da-fA-F]{2}|[\\\udc80-\udcff]")
# deltalake would keep its logs under another prefix.
_MISREAD_IN_URL = re.compile(r"%[\da-fA-F]{2}|[#?]")
# Arrow's two wordings for S3's answer if a file is deleted after it was opened.
_DELETED_WHILE_OPEN = re.compile(r"AWS Error (?:NO_SUCH_KEY|RESOURCE_NOT_FOUND)")
_BYTES_AT_ONCE = 1 << 20
_RESERVED_BYTES, _RESERVED_FRACTION = 256 << 20, 0.05
# The base name of a file while it is being written to a disk.
TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{32}")


class Entry(NamedTuple):
    """A file in a listing."""

    name: str  # relative to the root
    size: int
    modified_at: float  # seconds since the epoch


class ObjectStore:
    """A folder or an S3 prefix. S3 bills each request, so a write or a delete is only one."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = full_location(os.fspath(location))
        self.is_local = not self.location.startswith(S3)
        self.s3 = None if self.is_local else S3Settings()
        self._staged: set[str] | None = None
        if self.s3:
            self._root = self.location.removeprefix(S3)
            self.filesystem = self.s3.filesystem()
        else:
            self._root = Path(self.location).as_posix()
            self.filesystem = fs.LocalFileSystem()

    def __reduce__(self) -> tuple[type["ObjectStore"], tuple[str]]:
        """Pickles only the location, so that another process finds its own credentials."""
        return type(self), (self.location,)

    def path(self, name: str) -> str:
        """Returns the name as `filesystem` takes it."""
        return f"{self._root}/{name}"

    def each(self, request: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """Makes a request for each item, and returns the answers in order. Requests to S3 run side by side."""
        if not self.s3:
            return [request(item) for item in items]
        with ThreadPoolExecutor(self.s3.REQUESTS_AT_ONCE) as pool:
            return list(pool.map(request, items))

    def open(self, name: str) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path(name))

    @contextmanager
    def noticing_deletion(self, name: str) -> Iterator[None]:
        """Raises FileNotFoundError for a file that S3 loses while it is being read, as for one that was gone before."""
        try:
            yield
        except OSError as error:
            if _DELETED_WHILE_OPEN.search(str(error)):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), f"{self.location}/{name}") from error
            raise

    @contextmanager
    def reading(self, name: str) -> Iterator[pa.NativeFile]:
        """Opens a file for one block, in which its deletion by another process raises FileNotFoundError."""
        with self.noticing_deletion(name), self.open(name) as file:
            yield file

    def read(self, name: str) -> bytes:
        with self.reading(name) as file:
            data: bytes = file.read()
        return data

    def children(self, folder: str) -> list[str]:
        """Returns the base names of the files and folders in a folder."""
        selector = fs.FileSelector(self.path(folder).rstrip("/"), allow_not_found=True)
        return sorted(info.base_name for info in self.filesystem.get_file_info(selector))

    def list(self, folder: str, *, recursive: bool = False) -> list[Entry]:
        """Returns a folder's files. Those still being written are among them, with names that start with a dot."""
        selector = fs.FileSelector(self.path(folder).rstrip("/"), allow_not_found=True, recursive=recursive)
        found = self.filesystem.get_file_info(selector)
        return sorted(
            Entry(info.path[len(self._root) + 1 :], info.size, info.mtime_ns / 1e9) for info in found if info.is_file
        )

    def write(self, name: str, data: bytes) -> None:
        if self.is_local:
            self._write_atomically(name, lambda temporary: temporary.write_bytes(data))
        else:
            with self._upload(name) as file:
                file.write(data)

    def publish(self, finished: Path, name: str) -> None:
        """Moves a local file in."""
        if self._staged is not None:
            self._staged.add(name)
        if self.is_local:
            self._write_atomically(name, lambda temporary: shutil.move(finished, temporary))
        else:
            # Not `fs.copy_files`, which ignores a failure of the request that ends an upload.
            with finished.open("rb") as source, self._upload(name) as target:
                shutil.copyfileobj(source, target, _BYTES_AT_ONCE)
            finished.unlink()

    @contextmanager
    def staging(self) -> Iterator[set[str]]:
        """Yields a set that gets the name of each file that is published. If the block fails, they are deleted.

        No erasure would find the text in them. The block must commit nothing, and no other thread may be at work.
        """
        self._staged = names = set[str]()
        try:
            yield names
        except BaseException:
            with suppress(OSError):  # a sweep takes what stays
                self.delete_all(names)
            raise
        finally:
            self._staged = None

    def delete(self, name: str) -> None:
        """Deletes a file, if it exists."""
        if self.s3:
            self.s3.delete(self.path(name))
        else:
            Path(self.path(name)).unlink(missing_ok=True)

    def delete_all(self, names: Iterable[str]) -> None:
        self.each(self.delete, names)

    def delete_folder(self, name: str) -> None:
        """Deletes a folder with all that is in it, if it exists."""
        if self.is_local:
            with suppress(FileNotFoundError):
                self.filesystem.delete_dir(self.path(name))
        else:
            self.delete_all(entry.name for entry in self.list(name, recursive=True))

    def remove_if_empty(self, folder: str) -> None:
        """Removes a folder without files from a disk. S3 has no folders."""
        if self.is_local:
            with suppress(OSError):
                Path(self.path(folder)).rmdir()

    def is_nearly_full(self) -> bool:
        """Tells whether the disk has only the room that a server keeps to commit what it has acknowledged."""
        return not self._has_room(0, reserves=1)

    def can_spare(self, size: int) -> bool:
        """Tells whether the disk can take so many bytes and still be well short of nearly full."""
        return self._has_room(size, reserves=2)

    def _has_room(self, size: int, reserves: int) -> bool:
        if not self.is_local:
            return True
        try:
            total, _used, free = shutil.disk_usage(self.location)
        except OSError:  # a write fails too, and names the cause
            return True
        return free - size >= reserves * min(_RESERVED_BYTES, total * _RESERVED_FRACTION)

    def sync(self, names: Iterable[str]) -> None:
        """Makes durable the files that a library has written, and their folders. Missing files are passed over."""
        paths = [Path(self.path(name)) for name in names] if self.is_local else []
        for path in paths:
            with suppress(FileNotFoundError):
                _sync_file(path)
        for folder in {path.parent for path in paths}:
            with suppress(FileNotFoundError):
                _sync_folder(folder)

    def _upload(self, name: str) -> pa.NativeFile:
        return self.filesystem.open_output_stream(self.path(name), compression=None)

    def _write_atomically(self, name: str, fill: Callable[[Path], object]) -> None:
        self._check_in_place()
        target = Path(self.path(name))
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{uuid.uuid4().hex}")
        try:
            fill(temporary)
            _sync_file(temporary)
            temporary.replace(target)
            _sync_folder(target.parent)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            # The error names no file, or the one that was being moved in from another disk.
            raise OSError(error.errno, error.strerror, self.location) from error
        finally:
            temporary.unlink(missing_ok=True)
        self._check_in_place()  # else the file may lie in the folder that a lost volume has left behind

    def _check_prefix(self) -> None:
        """Refuses a prefix in S3 under which no new store should be made."""
        if self.s3 and (part := _MISREAD_IN_URL.search(self.location)):
            raise UsageError(f"{self.location}: a store's prefix cannot hold {part[0]!r}; name another with --store")

    def _check_in_place(self) -> None:
        """Raises OSError if the root is no longer the one that was opened. Any folder will do for plain files."""


def _check_location(location: str) -> None:
    if _WITH_LOGIN.match(location):
        raise UsageError("a store's address takes no login; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    is_url = "://" in location or location.lower().startswith("s3:")
    if not location.strip() or (is_url and not _S3_LOCATION.fullmatch(location)):
        raise UsageError(f"{location!r}: a store is a folder or s3://bucket/prefix")


def full_location(location: str) -> str:
    """Returns the one spelling of a store's location: its folder's real path, or its URL without a final slash."""
    _check_location(location)
    if location.startswith(S3):
        return location.rstrip("/")
    folder = Path(os.path.expanduser(location)).resolve()  # noqa: PTH111 (Path raises for an unknown user)
    if part := _MISREAD_IN_PATH.search(folder.as_posix()):
        raise UsageError(f"{folder}: a store's path cannot hold {part[0]!r}; name another folder with --store")
    return str(folder)


def _sync_file(path: Path) -> None:
    """Flushes a file to the disk. Windows does that only through a handle that may write."""
    _fsync(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)


def _sync_folder(path: Path) -> None:
    """Flushes a folder's entries to the disk. Windows cannot open a folder, and NTFS journals its entries."""
    if sys.platform != "win32":
        _fsync(path, os.O_RDONLY)


def _fsync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
