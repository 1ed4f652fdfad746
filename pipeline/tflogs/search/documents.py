"""Turns rows into documents."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import islice, repeat
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.analysis.relations import namespace_of
from tflogs.parse.key_values import parse_fields
from tflogs.search.client import Json
from tflogs.search.mappings import SORT_KEYS, fields, run_columns
from tflogs.tables import CRASHES, EVENTS, LABELS, PROVIDER_RUNS, RUNS, TEXT, TIME, Table, Type
from tflogs.text.versions import version_number

# Highlighting a longer text fails the whole search.
_MAX_TEXT_CHARS = 999_999
# A flat object indexes key and value as one term, and has no setting to skip one that is too long.
_MAX_FIELDS, _MAX_FIELD_CHARS = 100, 1024
_ROWS_AT_ONCE = 2000
_LINES_BEFORE, _LINES_AFTER = 50, 150
# Nine documents in ten are events, and a struct is made and encoded in a fraction of the time of a dict.
_EVENT_FIELDS = [column.name for column in fields(EVENTS)]
_Event = msgspec.defstruct("_Event", [(name, Any, None) for name in _EVENT_FIELDS], omit_defaults=True, gc=False)


class Faults(NamedTuple):
    """What the tables of crashes and errors say of some runs."""

    core_crashes: set[str]  # the ids of the runs
    errors: set[tuple[str, str | None, str | None]]  # each run's id, provider and version


def plain_rows(table: Table, rows: pa.Table) -> Iterator[Json]:
    """Yields the rows as dicts with JSON's types, and without nulls."""
    for part in rows.to_batches(_ROWS_AT_ONCE):
        filled = [column for column in table.columns if part[column.name].null_count < len(part)]
        names = [column.name for column in filled]
        for values in zip(*(_values(column.type, part[column.name]) for column in filled), strict=True):
            yield {name: value for name, value in zip(names, values, strict=False) if value is not None}


def _values(kind: Type, array: pa.Array) -> Iterable[object]:
    if kind is LABELS:
        return (_flat(pairs or ()) or None for pairs in array.to_pylist())
    if kind is TIME:
        array = pc.binary_replace_slice(array.cast(pa.timestamp("us")).cast(pa.string()), 10, 11, "T")
        array = pc.binary_join_element_wise(array, "Z", "")
    elif kind is TEXT and pc.max(pc.binary_length(array)).as_py() > _MAX_TEXT_CHARS:
        array = pc.utf8_slice_codeunits(array, 0, _MAX_TEXT_CHARS // 2)  # Java counts some characters twice
    values: list[object] = array.to_pylist()
    return values


def _flat(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Returns the pairs that a flat object can index.

    OpenSearch reads a dot in a key as a path, and rejects a path with an empty step.
    """
    return {
        key[:_MAX_FIELD_CHARS]: value[:_MAX_FIELD_CHARS]
        for key, value in islice(pairs, _MAX_FIELDS)
        if ".." not in f".{key[:_MAX_FIELD_CHARS]}."
    }


def run_fields(table: Table, run: Json) -> Json:
    """Returns the fields that a document of that table repeats from its run."""
    repeated = {name: run[name] for name in run_columns(table) if name in run}
    if "tool_version" in run:
        repeated[SORT_KEYS["tool_version"]] = version_number(run["tool_version"])
    return repeated


def documents(
    table: Table, rows: Iterable[Json], runs: Mapping[str, Json], namespaces: Mapping[str, str], faults: Faults
) -> Iterator[Json]:
    """Yields the documents of any table but events. For `provider_runs`, give all rows of each run at once."""
    repeated = lru_cache(1024)(lambda run_id: run_fields(table, runs.get(run_id, {})))
    if table is PROVIDER_RUNS:
        rows = _with_rate_fields([_with_release(row, namespaces) for row in rows])
    for row in rows:
        row |= repeated(row["run_id"])
        if table is not RUNS and "provider" in row:
            row[SORT_KEYS["provider_version"]] = _version_sort(row["provider"], row.get("provider_version"))
        if table is RUNS or table is PROVIDER_RUNS:
            row |= _figures_of_run(table, row, runs.get(row["run_id"], {}), faults)
        if table is CRASHES:
            row = _with_release(row, namespaces) | {"context": _context(row)}
        yield row


def event_documents(rows: pa.Table, runs: Mapping[str, Json], batch: int) -> Iterator[Any]:
    """Yields the documents of events. It works column by column, since most documents are events."""
    for part in rows.to_batches(_ROWS_AT_ONCE):
        filled = (column for column in EVENTS.columns if part[column.name].null_count < len(part))
        columns: dict[str, Iterable[Any]] = dict.fromkeys(_EVENT_FIELDS, repeat(None))
        columns |= {column.name: _values(column.type, part[column.name]) for column in filled}
        repeated = {id: run_fields(EVENTS, runs.get(id, {})) for id in set(columns["run_id"])}
        for name in set().union(*repeated.values()):
            columns[name] = map({id: of_run.get(name) for id, of_run in repeated.items()}.get, columns["run_id"])
        columns[SORT_KEYS["provider_version"]] = map(_version_sort, columns["provider"], columns["provider_version"])
        columns["fields"] = map(_fields, columns["level"], columns["message"])
        columns["batch"] = repeat(batch)
        yield from map(_Event, *columns.values())


@lru_cache(4096)
def _version_sort(provider: str | None, version: str | None) -> int | None:
    return None if provider is None else version_number(version or "")


def _fields(level: str | None, message: str | None) -> dict[str, str] | None:
    """Returns the `key=value` fields of a log record. Console text has no level, and no fields."""
    if not (level and message and "=" in message):
        return None
    found = parse_fields(message)
    fits = len(message) <= _MAX_FIELD_CHARS and len(found) <= _MAX_FIELDS and ".." not in f".{'.'.join(found)}."
    return (found if fits else _flat(found.items())) or None


def _with_release(row: Json, namespaces: Mapping[str, str]) -> Json:
    """Adds the provider's full name and release to the row, and returns it."""
    if provider := row.get("provider"):
        namespace = namespace_of(row.get("provider_source")) or namespaces.get(provider)
        row |= release_fields(namespace, provider, row.get("provider_version"))
    return row


def release_fields(namespace: str | None, provider: str, version: str | None) -> Json:
    """Returns `provider_name` and `release`."""
    name = f"{namespace}/{provider}" if namespace else provider
    # A release goes into the query of a link, where a quote would end it.
    return {"provider_name": name, "release": re.sub(r"""['"!\\]""", "_", f"{name} {version or 'unknown'}")}


def _figures_of_run(table: Table, row: Json, run: Json, faults: Faults) -> Json:
    """Returns what the Releases dashboard counts: for the core in `runs`, and for a provider otherwise."""
    figures: Json = {}
    if place := " ".join(run[name] for name in ("repository", "stack") if name in run):
        figures["place"] = place
    if "started_at" in run and "ended_at" in run:
        took = datetime.fromisoformat(run["ended_at"]) - datetime.fromisoformat(run["started_at"])
        figures["run_seconds"] = took.total_seconds()
    has_failed = run.get("outcome") == "failed"
    if table is RUNS:
        figures["core_crashed"] = int(row["run_id"] in faults.core_crashes)
        if "tool" in run:
            figures["tool_release"] = f"{run['tool']} {run.get('tool_version', 'unknown')}"
    else:
        versions = (row.get("provider_version"), None)
        has_failed &= any((row["run_id"], row.get("provider"), version) in faults.errors for version in versions)
        if "changed" in row:
            figures["work"] = "change" if row["changed"] else "read"
    return figures | {"failed": int(has_failed)}


def _with_rate_fields(rows: list[Json]) -> list[Json]:
    """Flags the rows that stand for their run in a rate, preferring a crashed one.

    A rate counts a run once, though it may have used two versions, or one version from two registries.
    """
    for flag, name in (("once_per_version", "release"), ("once_per_provider", "provider_name")):
        seen = set()
        for row in sorted(rows, key=lambda row: (-row["crashed"], row.get("release", ""))):
            key = row["run_id"], row["counted"], row.get(name)
            row[flag] = key not in seen
            row["crashed_runs"] = row["crashed"]
            seen.add(key)
    return rows


def _context(crash: Json) -> str:
    """Returns the search for a crash's run, limited to the events around the crash."""
    query = f'run_id:"{crash["run_id"]}"'
    if not (line := crash.get("log_line")):
        return query
    return f"{query} and (not seq:* or (line >= {max(line - _LINES_BEFORE, 0)} and line <= {line + _LINES_AFTER}))"
