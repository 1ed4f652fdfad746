"""Keeps the results of queries for as long as the store has not changed.

A busy server commits every few seconds, and judging a million runs takes about as long. So a costly result is still
shown for up to a minute after it was worked out, while a new one is made in the background.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from cachetools import LRUCache

T = TypeVar("T")

MAX_STALE_SECONDS = 60
_MAX_ENTRIES = 256
# A result that takes less time than this is never shown stale.
_CHEAP_SECONDS = 0.15
# The background spends at most about a tenth of its time on any one result.
_REST_PER_SECOND_OF_WORK = 10
_BACKGROUND_NICENESS = 10

log = logging.getLogger(__name__)


class _Result(NamedTuple):
    value: Any
    version: Hashable
    started_at: float
    seconds: float


@dataclass
class _Entry:
    result: _Result | None = None
    is_refreshing: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)  # held while its result is worked out


class ResultCache:
    """Safe among threads. Callers share a result, and must not change it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._entries: LRUCache[Hashable, _Entry] = LRUCache(_MAX_ENTRIES)
        self._lock = threading.Lock()
        self._background = ThreadPoolExecutor(1, "pages", _lower_thread_priority)

    def get(
        self, key: Hashable, version: Hashable, compute: Callable[[], T], *, allow_stale: bool = True
    ) -> tuple[T, bool]:
        """Returns the result, and whether it is stale. `version` changes whenever the result may have."""
        with self._lock:
            entry = self._entries.setdefault(key, _Entry())
        known = entry.result
        if known and known.version == version:
            return cast(T, known.value), False
        if known and allow_stale and known.seconds >= _CHEAP_SECONDS:
            age = self._clock() - known.started_at
            if age < MAX_STALE_SECONDS:
                rest = min(known.seconds * _REST_PER_SECOND_OF_WORK, MAX_STALE_SECONDS / 2)
                if age >= rest and not entry.is_refreshing:
                    entry.is_refreshing = True
                    self._background.submit(self._refresh, entry, version, compute)
                return cast(T, known.value), True
        return self._compute(entry, version, compute), False

    def close(self) -> None:
        self._background.shutdown(cancel_futures=True)

    def _compute(self, entry: _Entry, version: Hashable, compute: Callable[[], T]) -> T:
        with entry.lock:
            if not entry.result or entry.result.version != version:
                started_at = self._clock()
                value = compute()
                entry.result = _Result(value, version, started_at, self._clock() - started_at)
            return cast(T, entry.result.value)

    def _refresh(self, entry: _Entry, version: Hashable, compute: Callable[[], object]) -> None:
        try:
            self._compute(entry, version, compute)
        except Exception as error:  # once the result is too old, a page tries again and shows the cause
            log.warning("cannot refresh a page's figures: %s", error)
        finally:
            entry.is_refreshing = False


def _lower_thread_priority() -> None:
    """Lets the pages that a reader waits for go first. Only Linux gives each thread a priority of its own."""
    if sys.platform == "linux":
        os.nice(_BACKGROUND_NICENESS)
