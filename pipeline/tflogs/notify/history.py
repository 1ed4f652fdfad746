"""Tells what has just happened from history that has just arrived.

A log's own times cannot decide that, since a runner's clock may be days behind. So a run is live if it arrived since
the last check and was fresh when it was read, by the clock of the machine that read it. `tflogs run` only sends live
runs. Any other run is history if it is dated over a day before the last check.
"""

from datetime import UTC, datetime, timedelta

from tflogs.notify.state import NotifyState
from tflogs.store.query import Database

_BACKFILL = timedelta(hours=24)
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)

# `reprocess` moves an old log into a new batch too, and raises its generation.
_LATE_LIVE_RUNS = """
with arrived as (
    select source_id, (shipment ->> 'process') is not null as is_wrapped,
        coalesce(make_timestamptz((shipment ->> 'read_at')::bigint), seen_at) as read_at
    from sources
    where batch > $batch and (generation = 1 or make_timestamptz((shipment ->> 'heard_at')::bigint) >= $horizon)
)
select run_id, r.seen_at from arrived join runs r using (source_id)
where r.seen_at < $horizon and (is_wrapped or r.seen_at >= read_at - $backfill)
"""


class HistoryCutoff:
    """The line between history and news at one check.

    The runs dated before `horizon` are history, except the live ones among them, which are `late_live_runs`.
    """

    def __init__(self, database: Database, state: NotifyState) -> None:
        self.is_everything = state.checked_at is None  # before a store's first check
        self.horizon = state.checked_at - _BACKFILL if state.checked_at else _END_OF_TIME
        self.late_live_runs: dict[str, datetime] = {}
        if state.batch is not None:
            found = database.read(
                _LATE_LIVE_RUNS, {"batch": state.batch, "horizon": self.horizon, "backfill": _BACKFILL}
            )
            self.late_live_runs = {row["run_id"]: row["seen_at"] for row in found.to_pylist()}

    @property
    def ends_at(self) -> datetime:
        """A time before which every run is history."""
        return min(self.late_live_runs.values(), default=self.horizon)
