"""Turns redacted text into records that know their run, their time and their line in the original."""

import re
from array import array
from bisect import bisect_right

import numpy as np

from tflogs.parse.arrays.text import count_lines
from tflogs.parse.arrays.types import NONE, Ints
from tflogs.parse.block import RecordBlock
from tflogs.parse.columns import RecordColumns
from tflogs.parse.grammar import Grammar, RunFinder
from tflogs.parse.prefilter import scanner_of
from tflogs.parse.prefix_times import read_time
from tflogs.parse.recognise import Recogniser
from tflogs.parse.splitter import RecordSplitter
from tflogs.parse.timeline import RunTimeline
from tflogs.parse.units import Section, SectionPart, UnitSorter
from tflogs.redact.normalize.line_tags import TAG_START, Line, read_tagged

_TAGGED_LINE = re.compile(re.escape(TAG_START) + rb".*\n?")
_BLOCK_BYTES = 4 << 20  # a section may be far larger


class _LineMap:
    """Maps each line that the splitter has got to its line in the original, and to the time of its prefix.

    An entry holds from its line to the next entry, so a plain log needs only one.
    """

    def __init__(self) -> None:
        self._count = 0
        # For each entry: its first line as the splitter counts, what to add to that, and its time.
        self._starts, self._shifts, self._times = array("q"), array("q"), array("q")

    def add(self, first_line: int, count: int, time: int) -> None:
        """Notes that the splitter gets `count` lines that follow each other in the original."""
        shift = first_line - self._count
        if not self._starts or (self._shifts[-1], self._times[-1]) != (shift, time):
            self._starts.append(self._count)
            self._shifts.append(shift)
            self._times.append(time)
        self._count += count

    def add_each(self, lines: Ints, times: Ints) -> None:
        """Notes that the splitter gets these lines of the original."""
        starts = np.arange(self._count, self._count + len(lines))
        for column, values in ((self._starts, starts), (self._shifts, lines - starts), (self._times, times)):
            column.frombytes(values.tobytes())
        self._count += len(lines)

    def apply(self, records: RecordColumns) -> None:
        """Gives the records their lines and prefix times, and drops the entries that no later record can need."""
        entries = np.array(self._starts).searchsorted(records.line, side="right") - 1
        spent = bisect_right(self._starts, int(records.line[-1])) - 1
        records.line = records.line + np.array(self._shifts)[entries]
        times = np.array(self._times)[entries]
        if (times != NONE).any():
            records.prefix_time = times
        del self._starts[:spent], self._shifts[:spent], self._times[:spent]


class LogReader:
    """Parses one log as its text comes. The blocks, taken together, do not depend on how the text was cut.

    Plain lines go straight to the splitter. Tagged ones lose their tags first, and once a tag has named a unit, all
    lines pass through a `UnitSorter`.
    """

    def __init__(
        self, grammar: Grammar, run_finder: RunFinder, received_at: int, first_line: int, first_run: int, first_seq: int
    ) -> None:
        self._grammar, self._timeline = grammar, RunTimeline(run_finder, received_at, first_run)
        self._next_seq = first_seq
        self._ready: list[RecordBlock] = []
        self.start_stream(first_line)

    def start_stream(self, first_line: int) -> None:
        """Begins another stream after the `last` text of one. It continues that stream's last run."""
        self._start_splitter()
        self._line, self._partial_line = first_line, b""
        self._section, self._recogniser = Section(b""), Recogniser()
        self._sorter: UnitSorter | None = None

    @property
    def next_line(self) -> int:
        """The number of the line after the last whole one."""
        return self._line

    @property
    def has_units(self) -> bool:
        """Whether a line has named a unit, so that runs need not follow each other in the text."""
        return self._sorter is not None

    def gather(self, text: bytes) -> None:
        """Keeps the text for the next `feed`, which makes one block of all that was gathered."""
        if end := text.rfind(b"\n") + 1:
            self._take(self._partial_line + text[:end])  # no copy if the text is whole lines
            self._partial_line = b""
        self._partial_line += text[end:]

    def feed(self, text: bytes = b"", *, last: bool = False) -> list[RecordBlock]:
        """Takes more text, and returns the records that are settled. With `last`, all are."""
        self.gather(text)
        if last:
            self._take(self._partial_line)
            self._partial_line = b""
        if self._sorter:
            if last:
                self._sorter.close()
            for part in self._sorter.take_ready():
                self._read_section_part(part)
        self._split(last=last)
        if last:
            self._ready += self._timeline.flush()
        ready, self._ready = self._ready, []
        return ready

    def _take(self, lines: bytes) -> None:
        done = 0
        may_have_tags = TAG_START[0] in lines  # one byte is far quicker to look for
        for tagged in _TAGGED_LINE.finditer(lines) if may_have_tags else ():
            self._take_untagged(lines[done : tagged.start()])
            self._take_tagged(tagged[0])
            done = tagged.end()
        self._take_untagged(lines[done:])

    def _take_tagged(self, stored: bytes) -> None:
        """Takes one line of the original, which may hold several of the log, or none."""
        lines = read_tagged(stored.removesuffix(b"\n"))
        for place, line in enumerate(lines, 1):
            has_break = place < len(lines) or stored.endswith(b"\n")
            self._take_line(line, b"\n" if has_break else b"")
        self._line += 1

    def _take_untagged(self, lines: bytes) -> None:
        if self._sorter:
            for with_ending in lines.splitlines(keepends=True):
                text = with_ending.removesuffix(b"\n")
                self._take_line(Line(text), with_ending[len(text) :])
                self._line += 1
        elif lines:
            count = count_lines(lines)
            self._pass_on(lines, count, NONE)
            self._line += count

    def _take_line(self, line: Line, ending: bytes) -> None:
        if line.unit and not self._sorter:
            self._section.shows_terraform = self._section.has_version = self._recogniser.is_log
            self._sorter = UnitSorter(self._section)
        if self._sorter:
            self._sorter.add(line, self._line, ending)
        else:
            time = read_time(line.time)
            self._pass_on(line.text + ending, 1, time.moment if time.has_date else NONE)

    def _pass_on(self, lines: bytes, count: int, time: int) -> None:
        self._recogniser.feed(lines)
        self._line_map.add(self._line, count, time)
        self._splitter.gather(lines)

    def _read_section_part(self, part: SectionPart) -> None:
        if part.section is not self._section:
            self._split(last=True)
            self._start_splitter()
            self._timeline.switch_unit(part.section.unit, opens_run=self._section.shows_terraform)
            self._section = part.section
        self._line_map.add_each(part.lines, part.times)
        for start in range(0, len(part.text), _BLOCK_BYTES):
            if start:
                self._split(last=False)
            self._splitter.gather(part.text[start : start + _BLOCK_BYTES])

    def _start_splitter(self) -> None:
        self._splitter, self._line_map = RecordSplitter(self._grammar, self._next_seq), _LineMap()

    def _split(self, *, last: bool) -> None:
        if (records := self._splitter.split(last=last)) is not None:
            self._line_map.apply(records)
            self._next_seq += len(records)
            self._ready += self._timeline.feed(records)


def compile_grammar(grammar: Grammar) -> None:
    """Compiles a grammar's prefilter now. The first block would do it."""
    scanner_of(grammar).compile()
