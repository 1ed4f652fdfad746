"""Builds the events of a batch of records, by filling forward what the rules found at the marker records."""

from collections.abc import Collection, Mapping
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.enrich.log_rules import CALL_SENT
from tflogs.enrich.plugins import Speaker, find_speaker
from tflogs.parse.arrays.dictionary import CODED_STRINGS, Coded
from tflogs.parse.arrays.selection import select_rows
from tflogs.parse.arrays.text import NONE, Ints, as_arrow, bitmap, has_prefix
from tflogs.parse.columns import Records
from tflogs.parse.headers import LEVELS
from tflogs.parse.record import Record
from tflogs.parse.timeline import Timed
from tflogs.tables import EVENTS, TIME

# The columns of `EVENTS`, held so that no string is copied. Parquet stores them as it does plain strings.
_TYPES = {field.name: CODED_STRINGS if field.type == pa.string() else field.type for field in EVENTS.schema}
_TYPES["message"] = pa.string_view()
SCHEMA = pa.schema(_TYPES)
_TAGS = ("resource", "rpc", "error_class", "binary", "pid")


class Scene(NamedTuple):
    """What holds from one row until the next scene."""

    row: int
    run_id: str
    phase: str | None
    speakers: dict[str, Speaker]


def build_events(
    timed: Timed,
    fields: Mapping[str, Coded],
    scenes: list[Scene],
    rows: Ints,
    marked: list[Record],
    source_id: str,
    stream: str,
) -> pa.Table:
    """`marked` are the records at `rows`, with their tags."""
    records, count = timed.records, len(timed.records)
    lengths = np.diff([*(scene.row for scene in scenes), count])
    tags = _tags(marked)
    # A line about one process has that pid or none, whichever processes of its binary are running.
    own = tags["binary"].is_valid.nonzero()[0]
    named = records.logger.otherwise(fields["tf_provider_addr"])
    coded = {
        **{name: column for name, column in fields.items() if name in _TYPES},
        **{name: tags[name].scatter(rows, count) for name in ("resource", "error_class")},
        **_speaker_columns(named.overwritten(rows[own], tags["binary"].take(own)), scenes, lengths),
        "run_id": Coded.of([scene.run_id for scene in scenes]).repeat(lengths),
        "phase": Coded.of([scene.phase for scene in scenes]).repeat(lengths),
        "level": Coded(records.level.astype(np.int32) + 1, [None, *LEVELS]),
        "logger": records.logger,
        "stream": Coded(ones := np.ones(count, np.int32), [None, stream]),
        "source_id": Coded(ones, [None, source_id]),
    }
    coded["rpc"] = coded["rpc"].otherwise(_calls_sent(records).otherwise(tags["rpc"].scatter(rows, count)))
    coded["pid"] = coded["pid"].overwritten(rows[own], tags["pid"].take(own))
    columns = {
        "seq": as_arrow(np.arange(records.first_seq, records.first_seq + count), pa.int64()),
        "line": as_arrow(records.line, pa.int64()),
        "time": as_arrow(timed.time, TIME.arrow, timed.time != NONE),
        "seen_at": as_arrow(timed.seen_at, TIME.arrow),
        "message": records.text.slices(records.starts, records.ends, records.openings),
        "truncated": pa.Array.from_buffers(pa.bool_(), count, [None, bitmap(records.truncated)]),
    }
    for name, column in coded.items():
        columns[name] = column.as_strings() if _TYPES[name] == CODED_STRINGS else column.as_integers()
    return pa.Table.from_arrays([columns[name] for name in _TYPES], schema=SCHEMA)


def without_runs(events: pa.Table, run_ids: Collection[str]) -> pa.Table:
    is_erased = pc.is_in(events["run_id"], pa.array(run_ids, pa.string())).to_numpy()
    return select_rows(events, (~is_erased).nonzero()[0])


def _tags(marked: list[Record]) -> dict[str, Coded]:
    together = Coded.of(list(map(attrgetter(*_TAGS), marked)))
    apart = zip(*[[None] * len(_TAGS), *together.values[1:]], strict=True)
    return {name: Coded.of(values).take(together.codes) for name, values in zip(_TAGS, apart, strict=True)}


def _calls_sent(records: Records) -> Coded:
    maybe = has_prefix(records.openings, CALL_SENT.pattern[:8].encode())
    rows = (maybe & ~records.console & ~records.logger.is_valid).nonzero()[0]
    messages, picks = records.text.distinct(records.starts[rows], records.ends[rows])
    calls = Coded.of([match and match[1] for match in map(CALL_SENT.match, messages.to_pylist())])
    return calls.take(picks).scatter(rows, len(records))


def _speaker_columns(named: Coded, scenes: list[Scene], lengths: Ints) -> dict[str, Coded]:
    """Looks each distinct pair of scene and name up once."""
    names = [name or "" for name in named.values]
    numbers = (np.arange(len(scenes)) * len(names)).repeat(lengths) + named.codes
    pairs = as_arrow(numbers, pa.int64()).dictionary_encode()
    speakers = [
        find_speaker(scenes[pair // len(names)].speakers, names[pair % len(names)])
        for pair in pairs.dictionary.to_pylist()
    ]
    providers, picks = [speaker and speaker.provider for speaker in speakers], pairs.indices.to_numpy().astype(np.int64)
    return {
        "provider": Coded.of([provider and provider.name for provider in providers]).take(picks),
        "provider_version": Coded.of([provider and provider.version for provider in providers]).take(picks),
        "pid": Coded.of([speaker and speaker.pid for speaker in speakers]).take(picks),
    }
