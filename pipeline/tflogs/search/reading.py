"""Reads the rows of a few sources out of a large store. Files never change, so what each one holds is remembered."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from tflogs.store.commits import Snapshot
from tflogs.store.folder import DataFile, Folder
from tflogs.tables import EVENTS, PROVIDER_RUNS, RUNS, SOURCES, Table

_REMEMBERED_FILES = 20_000


class Source(NamedTuple):
    """The columns of `sources` that tell what has changed."""

    source_id: str
    batch: int
    generation: int
    events: int
    days: list[str]


def namespace_of(provider_source: str | None) -> str | None:
    return [*(provider_source or "").split("/"), ""][1] or None


class Reader:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._last_batch = lru_cache(_REMEMBERED_FILES)(self._read_last_batch)
        self._providers = lru_cache(_REMEMBERED_FILES)(self._read_providers)
        self._contents = lru_cache(_REMEMBERED_FILES)(self._read_contents)
        self.advance()

    def advance(self) -> None:
        """Move on to the store's latest batch."""
        self._snapshot = Snapshot(self._folder)
        self._files = lru_cache(self._snapshot.files)
        self.batch = self._snapshot.number

    def store_id(self) -> str:
        """It stays when a store is moved or restored."""
        return str(self._folder.delta(RUNS.name).metadata().id)

    def sources(self, after: int, also: Collection[str] = ()) -> list[Source]:
        """Those that a later batch changed, and those named; the ones that share files are next to each other."""
        wanted = (pc.field("batch") > after) | pc.field("source_id").isin(pa.array(also, pa.string()))
        found = [
            Source(**row)
            for file in self._files(SOURCES)
            if also or self._last_batch(file) > after
            for row in self._columns(SOURCES, file, *Source._fields).filter(wanted).to_pylist()
        ]
        return sorted(found, key=lambda source: (source.days, source.batch))

    def namespaces(self) -> dict[str, str]:
        """For each provider with rows that show no namespace, the only one that its other rows show."""
        known = defaultdict(set)
        for provider, namespace in set().union(*map(self._providers, self._files(PROVIDER_RUNS))):
            known[provider].add(namespace)
        return {name: min(filter(None, found)) for name, found in known.items() if None in found and len(found) == 2}

    def rows(
        self, table: Table, first_seqs: Mapping[str, int], is_wanted: Callable[[str], bool]
    ) -> Iterator[tuple[str, pa.Table]]:
        """The rows of those sources on the wanted days, with their day. Events start at each source's `seq`."""
        ids, firsts = pa.array(first_seqs.keys(), pa.string()), pa.array(first_seqs.values(), pa.int64())

        def chosen(rows: pa.Table) -> pa.Table:
            first = firsts.take(pc.index_in(rows["source_id"], ids))
            return rows.filter(pc.greater_equal(rows["seq"], first) if table is EVENTS else first.is_valid())

        for file in (file for file in self._files(table) if is_wanted(file.day)):
            if groups := sorted(set(chosen(self._contents(table, file))["group"].to_pylist())):
                with self._folder.parquet(table, file) as parquet:
                    for group in groups:
                        yield file.day, chosen(parquet.read_row_group(group, use_threads=False))

    def _columns(self, table: Table, file: DataFile, *names: str) -> pa.Table:
        with self._folder.parquet(table, file) as parquet:
            return parquet.read(names, use_threads=False)

    def _read_last_batch(self, file: DataFile) -> int:
        return pc.max(self._columns(SOURCES, file, "batch")["batch"]).as_py() or 0

    def _read_providers(self, file: DataFile) -> set[tuple[str, str | None]]:
        rows = self._columns(PROVIDER_RUNS, file, "provider", "provider_source")
        pairs = set(zip(*rows.to_pydict().values(), strict=True))
        return {(provider, namespace_of(address)) for provider, address in pairs}

    def _read_contents(self, table: Table, file: DataFile) -> pa.Table:
        """The sources in each row group; for events, with their last `seq` there."""
        names, parts = ["source_id", "seq"] if table is EVENTS else ["source_id"], []
        with self._folder.parquet(table, file) as parquet:
            for group in range(parquet.num_row_groups):
                rows = parquet.read_row_group(group, names, use_threads=False).group_by("source_id", use_threads=False)
                found = rows.aggregate([(name, "max") for name in names[1:]]).rename_columns(names)
                parts.append(found.append_column("group", pa.repeat(group, len(found))))
        return pa.concat_tables(parts)
