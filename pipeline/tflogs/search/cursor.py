"""How far a build has come. It is kept in the cluster, so that it is lost together with the documents."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import msgspec
from opensearchpy import ConflictError, OpenSearchException

from tflogs.errors import TflogsError
from tflogs.search.builds import STATE, Build, Part
from tflogs.search.client import UnavailableError

FORMAT_VERSION = 1
# A holder that has given no sign for so long is taken for dead. The watcher times this, so clocks need not agree.
LEASE_SECONDS = 15.0
_ID = "cursor"


class Cursor(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    store: str
    level: str
    batch: int = 0  # all up to this batch is indexed
    witness: tuple[str, int] | None = None  # a source and its batch then; a store that lacks it has another history
    events_since: str = ""  # earlier days were dropped on purpose
    parts: frozenset[Part] = frozenset()  # the indices that must exist
    refill: frozenset[Part] = frozenset()
    namespaces: dict[str, str] = {}  # those given to rows that show none
    mappings: str = ""  # a digest
    assessed_batch: int | None = None  # the advisories are those of this batch
    holder: str | None = None
    takeovers: int = 0


class BusyError(UnavailableError):
    """Another indexer is at work on the build."""


class _Stored(NamedTuple):
    cursor: Cursor
    version: dict[str, int]


def read_cursor(build: Build) -> Cursor | None:
    stored = _read(build)
    return stored and stored.cursor


def create_cursor(build: Build, cursor: Cursor) -> Cursor:
    """Returns the cursor of another indexer if that was first."""
    with suppress(ConflictError):
        _write(build, cursor, {"op_type": "create"})
    return read_cursor(build) or cursor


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
        if self.is_lost:
            raise BusyError("another indexer has taken over")

    def renew_until(self, done: threading.Event) -> None:
        while not done.wait(LEASE_SECONDS / 5):
            with suppress(OpenSearchException, TflogsError):  # the holder meets the same failure, and reports it
                self.update()


class Claimant:
    """One indexer, as the others know it."""

    def __init__(self) -> None:
        self._name = uuid.uuid4().hex
        self._watched: dict[int, tuple[_Stored, float]] = {}

    @contextmanager
    def lease(self, build: Build) -> Iterator[Lease]:
        lease, done = self._acquire(build), threading.Event()
        renewer = threading.Thread(target=lease.renew_until, args=[done], daemon=True)
        renewer.start()
        try:
            build.look_again()  # the last holder may have made an index since we looked
            yield lease
        finally:
            done.set()
            renewer.join()
            with suppress(OpenSearchException, BusyError):  # then it runs out
                lease.update(holder=None)

    def _acquire(self, build: Build) -> Lease:
        stored = _read(build)
        if stored is None:
            raise UnavailableError("the cursor has gone from the cluster")
        is_held = stored.cursor.holder not in (None, self._name)
        if not is_held or self._has_run_out(build, stored):
            cursor = msgspec.structs.replace(
                stored.cursor, holder=self._name, takeovers=stored.cursor.takeovers + is_held
            )
            with suppress(ConflictError):
                _write(build, cursor, stored.version)
                return Lease(build, cursor)
        raise BusyError("another indexer is at work")

    def _has_run_out(self, build: Build, stored: _Stored) -> bool:
        if build.number not in self._watched or self._watched[build.number][0] != stored:
            self._watched[build.number] = stored, time.monotonic()
        return time.monotonic() - self._watched[build.number][1] >= LEASE_SECONDS
