"""What the schedule has done and still has to send. All replicas of a store share it."""

import threading
from collections.abc import Callable
from datetime import date, datetime

import msgspec

from tflogs.errors import TflogsError
from tflogs.store.delta import DeltaStore
from tflogs.store.state import StateDocument
from tflogs.tables import Row
from tflogs.text.keys import with_namespace_in

SCHEDULE_DOCUMENT = "schedule"
FORMAT_VERSION = 2
# Among the names of channels, this stands for the log and for all channels that have no route.
DEFAULT_CHANNELS = "default"


class Message(msgspec.Struct, frozen=True):
    """A text that waits in the outbox for one channel."""

    id: str
    channel: str
    subject: str
    lines: list[str]
    made_at: datetime
    due_at: datetime  # moved on while a replica sends it, and after a failure
    page: str | None = None  # a file in the store, for a channel that can attach it
    attempts: int = 0
    is_leased: bool = False  # whether `due_at` is the end of a replica's lease
    advisories: list[str | None] = []  # for each line, the key of the one on which it advises
    # Whom its channel stood for, as `NotifySettings.audiences` names them, and all their channels at that time.
    audiences: frozenset[str] = frozenset()
    copied_to: frozenset[str] = frozenset()


class Notice(msgspec.Struct, frozen=True, omit_defaults=True):
    """What has been said of one finding, and to whom."""

    kind: str  # the name of an `alerts.Kind`
    made_at: datetime
    title: str = ""
    told: frozenset[str] = frozenset()  # the names of channels
    passed_over: frozenset[str] = frozenset()  # those that it concerned while it was muted or history
    last_hit_at: datetime | None = None  # of an incident, when it was announced
    url: str | None = None  # of an advisory's page, for its withdrawal
    pins: frozenset[str] = frozenset()  # the versions that an advisory's alerts have advised, and not taken back
    run_ids: frozenset[str] = frozenset()  # the latest runs that showed an advisory at the last check
    muted_faults: frozenset[str] = frozenset()  # the digests of an advisory's faults, if it was muted then
    is_inherited: bool = False  # it comes from format 1, and no check has found it since


def advisory_key(namespace: str | None, provider: str, version: str, symptom: str) -> str:
    return with_namespace_in(f"{provider}@{version} {symptom}", namespace)


def key_of(advisory: Row) -> str:
    return advisory_key(*(advisory[name] for name in ("provider_namespace", "provider", "provider_version", "symptom")))


def release_in(key: str) -> tuple[str, str]:
    """Returns the provider, with any namespace, and the version of an advisory's key."""
    provider, _, version = key.rpartition(" ")[0].rpartition("@")
    return provider, version


class NotifyState(msgspec.Struct, frozen=True):
    """The document under `ledgers/schedule`."""

    format: int = FORMAT_VERSION
    reported: date | None = None  # the Monday of the last week that has its report
    reported_out_of_turn: date | None = None  # the last that got one while a wrong clock had put `reported` ahead
    checked_at: datetime | None = None
    batch: int | None = None  # the store's latest at that check
    has_channels: bool = False  # whether the process that made it had a channel or a route
    signatures: list[str] = []  # those that need no alert any more, with their provider's namespace if it is known
    notices: dict[str, Notice] = {}  # by the finding's key
    regressions: list[str] = []  # only in format 1, each as `namespace/provider version`
    outbox: list[Message] = []


class SharedState:
    """Reads and changes the stored state, and migrates one of an earlier format on the way."""

    def __init__(self, store: DeltaStore) -> None:
        self._location = store.location
        self._document = StateDocument(store, SCHEDULE_DOCUMENT, NotifyState)
        self._lock = threading.Lock()  # each channel is served by a thread of its own

    def read(self) -> NotifyState:
        with self._lock:
            return self._migrated(self._document.read())

    def update(self, change: Callable[[NotifyState], NotifyState | None]) -> NotifyState | None:
        """Stores what `change` returns, unless that is None. It is called again if another replica was first."""
        with self._lock:
            return self._document.update(lambda state: change(self._migrated(state)))

    def _migrated(self, state: NotifyState) -> NotifyState:
        if state.format > FORMAT_VERSION:
            raise TflogsError(f"{self._location}: its schedule has format {state.format}; upgrade tflogs")
        return _from_format_1(state) if state.format == 1 else state


def _from_format_1(state: NotifyState) -> NotifyState:
    """Migrates format 1, whose regressions become confirmed crash advisories that have been announced."""
    notices = {}
    for name in state.regressions:
        address, _, version = name.partition(" ")
        namespace, _, provider = address.rpartition("/")
        assert state.checked_at
        notices[advisory_key(namespace, provider, version, "crash")] = Notice(
            "CONFIRMED", state.checked_at, told=frozenset([DEFAULT_CHANNELS]), is_inherited=True
        )
    return msgspec.structs.replace(state, format=FORMAT_VERSION, notices=notices, regressions=[])
