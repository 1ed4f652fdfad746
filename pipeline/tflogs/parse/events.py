"""Builds a block's rows of the `events` table, from its columns and from what the rules found in a few records."""

import re
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.parse.arrays.arrow import to_arrow, to_bitmap
from tflogs.parse.arrays.bits import has_prefix
from tflogs.parse.arrays.dictionary import DICTIONARY_STRINGS, DictionaryColumn
from tflogs.parse.arrays.selection import select_rows
from tflogs.parse.arrays.types import NONE, Ints
from tflogs.parse.block import RecordBlock, RowSelection
from tflogs.parse.columns import RecordColumns
from tflogs.parse.record import LEVELS, Record
from tflogs.tables import EVENTS, TIME

# The columns of `EVENTS`, held so that no string is copied. Parquet stores them as it does plain strings.
_TYPES = {field.name: DICTIONARY_STRINGS if field.type == pa.string() else field.type for field in EVENTS.schema}
_TYPES["message"] = pa.string_view()
SCHEMA = pa.schema(_TYPES)

_TAGS = ("resource", "rpc", "error_class", "binary", "pid")
_ORIGIN_COLUMNS = ("provider", "provider_version", "pid")


class EventContext(Protocol):
    """What holds for all events from `row` up to the next context."""

    @property
    def row(self) -> int: ...

    @property
    def run_id(self) -> str: ...

    @property
    def phase(self) -> str | None: ...

    def identify(self, name: str) -> tuple[str | None, str | None, int | None]:
        """Returns the provider, its version and the pid that a logger, a binary or a provider's address stands for."""


class RuleFindings(NamedTuple):
    """What the rules have found in one block."""

    contexts: Sequence[EventContext]  # the first is at row 0
    tagged_rows: RowSelection
    tagged: list[Record]  # the records at those rows, with their tags
    # Matches a record in which the core sends a plugin call, whose name is its group. It begins with 8 plain bytes.
    call_sent: re.Pattern[str]


def build_events(block: RecordBlock, findings: RuleFindings, source_id: str, stream: str) -> pa.Table:
    """Returns an event for each record of the block."""
    records, count = block.records, len(block.records)
    columns = {
        "seq": to_arrow(np.arange(records.first_seq, records.first_seq + count), pa.int64()),
        "line": to_arrow(records.line, pa.int64()),
        "time": to_arrow(block.time, TIME.arrow, block.time != NONE),
        "seen_at": to_arrow(block.seen_at, TIME.arrow),
        "message": records.text.slices(records.starts, records.ends, records.first_words),
        "truncated": pa.Array.from_buffers(pa.bool_(), count, [None, to_bitmap(records.truncated)]),
    }
    ones = np.ones(count, np.int32)
    repeating = {
        **{name: column for name, column in block.fields.items() if name in _TYPES},
        **_found_columns(block, findings),
        "level": DictionaryColumn(records.level.astype(np.int32) + 1, [None, *LEVELS]),
        "logger": records.logger,
        "stream": DictionaryColumn(ones, [None, stream]),
        "source_id": DictionaryColumn(ones, [None, source_id]),
    }
    for name, column in repeating.items():
        columns[name] = column.as_strings() if _TYPES[name] == DICTIONARY_STRINGS else column.as_integers()
    return pa.Table.from_arrays([columns[name] for name in _TYPES], schema=SCHEMA)


def without_runs(events: pa.Table, run_ids: Collection[str]) -> pa.Table:
    """Returns the events of all other runs."""
    is_among = pc.is_in(events["run_id"], pa.array(list(run_ids), pa.string())).to_numpy()
    return select_rows(events, (~is_among).nonzero()[0])


def _found_columns(block: RecordBlock, findings: RuleFindings) -> dict[str, DictionaryColumn]:
    """Returns the columns that come from the contexts and the tags."""
    contexts, rows, count = findings.contexts, findings.tagged_rows.indices, len(block.records)
    lengths = np.diff([*(context.row for context in contexts), count])
    tags = _tag_columns(findings.tagged)
    # A line about one process has that binary, and that pid or none, whichever of its binary's processes are running.
    about_process = tags["binary"].is_valid.nonzero()[0]
    names = block.records.logger.coalesce(block.fields["tf_provider_addr"])
    names = names.overwritten(rows[about_process], tags["binary"].take(about_process))
    origins = _origin_columns(names, contexts, lengths)
    calls = _calls_sent(block.records, findings.call_sent).coalesce(tags["rpc"].scatter(rows, count))
    return {
        **origins,
        "pid": origins["pid"].overwritten(rows[about_process], tags["pid"].take(about_process)),
        "resource": tags["resource"].scatter(rows, count),
        "error_class": tags["error_class"].scatter(rows, count),
        "rpc": block.fields["rpc"].coalesce(calls),
        "run_id": DictionaryColumn.of([context.run_id for context in contexts]).repeat(lengths),
        "phase": DictionaryColumn.of([context.phase for context in contexts]).repeat(lengths),
    }


def _tag_columns(tagged: list[Record]) -> dict[str, DictionaryColumn]:
    return _unzipped(DictionaryColumn.of(list(map(attrgetter(*_TAGS), tagged))), _TAGS)


def _origin_columns(
    names: DictionaryColumn, contexts: Sequence[EventContext], lengths: Ints
) -> dict[str, DictionaryColumn]:
    """Identifies each row's name in its context. Each distinct pair of the two is looked up once."""
    name_count = len(names.values)
    pairs = (np.arange(len(contexts)) * name_count).repeat(lengths) + names.indices
    encoded = to_arrow(pairs, pa.int64()).dictionary_encode()
    distinct_pairs = (divmod(pair, name_count) for pair in encoded.dictionary.to_pylist())
    origins = [contexts[context].identify(names.values[name] or "") for context, name in distinct_pairs]
    indices = encoded.indices.to_numpy().astype(np.int64)
    columns = _unzipped(DictionaryColumn.of(origins), _ORIGIN_COLUMNS)
    return {name: column.take(indices) for name, column in columns.items()}


def _unzipped(tuples: DictionaryColumn, names: Sequence[str]) -> dict[str, DictionaryColumn]:
    """Splits a column of tuples into a column for each of their items."""
    nulls = (None,) * len(names)
    by_item = zip(nulls, *tuples.values[1:], strict=True)
    return {name: DictionaryColumn.of(values).take(tuples.indices) for name, values in zip(names, by_item, strict=True)}


def _calls_sent(records: RecordColumns, call_sent: re.Pattern[str]) -> DictionaryColumn:
    may_match = has_prefix(records.first_words, call_sent.pattern[:8].encode())
    rows = (may_match & ~records.console & ~records.logger.is_valid).nonzero()[0]
    messages, indices = records.text.distinct(records.starts[rows], records.ends[rows])
    calls = DictionaryColumn.of([match and match[1] for match in map(call_sent.match, messages.to_pylist())])
    return calls.take(indices).scatter(rows, len(records))
