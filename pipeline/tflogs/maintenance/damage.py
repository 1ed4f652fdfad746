"""Finds the files of a store that are lost, or cannot be read."""

from collections import deque
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tflogs.errors import DamagedFileError
from tflogs.store.commits import Snapshot
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.raw import UNREADABLE, read_raw
from tflogs.store.rows import read_sources
from tflogs.store.sources import StoredSource
from tflogs.tables import SOURCES, TABLES, Table


def damaged_files(store: DeltaStore) -> Iterator[tuple[Table, DataFile, str]]:
    """Yields each file of a table that does not give its rows, with what is wrong with it."""
    for table in TABLES.values():
        damaged = {file: problem for file in Snapshot(store).files(table) if (problem := _damage(store, table, file))}
        for file in Snapshot(store).files(table) if damaged else ():  # an erasure may have taken one out meanwhile
            if file in damaged:
                yield table, file, damaged[file]


def _damage(store: DeltaStore, table: Table, file: DataFile) -> str | None:
    try:  # whole and first, since pyarrow reports a bad page and a failed request alike
        content = store.read(name := f"{table.name}/{file.path}")
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        raise OSError(f"{store.location}/{name} cannot be read: {error}") from error
    try:
        parquet = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        rows = sum(len(parquet.read_row_group(index)) for index in range(parquet.num_row_groups))
    except (pa.ArrowInvalid, OSError) as error:
        return f"is damaged ({error})"
    return None if rows == file.rows else f"has {rows} rows, not {file.rows}"


def is_raw_text_lost(store: DeltaStore, source: StoredSource) -> bool:
    """Tells whether a file with a log's raw text is missing or damaged."""
    try:
        for name in source.text_files:
            deque(read_raw(store, name), maxlen=0)
    except UNREADABLE:
        return True
    return False


def damaged_open_logs(store: DeltaStore, inbox: Inbox) -> list[tuple[StoredSource, str]]:
    """Returns the logs that are still arriving and have lost committed text, each with what is wrong."""
    sources = _arriving_logs(store)
    inbox.refresh()
    damaged = [(source, loss) for source in sources if (loss := _lost_text(store, inbox, source))]
    # A server deletes the chunks of a log that it has packed meanwhile.
    packed = {source.source_id: _packed_part(source) for source in _arriving_logs(store)} if damaged else {}
    return [(source, loss) for source, loss in damaged if packed.get(source.source_id) == _packed_part(source)]


def _arriving_logs(store: DeltaStore) -> list[StoredSource]:
    sources = read_sources(store, Snapshot(store).files(SOURCES), pc.field("state").isin(["open", "duplicate"]))
    return [source for source in sources if source.state == "open" or source.has_unpacked_chunks]


def _packed_part(source: StoredSource) -> tuple[int, list[str]]:
    return source.shipment.packed_chunks if source.shipment else 0, source.text_files


def _lost_text(store: DeltaStore, inbox: Inbox, source: StoredSource) -> str | None:
    numbers = range(source.shipment.packed_chunks, source.shipment.chunks) if source.shipment else range(0)
    try:
        deque(inbox.read_committed(source.source_id, numbers), maxlen=0)
    except (DamagedFileError, FileNotFoundError) as error:
        return str(error).removeprefix(f"{store.location}: ")
    return f"{' or '.join(source.text_files)} is missing or damaged" if is_raw_text_lost(store, source) else None
