"""Keeps a cluster in sync with a store that is being written."""

import logging
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from tflogs.errors import TflogsError
from tflogs.search.cursor import BusyError
from tflogs.search.indexer import Indexer, StoppedError
from tflogs.search.retries import BACKOFF
from tflogs.search.settings import Cluster
from tflogs.store.delta import DeltaStore
from tflogs.wire.backoff import delay_after

logger = logging.getLogger(__name__)

# S3 charges for each request, so a store there is asked for other processes' commits only this often.
_SECONDS_BETWEEN_S3_POLLS = 10.0
_SECONDS_BETWEEN_ASSESSMENTS = 60.0


class IndexStatus(NamedTuple):
    batches_behind: int = 0  # until the cluster has answered once, all of the store's
    sent: int = 0  # documents, since the start
    rejected: int = 0
    error: str | None = None  # why the last try failed


class IndexFollower:
    """Indexes what is new each time that a scheduler calls `poll`, which it should do about once a second."""

    def __init__(self, store: DeltaStore, cluster: Cluster, stop: threading.Event | None = None) -> None:
        """Setting `stop` ends a poll that is under way, before its next write."""
        self.status = IndexStatus()
        self._store, self._cluster, self._stop = store, cluster, stop
        self._indexer: Indexer | None = None
        self._failures = 0
        self._due_at = time.monotonic()
        self._has_news = False

    def wake(self) -> None:
        """Says that the store has a new commit, so that the next poll indexes it. Any thread may call this."""
        self._has_news = True

    def poll(self) -> None:
        """Catches up once, unless it is too soon after a failure or an idle poll. It never raises."""
        if time.monotonic() < self._due_at and (self._failures or not self._has_news):
            return
        self._has_news = False
        error = self._catch_up()
        if self.status.error and not error:
            logger.info("indexing goes on")
        self._failures = self._failures + 1 if error else 0
        self._due_at = time.monotonic() + self._pause()
        self.status = self._new_status(error)

    def _catch_up(self) -> str | None:
        """Returns why it failed, if it did. A lasting cause is logged once."""
        try:
            if self._indexer is None:
                self._indexer = Indexer(self._store, self._cluster, self._stop, _SECONDS_BETWEEN_ASSESSMENTS)
            self._indexer.catch_up()
        except BusyError:
            self.wake()  # the lease's holder may have looked before the latest commit
        except StoppedError:
            pass
        except Exception as failure:
            error = str(failure) or type(failure).__name__
            if error != self.status.error:
                logger.warning("indexing is delayed: %s", error, exc_info=not isinstance(failure, TflogsError))
            return error
        return None

    def _pause(self) -> float:
        if self._failures:
            return delay_after(self._failures, BACKOFF)
        return 0 if self._store.is_local else _SECONDS_BETWEEN_S3_POLLS

    def _new_status(self, error: str | None) -> IndexStatus:
        if self._indexer is None:
            return IndexStatus(error=error)
        stats = self._indexer.stats
        for rejection in stats.rejections:
            logger.error("OpenSearch rejected the document %s: %r", *rejection)
        stats.rejections.clear()
        behind = self.status.batches_behind
        with suppress(Exception):  # a store that cannot be read fails the next poll, which reports it
            behind = self._indexer.batches_behind(refresh=error is not None)
        return IndexStatus(behind, stats.sent, stats.rejected, error)
