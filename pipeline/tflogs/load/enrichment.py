"""Enriches one log into a draft of its own, which can be dropped if the log turns out damaged or known."""

from collections import Counter
from pathlib import Path

from tflogs.enrich.enricher import Enriched, Enricher, Source
from tflogs.parse.arrays.text import count_lines
from tflogs.store.transaction import Draft

# Each block has a fixed cost, and takes memory for its bytes, its lines and the rows that it gives beside events.
# Larger blocks are no quicker, and leave more holes in the heap of a long job.
_BLOCK_BYTES, _BLOCK_LINES, _BLOCK_ROWS = 9 << 20, 40_000, 10_000


class Enrichment:
    def __init__(self, source: Source, scratch: Path) -> None:
        self.source = source
        self.enricher = Enricher(source)
        self.draft = Draft(scratch)
        self.counts: Counter[str] = Counter()
        self._bytes = self._lines = 0  # that are gathered
        self._most_lines = _BLOCK_LINES

    def feed(self, text: bytes) -> None:
        lines = count_lines(text)
        if self._bytes + len(text) // 2 > _BLOCK_BYTES or self._lines + lines // 2 > self._most_lines:
            self._end_block()
        self.enricher.gather(text)
        self._bytes += len(text)
        self._lines += lines

    def finish(self) -> None:
        self._add(self.enricher.finish())

    def _end_block(self) -> None:
        """Rows cannot be counted beforehand, so the next block is taken to be like this one."""
        self._add(enriched := self.enricher.feed())
        rows = sum(map(len, enriched.rows.values()))
        self._most_lines = min((self._lines + 1) * _BLOCK_ROWS // (rows + 1), _BLOCK_LINES)
        self._bytes = self._lines = 0

    def _add(self, enriched: Enriched) -> None:
        self.draft.add_rows(self.source.id, enriched.events, enriched.rows)
        runs = enriched.rows["runs"]
        uncounted = sum(bool(run["uncounted_reason"]) for run in runs)
        self.counts.update(runs=len(runs), uncounted=uncounted, crashes=len(enriched.rows["crashes"]))
