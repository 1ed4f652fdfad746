"""The answer to `GET /v1/regressions`."""

import threading
import time
from collections.abc import Iterable, Mapping

import msgspec

from tflogs.analysis.pins import Advisory, advisories
from tflogs.analysis.regressions.evidence import Evidence
from tflogs.analysis.regressions.findings import regressions
from tflogs.analysis.triage import Triage
from tflogs.store.folder import Folder
from tflogs.store.query import Database, Period


def current_advisories(folder: Folder, muted: Iterable[str], tickets: Mapping[str, str] | None) -> list[Advisory]:
    return advisories(regressions(Evidence(Database(folder), Period()), Triage.of(folder, muted, tickets)))


class Feed:
    """Keeps the answer for a minute, since every pull request of a fleet asks for it. Safe among threads."""

    def __init__(self, folder: Folder, muted: Iterable[str] = (), tickets: Mapping[str, str] | None = None) -> None:
        self._arguments = folder, tuple(muted), tickets
        self._lock = threading.Lock()
        self._answer, self._good_until = b"", float("-inf")

    def json(self) -> bytes:
        with self._lock:
            if time.monotonic() >= self._good_until:
                self._answer = msgspec.json.encode(current_advisories(*self._arguments))
                self._good_until = time.monotonic() + 60
            return self._answer
