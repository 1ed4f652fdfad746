"""Partitions the logs among the servers of one store, so that each is enriched by one of them."""

import errno
import time
import uuid
from collections.abc import Callable
from functools import cache

import xxhash

from tflogs.errors import TflogsError
from tflogs.store.heartbeats import FOLDER, HEARTBEAT_SECONDS, PRESUMED_DEAD_SECONDS, read_heartbeats
from tflogs.store.objects import ObjectStore

_FORGOTTEN_SECONDS = 3600
# To overlook a new replica only wastes some work, so a server that is alone seldom looks for one.
_SECONDS_BETWEEN_POLLS_ALONE = 9


class Replica:
    """This server's membership among those of its store."""

    def __init__(self, objects: ObjectStore, name: str | None = None) -> None:
        """With the `name` of another, it gives the same partition as that one."""
        self._objects = objects
        self.name = name or f"{FOLDER}/{uuid.uuid4().hex}"
        self._members = {self.name}
        self._members_expire_at = 0.0
        self.can_write = True  # whether the last heartbeat was stored

    def join(self) -> None:
        """Writes the first heartbeat. A store that may not be written is an error, but a full disk may pass."""
        try:
            self.beat()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                reason = error.strerror or error
                raise TflogsError(f"{self._objects.location}: cannot write to the store: {reason}") from error

    def beat(self) -> None:
        try:
            self._objects.write(self.name, b"")
        except OSError:
            self.can_write = False
            raise
        self.can_write = True

    def leave(self) -> None:
        self._objects.delete(self.name)

    def partition(self) -> Callable[[str], bool]:
        """Returns a test of whether a log is this server's. It makes no request until it is used.

        This is rendezvous hashing: when a server comes or goes, only its own part of the logs moves.
        """
        members = cache(self._live_members)

        def owns(source_id: str) -> bool:
            return max(members(), key=lambda name: xxhash.xxh3_64_digest(f"{name}{source_id}".encode())) == self.name

        return owns

    def is_alone(self) -> bool:
        return len(self._live_members()) == 1

    def _live_members(self) -> set[str]:
        if time.monotonic() >= self._members_expire_at:
            beats = read_heartbeats(self._objects)
            # The store's clock, which this server's own heartbeat shows.
            now = beats.get(self.name, time.time())
            self._objects.delete_all(name for name, beat in beats.items() if now - beat > _FORGOTTEN_SECONDS)
            self._members = {self.name, *(name for name, beat in beats.items() if now - beat < PRESUMED_DEAD_SECONDS)}
            is_alone = len(self._members) == 1
            self._members_expire_at = time.monotonic() + (
                _SECONDS_BETWEEN_POLLS_ALONE if is_alone else HEARTBEAT_SECONDS / 2
            )
        return self._members
