"""Takes the text of erased runs out of a log. The other runs keep their line numbers, and their ids."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

import numpy as np

from tflogs.enrich.log_rules import VERSION_LINE_STARTS
from tflogs.enrich.reading import log_reader
from tflogs.parse.block import RecordBlock
from tflogs.parse.joined_lines import break_joined_lines
from tflogs.parse.json_members import SOFT_BREAK
from tflogs.parse.units import ends_all_units
from tflogs.redact.normalize.line_tags import SKIPPED, TAG_START, Line, read_tagged
from tflogs.store.commits import Head
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import lines_before, open_raw, read_raw
from tflogs.store.rows import is_among, read_rows
from tflogs.store.sources import StoredSource, run_number
from tflogs.tables import RUNS

# An id is a run's place in its log, so something that opens a run must stay in that place.
_PLACEHOLDER_MESSAGE = b"Terraform version: 0.0.0 [REDACTED]"
PLACEHOLDER = b"2000-01-01T00:00:00.000Z [INFO]  " + _PLACEHOLDER_MESSAGE
# Units are sorted by their version lines at INFO, so a unit's run that had none must not gain one.
_PLACEHOLDER_FOR_CONSOLE = PLACEHOLDER.replace(b"[INFO] ", b"[DEBUG]")
# Only a version line ends a run that has a log record. This one keeps the run's further text in it.
_RECORD = b"2000-01-01T00:00:00.000Z [DEBUG] [REDACTED]"
# The first line of a text that begins in the middle of an erased run.
ERASED_OPENING = PLACEHOLDER + _RECORD + b"\n"


@dataclass
class _Layout:
    """Where the runs of a log stand."""

    # For each line on which a run opens, the run of each record from there to the end of the line.
    openings: dict[int, list[int]] = field(default_factory=dict)
    # The first line of a unit that continues the text above it, and the run of both.
    handovers: dict[int, int] = field(default_factory=dict)
    units: dict[int, bytes] = field(default_factory=dict)  # by run
    version_lines: dict[int, int] = field(default_factory=dict)  # by run
    with_records: set[int] = field(default_factory=set)  # they have a log record that is no placeholder
    placeholders: set[int] = field(default_factory=set)

    def starts(self) -> dict[int, tuple[int, int]]:
        """Returns, in order, the line on which each run opens, and how many others open before it on that line."""
        return {
            run: (line, place) for line, runs in self.openings.items() for place, run in enumerate(dict.fromkeys(runs))
        }

    def placeholder(self, run: int) -> Line:
        is_console = any(self.units.values()) and run not in self.version_lines
        text = _PLACEHOLDER_FOR_CONSOLE if is_console else PLACEHOLDER
        return Line(text + _RECORD if run in self.with_records else text, unit=self.units.get(run, b""))


def without_runs(objects: ObjectStore, raw: str | Path, run_ids: Collection[str]) -> Iterator[bytes]:
    """Yields each line of a text, with a placeholder and empty lines for each of those runs."""
    erased = {run_number(run_id) for run_id in run_ids}
    layout = _read_layout(objects, raw)
    current: dict[bytes, int] = {}  # the run that each unit is in
    with open_raw(objects, raw) as file:
        for number, stored in enumerate(file, 1):
            text = stored.removesuffix(b"\n")
            is_tagged = text.startswith(TAG_START)
            lines = read_tagged(text) if is_tagged else [Line(text)]
            unit = lines[0].unit if lines else b""
            run, opened = layout.handovers.get(number) or current.get(unit, 0), layout.openings.get(number, [])
            current[unit] = opened[-1] if opened else run
            if erased.isdisjoint([run, *opened]) or any(map(ends_all_units, lines)):
                yield stored
                continue
            kept = _without_erased(lines, run, opened, erased, layout)
            if is_tagged or any(line.unit for line in kept):
                yield (b"".join(map(Line.tagged, kept)) or SKIPPED) + stored[len(text) :]
            else:
                yield b"".join(line.text for line in kept) + stored[len(text) :]


def numbers_of_runs(objects: ObjectStore, raw: str) -> set[int]:
    """Returns the numbers that today's rules give the runs of a text, without the erased ones."""
    layout = _read_layout(objects, raw)
    return layout.units.keys() - layout.placeholders


def numbers_of_placeholders(objects: ObjectStore, raw: str) -> set[int]:
    """Returns the numbers that today's rules give the erased runs of a text."""
    return _read_layout(objects, raw).placeholders


def erased_in_copy(objects: ObjectStore, raw: str, numbers: list[int], copy: str | Path) -> list[int]:
    """Given a text and the sorted numbers of its erased runs, returns those of a longer or shorter copy of its log.

    They are found by their lines, since the rules under which they were erased may have counted runs otherwise.
    """
    stored = _read_layout(objects, raw)
    if any(stored.units.values()):  # the lines of units are mixed, and only today's rules know units
        return numbers
    layout = _read_layout(objects, copy)
    starts, starts_in_copy = stored.starts(), layout.starts()
    runs, places = list(starts_in_copy), list(starts_in_copy.values())
    version_lines = sorted(((line, 0), run) for run, line in layout.version_lines.items())
    end_of_text = (lines_before(objects, raw) + 1, 0)
    erased = numbers[len(stored.placeholders) :]  # the text has not reached these
    for number in stored.placeholders:
        start, end = starts[number], starts.get(number + 1, end_of_text)
        inside = runs[bisect_left(places, start) : max(bisect_left(places, end), bisect_right(places, start))]
        # A text may have ended with the notices of the next run, whose version line only the copy has.
        erased += (run for run in inside if layout.version_lines.get(run, 0) < max(end[0], start[0] + 1))
        # Today's rules begin a unit's run at its first line, which may lie above the version line that began it then.
        within = version_lines[bisect_left(version_lines, (start,)) : bisect_left(version_lines, (end,))]
        erased += (run for _place, run in within if starts_in_copy[run] < start)
    return erased


def erased_without_text(head: Head, stored: StoredSource, copy: str | Path, wrapped: Sequence[range]) -> list[int]:
    """Does the same for an ingested log whose text is pruned, given the lines of the copy that `tflogs run` has sent.

    An earlier release gave the runs on those lines no number. The erased runs are then the first others without rows.
    """
    starts = _read_layout(head.store, copy).starts()
    own = [(line, run) for run, (line, _place) in starts.items() if not any(line in lines for lines in wrapped)]
    files = (file for file in head.files(RUNS) if file.day in stored.days)
    rows = read_rows(head.store, RUNS, files, is_among("source_id", [stored.source_id]))
    with_rows = {bisect_left(own, (line, 0)) for part in rows for line in part["first_line"].to_pylist()}
    others, numbers = [run for at, (_line, run) in enumerate(own) if at not in with_rows], stored.own_erased_runs
    return numbers if set(numbers) <= set(others) else others[: len(numbers)]


def erased_by_time(objects: ObjectStore, stored: StoredSource, file: str | Path) -> tuple[list[int], bool]:
    """Does the same for a log that begins at a guessed line of a file, given the file's text from its start.

    It also tells whether it has found just those runs, which it cannot if one has no time, or shares its time.
    """
    starts = [start for start in stored.erased_starts if start]
    missing, runs, emptied = set(starts), [], 0
    for block in _blocks(objects, file):
        is_further_on = block.records.line >= stored.first_line
        found = is_further_on & np.isin(block.time, starts)
        missing -= set(block.time[found].tolist())
        runs += block.each_row([run.number for run in block.runs])[found].tolist()
        # A tailed file has emptied the runs that were found in it while it was shorter.
        emptied += int(block.records.begin_with((_PLACEHOLDER_MESSAGE,), is_further_on).sum())
    has_all_times = len(starts) == len(stored.erased_starts) >= len(stored.own_erased_runs)
    return runs, has_all_times and len(missing) <= emptied and len(set(runs)) <= len(starts)


def has_erased_lines(objects: ObjectStore, raw: str, run_ids: Collection[str], lines: range) -> bool:
    """Tells whether any of those lines of a text may belong to one of its erased runs, which have those ids."""
    layout = _read_layout(objects, raw)
    starts = {run: line for run, (line, _place) in layout.starts().items()}
    end_of_text = lines_before(objects, raw) + 1
    return any(layout.units.values()) or any(
        run not in starts or (starts[run] < lines.stop and lines.start < starts.get(run + 1, end_of_text))
        for run in map(run_number, run_ids)
    )


def ends_in_erased_run(objects: ObjectStore, raw: str) -> bool:
    """Tells whether more lines would belong to an erased run, up to the next version line."""
    layout = _read_layout(objects, raw)
    last_run = max(layout.units, default=0)
    return last_run in layout.placeholders & layout.with_records and not layout.units[last_run]


def _without_erased(lines: list[Line], run: int, opened: list[int], erased: set[int], layout: _Layout) -> list[Line]:
    """Returns what stays of one stored line, which begins in `run`. After a kill, the next run starts in mid-line."""
    if not opened:
        return []
    records = [line._replace(text=text) for line in lines for text in break_joined_lines(line.text).split(SOFT_BREAK)]
    owners = [run] * (len(records) - len(opened)) + opened if len(lines) == 1 else _owners(records, run, opened)
    kept = []
    for record, owner in zip(records, owners, strict=False):
        if owner not in erased:
            kept.append(record)
        elif owner != run:
            kept.append(layout.placeholder(owner))
        run = owner
    return kept


def _owners(lines: list[Line], run: int, opened: list[int]) -> list[int]:
    """Returns the run of each line that a log shipper has put into one message, by the version lines among them."""
    opens = [any(start in line.text for start in VERSION_LINE_STARTS) for line in lines]
    runs = [run, *dict.fromkeys(opened)]
    opens[0] |= sum(opens) < len(runs) - 1
    return [runs[min(count, len(runs) - 1)] for count in accumulate(map(int, opens))]


def _read_layout(objects: ObjectStore, raw: str | Path) -> _Layout:
    layout = _Layout()
    last_run = last_line = 0
    for block in _blocks(objects, raw):
        runs, lines = block.each_row([run.number for run in block.runs]), block.records.line
        if (first := block.runs[0]).number == last_run and first.unit != layout.units[last_run]:
            layout.handovers[int(lines[0])] = last_run
        layout.units.update((run.number, run.unit) for run in block.runs)
        versions = block.records.begin_with(VERSION_LINE_STARTS, ~block.records.console)
        for run, line in zip(runs[versions].tolist(), lines[versions].tolist(), strict=True):
            layout.version_lines.setdefault(run, line)
        placeholders = block.records.begin_with((_PLACEHOLDER_MESSAGE,), ~block.records.console)
        layout.placeholders.update(runs[placeholders].tolist())
        layout.with_records.update(runs[(block.records.level >= 0) & ~block.records.console & ~placeholders].tolist())
        opening_lines = [last_line, *lines[np.diff(runs, prepend=last_run) > 0]]
        for row in np.flatnonzero(np.isin(lines, opening_lines)):
            if runs[row] > last_run or lines[row] == last_line:
                last_run, last_line = int(runs[row]), int(lines[row])
                layout.openings.setdefault(last_line, []).append(last_run)
    return layout


def _blocks(objects: ObjectStore, raw: str | Path) -> Iterator[RecordBlock]:
    reader = log_reader()
    for text in read_raw(objects, raw):
        yield from reader.feed(text)
    yield from reader.feed(last=True)
