"""The sources that go into the store with one commit."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tflogs.store.catalog import StoredSource
from tflogs.store.commits import Change, Head, OvertakenError
from tflogs.store.writer import TableWriter, day_name, day_numbers, day_of
from tflogs.tables import EVENTS, SOURCES, TABLES, Row


class Batch:
    def __init__(self, scratch: Path) -> None:
        self._writers = {name: TableWriter(table, scratch) for name, table in TABLES.items()}
        self._raw: dict[str, Path] = {}
        self._replaced: list[StoredSource] = []
        self._days: set[int] = set()

    def add_rows(self, events: list[pa.Table], rows: Mapping[str, list[Row]]) -> None:
        """Rows of the source that `end_source` names next."""
        for part in events:
            self._days.update(pc.unique(pa.array(day_numbers(part))).to_pylist())
            self._writers[EVENTS.name].add(part)
        for name, table_rows in rows.items():
            self._days.update(day_of(row["seen_at"]) for row in table_rows)
            self._writers[name].add_rows(table_rows)

    def end_source(self, source: StoredSource, raw: Path, replaces: list[StoredSource]) -> None:
        days = sorted(map(day_name, self._days | {day_of(source.seen_at)}))
        self._days = set()
        self._writers[SOURCES.name].add_rows([source._replace(days=days)._asdict()])
        self._raw[source.raw] = raw
        self._replaced += replaces

    def commit(self, head: Head) -> None:
        """If this is overtaken, the raw files are back where they were, and nothing else is left."""
        folder = head.folder
        source_ids = [source.source_id for source in self._replaced]
        days = {day for source in self._replaced for day in source.days}
        changes: dict[str, Change] = {}
        for name, writer in self._writers.items():
            removed = writer.add_all_but(source_ids, head, days) if source_ids else []
            change = Change(writer.publish(folder), removed)
            if change.add or change.remove:
                changes[name] = change
        for name, path in self._raw.items():
            folder.publish(path, name)
        try:
            head.commit(changes)
        except OvertakenError:
            for name, path in self._raw.items():
                folder.withdraw(name, path)
            for name, change in changes.items():
                for file in change.add:
                    (folder.root / name / file.path).unlink()
            raise

    def discard(self) -> None:
        for writer in self._writers.values():
            with suppress(OSError):  # a full disk must not hide the failure that led here
                writer.close()


def new_raw_name(received_at: int) -> str:
    return f"raw/{day_name(day_of(received_at))}/{uuid.uuid4().hex}.log.zst"
