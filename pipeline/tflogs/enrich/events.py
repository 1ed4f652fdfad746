"""Builds the events of a batch of records, by filling forward what the rules found at the marker records."""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.enrich.buffers import NONE, Ints, as_arrow, flags, pick_at, scatter
from tflogs.enrich.fields import FIELDS, FieldReader
from tflogs.enrich.headers import LEVELS
from tflogs.enrich.plugins import Speaker, provider_at
from tflogs.enrich.record import Record, binary_in_logger
from tflogs.tables import EVENTS, TIME


class Scene(NamedTuple):
    """What holds from one row until the next scene."""

    row: int
    run_id: str
    phase: str | None
    speakers: dict[str, Speaker]


_LEVELS = pa.array(LEVELS)
_TAGS = ("resource", "rpc", "error_class", "binary")


def build_events(
    records: pa.RecordBatch,
    fields: FieldReader,
    scenes: list[Scene],
    marked: dict[int, Record],
    source_id: str,
    stream: str,
) -> pa.Table:
    count = len(records)
    scene_of_row = np.repeat(np.arange(len(scenes)), np.diff([*(scene.row for scene in scenes), count]))
    picks = as_arrow(scene_of_row)
    time, level = records["time"].to_numpy(), records["level"].to_numpy()
    is_record = ~flags(records["console"])
    tags = _tags(marked, count)
    addresses = fields.column("tf_provider_addr", is_record & flags(records["logger"].is_null()))
    columns = {
        **tags,
        **{name: fields.column(name, is_record) for name in FIELDS if name in EVENTS.schema.names},
        **{name: records[name] for name in ("seq", "line", "logger", "message", "truncated")},
        **_speaker_columns(_first_of(tags["binary"], records["logger"], addresses), scenes, scene_of_row),
        "run_id": pa.array([scene.run_id for scene in scenes], pa.string()).take(picks),
        "phase": pa.array([scene.phase for scene in scenes], pa.string()).take(picks),
        "time": as_arrow(time, time != NONE, TIME.arrow),
        "seen_at": records["seen_at"].view(TIME.arrow),
        "level": _LEVELS.take(as_arrow(level, level >= 0)),
        "stream": pa.repeat(pa.scalar(stream, pa.string()), count),
        "source_id": pa.repeat(pa.scalar(source_id, pa.string()), count),
    }
    columns["rpc"] = _first_of(columns["rpc"], tags["rpc"])
    # A line about one process has that pid or none, whichever processes of its binary are running.
    columns["pid"] = pc.if_else(tags["binary"].is_valid(), tags["pid"], columns["pid"])
    return pa.Table.from_arrays([columns[name] for name in EVENTS.schema.names], schema=EVENTS.schema)


def _tags(marked: dict[int, Record], count: int) -> dict[str, pa.Array]:
    rows = np.fromiter(marked, np.int64, len(marked))

    def values(name: str, arrow_type: pa.DataType) -> pa.Array:
        return pa.array(list(map(attrgetter(name), marked.values())), arrow_type)

    tags = {name: scatter(values(name, pa.string()), rows, count) for name in _TAGS}
    return tags | {"pid": pick_at(values("pid", pa.int64()), np.arange(len(rows)), rows, count)}


def _first_of(*columns: pa.Array) -> pa.Array:
    filled = [column for column in columns if column.null_count < len(column)] or [columns[0]]
    return pc.coalesce(*filled) if len(filled) > 1 else filled[0]


def _speaker_columns(named: pa.Array, scenes: list[Scene], scene_of_row: Ints) -> dict[str, pa.Array]:
    """Looks each distinct pair of scene and name up once."""
    encoded = named.dictionary_encode(null_encoding="encode")
    names = [name or "" for name in encoded.dictionary.to_pylist()]
    pairs = as_arrow(scene_of_row * len(names) + encoded.indices.to_numpy()).dictionary_encode()
    speakers = [
        _speaker(scenes[pair // len(names)].speakers, names[pair % len(names)]) for pair in pairs.dictionary.to_pylist()
    ]
    providers = [speaker and speaker.provider for speaker in speakers]

    def column(values: list[Any], arrow_type: pa.DataType) -> pa.Array:
        return pa.array(values, arrow_type).take(pairs.indices)

    return {
        "provider": column([provider and provider.name for provider in providers], pa.string()),
        "provider_version": column([provider and provider.version for provider in providers], pa.string()),
        "pid": column([speaker and speaker.pid for speaker in speakers], pa.int64()),
    }


def _speaker(speakers: dict[str, Speaker], name: str) -> Speaker | None:
    """`name` is a binary, a logger or a provider's address."""
    if "/" in name:
        return provider_at(speakers, name)
    return speakers.get(binary_in_logger(name) or name) or speakers.get(name)
