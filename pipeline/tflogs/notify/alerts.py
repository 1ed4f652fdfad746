"""Decides which signatures and regressions are news."""

from dataclasses import dataclass
from datetime import timedelta

from tflogs.analysis.advisories import wording
from tflogs.analysis.advisories.assessment import Assessment
from tflogs.analysis.crashes import crashes
from tflogs.analysis.triage import Triage
from tflogs.notify.state import State
from tflogs.store.query import Database, Period
from tflogs.store.signatures import read_renames
from tflogs.tables import Row
from tflogs.text import counted, listed, one_line

# What logs from this long before the last check already show, and that check did not see, was backfilled.
_BACKFILL = timedelta(hours=24)
_MOST_TOLD = 10

# An ingested log without times is dated by its arrival, and may be of any age.
_UNDATED = """
select signature from crashes c join sources s using (source_id) where list_contains($signatures, signature)
group by all having bool_and(c.seen_at = s.seen_at and s.shipment is null)
"""


@dataclass
class News:
    """The keys are all that the state lacks. Those with a row deserve an alert."""

    signatures: dict[str, Row | None]
    regressions: dict[str, Row | None]

    def beyond(self, state: State) -> "News":
        signatures, findings = set(state.signatures), set(state.regressions)
        return News(
            {key: row for key, row in self.signatures.items() if key not in signatures},
            {key: row for key, row in self.regressions.items() if key not in findings},
        )

    def alert(self) -> tuple[str, list[str]] | None:
        """A subject, which holds no text of a log, and the lines below it."""
        findings, new = (list(filter(None, rows.values())) for rows in (self.regressions, self.signatures))
        kinds = [counted(len(findings), "provider regression")] * bool(findings)
        kinds += [counted(len(new), "new crash", "new crashes")] * bool(new)
        items = [
            [wording.advice(row), wording.regression_comparison(row), *wording.regression_details(row)]
            for row in findings
        ]
        items += map(_new_crash, new)
        lines = [
            ("    " if index else "• ") + one_line(line, 500)
            for item in items[:_MOST_TOLD]
            for index, line in enumerate(item)
        ]
        lines += [f"And {len(items) - _MOST_TOLD} more; see tflogs regressions and tflogs crashes."] * (
            len(items) > _MOST_TOLD
        )
        return (f"tflogs: {' and '.join(kinds)}", lines) if items else None


def find_news(database: Database, state: State, triage: Triage) -> News:
    found = Assessment(database, Period(), triage).regressions()
    everything = News(
        {row["signature"]: row for row in crashes(database, Period(), triage).to_pylist()},
        {wording.release_name(row): row for row in found},
    )
    news = everything.beyond(state)
    if state.checked_at is None:  # all that a store holds before its first check is history
        return News(dict.fromkeys(news.signatures), dict.fromkeys(news.regressions))
    horizon = state.checked_at - _BACKFILL
    old_signatures, old_regressions = set(), set()
    if news.signatures:
        renames = read_renames(database.snapshot.folder)
        old_signatures = {name for known in state.signatures for name in renames.names(known)}
        old_signatures |= set(database.read(_UNDATED, {"signatures": list(news.signatures)})[0].to_pylist())
        old_signatures |= {key for key, row in news.signatures.items() if row and row["first_seen"] < horizon}
    if news.regressions:
        old_regressions = set(
            map(wording.release_name, Assessment(database, Period(until=horizon), triage).regressions())
        )
        # A regression is named otherwise once a log shows its provider's namespace.
        old_regressions |= {key for key in news.regressions if key.rpartition("/")[2] in state.regressions}
    return News(_silenced(news.signatures, old_signatures), _silenced(news.regressions, old_regressions))


def _silenced(rows: dict[str, Row | None], old: set[str]) -> dict[str, Row | None]:
    return {key: None if key in old or (row and row["muted"]) else row for key, row in rows.items()}


def _new_crash(row: Row) -> list[str]:
    versions = f" with {listed(row['versions'])}" * bool(row["versions"])
    return [
        f"New crash: {row['signature']}",
        f"Seen in {counted(row['runs'], 'run')}{versions}. For its cause: tflogs explain {row['last_run_id']}",
        *([f"Ticket: {row['ticket']}"] if row["ticket"] else []),
    ]
