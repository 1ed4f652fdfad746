"""Takes chunks straight into a store, with no server in between."""

import time

from tflogs.load.consumer import InboxConsumer
from tflogs.load.intake import ConflictingChunkError, Intake, Receipt
from tflogs.redact.policy import Policy
from tflogs.store.delta import DeltaStore
from tflogs.store.heartbeats import is_served
from tflogs.store.inbox.inbox import Inbox
from tflogs.wire.client import ChunkConflictError
from tflogs.wire.protocol import Chunk, unpack

_SECONDS_BETWEEN_COMMITS = 3


class LocalReceiver:
    """Stands in for a server, for `run --store`, `collect --store` and the spools that `ingest` finds."""

    def __init__(self, location: str, policy: Policy, *, adopt: bool = False) -> None:
        """With `adopt`, it also commits what others left in the inbox, such as a collector that was killed."""
        self.store = DeltaStore.existing_or_new(location)
        inbox = Inbox(self.store)
        self._intake, self._consumer = Intake(self.store, policy, inbox), InboxConsumer(self.store, inbox=inbox)
        self._adopt = adopt
        self._source_ids: set[str] = set()
        self._committed_at = time.monotonic()

    def send(self, body: bytes) -> int | None:
        """Takes a packed chunk, and answers as the client of a server does."""
        try:
            return self.accept(unpack(body)).missing
        except ConflictingChunkError as error:
            raise ChunkConflictError(str(error)) from None

    def accept(self, chunk: Chunk) -> Receipt:
        self._source_ids.add(chunk.header.source_id)
        return self._intake.accept(chunk)

    def idle(self) -> None:
        """Commits from time to time, unless a server on the same store does."""
        if time.monotonic() - self._committed_at > _SECONDS_BETWEEN_COMMITS:
            if not is_served(self.store):
                self._consumer.poll(self._owns)
            self._committed_at = time.monotonic()

    def flush(self, *, close: bool = False) -> None:
        """Commits all that it has taken. With `close`, no more of those logs is expected."""
        self._consumer.drain(self._owns, close=close)

    def _owns(self, source_id: str) -> bool:
        return self._adopt or source_id in self._source_ids
