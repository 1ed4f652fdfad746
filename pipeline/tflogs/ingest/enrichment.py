"""Enriches one log into a draft of its own, which can be dropped if the log turns out damaged or known."""

from collections import Counter
from pathlib import Path

from tflogs.enrich.enricher import Enriched, Enricher, Source
from tflogs.store.batch import Draft

# Each block has a fixed cost, and takes several times its size in memory.
_BLOCK_BYTES = 6 << 20


class Enrichment:
    def __init__(self, source: Source, scratch: Path) -> None:
        self.source = source
        self.enricher = Enricher(source)
        self.draft = Draft(scratch)
        self.counts: Counter[str] = Counter()
        self._block: list[bytes] = []

    def feed(self, text: bytes) -> None:
        if sum(map(len, self._block)) + len(text) // 2 > _BLOCK_BYTES:
            self._add(self.enricher.feed(*self._take_block()))
        self._block.append(text)

    def finish(self) -> None:
        self._add(self.enricher.finish(*self._take_block()))

    def _take_block(self) -> list[bytes]:
        block, self._block = self._block, []
        return block

    def _add(self, enriched: Enriched) -> None:
        self.draft.add_rows(self.source.id, enriched.events, enriched.rows)
        runs = enriched.rows["runs"]
        uncounted = sum(bool(run["uncounted_reason"]) for run in runs)
        self.counts.update(runs=len(runs), uncounted=uncounted, crashes=len(enriched.rows["crashes"]))
