"""Looks up what the arrays leave out: the names of runs, the texts of faults, and who uses a resource type."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np

from tflogs.analysis.advisories.history import Fault, History, Runs
from tflogs.analysis.advisories.recommendation import TypeUsage
from tflogs.analysis.statistics import Integers
from tflogs.store.query import Period, Queries
from tflogs.tables import Row

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A fault's message and resource types are taken from its latest runs.
_SAMPLE_RUNS = 50
_MAX_TYPES = 5

_NAMES = "select hash(run_id) as run, run_id, job_url from runs where {chosen}"
# The type is the first part of an address after its modules, whose keys can hold any text.
_TEXTS = r"""
select hash(run_id) as run, signature as key, message, resource_type from crashes where {chosen}
union all
select hash(run_id), fingerprint, summary, regexp_extract(
    resource, '^(?:module\.[^.\[]+(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?\.)*(?:data\.)?([\w-]+)\.', 1
)
from errors where {chosen}
"""
_USAGE = """
with touched as materialized (
    select hash(run_id) as run, resource_type, provider, provider_version,
        bool_or(action in ('create', 'update', 'delete')) as changed
    from spans where resource_type in ({types}) and {period} group by all
)
select resource_type, provider, provider_version, tool, tool_version, bool_or(changed and outcome = 'ok') as changed,
    list(distinct stack) as stacks
from touched join (select hash(run_id) as run, hash(repository, stack) as stack, tool, tool_version, outcome from runs)
using (run) group by all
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
    query = f"{_NAMES} and {Period(moment(runs.time[chosen].min())).condition('seen_at')}"
    return {
        run: {"last_run_id": row["run_id"], "job_url": row["job_url"]}
        for run, row in _rows_of_runs(database, query, runs, chosen)
    }


class Details:
    """The names and texts for some sets of runs that had a fault, fetched together."""

    def __init__(self, database: Queries, runs: Runs, hits: Sequence[Integers]) -> None:
        self._runs = runs
        samples = [self._latest(one) for one in hits]
        self._names = run_names(database, runs, (sample[0] for sample in samples))
        self._texts = defaultdict(list)
        for run, row in _rows_of_runs(database, _TEXTS, runs, (run for sample in samples for run in sample)):
            self._texts[run, row["key"]].append(row)

    def hit_columns(self, hits: Integers) -> Row:
        """When and where these runs happened."""
        times, stacks = self._runs.time[hits], [self._runs.stacks[one] for one in self._runs.stack[hits]]
        return {
            "first_hit_at": moment(times.min()),
            "last_hit_at": moment(times.max()),
            **self._names[self._latest(hits)[0]],
            "repositories": most_common(stack.repository for stack in stacks),
            "stacks": most_common(map(str, stacks)),
        }

    def message(self, fault: Fault, hits: Integers) -> str | None:
        return next((row["message"] for row in self._rows(fault, hits) if row["message"]), None)

    def resource_types(self, fault: Fault, hits: Integers) -> list[str]:
        """The types that a fault hit, or none if they are so many that the type can hardly matter."""
        types = most_common(row["resource_type"] for row in self._rows(fault, hits))
        return types if len(types) <= _MAX_TYPES else []

    def _rows(self, fault: Fault, hits: Integers) -> list[Row]:
        return [row for run in self._latest(hits) for row in self._texts[run, fault.key]]

    def _latest(self, hits: Integers) -> list[int]:
        latest: list[int] = hits[np.argsort(self._runs.time[hits], kind="stable")][::-1][:_SAMPLE_RUNS].tolist()
        return latest


class ResourceTypes:
    """Which stacks and versions have worked on some resource types."""

    def __init__(self, database: Queries, period: Period, runs: Runs, types: Iterable[str]) -> None:
        self._hashed_stacks = runs.hashed_stacks
        self._rows: Mapping[str, list[Row]] = defaultdict(list)
        if names := sorted(set(types)):
            # Written out, since a query with parameters loads pandas.
            texts = ", ".join("'" + name.replace("'", "''").replace("\0", "") + "'" for name in names)
            for row in database.read(_USAGE.format(types=texts, period=period.condition("seen_at"))).to_pylist():
                self._rows[row["resource_type"]].append(row)

    def usage(self, history: History, types: Iterable[str]) -> TypeUsage:
        """The use of these types with one component. Two providers can share a type, as google and google-beta do."""
        owner = "tool" if history.component.kind == "core" else "provider"
        rows = [row for name in types for row in self._rows[name] if row[owner] in (history.component.name, None)]
        hashes = np.array([stack for row in rows for stack in row["stacks"]], np.uint64)
        column = f"{owner}_version"
        changed_by = {row[column] for row in rows if row["changed"] and row[column]}
        return TypeUsage(np.flatnonzero(np.isin(self._hashed_stacks, hashes)).tolist(), changed_by)


def _rows_of_runs(database: Queries, query: str, runs: Runs, chosen: Iterable[int]) -> list[tuple[int, Row]]:
    by_hash = {int(runs.hashed_id[run]): run for run in chosen}
    if not by_hash:
        return []
    condition = f"hash(run_id) in (select unnest({list(by_hash)}::ubigint[]))"
    return [(by_hash[row["run"]], row) for row in database.read(query.format(chosen=condition)).to_pylist()]
