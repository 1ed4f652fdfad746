"""Shares the sources out among the servers of one store, so that each is enriched by one of them."""

import errno
import time
import uuid
from collections.abc import Callable
from pathlib import PurePosixPath

import xxhash

from tflogs.errors import TflogsError
from tflogs.store.objects import ObjectStore

HEARTBEAT_SECONDS = 2
# After so long without a heartbeat, a server's sources pass to the others.
_PRESUMED_DEAD_SECONDS = 8
_FORGOTTEN_SECONDS = 3600


class Replica:
    def __init__(self, files: ObjectStore) -> None:
        self._files = files
        self._name = f"followers/{uuid.uuid4().hex}"

    def beat(self) -> None:
        self._files.write(self._name, b"")

    def leave(self) -> None:
        self._files.delete(self._name)

    def share(self) -> Callable[[str], bool]:
        """Tells whether a source is this server's. When a server comes or goes, only its own share moves."""
        beats = {entry.name: entry.modified_at for entry in self._files.list("followers")}
        # The store's clock, which this server's own heartbeat shows.
        now = beats.get(self._name, time.time())
        for name in [name for name, beat in beats.items() if now - beat > _FORGOTTEN_SECONDS]:
            self._files.delete(name)
        alive = {self._name, *(name for name, beat in beats.items() if _is_alive(name, now - beat))}
        return lambda source_id: (
            max(alive, key=lambda name: xxhash.xxh3_64_digest(f"{name}{source_id}".encode())) == self._name
        )


def check_writable(files: ObjectStore) -> None:
    """A server on a store that it may not write would look alive and refuse every log. A full disk may pass."""
    trial = f"followers/.{uuid.uuid4().hex}"
    try:
        files.write(trial, b"")
        files.delete(trial)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise TflogsError(f"{files.location}: cannot write to the store: {error.strerror or error}") from error


def any_server_follows(files: ObjectStore) -> bool:
    return any(_is_alive(entry.name, time.time() - entry.modified_at) for entry in files.list("followers"))


def _is_alive(name: str, silence: float) -> bool:
    return silence < _PRESUMED_DEAD_SECONDS and not PurePosixPath(name).name.startswith(".")
