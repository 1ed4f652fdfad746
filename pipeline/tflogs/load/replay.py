"""Enriches a stored source again, from its raw text."""

from collections.abc import Iterator
from pathlib import Path

from tflogs.enrich.enricher import Enriched, Enricher, Source
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import read_raw
from tflogs.store.sources import StoredSource


def as_enriched(source: StoredSource) -> Source:
    """All that the rows of a log depend on, beside its text."""
    erased_runs = tuple(source.erased_runs)
    return Source(source.source_id, source.source, source.labels, source.seen_at, erased_runs, source.first_line)


def enricher_for(source: StoredSource) -> Enricher:
    return Enricher(as_enriched(source))


def replay(
    files: ObjectStore, source: StoredSource, enricher: Enricher, raw: str | Path, stderr: str | Path | None
) -> Iterator[Enriched]:
    """`raw` and `stderr` are the source's own, or newer copies of them. Afterwards `enricher.events` is final."""
    yield from map(enricher.feed, read_raw(files, raw))
    yield from finish(files, source, enricher, stderr)


def finish(
    files: ObjectStore, source: StoredSource, enricher: Enricher, stderr: str | Path | None
) -> Iterator[Enriched]:
    if source.shipment and source.shipment.process:
        text = read_raw(files, stderr) if stderr else ()
        yield from enricher.finish_process(source.shipment.process, text, is_whole=source.shipment.is_ended)
    else:
        yield enricher.finish()
