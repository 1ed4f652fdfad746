"""Local copies of a store's Parquet files, for a service that asks the same tables in S3 again and again.

A table has a file for each day, and S3 bills each read. A file never changes, so it is fetched only once.
"""

import shutil
import threading
import uuid
import weakref
from collections.abc import Collection, Mapping
from pathlib import Path

from tflogs.store.objects import ObjectStore

_MAX_BYTES_OF_A_TABLE = 1 << 30


class LocalFile:
    """A file that is deleted once nothing refers to it. So a query that still runs keeps the files that it reads."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path, self.size = path, len(data)
        weakref.finalize(self, path.unlink, missing_ok=True)
        path.write_bytes(data)


class LocalCopies:
    """The copies in one folder, by table and by path in the table. Safe among threads."""

    def __init__(self, objects: ObjectStore, folder: Path) -> None:
        self._objects, self._folder, self._lock = objects, folder, threading.Lock()
        self._copies: dict[str, dict[str, LocalFile]] = {}

    @property
    def tables(self) -> list[str]:
        return list(self._copies)

    def fetch(self, table: str, sizes: Mapping[str, int]) -> list[LocalFile] | None:
        """Returns a copy of each of those files, or None if they are too large and must be read where they are."""

        def copy(path: str) -> LocalFile:
            return LocalFile(self._folder / f"{uuid.uuid4().hex}.parquet", self._objects.read(f"{table}/{path}"))

        with self._lock:
            copies = self._copies.setdefault(table, {})
            missing = [path for path in sizes if path not in copies]
            room = _MAX_BYTES_OF_A_TABLE - sum(one.size for one in copies.values())
            if sum(sizes[path] for path in missing) > min(room, shutil.disk_usage(self._folder).free // 2):
                return None
            copies.update(zip(missing, self._objects.each(copy, missing), strict=True))
            return [copies[path] for path in sizes]

    def keep_only(self, table: str, paths: Collection[str]) -> None:
        """Drops the table's other copies."""
        with self._lock:
            self._copies[table] = {path: copy for path, copy in self._copies[table].items() if path in paths}
