"""Builds the events of a batch of records, by filling forward what the rules found at the marker records."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.enrich.buffers import NONE, Ints, flags, scatter
from tflogs.enrich.fields import extract_fields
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


def build_events(
    records: pa.RecordBatch, scenes: list[Scene], marked: dict[int, Record], source_id: str, stream: str
) -> pa.Table:
    count = len(records)
    scene_of_row = np.repeat(np.arange(len(scenes)), np.diff([*(scene.row for scene in scenes), count]))
    picks = pa.array(scene_of_row)
    time, level = records["time"].to_numpy(), records["level"].to_numpy()
    fields = extract_fields(records["message"], np.flatnonzero(~flags(records["console"])))
    columns = {
        **fields,
        **{name: records[name] for name in ("seq", "line", "logger", "message", "truncated")},
        **_speaker_columns(records["logger"], fields["tf_provider_addr"], scenes, scene_of_row, marked),
        "run_id": pa.array([scene.run_id for scene in scenes], pa.string()).take(picks),
        "phase": pa.array([scene.phase for scene in scenes], pa.string()).take(picks),
        "time": pa.array(time, TIME.arrow, mask=time == NONE),
        "seen_at": records["seen_at"].cast(TIME.arrow),
        "level": pa.array(LEVELS).take(pa.array(level, mask=level < 0)),
        "resource": _tags(marked, "resource", pa.string(), count),
        "error_class": _tags(marked, "error_class", pa.string(), count),
        "rpc": pc.coalesce(fields["rpc"], _tags(marked, "rpc", pa.string(), count)),
        "stream": pa.repeat(stream, count),
        "source_id": pa.repeat(source_id, count),
    }
    return pa.Table.from_arrays([columns[name] for name in EVENTS.schema.names], schema=EVENTS.schema)


def _tags(marked: dict[int, Record], name: str, arrow_type: pa.DataType, count: int) -> pa.Array:
    tags = {row: value for row, record in marked.items() if (value := getattr(record, name)) is not None}
    return scatter(pa.array(tags.values(), arrow_type, size=len(tags)), np.fromiter(tags, np.int64, len(tags)), count)


def _speaker_columns(
    loggers: pa.Array, addresses: pa.Array, scenes: list[Scene], scene_of_row: Ints, marked: dict[int, Record]
) -> dict[str, pa.Array]:
    """Looks each distinct pair of scene and name up once."""
    count = len(loggers)
    binaries = _tags(marked, "binary", pa.string(), count)
    encoded = pc.coalesce(binaries, loggers, addresses).dictionary_encode()
    names = [*encoded.dictionary.to_pylist(), ""]
    codes = encoded.indices.fill_null(len(names) - 1).to_numpy()
    pairs = pa.array(scene_of_row * len(names) + codes).dictionary_encode()
    speakers = [
        _speaker(scenes[pair // len(names)].speakers, names[pair % len(names)]) for pair in pairs.dictionary.to_pylist()
    ]
    providers = [speaker and speaker.provider for speaker in speakers]

    def column(values: list[Any], arrow_type: pa.DataType) -> pa.Array:
        return pa.array(values, arrow_type).take(pairs.indices)

    # A line about one process has that pid or none, whichever processes of its binary are running.
    pids = column([speaker and speaker.pid for speaker in speakers], pa.int64())
    return {
        "provider": column([provider and provider.name for provider in providers], pa.string()),
        "provider_version": column([provider and provider.version for provider in providers], pa.string()),
        "pid": pc.if_else(binaries.is_valid(), _tags(marked, "pid", pa.int64(), count), pids),
    }


def _speaker(speakers: dict[str, Speaker], name: str) -> Speaker | None:
    """`name` is a binary, a logger or a provider's address."""
    if "/" in name:
        return provider_at(speakers, name)
    return speakers.get(binary_in_logger(name) or name) or speakers.get(name)
