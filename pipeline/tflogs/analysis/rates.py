"""Crash rates per provider and version."""

from collections.abc import Mapping, Sequence
from math import sqrt
from statistics import NormalDist

import pyarrow as pa
import pyarrow.compute as pc

from tflogs.analysis.relations import SETTLED, USES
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
_Z = NormalDist().inv_cdf(0.975)

_QUERY = """
with uses as (
    select p.provider, {version} as provider_version, p.provider_namespace, {dimensions} p.run_id, p.counted,
        max(p.crashed) as crashed
    from {uses} p {join}
    where {period} and (p.counted or (p.crashed = 1 and p.{settled}))
    group by all
)
select * exclude (run_id, counted, crashed),
    count(*) filter (counted) as runs,
    count(*) filter (counted and crashed = 1) as crashed_runs,
    count(*) filter (not counted) as crashes_outside_rate
from uses
group by all
"""


def rates(database: Database, period: Period, by: Sequence[str] = ()) -> pa.Table:
    """`by` splits each version's row further; `provider` instead joins all versions of a provider."""
    splits = [name for name in dict.fromkeys(by) if name not in ("provider", "provider_version", "version")]
    labels = {
        f"label{index}": name.removeprefix(_LABEL) for index, name in enumerate(splits) if name.startswith(_LABEL)
    }
    if unknown := [name for name in splits if name not in DIMENSIONS and not name.startswith(_LABEL)]:
        raise UsageError(f"cannot split by {unknown[0]!r}; use provider, {', '.join(DIMENSIONS)} or label:KEY")
    expressions = {name: DIMENSIONS.get(name, f"r.labels[$label{index}]") for index, name in enumerate(splits)}
    joins_versions = {"provider", "provider_version", "version"} & set(by) == {"provider"}
    return split_rates(database, period, expressions, labels, joins_versions=joins_versions)


def split_rates(
    database: Database,
    period: Period,
    splits: Mapping[str, str],
    parameters: Mapping[str, str] | None = None,
    *,
    joins_versions: bool = False,
) -> pa.Table:
    """`splits` has the name and the SQL of each further column to split by."""
    query = _QUERY.format(
        version="null::varchar" if joins_versions else "p.provider_version",
        dimensions="".join(f"{expression} as split{index}, " for index, expression in enumerate(splits.values())),
        uses=USES,
        join="join runs r using (run_id)" if any(one.startswith("r.") for one in splits.values()) else "",
        period=period.condition("p.seen_at"),
        settled=SETTLED,
    )
    names = {f"split{index}": name for index, name in enumerate(splits)}
    table = database.read(query, parameters).rename_columns(names)
    intervals = list(map(_rate, table["crashed_runs"].to_pylist(), table["runs"].to_pylist()))
    for index, name in enumerate(("rate", "rate_low", "rate_high")):
        table = table.append_column(name, pa.array([interval[index] for interval in intervals], pa.float64()))
    figures = ["runs", "crashed_runs", "rate", "rate_low", "rate_high", "crashes_outside_rate"]
    ordered = _sorted(table, ["provider", "provider_namespace", "provider_version", *splits])
    return ordered.select(["provider", "provider_version", *splits, *figures, "provider_namespace"])


def crashes_without_provider(database: Database, period: Period) -> int:
    """Crashes of the core, and of a provider that the log does not name. No row of the rates shows them."""
    query = f"select count(*) from crashes where provider is null and {period.condition('seen_at')} and {SETTLED}"
    count: int = database.read(query)[0][0].as_py()
    return count


def _rate(crashed: int, runs: int) -> tuple[float | None, float | None, float | None]:
    """With Wilson's interval, by its formula: scipy.stats takes longer to load than the query takes to run."""
    if not runs:
        return None, None, None
    centre, spread = crashed + _Z**2 / 2, _Z * sqrt(crashed * (runs - crashed) / runs + _Z**2 / 4)
    low, high = ((centre + side * spread) / (runs + _Z**2) for side in (-1, 1))
    return crashed / runs, low if crashed else 0.0, high if crashed < runs else 1.0


def _sorted(table: pa.Table, names: list[str]) -> pa.Table:
    keys = {
        name: pa.array(map(sort_key, table[name].to_pylist()), pa.string())
        if name.endswith("_version")
        else table[name]
        for name in names
    }
    return table.take(pc.sort_indices(pa.table(keys), [(name, "ascending") for name in names]))
