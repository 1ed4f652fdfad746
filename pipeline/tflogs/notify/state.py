"""What the schedule has done and still has to send. All replicas of a store share it."""

from collections.abc import Callable
from datetime import date, datetime

import msgspec

from tflogs.errors import TflogsError
from tflogs.store.delta import DeltaStore
from tflogs.store.state import StateDocument

FORMAT_VERSION = 1


class Message(msgspec.Struct, frozen=True):
    id: str
    channel: str
    subject: str
    lines: list[str]
    made_at: datetime
    due_at: datetime  # moved on while a replica sends it, and after a failure
    page: str | None = None  # a file in the store, for a channel that can attach it
    attempts: int = 0


class State(msgspec.Struct, frozen=True):
    format: int = FORMAT_VERSION
    reported: date | None = None  # the Monday of the last week that has its report
    checked_at: datetime | None = None
    signatures: list[str] = []  # those that need no alert any more; so too the regressions
    regressions: list[str] = []
    outbox: list[Message] = []


class SharedState:
    def __init__(self, folder: DeltaStore) -> None:
        self._location = folder.location
        self._ledger = StateDocument(folder, "schedule", State)

    def read(self) -> State:
        return self._understood(self._ledger.read())

    def update(self, change: Callable[[State], State | None]) -> State | None:
        return self._ledger.update(lambda state: change(self._understood(state)))

    def _understood(self, state: State) -> State:
        if state.format > FORMAT_VERSION:
            raise TflogsError(f"{self._location}: its schedule has format {state.format}; upgrade tflogs")
        return state
