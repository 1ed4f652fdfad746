"""Gathers some prepared logs into one transaction, and commits it."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from tflogs.load.identity import resolve
from tflogs.load.preparing import PreparedLog
from tflogs.load.resuming import OpenLog
from tflogs.store.catalog import Catalog
from tflogs.store.raw import new_raw_name
from tflogs.store.sources import StoredSource
from tflogs.store.staged_write import StagedWrite
from tflogs.store.transaction import ConflictError
from tflogs.tables import ENRICHED


class MicroBatch:
    def __init__(self, catalog: Catalog, open_logs: dict[str, OpenLog], scratch: Path) -> None:
        """Once it is committed, it puts the parsers of its open logs into `open_logs`."""
        self._catalog, self._store, self._open_logs = catalog, catalog.store, open_logs
        self._number = catalog.number
        self._write = StagedWrite(scratch)
        self._added: list[PreparedLog] = []

    def changes(self, source_id: str) -> bool:
        return source_id in self._write.transaction.sources

    def add(self, prepared: PreparedLog) -> None:
        source, packed = prepared.source, prepared.packed
        self._write.absorb(prepared.write)
        if packed:
            stderr = self._publish(packed.stderr, source) if packed.stderr else None
            source = replace(source, raw=self._publish(packed.raw, source), stderr=stderr)
            if prepared.resolved and prepared.resolved[0].raw == packed.raw:
                prepared.resolved[0].raw = source.raw or ""
        for other in _replaced_by(prepared):
            self._write.clear(other)
            duplicate = other.as_duplicate()
            if source.is_wrapped and not other.shipment:  # it was redacted without the secrets that `tflogs run` knew
                duplicate = duplicate.without_text()
            self._catalog.add(self._write.set_source(duplicate))
        self._catalog.add(source := self._write.set_source(source))
        self._added.append(prepared._replace(source=source))
        for holder in prepared.holders:
            self.add(holder)

    def set_source(self, source: StoredSource) -> None:
        """Changes a source's own row, and none of its other rows."""
        self._write.transaction.keep_provisional(source.source_id, (table.name for table in ENRICHED))
        self._write.set_source(source)

    def commit(self) -> dict[str, StoredSource]:
        """Returns the committed sources, which are none if another writer got in the way."""
        transaction = self._write.publish(self._store)
        try:
            if transaction.sources:
                transaction.commit(self._catalog, self._still_holds)
        except ConflictError:
            return {}
        for prepared in self._added:
            if prepared.open_log:
                source = transaction.sources[prepared.source.source_id]
                self._open_logs[source.source_id] = prepared.open_log._replace(source=source)
        return transaction.sources

    def discard(self) -> None:
        self._write.discard()

    def _still_holds(self) -> bool:
        """Tells whether each log would be resolved as it was, after what other writers have committed meanwhile."""
        if self._catalog.number == self._number:
            return True
        for prepared in self._added:
            if prepared.resolved and resolve(prepared.resolved[0], self._catalog) != prepared.resolved[1]:
                return False
            for source in (*(other.as_duplicate() for other in _replaced_by(prepared)), prepared.source):
                self._catalog.add(source)
        return True

    def _publish(self, text: Path, source: StoredSource) -> str:
        self._store.publish(text, name := new_raw_name(source.seen_at))
        self._write.transaction.staged.add(name)
        return name


def _replaced_by(prepared: PreparedLog) -> Iterable[StoredSource]:
    return prepared.resolved[1].replaces if prepared.resolved else ()
