"""Turns the advisories and outside incidents that stand into findings."""

from collections.abc import Collection, Mapping

import xxhash

from tflogs.analysis.advisories import wording
from tflogs.analysis.advisories.assessment import Assessment
from tflogs.analysis.relations import WELL_DATED
from tflogs.notify.alerts import AlertFinding, Kind
from tflogs.notify.context import CheckContext
from tflogs.notify.history import HistoryCutoff
from tflogs.notify.notices import is_announced
from tflogs.notify.routes import routed_channels
from tflogs.notify.state import Notice, key_of
from tflogs.store.query import Period, Queries
from tflogs.tables import Row
from tflogs.text.keys import with_namespace_in

_KINDS = {"early": Kind.EARLY, "confirmed": Kind.CONFIRMED}

_RUNS_TO_REMEMBER = 10

_FINDINGS = """
with findings as (select unnest($findings, max_depth := 2)),
faults as (select run_id, signature as fault from crashes union all select run_id, fingerprint from errors),
hits as (
    select distinct key, run_id, r.seen_at, r.repository, r.stack
    from (select *, unnest(faults::varchar[]) as fault from findings) f
        join faults using (fault) join runs r using (run_id)
    where r.seen_at between f.first_hit_at and f.last_hit_at
)
"""
# The runs whose labels say whom a finding concerns: the recent ones of its stacks, since a stack can change hands, and
# those that are hit and name no stack.
_CONCERNED_RUNS = f"""{_FINDINGS}
select key, last_run_id as run_id from findings
union all (
    select key, run_id from (select key, unnest(stacks::varchar[]) as stack from findings) f
        join runs r on f.stack = nullif(concat_ws(' ', r.repository, r.stack), '')
    qualify coalesce(
        seen_at >= max(seen_at) filter ({WELL_DATED}) over (partition by key, f.stack) - interval 30 days, true
    )
)
union all
select key, run_id from hits where repository is null and stack is null
"""
_LATEST_HITS = f"{_FINDINGS} select key, max_by(run_id, seen_at, {_RUNS_TO_REMEMBER}) as ids from hits group by key"
_KEPT_RUNS = (
    "select run_id from runs where list_contains($ids, run_id) and uncounted_reason is distinct from 'lost_rows'"
)


def advisories(context: CheckContext) -> list[AlertFinding]:
    """Returns a finding for each advisory that stands, and for each fault's incidents that are new or its latest."""
    history, links = context.history, context.links
    assessment = Assessment(context.database, Period(), context.triage)
    releases = {key_of(row): row for row in assessment.advisories}
    in_order = sorted(assessment.incidents, key=lambda row: row["first_hit_at"])
    latest = {_incident_key(row): row for row in in_order}
    incidents = {
        f"incident {number}": row
        for number, row in enumerate(in_order)
        if row is latest[_incident_key(row)] or not _is_over(row, history)
    }
    channels = _routed_channels(context, releases | incidents)
    old, hits = _shown_by_history(context, releases), _latest_hits(context.database, releases)
    findings = [
        AlertFinding(
            kind=_KINDS[row["confidence"]],
            key=key,
            lines=_lines(row, context.store_argument),
            routed_to=channels[key],
            url=links.release(row) if links else None,
            title=wording.headline(row) + ".",
            advice=wording.advice(row),
            pin=row["recommended_version"],
            run_ids=frozenset([row["last_run_id"], *hits.get(key, ())]),
            faults=frozenset(map(_digest, _faults(row))),
            is_history=key in old,
            is_muted=row["muted"],
        )
        for key, row in releases.items()
    ]
    return findings + [
        AlertFinding(
            kind=Kind.INCIDENT,
            key=_incident_key(row),
            lines=[wording.incident(row), *map(str, wording.incident_details(row, context.store_argument))],
            routed_to=channels[name],
            url=links.incident(row) if links else None,
            title=f"the outside incident of {wording.provider_name(row)} of {row['first_hit_at']:%Y-%m-%d}.",
            is_history=_is_over(row, history),
            is_muted=row["muted"],
            hits=(row["first_hit_at"], row["last_hit_at"]),
        )
        for name, row in incidents.items()
    ]


def without_evidence(database: Queries, notices: Mapping[str, Notice], standing: Collection[str]) -> set[str]:
    """Returns the keys of the advisories that have gone, and one of whose latest runs is erased or lost."""
    run_ids = {key: notice.run_ids for key, notice in notices.items() if notice.run_ids and key not in standing}
    if not run_ids:
        return set()
    wanted = [run_id for ids in run_ids.values() for run_id in ids]
    kept = set(database.read(_KEPT_RUNS, {"ids": wanted})["run_id"].to_pylist())
    return {key for key, ids in run_ids.items() if not ids <= kept}


def _latest_hits(database: Queries, releases: Mapping[str, Row]) -> dict[str, list[str]]:
    """Returns the ids of the latest runs that had each advisory's crashes or errors."""
    if not releases:
        return {}
    return {row["key"]: row["ids"] for row in database.read(_LATEST_HITS, _as_parameters(releases)).to_pylist()}


def _is_over(incident: Row, history: HistoryCutoff) -> bool:
    """Tells whether an incident ended within history."""
    return bool(history.is_everything or incident["last_hit_at"] < history.ends_at)


def _incident_key(row: Row) -> str:
    digest = _digest(row["signature"] or row["fingerprint"] or "")
    return with_namespace_in(f"{row['provider']} incident {row['symptom']} {digest}", row["provider_namespace"])


def _digest(fault: str) -> str:
    """Names a signature or a fingerprint in the stored state, which must not quote a log."""
    return xxhash.xxh3_64_hexdigest(fault.encode())


def _shown_by_history(context: CheckContext, releases: Mapping[str, Row]) -> set[str]:
    """Returns the keys of the unannounced advisories that the runs of history alone show with their confidence."""
    notices, history = context.state.notices, context.history
    new = {key for key, row in releases.items() if not is_announced(_KINDS[row["confidence"]], notices.get(key))}
    if history.is_everything or not new:
        return new
    earlier = Assessment(context.database, Period(until=history.ends_at), context.triage).advisories
    shown = {key_of(row): row["confidence"] for row in earlier}
    return {key for key in new if shown.get(key) in ("confirmed", releases[key]["confidence"])}


def _routed_channels(context: CheckContext, rows: Mapping[str, Row]) -> dict[str, frozenset[str]]:
    if not rows:
        return {}
    return routed_channels(context.database, context.routes, _CONCERNED_RUNS, _as_parameters(rows))


def _as_parameters(rows: Mapping[str, Row]) -> dict[str, list[Row]]:
    """Returns the parameters of a query that begins with `_FINDINGS`."""
    findings = [
        {
            "key": key,
            "stacks": [*row["stacks"], *row.get("upgraded_stacks", ()), *row.get("exposed_stacks", ())],
            "faults": _faults(row),
            **{name: row[name] for name in ("last_run_id", "first_hit_at", "last_hit_at")},
        }
        for key, row in rows.items()
    ]
    return {"findings": findings}


def _faults(row: Row) -> list[str]:
    """Returns the signatures and fingerprints of an advisory or an incident."""
    if "signatures" in row:
        return [*row["signatures"], *row["fingerprints"]]
    return list(filter(None, (row["signature"], row["fingerprint"])))


def _lines(row: Row, store_argument: str) -> list[str]:
    return [
        f"{row['confidence'].capitalize()} advisory: {wording.headline(row)}.",
        wording.advice(row),
        wording.comparison(row),
        *map(str, wording.details(row, store_argument)),
    ]
