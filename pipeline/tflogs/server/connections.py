"""Keeps clients that send nothing from using up the server's file descriptors.

uvicorn limits only the pause after an answer. It would wait for ever for a first request, or for the rest of one's
headers, and the store needs descriptors too.
"""

import asyncio
import sys
from contextlib import suppress
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

if sys.platform != "win32":
    import resource

SECONDS_FOR_HEADERS = 20.0
_MAX_HEADER_BYTES = 64 << 10
_MAX_DESCRIPTORS = 65_536
_DESCRIPTORS_FOR_THE_STORE = 256


def raise_descriptor_limit() -> None:
    """Takes what the system allows, since each runner keeps a connection and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _MAX_DESCRIPTORS)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _max_connections() -> int:
    limit = _MAX_DESCRIPTORS if sys.platform == "win32" else resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return max(limit - _DESCRIPTORS_FOR_THE_STORE, limit // 2)


class GuardedConnection(HttpToolsProtocol):
    """A connection that is closed when its headers are late or too long, or when it is idle and room is needed."""

    # Those without a request in progress, the longest idle first.
    _idle: ClassVar[dict["GuardedConnection", None]] = {}
    _header_deadline: asyncio.TimerHandle | None = None
    _header_bytes: int | None = None  # while headers are arriving

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle[self] = None
        self._expect_headers()
        if len(self.connections) > _max_connections():
            next(iter(self._idle))._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self in self._idle:
            self._expect_headers()
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > _MAX_HEADER_BYTES:
                self._drop()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_bytes = 0

    def on_headers_complete(self) -> None:
        self._stop_waiting()
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline and not self.transport.is_closing():
            self._idle[self] = None
        super().on_response_complete()

    def _expect_headers(self) -> None:
        if not self._header_deadline:
            self._header_deadline = self.loop.call_later(SECONDS_FOR_HEADERS, self._drop)

    def _stop_waiting(self) -> None:
        self._idle.pop(self, None)
        if self._header_deadline:
            self._header_deadline.cancel()
        self._header_deadline = self._header_bytes = None

    def _drop(self) -> None:
        self._stop_waiting()
        self.transport.abort()
