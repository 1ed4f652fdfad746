"""Decides what a cluster lacks: later batches, a lost index, or a whole new build."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack

import msgspec
import xxhash
from opensearchpy import OpenSearch

from tflogs.errors import TflogsError, UsageError
from tflogs.search import advisories
from tflogs.search.builds import BASE_PARTS, STATE, Build, Part, find_builds, live_build, part_of
from tflogs.search.bulk import Tally
from tflogs.search.client import UnavailableError, connected
from tflogs.search.cursor import Claimant, Cursor, Lease, create_cursor, read_cursor
from tflogs.search.mappings import INDEXED, mapping
from tflogs.search.reading import Reader, Source
from tflogs.search.retention import apply_retention
from tflogs.search.sending import Sender
from tflogs.search.settings import LEVELS, Cluster
from tflogs.store.delta import DeltaStore
from tflogs.tables import CRASHES, ERRORS, PLUGINS, PROVIDER_RUNS, RUNS, TABLES

logger = logging.getLogger(__name__)

# The most that an interruption has to repeat, unless one source is larger.
SOURCES_AT_ONCE, EVENTS_AT_ONCE = 1000, 200_000
SECONDS_FOR_LAST_SEARCHES = 30.0  # as long as Dashboards waits for one
_MAPPINGS = xxhash.xxh3_64_hexdigest(msgspec.json.encode(list(map(mapping, INDEXED))))
_WITH_NAMESPACES = {Part(PROVIDER_RUNS.name), Part(CRASHES.name)}
# These are sent again when a later release adds fields. Events and spans are too many, and wait for a rebuild.
_SMALL_PARTS = {Part(table.name) for table in (RUNS, PROVIDER_RUNS, CRASHES, ERRORS, PLUGINS)}


class StoppedError(UnavailableError):
    """The caller asked the indexer to stop."""


class Indexer:
    """After any failure, the next call goes on from what the cluster has."""

    def __init__(
        self, folder: DeltaStore, cluster: Cluster, stop: threading.Event | None = None, assess_every: float = 0
    ) -> None:
        """Advisories take a look at all runs. They are judged again at most once in `assess_every` seconds."""
        self._folder, self._assess_every, self._assess_at = folder, assess_every, time.monotonic()
        self.tally = Tally()
        self.indexed_batch = 0  # as the live build last showed it
        self._cluster, self._stop = cluster, stop or threading.Event()
        self._reader, self._claimant = Reader(folder), Claimant()
        self._store_id = self._reader.store_id()
        self._has_checked_history = False
        # The sources last in hand, and the count of takeovers then. If that has risen, our writes may have come late.
        self._in_hand: dict[int, tuple[set[str], int]] = {}

    def batches_behind(self, *, refresh: bool) -> int:
        """Counts the batches that the live build lacks. Without `refresh`, the store is taken as it was last read."""
        if refresh:
            self._reader.advance()
        return max(self._reader.batch - self.indexed_batch, 0)

    def catch_up(self, *, rebuild: bool = False) -> None:
        with connected(self._cluster) as client:
            builds = find_builds(client, self._cluster.prefix)
            live = live_build(builds)
            cursor = read_cursor(live) if live else None
            self.indexed_batch = cursor.batch if cursor else 0
            if rebuild or not live or not cursor:
                self._replace(client, builds, cursor)
                self._delete_replaced(find_builds(client, self._cluster.prefix))
                return
            self._reader.advance()
            self._check(cursor)
            if live.lacks_aliases:
                live.publish()
            is_whole = cursor.parts | BASE_PARTS <= live.aliases.keys() and not cursor.refill
            is_current = cursor.batch >= self._reader.batch and cursor.mappings == _MAPPINGS
            if not (is_whole and is_current) or self._must_assess(cursor) or live.number in self._in_hand:
                with self._claimant.lease(live) as lease:
                    self._advance(lease)
            self._delete_replaced(builds)

    def _delete_replaced(self, builds: list[Build]) -> None:
        live = live_build(builds)
        replaced = [build for build in builds if live and build.number < live.number]
        if replaced and not self._stop.wait(SECONDS_FOR_LAST_SEARCHES):
            for build in replaced:
                for part in list(build.aliases):
                    build.delete(part)

    def _check(self, cursor: Cursor) -> None:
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
        self._reader.advance()
        fresh = Cursor(
            store=self._store_id,
            level=self._cluster.level or (old.level if old else LEVELS[0]),
            events_since=old.events_since if old and old.store == self._store_id else "",
            mappings=_MAPPINGS,
        )
        draft = self._draft(client, builds, fresh)
        others, live = [build for build in builds if build is not draft], live_build(builds)
        if not any(build.is_read for build in others):  # readers have nothing to lose, and may watch it fill
            draft.publish(replacing=others)
        with self._claimant.lease(draft) as lease, ExitStack() as stack:
            self._advance(lease)
            if draft.is_live:
                return
            if live and old:  # hold the old build still, so that the new one is not behind it
                old = stack.enter_context(self._claimant.lease(live)).cursor
                if old.store == self._store_id and old.events_since > lease.cursor.events_since:
                    apply_retention(lease, old.events_since)
                self._advance(lease)
            draft.publish(replacing=others)
            self.indexed_batch = lease.cursor.batch

    def _draft(self, client: OpenSearch, builds: list[Build], fresh: Cursor) -> Build:
        """The unfinished build that an earlier try or another indexer began, else a new one."""
        if builds and STATE in (last := builds[-1]).aliases and not last.is_read:
            begun = create_cursor(last, fresh)
            if begun.level == fresh.level and not mismatch(begun, self._reader):
                return last
        draft = Build(client, self._cluster.prefix, builds[-1].number + 1 if builds else 1)
        draft.create({STATE})
        create_cursor(draft, fresh)
        return draft

    def _advance(self, lease: Lease) -> None:
        self._reader.advance()
        build, reader = lease.build, self._reader
        self._prepare(lease)
        in_hand, takeovers = self._in_hand.get(build.number, (set(), 0))
        doubted = in_hand if takeovers != lease.cursor.takeovers else set()
        sender = Sender(lease, reader, self.tally, lambda: self._carry_on(lease))
        sources = reader.sources(after=lease.cursor.batch, also=doubted)
        for share in _shares(sources):
            self._take_in_hand(lease, share, doubted)
            sender.update(share, doubted)
            lease.update()
        newest = max(sources, key=lambda source: source.batch, default=None)
        lease.update(batch=reader.batch, witness=(newest.source_id, newest.batch) if newest else lease.cursor.witness)
        if build.is_live:
            self.indexed_batch = reader.batch
        if parts := lease.cursor.refill:
            tables = [TABLES[name] for name in {part.table for part in parts}]
            sources = reader.sources(after=0)
            touched = [one for one in sources if any(part_of(t, day) in parts for t in tables for day in one.days)]
            for share in _shares(touched):
                self._take_in_hand(lease, share, set())
                sender.refill(share, parts)
                lease.update()
            build.refresh()
            lease.update(refill=frozenset())
        self._in_hand.pop(build.number, None)
        if self._must_assess(lease.cursor):
            advisories.send_advisories(lease, self._folder, self.tally, lambda: self._carry_on(lease))
            self._assess_at = time.monotonic() + self._assess_every

    def _must_assess(self, cursor: Cursor) -> bool:
        if cursor.assessed_batch is None:
            return True
        return cursor.assessed_batch < self._reader.batch and time.monotonic() >= self._assess_at

    def _take_in_hand(self, lease: Lease, share: list[Source], doubted: set[str]) -> None:
        takeovers = -1 if doubted else lease.cursor.takeovers  # a doubt stays until all is sent
        self._in_hand[lease.build.number] = doubted | {source.source_id for source in share}, takeovers

    def _prepare(self, lease: Lease) -> None:
        """A lost index is noted in the cursor before it is made again: an empty one looks like any other."""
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
        build.create(set(cursor.parts | BASE_PARTS))
        if is_upgraded:
            build.extend_mappings()
        if is_upgraded or not cursor.parts >= BASE_PARTS:
            lease.update(parts=cursor.parts | BASE_PARTS, mappings=_MAPPINGS)

    def _carry_on(self, lease: Lease) -> None:
        lease.check()
        if self._stop.is_set():
            raise StoppedError("stopped")


def mismatch(cursor: Cursor, reader: Reader) -> str | None:
    """Why the cursor cannot be followed in this store. The reader must have advanced since the cursor was read."""
    if cursor.store != reader.store_id():
        return "the indices were filled from another store"
    source_id, batch = cursor.witness or ("", 0)
    witnesses = reader.sources(after=reader.batch, also=[source_id])
    if cursor.batch > reader.batch or max((source.batch for source in witnesses), default=0) < batch:
        return "the indices hold batches that this store lacks, as after a restore from a backup"
    return None


def _shares(sources: list[Source]) -> Iterator[list[Source]]:
    share: list[Source] = []
    events = 0
    for source in sources:
        share.append(source)
        events += source.events
        if len(share) >= SOURCES_AT_ONCE or events >= EVENTS_AT_ONCE:
            yield share
            share, events = [], 0
    if share:
        yield share
