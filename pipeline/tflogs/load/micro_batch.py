"""Turns what has arrived for some sources into one batch."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from tflogs.enrich.enricher import Enriched, Enricher
from tflogs.load import replay
from tflogs.load.identity import Log, find_kin
from tflogs.load.pending import Arrival
from tflogs.store.catalog import Catalog
from tflogs.store.raw import new_raw_name
from tflogs.store.sources import StoredSource
from tflogs.store.transaction import Draft


@dataclass
class Feed:
    """An enricher that has read exactly what one row of `sources` accounts for."""

    enricher: Enricher
    source: StoredSource


class Standing(NamedTuple):
    """How a source that closes relates to the stored ones."""

    is_duplicate: bool
    supersedes: list[StoredSource]
    erased_runs: list[str]
    is_erased: bool = False


class Step:
    def __init__(self, catalog: Catalog, feeds: dict[str, Feed], scratch: Path) -> None:
        """It takes the feeds that it uses out of `feeds`. Those in `advanced` hold once the batch is committed."""
        self._catalog, self._folder, self._feeds, self._scratch = catalog, catalog.folder, feeds, scratch
        self.draft = Draft(scratch)
        self.advanced: dict[str, Enricher] = {}
        self.claimed: set[str] = set()
        self._closed: list[tuple[Log, StoredSource, Standing]] = []

    def advance(self, arrival: Arrival, *, quiet: bool) -> None:
        source, enricher = self._resume(arrival, arrival.source())
        self._add(source, [enricher.feed(arrival.new_log())])
        rest = enricher.provisional(quiet=quiet)
        self.draft.add_rows(source.source_id, rest.events, rest.rows, provisional=True)
        assert source.shipment
        shipment = msgspec.structs.replace(source.shipment, quiet=quiet)
        self._set(msgspec.structs.replace(source, state="open", events=enricher.events, shipment=shipment))
        self.advanced[source.source_id] = enricher

    def may_repeat_erased(self, arrival: Arrival) -> bool:
        """Only closing compares a log with the stored ones, and an erased run must not show until then."""
        source, size = arrival.source(), arrival.stored.size if arrival.stored else 0
        others = self._catalog.erasures_like(source.marks) if not source.has_process else []
        return any(other.source_id != source.source_id and size <= other.size for other in others)

    def close(self, arrival: Arrival) -> None:
        """Does nothing if this batch already changes a source that the closing one supersedes."""
        source, packed = arrival.source(), arrival.pack(self._scratch)
        log = Log(
            path=source.source, raw=packed.raw, size=source.size, marks=source.marks, first_line=source.first_line
        )
        assert source.shipment
        source = msgspec.structs.replace(source, shipment=msgspec.structs.replace(source.shipment, lines=packed.lines))
        standing = _standing(log, source, self._catalog)
        if any(other.source_id in self.claimed for other in standing.supersedes):
            return
        assert source.shipment
        packed = packed.without(self._folder, standing.erased_runs)
        shipment = msgspec.structs.replace(
            source.shipment, packed_chunks=source.shipment.chunks, packed_bytes=packed.whole_bytes
        )
        source = msgspec.structs.replace(source, shipment=shipment, erased_runs=standing.erased_runs)
        if standing.is_duplicate:
            self._feeds.pop(source.source_id, None)
            self.draft.clear(source)
            source = source.as_duplicate()
        else:
            source, enricher = self._resume(arrival, source)
            self._add(source, [enricher.feed(arrival.new_log() + arrival.tail)])
            self._add(source, replay.finish(self._folder, source, enricher, packed.stderr))
            source = msgspec.structs.replace(source, state="closed", events=enricher.events)
        for other in standing.supersedes:
            self.draft.clear(other)
            self._set(other.as_duplicate())
        # The text of a duplicate is kept, as the log may yet grow apart from the other, but not if that was erased.
        if standing.is_erased:
            self._set(msgspec.structs.replace(source, state="erased", source="", labels={}, raw=None, stderr=None))
            return
        raw = self._publish(packed.raw, source)
        log.raw = log.raw if source.erased_runs else raw
        stderr = self._publish(packed.stderr, source) if packed.stderr else None
        self._catalog.add(self._set(msgspec.structs.replace(source, raw=raw, stderr=stderr)))
        self._closed.append((log, source, standing))

    def still_holds(self) -> bool:
        """Whether no other writer has meanwhile stored a log that one of the closing sources repeats."""
        for log, source, standing in self._closed:
            now = _standing(log, source, self._catalog)
            if now != standing and (not standing.is_duplicate or now.is_erased or now.erased_runs):
                return False
        return True

    def _resume(self, arrival: Arrival, source: StoredSource) -> tuple[StoredSource, Enricher]:
        """Without a feed that fits, as after a restart, the source's rows are made again from its text."""
        feed = self._feeds.pop(source.source_id, None)
        if feed and feed.source == arrival.stored and _enriched_alike(feed.source, source):
            return source, feed.enricher
        if arrival.stored:
            self.draft.clear(arrival.stored)
            source = msgspec.structs.replace(source, generation=source.generation + 1)
        enricher = replay.enricher_for(source)
        self._add(source, map(enricher.feed, arrival.earlier_log()))
        return source, enricher

    def _add(self, source: StoredSource, outputs: Iterable[Enriched]) -> None:
        for output in outputs:
            self.draft.add_rows(source.source_id, output.events, output.rows)

    def _set(self, source: StoredSource) -> StoredSource:
        self.claimed.add(source.source_id)
        return self.draft.set_source(source)

    def _publish(self, text: Path, source: StoredSource) -> str:
        name = new_raw_name(source.seen_at)
        self._folder.publish(text, name)
        return name


def _enriched_alike(one: StoredSource, other: StoredSource) -> bool:
    return all(getattr(one, name) == getattr(other, name) for name in ("source", "labels", "erased_runs", "first_line"))


def _standing(log: Log, source: StoredSource, catalog: Catalog) -> Standing:
    """Of two sources with the same text, the one from `tflogs run` stays, since it has stderr and an exit status."""

    def rivals(sources: list[StoredSource]) -> list[StoredSource]:
        # An open source is compared when it closes. Two processes are two runs, whatever they logged.
        return [one for one in sources if one.state != "open" and not (one.has_process and source.has_process)]

    same, longer, parts = map(rivals, find_kin(log, catalog, but=source.source_id))
    kin = same + longer + parts
    # Stderr has no runs, so it cannot be stored without the erased ones.
    if any(other.bars(source.first_line) or (other.has_erasure and source.has_process) for other in kin):
        return Standing(True, [], [], is_erased=True)
    # A collector that lost sight of its file has sent all but the unfinished last line.
    whole = [
        other for other in same if other.has_process or not other.shipment or other.lines.stop >= source.lines.stop
    ]
    covering = [other for other in whole if other.first_line <= source.first_line]
    if longer or (covering and not (source.has_process and source.first_line == 1)):
        return Standing(True, [], source.erased_runs_after(kin))
    return Standing(False, parts + same, source.erased_runs_after(kin))
