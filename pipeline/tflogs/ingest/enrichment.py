"""Enriches one log into a draft of its own, which can be dropped if the log turns out damaged or known."""

from collections import Counter
from pathlib import Path

from tflogs.enrich.enricher import Enriched, Enricher, Source
from tflogs.store.batch import Draft

# Each block has a fixed cost, and takes memory for its bytes and for its lines.
_BLOCK_BYTES, _BLOCK_LINES = 12 << 20, 40_000
_STRIDE = 61  # lines are counted in a sample; a prime keeps it out of step with lines of one length


class Enrichment:
    def __init__(self, source: Source, scratch: Path) -> None:
        self.source = source
        self.enricher = Enricher(source)
        self.draft = Draft(scratch)
        self.counts: Counter[str] = Counter()
        self._bytes = self._lines = 0  # that are gathered

    def feed(self, text: bytes) -> None:
        if self._bytes + len(text) // 2 > _BLOCK_BYTES or self._lines >= _BLOCK_LINES:
            self._add(self.enricher.feed())
            self._bytes = self._lines = 0
        self.enricher.gather(text)
        self._bytes += len(text)
        self._lines += text[::_STRIDE].count(b"\n") * _STRIDE

    def finish(self) -> None:
        self._add(self.enricher.finish())

    def _add(self, enriched: Enriched) -> None:
        self.draft.add_rows(self.source.id, enriched.events, enriched.rows)
        runs = enriched.rows["runs"]
        uncounted = sum(bool(run["uncounted_reason"]) for run in runs)
        self.counts.update(runs=len(runs), uncounted=uncounted, crashes=len(enriched.rows["crashes"]))
