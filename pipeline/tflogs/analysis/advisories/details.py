"""Looks up what the arrays leave out: the names of runs, the texts of faults, and who uses a resource type."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from tflogs.analysis.advisories.history import Component, Fault, History, Runs
from tflogs.analysis.arrays import Integers, distinct, integer_lists, integers, places_in
from tflogs.enrich.addresses import resource_of
from tflogs.store.query import Period, Queries
from tflogs.tables import Row

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A fault's message and resource types are taken from its latest runs.
_SAMPLE_RUNS = 50
_MAX_TYPES = 5

_NAMES = "select hash(run_id) as run, run_id, job_url from runs where {chosen}"
_TEXTS = """
select hash(run_id) as run, signature as key, message, resource, resource_type from crashes where {chosen}
union all
select hash(run_id), fingerprint, summary, resource, null from errors where {chosen}
"""
_USAGE = """
select resource_type, provider, coalesce(action in ('create', 'update', 'delete'), false) as changed,
    list(distinct hash(run_id)) as runs
from spans where resource_type in ({types}) and {providers} and {period} group by all
"""
_OTHER_CHANGES = """
select hash(run_id) as run from spans where {chosen} and {period} and action in ('create', 'update', 'delete')
group by run_id having bool_and(coalesce(resource_type not in ({types}), false))
"""
# A run refreshes or plans all of its stack's resources. Data sources have the same addresses in many stacks.
_RESOURCES = """
select hash(run_id) as run, list(hash(name)) as names from spans
where {chosen} and {period} and kind = 'resource' and (action = 'refresh' or (action is null and phase = 'plan'))
    and not regexp_matches(name, '(^|[.])(data|ephemeral)[.]')
group by run_id
"""
_RUNS_WITH_RESOURCES = """
select hash(run_id) as run from spans where {period} and hash(name) in (select unnest({names}::ubigint[]))
"""


def moment(microseconds: int | np.int64) -> datetime:
    return _EPOCH + timedelta(microseconds=int(microseconds))


def most_common(names: Iterable[str | None]) -> list[str]:
    """The distinct names, the most frequent first."""
    counts = Counter(filter(None, names))
    return sorted(counts, key=lambda name: (-counts[name], name))


def run_names(database: Queries, runs: Runs, chosen: Iterable[int]) -> dict[int, Row]:
    """The `last_run_id` and `job_url` of each chosen run, of which there must be one or more."""
    chosen = list(chosen)
    query = f"{_NAMES} and {_since(runs, chosen)}"
    return {
        run: {"last_run_id": row["run_id"], "job_url": row["job_url"]}
        for run, row in _rows_of_runs(database, query, runs, chosen)
    }


class Details:
    """The names and texts for some sets of runs that had a fault, fetched together."""

    def __init__(self, database: Queries, runs: Runs, hits: Sequence[Integers]) -> None:
        self._runs = runs
        samples = [_latest(runs, one) for one in hits]
        self._names = run_names(database, runs, (sample[0] for sample in samples))
        self._texts = defaultdict(list)
        for run, row in _rows_of_runs(database, _TEXTS, runs, (run for sample in samples for run in sample)):
            if resource := resource_of(row["resource"] or ""):
                row.update(resource_type=row["resource_type"] or resource.type, is_only_read=not resource.is_managed)
            self._texts[run, row["key"]].append(row)

    def hit_columns(self, hits: Integers) -> Row:
        """When and where these runs happened."""
        times, stacks = self._runs.time[hits], [self._runs.stacks[one] for one in self._runs.stack[hits]]
        return {
            "first_hit_at": moment(times.min()),
            "last_hit_at": moment(times.max()),
            **self._names[_latest(self._runs, hits)[0]],
            "repositories": most_common(stack.repository for stack in stacks),
            "stacks": most_common(map(str, stacks)),
        }

    def keys(self, fault: Fault, hits: Integers) -> list[str]:
        """The signature or the fingerprints with which these runs had a fault."""
        return most_common(row["key"] for row in self._rows(fault, hits))

    def message(self, fault: Fault, hits: Integers) -> str | None:
        return next((row["message"] for row in self._rows(fault, hits) if row["message"]), None)

    def resource_types(self, fault: Fault, hits: Integers) -> list[str]:
        """The types that a fault hit, or none if they are so many that the type can hardly matter."""
        types = most_common(row["resource_type"] for row in self._rows(fault, hits))
        return types if len(types) <= _MAX_TYPES else []

    def struck_a_read(self, fault: Fault, hits: Integers) -> bool:
        """Whether a fault hit a data source or an ephemeral resource, which no run ever changes."""
        return any(row.get("is_only_read") for row in self._rows(fault, hits))

    def _rows(self, fault: Fault, hits: Integers) -> list[Row]:
        keys = fault.key, *fault.aliases
        return [row for run in _latest(self._runs, hits) for key in keys for row in self._texts[run, key]]


def changed_only_other_types(
    database: Queries, runs: Runs, fault: Fault, hits: Integers, chosen: Integers
) -> list[int]:
    """The chosen runs whose logs show changes, and none to a resource type that the fault struck in `hits`."""
    details = Details(database, runs, [hits])
    if details.struck_a_read(fault, hits) or not (types := details.resource_types(fault, hits)):
        return []
    since = _since(runs, chosen)
    found = _rows_of_runs(database, _OTHER_CHANGES, runs, chosen.tolist(), period=since, types=_literals(types))
    return [run for run, _ in found]


def runs_with_same_resources(database: Queries, runs: Runs, hits: Integers, chosen: Integers) -> Integers:
    """The chosen runs that have a resource in common with the latest `hits`; all, if one of those lists none."""
    sample = _latest(runs, hits)
    lists = _rows_of_runs(database, _RESOURCES, runs, sample, period=_since(runs, sample))
    if len(lists) < len(set(sample)):
        return chosen
    names = sorted({name for _, row in lists for name in row["names"]})
    table = database.read(_RUNS_WITH_RESOURCES.format(period=_since(runs, chosen), names=names))
    found = distinct(integers(table["run"].chunks))
    return chosen[places_in(found, runs.ids.hashes[chosen]) >= 0]


class TypeUsage(NamedTuple):
    """What the logs show of the resource types that a fault hits."""

    stacks: list[int]  # those that use one of the types
    changed_by: set[str]  # the versions that have changed such a resource in a successful run


class ResourceTypes:
    """Which stacks and versions have worked on some resource types with some components, in counted runs."""

    def __init__(
        self, database: Queries, period: Period, runs: Runs, types: Iterable[str], components: Collection[Component]
    ) -> None:
        self._rows: Mapping[str, list[Row]] = defaultdict(list)
        if not (names := sorted(set(types))):
            return
        providers = f"coalesce(provider in ({_literals(one.name for one in components)}), true)"
        query = _USAGE.format(
            types=_literals(names),
            providers="true" if any(one.kind == "core" for one in components) else providers,
            period=period.condition("seen_at"),
        )
        table = database.read(query)
        for row, hashes in zip(table.drop_columns("runs").to_pylist(), integer_lists(table["runs"]), strict=True):
            found = runs.ids.find(hashes)
            self._rows[row["resource_type"]].append(row | {"runs": np.sort(found[found >= 0])})

    def usage(self, history: History, types: Iterable[str]) -> TypeUsage:
        """The use of these types with one component. Two providers can share a type, as google and google-beta do."""
        is_core, name = history.component.kind == "core", (history.faults_from or history.component).name
        stacks, versions = set(), set()
        for row in (row for one in types for row in self._rows[one]):
            if is_core or row["provider"] in (name, None):
                stacks.update(distinct(history.runs.stack[row["runs"]]).tolist())
                if row["changed"]:
                    versions.update(
                        distinct(history.versions_in(row["runs"][history.runs.is_ok[row["runs"]]])).tolist()
                    )
        return TypeUsage(sorted(stacks), {history.versions[one] for one in versions if one >= 0})


def _latest(runs: Runs, hits: Integers) -> list[int]:
    """A sample of the hits, the latest first."""
    latest: list[int] = hits[np.argsort(runs.time[hits], kind="stable")][::-1][:_SAMPLE_RUNS].tolist()
    return latest


def _since(runs: Runs, chosen: Integers | list[int]) -> str:
    """The SQL condition that a row is not older than all chosen runs."""
    return Period(moment(runs.time[chosen].min())).condition("seen_at")


def _literals(texts: Iterable[str]) -> str:
    """Writes texts out for SQL, since a query with parameters loads pandas."""
    return ", ".join("'" + text.replace("'", "''").replace("\0", "") + "'" for text in texts)


def _rows_of_runs(
    database: Queries, query: str, runs: Runs, chosen: Iterable[int], **parts: str
) -> list[tuple[int, Row]]:
    by_hash = {int(runs.ids.hashes[run]): run for run in chosen}
    if not by_hash:
        return []
    condition = f"hash(run_id) in (select unnest({list(by_hash)}::ubigint[]))"
    rows = database.read(query.format(chosen=condition, **parts)).to_pylist()
    return [(by_hash[row["run"]], row) for row in rows]
