"""The cursor, which says how far a build has come, and the lease that lets one indexer at a time move it.

The cursor is a document in the cluster, so that it is lost together with the documents that it describes. The lease is
a field of the cursor. Each change to it is a compare-and-swap on the document's sequence number.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from opensearchpy import ConflictError, OpenSearchException

from tflogs.errors import TflogsError
from tflogs.search.builds import STATE, Build, IndexPart
from tflogs.search.client import ClusterUnavailableError

FORMAT_VERSION = 1
# A lease that has not been renewed for so long can be taken over. The waiting side times it, so clocks need not agree.
LEASE_SECONDS = 15.0
_ID = "cursor"


class Cursor(msgspec.Struct, frozen=True, kw_only=True):
    """The progress of one build."""

    format: int = FORMAT_VERSION
    store: str  # the store's id
    level: str  # events below it are not indexed
    first_batch: int = 0  # the store's latest when the build was begun,
    events_from: str = ""  # and the day before which it had pruned its events then
    batch: int = 0  # all up to this batch is indexed
    witness: tuple[str, int] | None = None  # a source and its batch; a store that lacks it has another history
    last_arrival: tuple[datetime, str] | None = None  # of any source, and its id; after a restore it comes anew
    events_since: str = ""  # earlier days were dropped on purpose
    parts: frozenset[IndexPart] = frozenset()  # the indices that must exist
    refill: frozenset[IndexPart] = frozenset()  # the indices whose documents must all be sent again
    identities: dict[str, str] = {}  # of each index, by its name; see `Build.identities`
    namespaces: dict[str, str] = {}  # by provider, the one given to rows that show none
    mappings: str = ""  # a digest of those that the indices have
    assessed_batch: int | None = None  # the advisories are those of this batch
    holder: str | None = None  # of the lease
    takeovers: int = 0  # how often a lease has expired


class BusyError(ClusterUnavailableError):
    """Another indexer is at work on the build."""


class _Stored(NamedTuple):
    cursor: Cursor
    version: dict[str, int]


def read_cursor(build: Build) -> Cursor | None:
    stored = _read(build)
    return stored and stored.cursor


def create_cursor(build: Build, cursor: Cursor) -> Cursor:
    """Stores a build's first cursor and returns it, or that of another indexer if that was first."""
    with suppress(ConflictError):
        _write(build, cursor, {"op_type": "create"})
    return read_cursor(build) or cursor


def is_abandoned(build: Build, wait: Callable[[float], bool]) -> bool:
    """Tells whether a build's cursor stays unchanged for a lease's time. `wait` returns True to give up."""
    first, deadline = _read(build), time.monotonic() + LEASE_SECONDS
    while time.monotonic() < deadline:
        if wait(LEASE_SECONDS / 20) or _read(build) != first:
            return False
    return True


def _read(build: Build) -> _Stored | None:
    found = build.client.get(index=build.index(STATE), id=_ID, ignore=404)
    if not found.get("found"):
        return None
    if (found_format := found["_source"]["format"]) > FORMAT_VERSION:
        raise TflogsError(f"the indices have format {found_format}, newer than {FORMAT_VERSION}; upgrade tflogs")
    version = {"if_seq_no": found["_seq_no"], "if_primary_term": found["_primary_term"]}
    return _Stored(msgspec.convert(found["_source"], Cursor), version)


def _write(build: Build, cursor: Cursor, condition: dict[str, Any]) -> None:
    build.client.index(index=build.writer(STATE), id=_ID, body=cursor, require_alias=True, **condition)


class Lease:
    """The right to change a build, with its cursor."""

    def __init__(self, build: Build, cursor: Cursor) -> None:
        self.build, self.cursor = build, cursor
        self.is_lost = False
        self._lock = threading.Lock()

    def update(self, **changes: Any) -> None:
        """Stores those changes to the cursor, which also renews the lease. Raises BusyError if the lease is lost."""
        with self._lock:
            stored = _read(self.build)
            if stored and stored.cursor.holder == self.cursor.holder:
                with suppress(ConflictError):
                    cursor = msgspec.structs.replace(self.cursor, **changes)
                    _write(self.build, cursor, stored.version)
                    self.cursor = cursor
                    return
            self.is_lost = True
            self.check()

    def check(self) -> None:
        """Raises BusyError if the lease is known to be lost."""
        if self.is_lost:
            raise BusyError("another indexer has taken over")

    def renew_until(self, done: threading.Event) -> None:
        while not done.wait(LEASE_SECONDS / 5):
            with suppress(OpenSearchException, TflogsError):  # the holder meets the same failure, and reports it
                self.update()


class Claimant:
    """Takes leases for one indexer, under a random name."""

    def __init__(self) -> None:
        self._name = uuid.uuid4().hex
        self._watched: dict[int, tuple[_Stored, float]] = {}

    @contextmanager
    def lease(self, build: Build) -> Iterator[Lease]:
        """Holds the build's lease and renews it in the background. Raises BusyError if another indexer has it."""
        lease, done = self._acquire(build), threading.Event()
        renewer = threading.Thread(target=lease.renew_until, args=[done], daemon=True)
        renewer.start()
        try:
            build.reload()  # the last holder may have made an index since we looked
            yield lease
        finally:
            done.set()
            renewer.join()
            with suppress(OpenSearchException, BusyError):  # then it runs out
                lease.update(holder=None)

    def _acquire(self, build: Build) -> Lease:
        stored = _read(build)
        if stored is None:
            raise ClusterUnavailableError("the cursor has gone from the cluster")
        is_held = stored.cursor.holder not in (None, self._name)
        if not is_held or self._has_expired(build, stored):
            cursor = msgspec.structs.replace(
                stored.cursor, holder=self._name, takeovers=stored.cursor.takeovers + is_held
            )
            with suppress(ConflictError):
                _write(build, cursor, stored.version)
                return Lease(build, cursor)
        raise BusyError("another indexer is at work")

    def _has_expired(self, build: Build, stored: _Stored) -> bool:
        """Tells whether the cursor has stayed unchanged for a lease's time since this process first saw it so."""
        if build.number not in self._watched or self._watched[build.number][0] != stored:
            self._watched[build.number] = stored, time.monotonic()
        return time.monotonic() - self._watched[build.number][1] >= LEASE_SECONDS
