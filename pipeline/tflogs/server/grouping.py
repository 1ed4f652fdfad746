"""Gathers the small chunks of a moment, so that one write makes them all durable.

S3 charges for each write, and a disk waits for each. A runner in the middle of a job sends a few lines every two
seconds and does not mind a short wait, so such chunks are written at a fixed pace, however many runners there are. A
sender that is held up by the answer does not wait: one at the start or end of a log, or one with a backlog.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

import msgspec

from tflogs.load.intake import Receipt
from tflogs.wire.protocol import DIGEST_NUMBER
from tflogs.wire.zstd import zstd

# A larger chunk is worth a write of its own, and must not delay a group while it is redacted.
_MAX_SMALL_BYTES = 256 << 10
_MAX_CHUNKS_IN_GROUP = 500
# To redact a large chunk takes memory. To write one only waits, for a disk or for S3.
_LARGE_CHUNKS_REDACTED_AT_ONCE, _LARGE_CHUNKS_WRITTEN_AT_ONCE = 2, 16
# A sender that is back so soon after its last answer has a backlog.
_BACKLOG_SECONDS = 0.3

AcceptAll = Callable[[Sequence[bytes], AbstractContextManager[object] | None], list[Receipt | Exception]]


class _Peek(msgspec.Struct):
    """The fields of a header that decide how soon its chunk is written."""

    source_id: str
    number: int
    last: bool = False
    labels: dict[str, str] = {}


class _Waiting(NamedTuple):
    body: bytes
    senders: tuple[Hashable, ...]
    outcome: asyncio.Future[Receipt | Exception]


class GroupWriter:
    """It is used from one event loop, and calls `accept_all` in threads of its own."""

    def __init__(self, accept_all: AcceptAll, seconds_between_writes: float) -> None:
        self._accept_all, self._pause = accept_all, seconds_between_writes
        self._group_thread = ThreadPoolExecutor(1, "groups")
        self._large_threads = ThreadPoolExecutor(_LARGE_CHUNKS_WRITTEN_AT_ONCE, "large-chunks")
        self._large_texts = threading.Semaphore(_LARGE_CHUNKS_REDACTED_AT_ONCE)
        self._waiting: list[_Waiting] = []
        self._is_urgent = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._written_at = 0.0
        self._answered_at: dict[Hashable, float] = {}

    async def accept(self, body: bytes, connection: Hashable) -> Receipt:
        """Returns once the chunk is durable. Raises BadInputError if it is refused, and whatever the store raises."""
        if header := _peek_if_small(body):
            outcome = await self._in_next_group(body, header, connection)
        else:
            writing = self._large_threads.submit(self._accept_all, [body], self._large_texts)
            [outcome] = await asyncio.wrap_future(writing)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _in_next_group(self, body: bytes, header: _Peek, connection: Hashable) -> Receipt | Exception:
        # A proxy gives one connection to many runners, and one runner may send many logs in turn.
        senders = header.source_id, (connection, header.labels.get("runner"))
        since = time.monotonic() - _BACKLOG_SECONDS
        has_backlog = any(self._answered_at.get(sender, 0) > since for sender in senders)
        if has_backlog or header.last or header.number in (0, DIGEST_NUMBER):
            self._is_urgent.set()
        outcome = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(body, senders, outcome))
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._write_all())
        result: Receipt | Exception = await outcome
        return result

    async def _write_all(self) -> None:
        while self._waiting:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_urgent.wait(), self._written_at + self._pause - time.monotonic())
            group, self._waiting = self._waiting[:_MAX_CHUNKS_IN_GROUP], self._waiting[_MAX_CHUNKS_IN_GROUP:]
            if not self._waiting:
                self._is_urgent.clear()
            self._written_at = time.monotonic()
            await self._write(group)

    async def _write(self, group: list[_Waiting]) -> None:
        writing = self._group_thread.submit(self._accept_all, [waiting.body for waiting in group], None)
        try:
            outcomes = await asyncio.wrap_future(writing)
        except Exception as error:
            outcomes = [error] * len(group)
        now = time.monotonic()
        self._answered_at = {sender: at for sender, at in self._answered_at.items() if now - at < _BACKLOG_SECONDS}
        for waiting, outcome in zip(group, outcomes, strict=True):
            self._answered_at |= dict.fromkeys(waiting.senders, now)
            if not waiting.outcome.done():  # its request may have been cancelled by a shutdown
                waiting.outcome.set_result(outcome)


def _peek_if_small(body: bytes) -> _Peek | None:
    """Returns None for a chunk with much text, and for anything unusual, which `Intake` will judge."""
    if len(body) > _MAX_SMALL_BYTES:
        return None
    decompressor = zstd.ZstdDecompressor()
    with suppress(zstd.ZstdError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        text = decompressor.decompress(body, _MAX_SMALL_BYTES)
        if decompressor.eof and not decompressor.unused_data:
            return msgspec.json.decode(text[: text.find(b"\n") + 1], type=_Peek)
    return None
