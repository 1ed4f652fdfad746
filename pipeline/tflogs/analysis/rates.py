"""Crash rates per provider and version, and per version of the core."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from tflogs.analysis.relations import EVERYTHING, SETTLED, Scope, of_runs_in, with_namespace
from tflogs.analysis.statistics import wilson_interval
from tflogs.errors import UsageError
from tflogs.store.query import Database, Period
from tflogs.tables import Row
from tflogs.text.versions import sort_key

# What a rate can be split by, as SQL over `provider_runs p` and `runs r`.
DIMENSIONS = {
    "day": "p.seen_at::date",
    "week": "strftime(p.seen_at, '%G-W%V')",
    "month": "strftime(p.seen_at, '%Y-%m')",
    **{name: f"r.{name}" for name in ("repository", "stack", "command", "tool", "tool_version")},
}
_LABEL = "label:"
_SHARES = ("rate", "rate_low", "rate_high")
_AMONG_CHANGES = ("changed_runs", "changed_crashed_runs", "changed_rate")

# A run that is still open is never counted, so only the few crashes outside the rate need the look at `runs`.
_USES = f"""(
    from provider_runs where {{chosen}} and counted
    union all
    from provider_runs where {{chosen}} and not counted and crashed = 1 and {SETTLED}
)"""
# The core in the shape of `provider_runs`. It changed resources if any provider did.
_CORE_USES = """(
    from (
        select run_id, seen_at, tool as provider, null::varchar as provider_source, tool_version as provider_version,
            uncounted_reason is null as counted,
            (run_id in (select run_id from crashes where component = 'core'))::int as crashed,
            run_id in (select run_id from provider_runs where changed) as changed
        from runs where tool is not null and uncounted_reason is distinct from 'open'
    ) where {chosen} and (counted or crashed = 1)
)"""
_ANY_CORE_VERSION = f"(select * replace (null::varchar as provider_version) from {_CORE_USES})"
# A run that starts two versions of a provider is one run of that provider.
_ANY_VERSION = f"""(
    select run_id, seen_at, provider, any_value(provider_source) as provider_source, null::varchar as provider_version,
        counted, max(crashed) as crashed, bool_or(changed) as changed
    from {with_namespace(_USES)} group by run_id, seen_at, provider, provider_namespace, counted
)"""
_QUERY = """
with totals as (
    select p.provider, p.provider_source, p.provider_version, {dimensions} p.counted, p.crashed,
        coalesce(p.changed, false) as changed, count(*) as uses
    from {uses} p {join} group by all
)
select * exclude (provider_source, counted, crashed, changed, uses),
    sum(uses * counted::int)::bigint as runs,
    sum(uses * counted::int * crashed)::bigint as crashed_runs,
    sum(uses * (not counted)::int)::bigint as crashes_outside_rate,
    sum(uses * (counted and changed)::int)::bigint as changed_runs,
    sum(uses * (counted and changed)::int * crashed)::bigint as changed_crashed_runs
from {totals}
group by all
"""


class Rates(NamedTuple):
    """Rates as plain rows. Making an Arrow table of them loads pandas, which takes as long as the query."""

    schema: pa.Schema
    rows: list[Row]

    def table(self) -> pa.Table:
        return pa.Table.from_pylist(self.rows, self.schema)


def rates(database: Database, period: Period, by: Sequence[str] = (), scope: Scope = EVERYTHING) -> Rates:
    """The crash rate of each provider version. `by` splits each row further, but `provider` joins the versions."""
    return _rates_by(database, period, by, scope, of_core=False)


def core_rates(database: Database, period: Period, by: Sequence[str] = (), scope: Scope = EVERYTHING) -> Rates:
    """The same for the crashes of Terraform and OpenTofu themselves, whose names stand in the column `provider`."""
    return _rates_by(database, period, by, scope, of_core=True)


def _rates_by(database: Database, period: Period, by: Sequence[str], scope: Scope, *, of_core: bool) -> Rates:
    splits = [name for name in dict.fromkeys(by) if name not in ("provider", "provider_version", "version")]
    labels = {
        f"label{index}": name.removeprefix(_LABEL) for index, name in enumerate(splits) if name.startswith(_LABEL)
    }
    if unknown := [name for name in splits if name not in DIMENSIONS and not name.startswith(_LABEL)]:
        raise UsageError(f"cannot split by {unknown[0]!r}; use provider, {', '.join(DIMENSIONS)} or label:KEY")
    expressions = {name: DIMENSIONS.get(name, f"r.labels[$label{index}]") for index, name in enumerate(splits)}
    joins_versions = {"provider", "provider_version", "version"} & set(by) == {"provider"}
    return split_rates(
        database, period, expressions, labels, scope=scope, joins_versions=joins_versions, of_core=of_core
    )


def split_rates(
    database: Database,
    period: Period,
    splits: Mapping[str, str],
    parameters: Mapping[str, str] | None = None,
    *,
    scope: Scope = EVERYTHING,
    joins_versions: bool = False,
    of_core: bool = False,
) -> Rates:
    """Counts the rates. `splits` has the name and the SQL of each further column to split by."""
    chosen = f"{period.condition('seen_at')} and {scope.condition}"
    if of_core:
        uses = _ANY_CORE_VERSION if joins_versions else _CORE_USES
        totals = "(select *, null::varchar as provider_namespace from totals)"
    else:
        uses, totals = _ANY_VERSION if joins_versions else _USES, with_namespace("totals")
    query = _QUERY.format(
        totals=totals,
        dimensions="".join(f"{expression} as split{index}, " for index, expression in enumerate(splits.values())),
        uses=uses.format(chosen=chosen),
        join="join runs r using (run_id)" if any(one.startswith("r.") for one in splits.values()) else "",
    )
    names = {f"split{index}": name for index, name in enumerate(splits)}
    table = database.read(query, {**(parameters or {}), **scope.parameters}).rename_columns(names)
    rows = [row | _shares(row) for row in table.to_pylist()]
    order = ["provider", "provider_namespace", "provider_version", *splits]
    rows.sort(key=lambda row: [_sort_key(name, row[name]) for name in order])
    types = {field.name: field.type for field in table.schema} | dict.fromkeys([*_SHARES, "changed_rate"], pa.float64())
    figures = ["runs", "crashed_runs", *_SHARES, "crashes_outside_rate"]
    columns = ["provider", "provider_version", *splits, *figures, "provider_namespace", *_AMONG_CHANGES]
    return Rates(pa.schema({name: types[name] for name in columns}), rows)


def crashes_without_provider(database: Database, period: Period, scope: Scope) -> int:
    """Crashes of the core, and of a provider that the log does not name. No row of the rates shows them."""
    query = f"select count(*) from crashes where provider is null and {of_runs_in(period)} and {SETTLED}"
    count: int = database.read(f"{query} and {scope.condition}", scope.parameters)[0][0].as_py()
    return count


def _shares(row: Row) -> Row:
    crashed, runs, changed_runs = row["crashed_runs"], row["runs"], row["changed_runs"]
    shares = (crashed / runs, *wilson_interval(crashed, runs)) if runs else (None, None, None)
    changed_rate = row["changed_crashed_runs"] / changed_runs if changed_runs else None
    return dict(zip(_SHARES, shares, strict=True)) | {"changed_rate": changed_rate}


def _sort_key(column: str, value: Any) -> tuple[bool, Any]:
    """Sorts versions as versions, and nulls last."""
    return value is None, sort_key(value) if column.endswith("_version") else value
