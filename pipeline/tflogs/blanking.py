"""Takes the text of erased runs out of a log. The other runs keep their line numbers, and their ids."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from tflogs.enrich.json_pieces import SOFT_BREAK
from tflogs.enrich.splitter import RecordSplitter
from tflogs.enrich.timeline import Timed, Timeline
from tflogs.enrich.unfold import break_joined_lines
from tflogs.store.files import Files
from tflogs.store.raw import open_raw, read_raw

# An id is a run's place in its log, so something that opens a run must stay in that place.
PLACEHOLDER = b"2000-01-01T00:00:00.000Z [INFO]  Terraform version: 0.0.0 [REDACTED]"


def without_runs(files: Files, raw: str | Path, run_ids: Collection[str]) -> Iterator[bytes]:
    """Each line of the text, with a placeholder and empty lines for each of those runs."""
    erased = {int(run_id.rpartition("-")[2]) for run_id in run_ids}
    openings = _openings(files, raw)
    run = 0
    with open_raw(files, raw) as file:
        for number, line in enumerate(file, 1):
            text = line.removesuffix(b"\n")
            kept = b"" if run in erased else text
            if runs := openings.get(number):
                # After a kill, the next run starts in the middle of a line.
                records = break_joined_lines(text).split(SOFT_BREAK)
                kept = b""
                for record, owner in zip(records, [run] * (len(records) - len(runs)) + runs, strict=False):
                    kept += record if owner not in erased else PLACEHOLDER * (owner != run)
                    run = owner
            yield kept + line[len(text) :]


def _openings(files: Files, raw: str | Path) -> dict[int, list[int]]:
    """For each line on which a run opens, the run of each record from there to the end of the line."""
    openings: dict[int, list[int]] = {}
    last_run = last_line = 0
    for block in _blocks(files, raw):
        runs, lines = block.each_row([run.number for run in block.runs]), block.records.line
        opening_lines = [last_line, *lines[np.diff(runs, prepend=last_run) > 0]]
        for row in np.flatnonzero(np.isin(lines, opening_lines)):
            if runs[row] > last_run or lines[row] == last_line:
                last_run, last_line = int(runs[row]), int(lines[row])
                openings.setdefault(last_line, []).append(last_run)
    return openings


def _blocks(files: Files, raw: str | Path) -> Iterator[Timed]:
    splitter, timeline = RecordSplitter(first_line=1), Timeline(received_at=0)
    for text in read_raw(files, raw):
        yield from timeline.feed(splitter.feed(text))
    yield from timeline.feed(splitter.feed(last=True), last=True)
