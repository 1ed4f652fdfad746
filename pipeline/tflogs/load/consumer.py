"""The inbox's consumer: it parses the chunks that have come, and commits their rows in micro-batches.

All that it holds in memory can be rebuilt from the store, and a commit checks that no other consumer has changed its
sources. So a kill loses nothing, and two consumers can waste work but cannot repeat a row.
"""

import logging
import time
from collections.abc import Callable, Collection

from tflogs.errors import DamagedFileError
from tflogs.load.due_logs import Backlog, DueLog, InboxState, Timeouts
from tflogs.load.gaps import give_up_on_gap, pass_on
from tflogs.load.micro_batch import MicroBatch
from tflogs.load.pending import PendingChunks
from tflogs.load.preparing import Preparer
from tflogs.load.resuming import OpenLog
from tflogs.store.catalog import Catalog
from tflogs.store.delta import DeltaStore
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.scratch import scratch_folder
from tflogs.store.sources import StoredSource

__all__ = ["DEFAULT_IDLE_SECONDS", "MANY_LOGS", "Backlog", "InboxConsumer"]

Owns = Callable[[str], bool]  # tells whether a source is this consumer's to load

# `tflogs run` sends a sign of life each minute, and `tflogs collect` finishes a file after ten quiet minutes.
DEFAULT_IDLE_SECONDS = 900
# Each commit costs requests and small files. With the collector's two seconds, a line is queryable in about ten.
SECONDS_BETWEEN_COMMITS = 5.5
# After so much parsing, the rows so far are committed.
_SECONDS_OF_PARSING = 4
# More logs than this could not all be parsed in full within that time.
MANY_LOGS = 300
# While nothing is due, the store is asked so often for what other writers have done.
_SECONDS_BETWEEN_IDLE_REFRESHES = 60
_SECONDS_BEFORE_RETRY = 300

log = logging.getLogger(__name__)


def _owns_all(_source_id: str) -> bool:
    return True


class InboxConsumer:
    def __init__(
        self, store: DeltaStore, idle_seconds: float = DEFAULT_IDLE_SECONDS, inbox: Inbox | None = None
    ) -> None:
        """A log that is silent for `idle_seconds` is closed as it stands."""
        self._store, self._inbox, self._catalog = store, inbox or Inbox(store), Catalog(store)
        self._timeouts = Timeouts.within(idle_seconds)
        self._open_logs: dict[str, OpenLog] = {}
        self._failed_at: dict[str, float] = {}
        self._max_logs: int | None = None  # in a micro-batch, while a log is sought that makes them fail
        self._has_put_off = False  # a log had to wait for the next micro-batch, which should then follow at once
        self._refreshed_at, self._next_commit_at = time.monotonic(), 0.0
        self.backlog = Backlog()

    @property
    def failed_logs(self) -> list[str]:
        """The ids of the logs that it has failed to load just now, and leaves alone for a while."""
        return [source_id for source_id in self._failed_at if not self._may_try(source_id)]

    def poll(self, owns: Owns) -> bool:
        """Commits one micro-batch, if one is due, and tells whether it was. While none is, it only lists the inbox."""
        if (began := time.monotonic()) < self._next_commit_at:
            return False
        self._inbox.refresh()
        state = self._state()
        is_stale = began - self._refreshed_at > _SECONDS_BETWEEN_IDLE_REFRESHES
        if is_stale or state.has_news or self._due(state, owns, self._timeouts):
            self._has_put_off = False
            has_committed = self._step(owns, self._timeouts)
            is_behind = self._has_put_off or time.monotonic() - began > _SECONDS_OF_PARSING
            self._next_commit_at = began + (0 if is_behind else SECONDS_BETWEEN_COMMITS)
            return has_committed
        self.backlog = state.backlog()
        if owns("inbox"):
            self._inbox.tidy(state.stored)
        return False

    def step(self, owns: Owns = _owns_all, *, close: bool = False) -> bool:
        """Commits one micro-batch now. Returns False if there was nothing to do."""
        self._inbox.refresh()
        return self._step(owns, self._timeouts.closing() if close else self._timeouts)

    def drain(self, owns: Owns = _owns_all, *, close: bool = False) -> None:
        """Commits all that is waiting for those sources. With `close`, no more of them is expected."""
        while self.step(owns, close=close):
            pass
        self._tidy_at_once()

    def drain_present(self, *, gap_seconds: float | None = None) -> None:
        """Commits the chunks that are waiting now, however many more other receivers add meanwhile.

        With `gap_seconds`, that includes all that have waited so long for an earlier chunk.
        """
        timeouts = self._timeouts if gap_seconds is None else self._timeouts.with_gap(gap_seconds)
        self._inbox.refresh()
        latest = max((one.received_at for its in self._inbox.chunks().values() for one in its.values()), default=0)
        while latest:
            self._inbox.refresh()
            self._refresh()
            behind = self._state().waiting_since(latest)
            if not (behind and self._step(behind.__contains__, timeouts)):
                break
        self._tidy_at_once()

    def pack_abandoned(self, seconds: float) -> None:
        """Makes raw text of the chunks that have waited so long: behind a missing one, or in a log that is idle."""
        self._inbox.refresh()
        now, before = time.time(), self._state()
        if before.waiting_since(now - seconds):
            self.drain_present(gap_seconds=seconds)
        after = self._state()
        successors = after.stored.keys() - before.waiting.keys()
        idle = after.silent_since(now - max(seconds, self._timeouts.idle))
        self.close_logs(idle | (successors & after.silent_since(now - seconds)))

    def close_logs(self, source_ids: Collection[str]) -> None:
        """Makes those logs' rows final, and packs all their chunks into raw text. A later chunk reopens a log."""
        left = set(source_ids)
        while left:
            self._inbox.refresh()
            self._refresh()
            state = self._state(also=left)
            due = [one for one in state.to_close(left) if self._may_try(one.source_id)]
            left = {one.source_id for one in due}.difference(self._load(due) if due else ())
        self._tidy_at_once()

    def forget_open_logs(self) -> None:
        """Frees the memory of the logs that are being parsed, once another consumer has taken them over."""
        self._open_logs = {}

    def _step(self, owns: Owns, timeouts: Timeouts) -> bool:
        self._refresh()
        state = self._state()
        self.backlog = state.backlog()
        self._open_logs = {id: one for id, one in self._open_logs.items() if state.is_open(id) and owns(id)}
        if has_passed_on := pass_on(self._inbox, state, owns):
            state = self._state()
        if due := self._due(state, owns, timeouts):
            state = InboxState(self._inbox.chunks(), state.stored | self._load(due))
            self.backlog = state.backlog()
        if owns("inbox"):
            self._inbox.tidy(state.stored)
        return bool(due) or has_passed_on

    def _refresh(self) -> None:
        self._catalog.refresh()
        self._refreshed_at = time.monotonic()

    def _state(self, also: Collection[str] = ()) -> InboxState:
        chunks = self._inbox.chunks()
        sources = [*self._catalog.open_sources(), *self._catalog.by_id([*chunks, *also])]
        return InboxState(chunks, {source.source_id: source for source in sources})

    def _tidy_at_once(self) -> None:
        self._refresh()
        self._inbox.tidy(self._state().stored, force=True)

    def _due(self, state: InboxState, owns: Owns, timeouts: Timeouts) -> list[DueLog]:
        return [one for one in state.due(timeouts) if owns(one.source_id) and self._may_try(one.source_id)]

    def _may_try(self, source_id: str) -> bool:
        return source_id not in self._failed_at or time.monotonic() - self._failed_at[source_id] > _SECONDS_BEFORE_RETRY

    def _load(self, due: list[DueLog]) -> dict[str, StoredSource]:
        """Commits as many of those logs as there is time for, and returns the committed sources."""
        due, failures = due[: self._max_logs], list[tuple[DueLog, Exception]]()
        committed = {}
        with scratch_folder() as scratch:
            batch = MicroBatch(self._catalog, self._open_logs, scratch)
            preparer = Preparer(self._catalog, self._inbox, self._open_logs, scratch, is_rushed=len(due) > MANY_LOGS)
            try:
                self._fill(batch, preparer, due, failures)
                committed = batch.commit()
                self._max_logs = None
            except (ArithmeticError, TypeError, ValueError) as error:
                # Arrow has refused a row, and does not say whose. Halving the batch finds the log.
                self._max_logs = len(due) // 2 or None
                failures += [(due[0], error)] if len(due) == 1 else []
            finally:
                batch.discard()
        for one in due:
            source = committed.get(one.source_id)
            if source and not source.has_unpacked_chunks and one.stored and one.stored.has_unpacked_chunks:
                self._inbox.drop_committed(source)
        self._set_aside(failures)
        return committed

    def _fill(
        self, batch: MicroBatch, preparer: Preparer, due: list[DueLog], failures: list[tuple[DueLog, Exception]]
    ) -> None:
        deadline = time.monotonic() + _SECONDS_OF_PARSING
        for one in (one for one in due if not batch.changes(one.source_id)):
            if one.first_after_gap is not None:
                for source in give_up_on_gap(self._store, one):
                    batch.set_source(source)
                continue
            try:
                pending = PendingChunks(self._store, self._inbox, one.source_id, one.stored, one.entries, one.digest)
                close = pending.is_last or (one.close and pending.is_all)
                prepared = preparer.prepare(pending, batch.changes, close=close, quiet=one.is_quiet and pending.is_all)
            except Exception as error:
                if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                    raise  # the store is at fault, not this log
                failures.append((one, error))
            else:
                if prepared:
                    batch.add(prepared)
                else:
                    self._has_put_off = True
            if time.monotonic() > deadline:
                break

    def _set_aside(self, failures: list[tuple[DueLog, Exception]]) -> None:
        """Leaves failed logs alone for a while, unless they failed since another consumer has loaded them."""
        if not failures:
            return
        self._refresh()
        self._failed_at = {id: moment for id, moment in self._failed_at.items() if not self._may_try(id)}
        for one, error in failures:
            if self._catalog.by_id([one.source_id]) == ([one.stored] if one.stored else []):
                message = "cannot parse log %s; its chunks are kept, and it will be tried again"
                if isinstance(error, DamagedFileError | FileNotFoundError):
                    log.error(f"{message}: %s", one.source_id, error)
                else:
                    log.error(message, one.source_id, exc_info=error)
                self._failed_at[one.source_id] = time.monotonic()
