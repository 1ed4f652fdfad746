"""Crashes, grouped by their signature and their provider's namespace."""

import pyarrow as pa

from tflogs.analysis.relations import EVERYTHING, IS_CORES_CRASH, Scope, with_namespace
from tflogs.analysis.triage import Triage
from tflogs.errors import TflogsError
from tflogs.store.query import Database, Period
from tflogs.store.signatures import read_renames
from tflogs.tables import Row
from tflogs.text import store_flag
from tflogs.text.keys import split_namespace, with_namespace_in
from tflogs.text.versions import sort_key

# The table with `provider_namespace`. Crashes of the core have no row in `provider_runs`.
CRASHES_WITH_NAMESPACE = with_namespace(
    "crashes",
    "(select provider, provider_source from provider_runs union all select provider, provider_source from crashes)",
)

_QUERY = f"""
with all_crashes as materialized (select * exclude (trace) from {CRASHES_WITH_NAMESPACE}),
shared as (
    select signature from (select distinct signature, provider_namespace from all_crashes)
    group by signature having count(*) > 1
)
select signature,
    count(*) as crashes,
    count(distinct run_id) as runs,
    count(distinct r.repository) as repositories,
    list_distinct(list(if(component = 'core', r.tool_version, provider_version))) as versions,
    min(c.seen_at) as first_seen,
    max(c.seen_at) as last_seen,
    min(component) as component,
    min(provider) as provider,
    min(kind) as kind,
    min(function) as function,
    arg_max(message, (c.seen_at, run_id)) as message,
    arg_max(run_id, (c.seen_at, run_id)) as last_run_id,
    provider_namespace,
    signature in (from shared) as is_shared
from all_crashes c join runs r using (run_id)
where {{scope}} and {{period}} and r.uncounted_reason is distinct from 'open'
group by signature, provider_namespace
order by runs desc, last_seen desc, signature, provider_namespace
"""

# Beside its namesakes, the crashes from logs that show no namespace have the bare signature as their key.
_LATEST = f"""
select arg_max(run_id, (provider_namespace is null, seen_at, run_id)) from {CRASHES_WITH_NAMESPACE}
where list_contains($signatures, signature) and ($namespace::varchar is null or lower(provider_namespace) = $namespace)
"""


def crashes(database: Database, period: Period, triage: Triage, scope: Scope = EVERYTHING) -> pa.Table:
    """One row for each signature of each provider.

    `key` is the name to show, and to give to `--mute` or `explain`. It is the signature, with the provider's namespace
    put in where two providers of one name have that signature.
    """
    in_scope = scope.condition_on_faults(IS_CORES_CRASH)
    table = database.read(_QUERY.format(period=period.condition("r.seen_at"), scope=in_scope), scope.parameters)
    versions = [sorted(versions, key=sort_key) for versions in table["versions"].to_pylist()]
    table = table.set_column(
        table.column_names.index("versions"), "versions", pa.array(versions, pa.list_(pa.string()))
    )
    names = list(zip(table["signature"].to_pylist(), table["provider_namespace"].to_pylist(), strict=True))
    keys = [
        with_namespace_in(signature, namespace) if is_shared else signature
        for (signature, namespace), is_shared in zip(names, table["is_shared"].to_pylist(), strict=True)
    ]
    return (
        table.drop_columns(["provider_namespace", "is_shared"])
        .append_column("muted", pa.array([triage.is_muted(*name) for name in names], pa.bool_()))
        .append_column("ticket", pa.array([triage.ticket(*name) for name in names], pa.string()))
        .append_column("provider_namespace", table["provider_namespace"])
        .append_column("key", pa.array(keys, pa.string()))
    )


def with_muted(database: Database, streaks: list[Row], triage: Triage) -> list[Row]:
    """The rows of stuck pipelines, each with `muted`, which tells whether its latest crash is."""
    query = "select run_id, provider, signature from crashes where list_contains($runs::varchar[], run_id)"
    found = database.read(query, {"runs": [row["last_run_id"] for row in streaks]}).to_pylist() if streaks else []
    signatures = {(row["run_id"], row["provider"]): row["signature"] for row in found}

    def is_muted(streak: Row) -> bool:
        signature = signatures.get((streak["last_run_id"], streak["provider"]))
        return signature is not None and triage.is_muted(signature, streak["provider_namespace"])

    return [row | {"muted": is_muted(row)} for row in streaks]


def latest_run(database: Database, key: str) -> str:
    """The id of the latest run with a crash. `key` is a signature that it has or had, with or without a namespace."""
    signature, namespace = split_namespace(key)
    signatures = sorted(read_renames(database.snapshot.store).names(signature))
    run_id: str | None = database.read(_LATEST, {"signatures": signatures, "namespace": namespace})[0][0].as_py()
    if run_id is None:
        command = f"tflogs crashes{store_flag(database.snapshot.store.location)}"
        raise TflogsError(f"no crash has the signature {key!r}; `{command}` lists them")
    return run_id
