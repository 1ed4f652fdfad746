"""Gives each scheduled job to one of the processes that share a store. Two at once would only waste work."""

import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

import msgspec
from msgspec.structs import replace

from tflogs.errors import TflogsError
from tflogs.store.delta import DeltaStore
from tflogs.store.state import StateDocument

DOCUMENT = "upkeep"
# The job of a holder that has not renewed it for so long passes to another.
LEASE_SECONDS = 90.0
_MAX_SECONDS_BEFORE_RETRY = 3600
# A time that is further ahead must not hold a job up until then. Replicas in a wrong time zone differ by less.
_MAX_SECONDS_AHEAD = 2 * 86_400
_FORMAT_VERSION = 1


class Lease(msgspec.Struct, frozen=True):
    """Times are seconds since the epoch."""

    done_at: float = 0  # when the last run that succeeded began
    not_before: float = 0  # while it is held, and after a failure
    holder: str = ""
    first_tried_at: float = 0

    def is_due(self, every: timedelta) -> bool:
        return time.time() >= max(_believed(self.done_at) + every.total_seconds(), _believed(self.not_before))

    def due_since(self, every: timedelta) -> float | None:
        """Returns when the job should next succeed, or None if it has never been tried."""
        done_at = _believed(self.done_at)
        return done_at + every.total_seconds() if done_at else _believed(self.first_tried_at) or None


def _believed(moment: float) -> float:
    """Returns a stored time, or 0 if a clock that was far ahead has noted it."""
    return moment if moment <= time.time() + _MAX_SECONDS_AHEAD else 0


class _Leases(msgspec.Struct, frozen=True):
    format: int = _FORMAT_VERSION
    jobs: dict[str, Lease] = {}


def read_leases(store: DeltaStore) -> dict[str, Lease]:
    return _understood(store, StateDocument(store, DOCUMENT, _Leases).read())


def run_with_lease(store: DeltaStore, name: str, every: timedelta, job: Callable[[], None]) -> None:
    """Run the job, if it is due and no other process has it."""
    holder, began, ended = uuid.uuid4().hex, time.time(), threading.Event()

    def claim(lease: Lease) -> Lease | None:
        if not lease.is_due(every):
            return None
        first_tried_at = _believed(lease.first_tried_at) or began
        return replace(lease, holder=holder, not_before=began + LEASE_SECONDS, first_tried_at=first_tried_at)

    def note(**times: float) -> None:
        _update(store, name, lambda lease: replace(lease, **times) if lease.holder == holder else None)

    def renew() -> None:
        while not ended.wait(LEASE_SECONDS / 3):
            with suppress(Exception):  # the job meets the same failure, and reports it
                note(not_before=time.time() + LEASE_SECONDS)

    if not _update(store, name, claim):
        return
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    outcome = {"not_before": began + min(every.total_seconds(), _MAX_SECONDS_BEFORE_RETRY)}
    try:
        job()
        outcome = {"done_at": began, "not_before": 0}
    finally:
        ended.set()
        renewer.join()
        note(**outcome)


def _update(store: DeltaStore, name: str, change: Callable[[Lease], Lease | None]) -> bool:
    """The document is opened anew each time, since its old commits are swept."""

    def changed(leases: _Leases) -> _Leases | None:
        lease = change(_understood(store, leases).get(name, Lease()))
        return replace(leases, jobs=leases.jobs | {name: lease}) if lease else None

    return StateDocument(store, DOCUMENT, _Leases).update(changed) is not None


def _understood(store: DeltaStore, leases: _Leases) -> dict[str, Lease]:
    if leases.format > _FORMAT_VERSION:
        raise TflogsError(f"{store.location}: its upkeep has format {leases.format}; upgrade tflogs")
    return leases.jobs
