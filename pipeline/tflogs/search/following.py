"""Keeps a cluster level with a store that is being written."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from tflogs.errors import TflogsError
from tflogs.search.cursor import BusyError
from tflogs.search.indexer import Indexer, StoppedError
from tflogs.search.patience import pauses
from tflogs.search.settings import Cluster
from tflogs.store.delta import DeltaStore

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_SECONDS_BETWEEN_ASSESSMENTS = 60.0


class Status(NamedTuple):
    batches_behind: int = 0  # until the cluster has answered once, all of the store's
    sent: int = 0  # documents, since the start
    rejected: int = 0
    error: str | None = None  # why the last try failed


def follow(
    folder: DeltaStore, cluster: Cluster, stop: threading.Event, on_status: Callable[[Status], object] = lambda _: None
) -> None:
    """Runs until `stop` is set, and never raises. `on_status` is called after each try."""
    indexer, status, waits = None, Status(), pauses()
    while not stop.is_set():
        error = None
        try:
            indexer = indexer or Indexer(folder, cluster, stop, _SECONDS_BETWEEN_ASSESSMENTS)
            with suppress(BusyError, StoppedError):
                indexer.catch_up()
        except Exception as failure:
            error = str(failure) or type(failure).__name__
            if error != status.error:
                logger.warning("indexing is delayed: %s", error, exc_info=not isinstance(failure, TflogsError))
        if status.error and not error:
            logger.info("indexing goes on")
        status = _status(indexer, status._replace(error=error))
        try:
            on_status(status)
        except Exception:
            logger.exception("cannot report the indexer's status")
        waits = waits if error else pauses()
        stop.wait(next(waits) if error else _POLL_SECONDS)


def _status(indexer: Indexer | None, status: Status) -> Status:
    if indexer is None:
        return status
    tally = indexer.tally
    for rejection in tally.rejections:
        logger.error("OpenSearch rejected the document %s: %r", *rejection)
    tally.rejections.clear()
    with suppress(Exception):  # a store that cannot be read fails the next try, which reports it
        status = status._replace(batches_behind=indexer.batches_behind())
    return status._replace(sent=tally.sent, rejected=tally.rejected)
