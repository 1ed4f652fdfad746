"""Takes chunks straight into a store, with no server in between."""

import time

from tflogs.load.consumer import InboxConsumer
from tflogs.load.inbox import Inbox
from tflogs.load.replicas import any_server_follows
from tflogs.redact.policy import Policy
from tflogs.store.delta import DeltaStore
from tflogs.wire.protocol import Chunk, unpack

_SECONDS_BETWEEN_COMMITS = 3


class LocalReceiver:
    """With `adopt`, it also commits what others left in the inbox, such as a collector before it that was killed."""

    def __init__(self, location: str, policy: Policy, *, adopt: bool = False) -> None:
        self.folder = DeltaStore.existing_or_new(location)
        self._policy, self._adopt = policy, adopt
        self._inbox, self._follower = Inbox(self.folder), InboxConsumer(self.folder)
        self._sources: set[str] = set()
        self._committed_at = time.monotonic()

    def send(self, body: bytes) -> None:
        self.accept(unpack(body))

    def accept(self, chunk: Chunk) -> None:
        self._inbox.accept(chunk, self._policy)
        self._sources.add(chunk.header.source_id)

    def idle(self) -> None:
        if time.monotonic() - self._committed_at > _SECONDS_BETWEEN_COMMITS:
            if not any_server_follows(self.folder):
                self._follower.step(self._owns)
            self._committed_at = time.monotonic()

    def flush(self, *, close: bool = False) -> None:
        self._follower.drain(self._owns, close=close)

    def _owns(self, source_id: str) -> bool:
        return self._adopt or source_id in self._sources
