"""What one check for alerts works with."""

from collections.abc import Sequence
from dataclasses import dataclass

from tflogs.analysis.triage import Triage
from tflogs.notify.history import HistoryCutoff
from tflogs.notify.routes import Route
from tflogs.notify.state import NotifyState
from tflogs.store.query import Database
from tflogs.text import store_flag
from tflogs.text.links import Links


@dataclass(frozen=True)
class CheckContext:
    """One snapshot of the store, what had been announced before it, and the settings that shape an alert."""

    database: Database
    state: NotifyState
    history: HistoryCutoff
    triage: Triage
    routes: Sequence[Route]
    links: Links | None

    @property
    def store_argument(self) -> str:
        """The end of each command that an alert suggests."""
        return store_flag(self.database.snapshot.store.location)
