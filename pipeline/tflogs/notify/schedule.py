"""One round of alerts and reports. It works out from the shared state what is left to do, so any replica can run it."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache

from msgspec.structs import replace

from tflogs.analysis.report.week import Week
from tflogs.analysis.triage import Triage
from tflogs.notify.alerts import AlertFinding, Kind, Text, messages
from tflogs.notify.notices import Delivery, as_reported, decide
from tflogs.notify.outbox import Outbox, log
from tflogs.notify.settings import NotifySettings
from tflogs.notify.state import DEFAULT_CHANNELS, Message, NotifyState, SharedState, key_of
from tflogs.store.commits import Snapshot
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database, Period
from tflogs.tables import Row
from tflogs.text import store_flag

REPORTS = "reports"
_MAX_MISSED_WEEKS = 8
# The time of the last check is stored at least this often.
_HEARTBEAT = timedelta(hours=1)
# After an outage of the server, the runners need this long to send what they have spooled.
_REDELIVERY = timedelta(minutes=2)
# For so long after the last check of a process with channels, one without any leaves the alerts and reports to it.
_LEFT_TO_OTHERS = timedelta(days=7)


class Schedule:
    """Makes the alerts and reports that are due, and sends them. Not for several threads at once."""

    def __init__(
        self,
        store: DeltaStore,
        settings: NotifySettings,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        started_at: datetime | None = None,
    ) -> None:
        """`started_at` is the start of the service that this is part of."""
        self._store, self._settings, self._clock, self._started_at = store, settings, clock, started_at
        self._state = SharedState(store)
        self._outbox = Outbox(store, self._state, settings, clock)
        self._checked_batch: int | None = None
        self._has_channels = bool(settings.audiences())

    def all(self) -> int:
        """Makes what is due and sends it. Returns how many messages could not be sent yet.

        A step that fails does not hold up the others.
        """
        if self._is_left_to_others():
            return 0
        try:
            self.alert()
        finally:
            try:
                self.report()
            finally:
                waiting = self._outbox.deliver()
        return waiting

    def _is_left_to_others(self) -> bool:
        """Tells whether this process would use up alerts that another can send, as a cron job for upkeep would."""
        if self._has_channels:
            return False
        state = self._state.read()
        return bool(state.has_channels and state.checked_at and self._clock() - state.checked_at < _LEFT_TO_OTHERS)

    def report(self) -> None:
        """Writes each weekly report that is due, and queues its message."""
        now, settings = self._clock(), self._settings
        this_week = Week.around(now, settings.zone)
        is_past_report_time = now >= this_week.at(settings.weekday, settings.clock)
        due = this_week - 1 if is_past_report_time else this_week - 2
        reported = self._state.read().reported
        if not reported:
            # A new store has nothing to say of a week before its first run.
            reported = (due - 1 if self._had_runs_by(due) else due).monday
            self._state.update(lambda state: None if state.reported else replace(state, reported=reported))
        advisories_now = cache(self._advisories)
        for week in (due - back for back in reversed(range(_MAX_MISSED_WEEKS))):
            if week.monday > reported:
                self._report(week, advisories_now())
        # A clock that was far ahead has noted a week that is yet to come. It may as well be this clock that is wrong,
        # so that note stays.
        if reported > this_week.monday and not self._store.children(f"{REPORTS}/{due.name}") and self._had_runs_by(due):
            self._report(due, advisories_now(), out_of_turn=True)

    def _had_runs_by(self, week: Week) -> bool:
        before_its_end = Period(until=week.end).condition("seen_at")
        return bool(len(Database(self._store).read(f"from runs where {before_its_end} limit 1")))

    def alert(self) -> None:
        """Queues an alert for each finding that someone has yet to hear of, if the store has changed."""
        from tflogs.notify.advisories import without_evidence  # late, so that a server starts quickly

        now, known = self._clock(), self._state.read()
        if Snapshot(self._store).number == self._checked_batch:
            self._state.update(lambda state: replace(state, checked_at=now) if _is_stale(state, now) else None)
            return
        database = Database(self._store)
        database.drop_outdated_copies()
        batch, deliveries = database.snapshot.number, list[Delivery]()
        findings, is_complete = self._findings(database, known, now)
        erased = without_evidence(database, known.notices, {one.key for one in findings})

        def note(state: NotifyState) -> NotifyState | None:
            deliveries.clear()
            if batch < (state.batch or 0) <= Snapshot(self._store).number:
                return None  # another replica has judged later runs, and these findings would take its word back
            # Another replica may have put a signature on the list meanwhile.
            taken = set(state.signatures).difference(known.signatures)
            fresh = [one for one in findings if one.key not in taken]
            notices, decided = decide(state.notices, fresh, now, erased)
            deliveries.extend(decided)
            crashes = [one.key for one in fresh if one.kind is Kind.CRASH]
            signatures = list(dict.fromkeys([*state.signatures, *crashes]))
            changed = replace(state, notices=notices, signatures=signatures, has_channels=self._has_channels)
            if changed == state and not _is_stale(state, now) and state.batch is not None:
                return None
            return replace(changed, checked_at=now, batch=batch, outbox=[*state.outbox, *self._addressed(decided)])

        self._state.update(note)
        for text in self._messages(deliveries, DEFAULT_CHANNELS):
            log.warning("%s", "\n".join([text.subject, *text.lines]))
        self._checked_batch = batch if is_complete else None

    def _findings(self, database: Database, state: NotifyState, now: datetime) -> tuple[list[AlertFinding], bool]:
        """Returns all that the store shows, and False if some of it has to wait for a later check."""
        # These are imported late, so that a server starts quickly.
        from tflogs.notify.advisories import advisories
        from tflogs.notify.context import CheckContext
        from tflogs.notify.history import HistoryCutoff
        from tflogs.notify.new_crashes import new_crashes
        from tflogs.notify.stalled_runs import stalled_runs

        settings, history = self._settings, HistoryCutoff(database, state)
        context = CheckContext(database, state, history, self._triage(), settings.routes, settings.links)
        stalled = stalled_runs(context, now, settings.min_hang)
        certain = [finding for finding, since in stalled if finding.is_history or not self._may_have_missed(since, now)]
        findings = [*advisories(context), *new_crashes(context), *certain]
        return findings, len(certain) == len(stalled)

    def _may_have_missed(self, received_at: datetime, now: datetime) -> bool:
        """Tells whether a run's end may still lie in its runner's spool, because this server was away."""
        return bool(self._started_at and received_at < self._started_at and now - self._started_at < _REDELIVERY)

    def _addressed(self, deliveries: list[Delivery]) -> Iterator[Message]:
        """Yields the messages for each channel."""
        defaults = [channel.name for channel in self._settings.channels]
        for name in dict.fromkeys([*defaults, *(route.channel.name for route in self._settings.routes)]):
            # A default channel has heard all already, so a route to it adds nothing.
            audience = DEFAULT_CHANNELS if name in defaults else name
            for text in self._messages(deliveries, audience):
                yield self._outbox.addressed(name, text)

    def _messages(self, deliveries: list[Delivery], audience: str) -> Iterator[Text]:
        return messages([one.alert for one in deliveries if audience in one.channels], store_flag(self._store.location))

    def _advisories(self) -> list[Row]:
        from tflogs.analysis.advisories.assessment import Assessment  # late, so that a server starts quickly

        return Assessment(Database(self._store), Period(), self._triage()).advisories

    def _report(self, week: Week, advisories_now: list[Row], *, out_of_turn: bool = False) -> None:
        from tflogs.analysis.report.documents import PAGE, Line, WeeklyReport  # late: pandas serves once a week

        report = WeeklyReport(Database(self._store), week, self._triage(), self._settings.links)
        place = f"{REPORTS}/{week.name}"
        for name, content in report.files().items():
            self._store.write(f"{place}/{name}", content)
        if self._settings.report_url:
            link = f"{self._settings.report_url.rstrip('/')}/{week.name}/{PAGE}"
        elif self._settings.links:
            link = self._settings.links.report(week.name)
        else:
            link = f"{self._store.location}/{place}/{PAGE}"
        lines = [*report.lines(advisories_now), Line(f"Full report: {link}")]
        pins = {key_of(row): row["recommended_version"] for row in advisories_now if not row["muted"]}
        names = dict.fromkeys(channel.name for channel in self._settings.channels)
        keys = [key_of(line.advisory) if line.advisory else None for line in lines]
        text = Text(report.title, [line.text for line in lines], keys)
        copies = [self._outbox.addressed(name, text, f"{place}/{PAGE}") for name in names]

        def note(state: NotifyState) -> NotifyState | None:
            last = state.reported_out_of_turn if out_of_turn else state.reported
            if last and last >= week.monday:
                return None
            state = replace(state, notices=as_reported(state.notices, pins), outbox=[*state.outbox, *copies])
            if out_of_turn:
                return replace(state, reported_out_of_turn=week.monday)
            return replace(state, reported=week.monday)

        if self._state.update(note):
            log.info("wrote %s/%s/%s", self._store.location, place, PAGE)

    def _triage(self) -> Triage:
        return Triage.of(self._store, self._settings.muted, self._settings.tickets)


def _is_stale(state: NotifyState, now: datetime) -> bool:
    return state.checked_at is None or now - state.checked_at >= _HEARTBEAT
