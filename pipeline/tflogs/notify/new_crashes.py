"""Finds the crash signatures that nobody has been told of."""

from tflogs.analysis.crashes import CRASHES_WITH_NAMESPACE, crashes
from tflogs.analysis.triage import Triage
from tflogs.notify.alerts import AlertFinding, Kind, job_lines
from tflogs.notify.context import CheckContext
from tflogs.notify.routes import routed_channels
from tflogs.notify.state import NotifyState
from tflogs.store.query import Database, Period
from tflogs.tables import Row
from tflogs.text import counted, listed, one_line
from tflogs.text.keys import split_namespace, with_namespace_in

# The crashes of the wanted rows of `crashes()`, each with the row's key.
_WANTED = f"""
select w.key, c.run_id, c.source_id, c.seen_at from {CRASHES_WITH_NAMESPACE} c
join (
    select unnest($keys) as key, unnest($signatures) as signature, unnest($namespaces::varchar[]) as namespace
) w on c.signature = w.signature and c.provider_namespace is not distinct from w.namespace
where run_id not in (select run_id from runs where uncounted_reason = 'open')
"""

# An ingested log without times is dated by its arrival, and may be of any age.
_DETAILS = f"""
select key,
    bool_or(c.seen_at < $horizon and not list_contains($live::varchar[], c.run_id))
        or bool_and(c.seen_at = s.seen_at and s.shipment is null) as is_history,
    list_sort(list(distinct r.repository) filter (r.repository is not null)) as repositories,
    arg_max(r.job_url, (c.seen_at, c.run_id)) as job_url
from ({_WANTED}) c join runs r using (run_id) join sources s on s.source_id = c.source_id
group by key
"""


def new_crashes(context: CheckContext) -> list[AlertFinding]:
    """Returns a finding for each unknown signature, and for each recent one, which may since have hit another team."""
    database, state, history, links = context.database, context.state, context.history, context.links
    rows = {_key(row): row for row in crashes(database, Period(), context.triage).to_pylist()}
    known = _known(database, state, rows)
    rows = {key: row for key, row in rows.items() if key not in known or key in state.notices}
    if not rows:
        return []
    wanted = {
        "keys": list(rows),
        "signatures": [row["signature"] for row in rows.values()],
        "namespaces": [row["provider_namespace"] for row in rows.values()],
    }
    details = database.read(_DETAILS, {**wanted, "horizon": history.horizon, "live": list(history.late_live_runs)})
    channels = routed_channels(database, context.routes, _WANTED, wanted)
    return [
        AlertFinding(
            kind=Kind.CRASH,
            key=detail["key"],
            lines=_lines(rows[detail["key"]], detail, context.store_argument),
            routed_to=channels[detail["key"]],
            url=links.crash(rows[detail["key"]]["key"]) if links else None,
            is_history=history.is_everything or detail["is_history"],
            is_muted=rows[detail["key"]]["muted"],
        )
        for detail in sorted(details.to_pylist(), key=lambda detail: (-rows[detail["key"]]["runs"], detail["key"]))
    ]


def _key(row: Row) -> str:
    return with_namespace_in(row["signature"], row["provider_namespace"])


def _known(database: Database, state: NotifyState, rows: dict[str, Row]) -> set[str]:
    """Returns the keys of the known signatures. As with a mute, that covers later names, and only one provider."""
    silent = Triage.of(database.snapshot.store, state.signatures)
    of_any_provider = {split_namespace(key)[0] for key in silent.muted}
    return {
        key
        for key, row in rows.items()
        if silent.is_muted(row["signature"], row["provider_namespace"])
        or (not row["provider_namespace"] and row["signature"] in of_any_provider)
    }


def _lines(row: Row, detail: Row, store_argument: str) -> list[str]:
    versions = f" with {listed(row['versions'])}" if row["versions"] else ""
    lines = [f"New crash: {row['key']}"]
    if row["message"]:
        lines.append(f"Message: {one_line(row['message'])}")
    lines.append(f"Seen in {counted(row['runs'], 'run')}{versions}.")
    if detail["repositories"]:
        lines.append(f"Repositories hit: {listed(detail['repositories'], 10)}")
    if row["ticket"]:
        lines.append(f"Ticket: {row['ticket']}")
    return lines + job_lines(row["last_run_id"], detail["job_url"], store_argument)
