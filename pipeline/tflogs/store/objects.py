"""Files under one root, on a disk or in S3. A file that is written is durable, and is never seen in part."""

import os
import shutil
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import fs

from tflogs.errors import UsageError

S3 = "s3://"
_REQUESTS_AT_ONCE = 16


class Entry(NamedTuple):
    name: str  # relative to the root
    size: int
    modified_at: float  # seconds since the epoch


class S3Address(NamedTuple):
    endpoint: str | None = None
    region: str | None = None


class ObjectStore:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        location = os.fspath(location)
        self.is_local = not location.startswith(S3)
        if self.is_local and ("://" in location or location.lower().startswith("s3:") or not location.strip()):
            raise UsageError(f"{location!r}: a store is a folder or s3://bucket/prefix")
        self.s3 = S3Address() if self.is_local else _s3_address()
        if self.is_local:
            self.location = self._root = str(Path(location).expanduser().resolve())
            self.filesystem = fs.LocalFileSystem()
        else:
            self.location = location.rstrip("/")
            self._root = self.location.removeprefix(S3)
            self.filesystem = fs.S3FileSystem(endpoint_override=self.s3.endpoint, region=self.s3.region)

    def __reduce__(self) -> tuple[type["ObjectStore"], tuple[str]]:
        """Another process finds its own credentials."""
        return type(self), (self.location,)

    def path(self, name: str) -> str:
        """The name as `filesystem` takes it."""
        return f"{self._root}/{name}"

    def open(self, name: str) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path(name))

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            data: bytes = file.read()
        return data

    def list(self, folder: str, *, recursive: bool = False) -> list[Entry]:
        """Files still being written are among them; their names start with a dot."""
        selector = fs.FileSelector(self.path(folder).rstrip("/"), allow_not_found=True, recursive=recursive)
        found = self.filesystem.get_file_info(selector)
        return sorted(
            Entry(info.path[len(self._root) + 1 :], info.size, info.mtime_ns / 1e9) for info in found if info.is_file
        )

    def write(self, name: str, data: bytes) -> None:
        if not self.is_local:
            with self.filesystem.open_output_stream(self.path(name), compression=None) as file:
                file.write(data)
            return
        draft = self._draft(name)
        try:
            draft.write_bytes(data)
            self._settle(draft, name)
        finally:
            draft.unlink(missing_ok=True)

    def publish(self, finished: Path, name: str) -> None:
        """Move a local file in."""
        if not self.is_local:
            fs.copy_files(str(finished), self.path(name), fs.LocalFileSystem(), self.filesystem, use_threads=False)
            finished.unlink()
            return
        draft = self._draft(name)
        try:
            shutil.move(finished, draft)
            self._settle(draft, name)
        finally:
            draft.unlink(missing_ok=True)

    def move(self, name: str, new_name: str) -> None:
        if self.is_local:
            Path(self.path(new_name)).parent.mkdir(parents=True, exist_ok=True)
        self.filesystem.move(self.path(name), self.path(new_name))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    def delete_all(self, names: Iterable[str]) -> None:
        with ThreadPoolExecutor(1 if self.is_local else _REQUESTS_AT_ONCE) as pool:
            for _done in pool.map(self.delete, names):
                pass

    def delete_folder(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path(name))

    def sync(self, names: Iterable[str]) -> None:
        """Make durable what a library has written, and the folders that name it. Missing files are passed over."""
        paths = [Path(self.path(name)) for name in names] if self.is_local else []
        for path in (*paths, *{path.parent for path in paths}):
            with suppress(FileNotFoundError):
                _sync(path)

    def _draft(self, name: str) -> Path:
        folder = Path(self.path(name)).parent
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f".{uuid.uuid4().hex}"

    def _settle(self, draft: Path, name: str) -> None:
        _sync(draft)
        draft.replace(self.path(name))
        _sync(draft.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _s3_address() -> S3Address:
    """By the rules of AWS's own tools. Left alone, pyarrow and deltalake each read other parts of a profile."""
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    session = Session()
    try:
        endpoint = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3").provide()
        return S3Address(endpoint, os.environ.get("AWS_REGION") or session.get_config_variable("region"))
    except BotoCoreError as error:
        raise UsageError(f"the AWS settings: {error}") from None
