"""Crashes, grouped by their signature."""

import pyarrow as pa

from tflogs.analysis.relations import EVERYTHING, Scope
from tflogs.analysis.triage import Triage
from tflogs.analysis.versions import sort_key
from tflogs.failures import TflogsError
from tflogs.store.query import Database, Period

_QUERY = """
select signature,
    count(*) as crashes,
    count(distinct run_id) as runs,
    count(distinct r.repository) as repositories,
    coalesce(list(distinct provider_version) filter (provider_version is not null), []) as versions,
    min(c.seen_at) as first_seen,
    max(c.seen_at) as last_seen,
    min(component) as component,
    min(provider) as provider,
    min(kind) as kind,
    min(function) as function,
    arg_max(message, (c.seen_at, run_id)) as message,
    arg_max(run_id, (c.seen_at, run_id)) as last_run_id
from (from crashes where {scope}) c join runs r using (run_id)
where {period} and r.uncounted_reason is distinct from 'open'
group by signature
order by runs desc, last_seen desc, signature
"""


def crashes(database: Database, period: Period, triage: Triage, scope: Scope = EVERYTHING) -> pa.Table:
    table = database.read(_QUERY.format(period=period.condition("c.seen_at"), scope=scope.condition), scope.parameters)
    versions = [sorted(versions, key=sort_key) for versions in table["versions"].to_pylist()]
    table = table.set_column(
        table.column_names.index("versions"), "versions", pa.array(versions, pa.list_(pa.string()))
    )
    signatures = table["signature"].to_pylist()
    table = table.append_column("muted", pa.array([one in triage.muted for one in signatures], pa.bool_()))
    return table.append_column("ticket", pa.array(map(triage.tickets.get, signatures), pa.string()))


def latest_run(database: Database, signature: str) -> str:
    query = "select arg_max(run_id, (seen_at, run_id)) from crashes where signature = $signature"
    run_id: str | None = database.read(query, {"signature": signature})[0][0].as_py()
    if run_id is None:
        raise TflogsError(f"no crash has the signature {signature!r}; `tflogs crashes` lists them")
    return run_id
