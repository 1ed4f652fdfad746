"""The HTTP routes. A receiver keeps no state: it checks a chunk, makes it durable, and says so."""

import errno
import hmac
import logging
import shutil
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import anyio
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from tflogs.errors import BadInputError
from tflogs.load.consumer import Backlog
from tflogs.load.inbox import Clean, Inbox
from tflogs.redact.policy import Policy
from tflogs.server.metrics import Metrics
from tflogs.store.delta import DeltaStore
from tflogs.wire import protocol
from tflogs.wire.protocol import Chunk, TooLargeError

T = TypeVar("T")

MAX_BYTES_IN_FLIGHT = 128 << 20
MAX_BACKLOG_BYTES = 1 << 30
_SECONDS_FOR_A_BODY = 60
_BRIEF = "advisories/brief"
_RETRY_AFTER = {"Retry-After": "5"}
# Unpacking a chunk is what takes memory. Writing one only waits, in other threads, for a disk or for S3.
_UNPACKING_THREADS = 2
# Chunks are refused while there is still room to commit those that were acknowledged.
_RESERVED_BYTES, _RESERVED_SHARE = 256 << 20, 0.05

log = logging.getLogger(__name__)


class _RefusalError(Exception):
    def __init__(self, status: int, reason: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.reason, self.headers = status, reason, headers


@dataclass
class Receiver:
    folder: DeltaStore
    policy: Policy
    tokens: Collection[str]  # none: anyone who can connect may send
    check_tokens: Collection[str]
    metrics: Metrics
    backlog: Callable[[], Backlog]
    is_healthy: Callable[[], bool]
    explain: Callable[[Chunk], list[str]]
    advice: Mapping[str, Callable[[], bytes]]  # the JSON of each route that tells of advisories, by its name

    def __post_init__(self) -> None:
        self._inbox = Inbox(self.folder)
        self._bytes_in_flight = 0
        self._threads = anyio.CapacityLimiter(_UNPACKING_THREADS)

    def app(self) -> Starlette:
        routes = [
            Route(protocol.CHUNKS_PATH, self._chunk, methods=["POST"]),
            Route(protocol.CAUSE_PATH, self._cause, methods=["POST"]),
            *(Route(f"/v{protocol.VERSION}/{name}", partial(self._advise, name)) for name in self.advice),
            Route("/healthz", self._health),
            Route("/metrics", self._metrics),
        ]
        return Starlette(routes=routes, exception_handlers={_RefusalError: self._refuse})

    async def _chunk(self, request: Request) -> Response:
        _authorize(request, self.tokens)
        if self.backlog().bytes > MAX_BACKLOG_BYTES:
            raise _RefusalError(503, "backlog", "enrichment is behind", _RETRY_AFTER)
        async with self._unpacked(request, lambda chunk: self._inbox.clean(chunk, self.policy)) as chunk:
            await anyio.to_thread.run_sync(self._store, chunk)
        return Response(status_code=204)

    async def _cause(self, request: Request) -> Response:
        _authorize(request, self.tokens)
        async with self._unpacked(request, self.explain) as sentences:
            return JSONResponse({"sentences": sentences})

    def _advise(self, name: str, request: Request) -> Response:
        if name == _BRIEF:
            # Whoever may send a job's log may read what that job is told.
            _authorize(request, [*self.tokens, *self.check_tokens] if self.tokens else [])
        elif self.tokens or self.check_tokens:
            _authorize(request, self.check_tokens or [""])
        return Response(self.advice[name](), media_type="application/json")

    async def _health(self, _request: Request) -> Response:
        return (
            PlainTextResponse("ok\n") if self.is_healthy() else PlainTextResponse("the store cannot be written\n", 503)
        )

    async def _metrics(self, _request: Request) -> Response:
        return Response(generate_latest(self.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def _refuse(self, _request: Request, refusal: Exception) -> Response:
        assert isinstance(refusal, _RefusalError)
        self.metrics.refusals.labels(refusal.reason).inc()
        return JSONResponse({"error": str(refusal)}, refusal.status, refusal.headers)

    @asynccontextmanager
    async def _unpacked(self, request: Request, use: Callable[[Chunk], T]) -> AsyncIterator[T]:
        """Yields what `use` makes of the chunk. Its bytes count as in flight until the block ends."""
        # A browser cannot send this type to another site unasked, so no web page can write to a server on loopback.
        if request.headers.get("content-type") != protocol.MEDIA_TYPE:
            raise _RefusalError(415, "malformed", f"the content type must be {protocol.MEDIA_TYPE}")
        try:
            async with self._body(request) as body:
                yield await anyio.to_thread.run_sync(lambda: use(protocol.unpack(body)), limiter=self._threads)
        except TooLargeError as error:
            raise _RefusalError(413, "too_large", str(error)) from None
        except BadInputError as error:
            raise _RefusalError(400, "malformed", str(error)) from None
        except (TimeoutError, ClientDisconnect):
            raise _RefusalError(408, "malformed", "the body did not arrive in time") from None

    @asynccontextmanager
    async def _body(self, request: Request) -> AsyncIterator[bytes]:
        too_large = TooLargeError(f"a body is limited to {protocol.MAX_BODY_BYTES} bytes")
        if int(request.headers.get("content-length", 0)) > protocol.MAX_BODY_BYTES:
            raise too_large
        parts, size = [], 0
        try:
            with anyio.fail_after(_SECONDS_FOR_A_BODY):
                async for part in request.stream():
                    parts.append(part)
                    size += len(part)
                    self._bytes_in_flight += len(part)
                    if size > protocol.MAX_BODY_BYTES:
                        raise too_large
                    if self._bytes_in_flight > MAX_BYTES_IN_FLIGHT:
                        raise _RefusalError(429, "busy", "too many chunks at once", _RETRY_AFTER)
            parts = [b"".join(parts)]
            yield parts[0]
        finally:
            self._bytes_in_flight -= size

    def _store(self, chunk: Clean) -> None:
        try:
            if self.folder.is_local:
                total, _used, free = shutil.disk_usage(self.folder.location)
                if free < min(_RESERVED_BYTES, total * _RESERVED_SHARE):
                    raise OSError(errno.ENOSPC, "nearly no space left")
            self._inbox.put(chunk)
        except OSError as error:
            log.error("cannot store a chunk: %s", error)
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _RefusalError(503, "disk_full", "the server's disk is full", _RETRY_AFTER) from None
            raise _RefusalError(503, "store_failed", "the store cannot be written", _RETRY_AFTER) from None
        self.metrics.chunks.inc()
        self.metrics.bytes.inc(chunk.text_bytes)


def _authorize(request: Request, tokens: Collection[str]) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    fits = [hmac.compare_digest(given.encode(), token.encode()) for token in tokens]
    if tokens and not (scheme.lower() == "bearer" and given and any(fits)):
        raise _RefusalError(401, "unauthorized", "the token is missing or wrong", {"WWW-Authenticate": "Bearer"})
