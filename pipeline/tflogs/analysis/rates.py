"""Crash rates per provider and version."""

from collections.abc import Sequence
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import binomtest

from tflogs.analysis.versions import sort_key
from tflogs.failures import UsageError
from tflogs.store.query import Database, Period

# What a rate can be split by, as SQL over `provider_runs p` and `runs r`.
DIMENSIONS = {
    "day": "p.seen_at::date",
    "week": "strftime(p.seen_at, '%G-W%V')",
    "month": "strftime(p.seen_at, '%Y-%m')",
    **{name: f"r.{name}" for name in ("repository", "stack", "command", "tool", "tool_version")},
}
_LABEL = "label:"

# The registries of Terraform and OpenTofu serve one provider under one namespace, so the host is left out. Old and
# console logs show no namespace; they join the provider of that name if the store knows only one.
_QUERY = """
with named as (select *, nullif(split_part(provider_source, '/', 2), '') as namespace from provider_runs),
sole as (select provider, min(namespace) as namespace from named group by 1 having count(distinct namespace) = 1),
uses as (
    select p.provider, {version} as provider_version, coalesce(p.namespace, sole.namespace) as provider_namespace,
        {dimensions} p.run_id, p.counted, max(p.crashed) as crashed
    from named p left join sole using (provider) {join}
    where {period}
    group by all
)
select * exclude (run_id, counted, crashed),
    count(*) filter (counted) as runs,
    count(*) filter (counted and crashed = 1) as crashed_runs,
    count(*) filter (not counted and crashed = 1) as crashes_outside_rate
from uses
group by all
having runs + crashes_outside_rate > 0
"""


def rates(database: Database, period: Period, by: Sequence[str] = ()) -> pa.Table:
    """`by` splits each version's row further; `provider` instead joins all versions of a provider."""
    splits = [name for name in dict.fromkeys(by) if name not in ("provider", "provider_version", "version")]
    labels = {
        f"label{index}": name.removeprefix(_LABEL) for index, name in enumerate(splits) if name.startswith(_LABEL)
    }
    if unknown := [name for name in splits if name not in DIMENSIONS and not name.startswith(_LABEL)]:
        raise UsageError(f"cannot split by {unknown[0]!r}; use provider, {', '.join(DIMENSIONS)} or label:KEY")
    expressions = [DIMENSIONS.get(name, f"r.labels[$label{index}]") for index, name in enumerate(splits)]
    query = _QUERY.format(
        version="null::varchar"
        if {"provider", "provider_version", "version"} & set(by) == {"provider"}
        else "p.provider_version",
        dimensions="".join(f"{expression} as split{index}, " for index, expression in enumerate(expressions)),
        join="join runs r using (run_id)" if any(one.startswith("r.") for one in expressions) else "",
        period=period.condition("p.seen_at"),
    )
    table = database.read(query, labels).rename_columns({f"split{index}": name for index, name in enumerate(splits)})
    intervals = list(map(_rate, table["crashed_runs"].to_pylist(), table["runs"].to_pylist()))
    for index, name in enumerate(("rate", "rate_low", "rate_high")):
        table = table.append_column(name, pa.array([interval[index] for interval in intervals], pa.float64()))
    figures = ["runs", "crashed_runs", "rate", "rate_low", "rate_high", "crashes_outside_rate"]
    ordered = _sorted(table, ["provider", "provider_namespace", "provider_version", *splits])
    return ordered.select(["provider", "provider_version", *splits, *figures, "provider_namespace"])


def crashes_without_provider(database: Database, period: Period) -> int:
    """Crashes of the core, and of a provider that the log does not name. No row of the rates shows them."""
    query = f"select count(*) from crashes where provider is null and {period.condition('seen_at')}"
    count: int = database.read(query)[0][0].as_py()
    return count


@cache
def _rate(crashed: int, runs: int) -> tuple[float | None, float | None, float | None]:
    if not runs:
        return None, None, None
    low, high = binomtest(crashed, runs).proportion_ci(0.95, method="wilson")
    return crashed / runs, float(low), float(high)


def _sorted(table: pa.Table, names: list[str]) -> pa.Table:
    keys = {
        name: pa.array(map(sort_key, table[name].to_pylist()), pa.string())
        if name.endswith("_version")
        else table[name]
        for name in names
    }
    return table.take(pc.sort_indices(pa.table(keys), [(name, "ascending") for name in names]))
