"""Finds out what a cluster lacks, and sends it: later batches, a lost index, or a whole new build.

An indexer that stalls can lose its lease, and its last writes may then arrive after the next holder has deleted those
documents. So it remembers the sources that it has in flight, and after a takeover sends them again from the start.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack

import msgspec
import xxhash
from deltalake.exceptions import DeltaError
from opensearchpy import OpenSearch

from tflogs.errors import TflogsError, UsageError
from tflogs.search import advisories
from tflogs.search.builds import BASE_PARTS, STATE, Build, IndexPart, find_builds, live_build, part_of, pattern
from tflogs.search.bulk import IndexStats
from tflogs.search.client import ClusterUnavailableError, connected, whole
from tflogs.search.cursor import Claimant, Cursor, Lease, create_cursor, is_abandoned, read_cursor
from tflogs.search.mappings import INDEXED, mapping
from tflogs.search.reading import IndexedSource, SourceReader
from tflogs.search.restores import create_parts, note_restored
from tflogs.search.retention import apply_retention, before_day
from tflogs.search.sending import DocumentSender
from tflogs.search.settings import LEVELS, Cluster
from tflogs.store.delta import DeltaStore, UnreadableLogError
from tflogs.store.horizon import events_from
from tflogs.tables import CRASHES, ERRORS, EVENTS, PLUGINS, PROVIDER_RUNS, RUNS, TABLES

logger = logging.getLogger(__name__)

# The most that an interruption has to repeat, unless one source is larger.
SOURCES_AT_ONCE, EVENTS_AT_ONCE = 1000, 200_000
SECONDS_FOR_LAST_SEARCHES = 30.0  # as long as Dashboards waits for one
_MAPPINGS = xxhash.xxh3_64_hexdigest(msgspec.json.encode(list(map(mapping, INDEXED))))
_WITH_NAMESPACES = {IndexPart(PROVIDER_RUNS.name), IndexPart(CRASHES.name)}
# These are sent again when a later release adds fields. Events and spans are too many, and wait for a rebuild.
_SMALL_PARTS = {IndexPart(table.name) for table in (RUNS, PROVIDER_RUNS, CRASHES, ERRORS, PLUGINS)}


class StoppedError(ClusterUnavailableError):
    """The caller asked the indexer to stop."""


class Indexer:
    """Copies one store into one cluster. After any failure, the next call goes on from what the cluster has."""

    def __init__(
        self, store: DeltaStore, cluster: Cluster, stop: threading.Event | None = None, assess_every: float = 0
    ) -> None:
        """Advisories are computed from all runs, so that is done at most once in `assess_every` seconds."""
        self._store, self._assess_every, self._assess_at = store, assess_every, time.monotonic()
        self.stats = IndexStats()
        self.indexed_batch = 0  # as the live build last showed it
        self._cluster, self._stop = cluster, stop or threading.Event()
        self._reader, self._claimant = SourceReader(store), Claimant()
        self._store_id = self._reader.store_id()
        self._has_checked_history = False
        # For each build: the sources in flight, and the cursor's count of takeovers when they were begun.
        self._in_flight: dict[int, tuple[set[str], int]] = {}

    def batches_behind(self, *, refresh: bool) -> int:
        """Counts the batches that the live build lacks. Without `refresh`, the store is taken as it was last read."""
        if refresh:
            self._reader.advance()
        return max(self._reader.batch - self.indexed_batch, 0)

    def catch_up(self, *, rebuild: bool = False) -> None:
        """Brings the cluster in sync with the store. With `rebuild`, it fills new indices and then switches to them."""
        with connected(self._cluster) as client:
            builds = find_builds(client, self._cluster.prefix)
            live = live_build(builds)
            cursor = read_cursor(live) if live else None
            self.indexed_batch = cursor.batch if cursor else 0
            if rebuild or not live or not cursor:
                if not rebuild and any(build.is_read for build in builds):
                    self._check_nothing_would_go(client)
                self._replace(client, builds, cursor)
                self._delete_replaced(find_builds(client, self._cluster.prefix))
                return
            self._reader.advance()
            self._check(cursor)
            if live.lacks_aliases:
                live.publish()
            is_whole = cursor.parts | BASE_PARTS <= live.aliases.keys() and not cursor.refill
            is_current = cursor.batch >= self._reader.batch and cursor.mappings == _MAPPINGS
            has_work = not (is_whole and is_current) or self._must_assess(cursor) or live.number in self._in_flight
            if has_work or cursor.identities != live.identities():
                with self._claimant.lease(live) as lease:
                    self._advance(lease)
            self._delete_replaced(builds)
            self._delete_outdated([build for build in builds if build.number > live.number], cursor)

    def _check_nothing_would_go(self, client: OpenSearch) -> None:
        """Raises if a new build would lack events that the store has pruned and the cluster has kept."""
        day, events = events_from(self._store), pattern(self._cluster.prefix, EVENTS.name)
        if day and whole(client.count(index=events, body={"query": before_day(day)}))["count"]:
            raise TflogsError(
                f"{self._cluster.url}: the indices have lost their cursor, and hold events that the store has pruned. "
                "Restore the cluster, or give those events up with `tflogs index --rebuild`"
            )

    def _delete_outdated(self, unfinished: list[Build], live: Cursor) -> None:
        """Deletes what a killed rebuild has left, once it may hold text that has been erased, masked or pruned."""
        for build in unfinished:
            cursor = read_cursor(build)
            is_outdated = (
                not cursor
                or (cursor.events_from, cursor.events_since) != (events_from(self._store), live.events_since)
                or any(source.generation > 1 for source in self._reader.sources(after=cursor.first_batch))
            )
            if is_outdated and is_abandoned(build, self._stop.wait):
                build.reload()
                if not build.is_read:  # else its rebuild has ended meanwhile
                    build.delete_all()

    def _delete_replaced(self, builds: list[Build]) -> None:
        """Deletes the builds before the live one, after the searches under way have had time to end."""
        live = live_build(builds)
        replaced = [build for build in builds if live and build.number < live.number]
        if replaced and not self._stop.wait(SECONDS_FOR_LAST_SEARCHES):
            for build in replaced:
                build.delete_all()

    def _check(self, cursor: Cursor) -> None:
        """Raises if the cursor does not belong to this store, or to these settings."""
        if not self._has_checked_history or cursor.store != self._store_id or cursor.batch > self._reader.batch:
            if problem := mismatch(cursor, self._reader):
                raise TflogsError(
                    f"{self._cluster.url}: {problem}. `tflogs index --rebuild` replaces them; "
                    "another --index-prefix leaves them alone"
                )
            self._has_checked_history = True
        if self._cluster.level not in (None, cursor.level):
            raise UsageError(f"the indices have the level {cursor.level}; `tflogs index --rebuild` can change that")

    def _replace(self, client: OpenSearch, builds: list[Build], old: Cursor | None) -> None:
        """Fills a new build, and makes it the live one."""
        self._reader.advance()
        fresh = Cursor(
            store=self._store_id,
            level=self._cluster.level or (old.level if old else LEVELS[0]),
            events_since=old.events_since if old and old.store == self._store_id else "",
            mappings=_MAPPINGS,
            first_batch=self._reader.batch,
            events_from=events_from(self._store),
        )
        target = self._build_to_fill(client, builds, fresh)
        others, live = [build for build in builds if build is not target], live_build(builds)
        if not any(build.is_read for build in others):  # readers have nothing to lose, and may watch it fill
            target.publish(replacing=others)
        with self._claimant.lease(target) as lease, ExitStack() as stack:
            self._advance(lease)
            if target.is_live:
                return
            if live and old:  # hold the old build still, so that the new one is not behind it
                old = stack.enter_context(self._claimant.lease(live)).cursor
                if old.store == self._store_id and old.events_since > lease.cursor.events_since:
                    apply_retention(lease, old.events_since)
                self._advance(lease)
            target.publish(replacing=others)
            self.indexed_batch = lease.cursor.batch

    def _build_to_fill(self, client: OpenSearch, builds: list[Build], fresh: Cursor) -> Build:
        """Returns the unfinished build that an earlier try or another indexer began, or else a new one."""
        if builds and STATE in (last := builds[-1]).aliases and not last.is_read:
            begun = create_cursor(last, fresh)
            # Events that were pruned since could hold text that a masking has not reached.
            is_alike = (begun.level, begun.events_from) == (fresh.level, fresh.events_from)
            if is_alike and not mismatch(begun, self._reader):
                return last
        build = Build(client, self._cluster.prefix, builds[-1].number + 1 if builds else 1)
        build.create({STATE})
        create_cursor(build, fresh)
        return build

    def _advance(self, lease: Lease) -> None:
        """Brings one build up to the store's latest batch."""
        self._reader.advance()
        while True:
            try:
                return self._send_snapshot(lease)
            except (FileNotFoundError, DeltaError, UnreadableLogError):  # an erasure deletes files at once
                batch = self._reader.batch
                self._reader.advance()
                if self._reader.batch == batch:
                    raise

    def _send_snapshot(self, lease: Lease) -> None:
        note_restored(lease)
        self._prepare(lease)
        sender = DocumentSender(lease, self._reader, self.stats, lambda: self._check_stop(lease))
        self._send_changes(lease, sender)
        if lease.cursor.refill:
            self._refill(lease, sender)
        self._in_flight.pop(lease.build.number, None)
        if self._must_assess(lease.cursor):
            advisories.send_advisories(lease, self._store, self.stats, lambda: self._check_stop(lease))
            self._assess_at = time.monotonic() + self._assess_every

    def _send_changes(self, lease: Lease, sender: DocumentSender) -> None:
        """Sends the sources that changed after the cursor's batch, and moves the cursor."""
        in_flight, takeovers = self._in_flight.get(lease.build.number, (set(), 0))
        distrusted = in_flight if takeovers != lease.cursor.takeovers else set()
        sources = self._reader.sources(after=lease.cursor.batch, also=distrusted)
        if sources:  # noted first, so that a restore is noticed also if only a part is sent
            newest = max(sources, key=lambda source: source.batch)
            arrivals = [lease.cursor.last_arrival, *((source.seen_at, source.source_id) for source in sources)]
            lease.update(witness=(newest.source_id, newest.batch), last_arrival=max(filter(None, arrivals)))
        for partition in _partitions(sources):
            self._note_in_flight(lease, partition, distrusted)
            sender.update(partition, distrusted)
            lease.update()
        lease.update(batch=self._reader.batch)
        if lease.build.is_live:
            self.indexed_batch = self._reader.batch

    def _refill(self, lease: Lease, sender: DocumentSender) -> None:
        """Sends all documents of the indices that the cursor lists under `refill`."""
        parts = lease.cursor.refill
        tables = [TABLES[name] for name in {part.table for part in parts}]
        sources = [
            source
            for source in self._reader.sources(after=0)
            if any(part_of(table, day) in parts for table in tables for day in source.days)
        ]
        for partition in _partitions(sources):
            self._note_in_flight(lease, partition, set())
            sender.refill(partition, parts)
            lease.update()
        sender.remove_stale(parts)
        lease.update(refill=frozenset())

    def _must_assess(self, cursor: Cursor) -> bool:
        if cursor.assessed_batch is None:
            return True
        return cursor.assessed_batch < self._reader.batch and time.monotonic() >= self._assess_at

    def _note_in_flight(self, lease: Lease, partition: list[IndexedSource], distrusted: set[str]) -> None:
        """Remembers the sources that are about to be written, in case the lease is lost meanwhile."""
        # No cursor has -1 takeovers, so distrusted sources stay so until all is sent.
        takeovers = -1 if distrusted else lease.cursor.takeovers
        self._in_flight[lease.build.number] = distrusted | {source.source_id for source in partition}, takeovers

    def _prepare(self, lease: Lease) -> None:
        """Creates the missing indices, extends old mappings, and notes in the cursor what must be sent again.

        The note comes first, since an index that was made again and is still empty looks like any other.
        """
        build, cursor, namespaces = lease.build, lease.cursor, self._reader.namespaces()
        if lost := cursor.parts - build.aliases.keys():
            logger.warning("refilling %s, which the cluster has lost", ", ".join(sorted(map(build.index, lost))))
        renamed = cursor.parts & _WITH_NAMESPACES if namespaces != cursor.namespaces else frozenset()
        is_upgraded = cursor.mappings != _MAPPINGS
        outdated = cursor.parts & _SMALL_PARTS if is_upgraded else frozenset()
        if lost or is_upgraded or namespaces != cursor.namespaces:
            lease.update(
                refill=(cursor.refill | lost | renamed | outdated) - {advisories.PART},
                namespaces=namespaces,
                assessed_batch=None if is_upgraded or advisories.PART in lost else cursor.assessed_batch,
            )
        create_parts(lease, set(cursor.parts | BASE_PARTS))
        if is_upgraded:
            build.extend_mappings()
        if is_upgraded or not cursor.parts >= BASE_PARTS:
            lease.update(parts=cursor.parts | BASE_PARTS, mappings=_MAPPINGS)

    def _check_stop(self, lease: Lease) -> None:
        """Raises if the lease is lost, or if the caller has asked the indexer to stop."""
        lease.check()
        if self._stop.is_set():
            raise StoppedError("stopped")


def mismatch(cursor: Cursor, reader: SourceReader) -> str | None:
    """Returns why the cursor cannot be followed in this store, or None if it can.

    The reader must have advanced since the cursor was read.
    """
    if cursor.store != reader.store_id():
        return "the indices were filled from another store"
    if cursor.batch > reader.batch or not _has_named_sources(cursor, reader):
        return "the indices hold batches that this store lacks, as after a restore from a backup"
    return None


def _has_named_sources(cursor: Cursor, reader: SourceReader) -> bool:
    """Tells whether the store has the cursor's witness and its last arrival, as the cursor remembers them."""
    witness, batch = cursor.witness or (None, 0)
    seen_at, arrival = cursor.last_arrival or (None, None)
    found = reader.sources(after=reader.batch, also=list(filter(None, (witness, arrival))))
    has_witness = any(one.source_id == witness and one.batch >= batch for one in found)
    # It must not have arrived anew, but it may have taken the time of an earlier part of its log.
    has_arrival = any(one.source_id == arrival and seen_at and one.seen_at <= seen_at for one in found)
    return (has_witness or not witness) and (has_arrival or not arrival)


def _partitions(sources: list[IndexedSource]) -> Iterator[list[IndexedSource]]:
    """Splits the sources into groups that are each sent, and receipted, together."""
    partition: list[IndexedSource] = []
    events = 0
    for source in sources:
        partition.append(source)
        events += source.events
        if len(partition) >= SOURCES_AT_ONCE or events >= EVENTS_AT_ONCE:
            yield partition
            partition, events = [], 0
    if partition:
        yield partition
