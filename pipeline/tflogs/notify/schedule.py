"""The scheduled jobs. Each works out from the shared state what is left to do, so any replica can run it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from msgspec.structs import replace

from tflogs.analysis.report.week import Week
from tflogs.analysis.triage import Triage
from tflogs.notify.channels import Channel
from tflogs.notify.outbox import Outbox, log
from tflogs.notify.state import SharedState, State
from tflogs.store.commits import Snapshot
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database, Period
from tflogs.text import one_line

REPORTS = "reports"
_MOST_MISSED_WEEKS = 8
# The time of the last check is stored at least this often.
_HEARTBEAT = timedelta(hours=1)


@dataclass(frozen=True)
class Plan:
    zone: ZoneInfo
    weekday: int  # of the report, Monday being 0
    clock: time
    seconds_between_checks: float
    channels: Sequence[Channel] = ()
    report_url: str | None = None
    muted: Sequence[str] = ()
    tickets: Mapping[str, str] = field(default_factory=dict)


class Schedule:
    """Not for several threads at once."""

    def __init__(
        self, folder: DeltaStore, plan: Plan, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        self._folder, self._plan, self._clock = folder, plan, clock
        self._state = SharedState(folder)
        self._outbox = Outbox(folder, self._state, plan.channels, clock)
        self._checked_batch: int | None = None

    def all(self) -> int:
        """Returns how many messages could not be sent yet. One duty that fails does not hold up the others."""
        try:
            self.alert()
        finally:
            try:
                self.report()
            finally:
                waiting = self._outbox.deliver()
        return waiting

    def report(self) -> None:
        now, plan = self._clock(), self._plan
        this_week = Week.around(now, plan.zone)
        due = this_week - (1 if now >= this_week.at(plan.weekday, plan.clock) else 2)
        reported = self._state.read().reported
        if not reported:
            # A new store has nothing to say of a week before its first run.
            earlier = Database(self._folder).read(
                f"from runs where {Period(until=due.end).condition('seen_at')} limit 1"
            )
            reported = (due - len(earlier)).monday
            self._state.update(lambda state: None if state.reported else replace(state, reported=reported))
        for week in (due - back for back in reversed(range(_MOST_MISSED_WEEKS))):
            if week.monday > reported:
                self._report(week)

    def alert(self) -> None:
        from tflogs.notify.alerts import News, find_news  # late, so that a server starts quickly

        now, known, news = self._clock(), self._state.read(), News({}, {})
        batch = Snapshot(self._folder).number
        if batch != self._checked_batch:
            news = find_news(Database(self._folder), known, self._triage())

        def note(state: State) -> State | None:
            nonlocal news
            news = news.beyond(state)
            if not (news.signatures or news.regressions) and state.checked_at and now - state.checked_at < _HEARTBEAT:
                return None
            alert = news.alert()
            return replace(
                state,
                checked_at=now,
                signatures=[*state.signatures, *news.signatures],
                regressions=[*state.regressions, *news.regressions],
                outbox=[*state.outbox, *(self._outbox.addressed(*alert) if alert else ())],
            )

        if self._state.update(note) and (told := news.alert()):
            log.warning("%s", "\n".join([told[0], *told[1]]))
        self._checked_batch = batch

    def _report(self, week: Week) -> None:
        from tflogs.analysis.report.documents import PAGE, Report  # late: pandas and the charts serve once a week

        report, place = Report(Database(self._folder), week, self._triage()), f"{REPORTS}/{week.name}"
        for name, content in report.files().items():
            self._folder.write(f"{place}/{name}", content)
        base = self._plan.report_url
        link = f"{base.rstrip('/')}/{week.name}/{PAGE}" if base else f"{self._folder.location}/{place}/{PAGE}"
        lines = [" " * (len(line) - len(line.lstrip())) + one_line(line, 500) for line in report.lines()]
        messages = self._outbox.addressed(report.title, [*lines, f"Full report: {link}"], f"{place}/{PAGE}")

        def note(state: State) -> State | None:
            is_done = state.reported and state.reported >= week.monday
            return None if is_done else replace(state, reported=week.monday, outbox=[*state.outbox, *messages])

        if self._state.update(note):
            log.info("wrote %s/%s/%s", self._folder.location, place, PAGE)

    def _triage(self) -> Triage:
        return Triage.of(self._folder, self._plan.muted, self._plan.tickets)


def start(folder: DeltaStore, plan: Plan) -> BackgroundScheduler:
    """The running scheduler. Jobs that are added to it run beside these; end it with `shutdown()`."""
    scheduler = BackgroundScheduler(
        timezone=UTC,  # in a zone with summer time, some releases misjudge an interval when the clocks change
        executors={"default": ThreadPoolExecutor(2), "duties": ThreadPoolExecutor(1)},
        job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 1},
    )
    # An interval, not a weekly trigger: the scheduler forgets what it missed, and the shared state does not.
    scheduler.add_job(
        Schedule(folder, plan).all,
        "interval",
        seconds=plan.seconds_between_checks,
        next_run_time=datetime.now(UTC),
        executor="duties",
        id="reports and alerts",
    )
    scheduler.start()
    return scheduler
