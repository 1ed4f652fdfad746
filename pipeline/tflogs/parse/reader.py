"""Turns redacted text into records that know their run, their time and their line in the original."""

import re
from array import array
from bisect import bisect_right

import numpy as np

from tflogs.enrich.log_rules import MOST_NOTICES
from tflogs.parse.arrays.text import NONE, Ints
from tflogs.parse.columns import Records
from tflogs.parse.prefix_times import read_time
from tflogs.parse.recognise import Recogniser
from tflogs.parse.splitter import RecordSplitter
from tflogs.parse.timeline import Timed, Timeline
from tflogs.parse.units import Part, Section, UnitSorter
from tflogs.redact.normalize.line_tags import TAG_START, Line, read_tagged

_TAGGED_LINE = re.compile(re.escape(TAG_START) + rb".*\n?")
_BLOCK_BYTES = 4 << 20
_BYTES_OF_AN_OPENING = 16 << 10
_EARLIER_MESSAGE = "Terraform version: 1.0.0"
_EARLIER_RUN = f"2000-01-01T00:00:00.000Z [INFO]  {_EARLIER_MESSAGE}\n".encode()


class _Origins:
    """Where in the original each line stands that the splitter has got, and the time of its prefix.

    The splitter counts from 0. An entry holds from its line to the next entry, so a plain log needs only one.
    """

    def __init__(self) -> None:
        self._count = 0
        self._starts, self._shifts, self._times = array("q"), array("q"), array("q")

    def add(self, first_line: int, count: int, time: int = NONE) -> None:
        shift = first_line - self._count
        if not self._starts or (self._shifts[-1], self._times[-1]) != (shift, time):
            self._starts.append(self._count)
            self._shifts.append(shift)
            self._times.append(time)
        self._count += count

    def add_each(self, lines: Ints, times: Ints) -> None:
        starts = np.arange(self._count, self._count + len(lines))
        for column, values in ((self._starts, starts), (self._shifts, lines - starts), (self._times, times)):
            column.frombytes(values.tobytes())
        self._count += len(lines)

    def apply(self, records: Records) -> None:
        entries = np.array(self._starts).searchsorted(records.line, side="right") - 1
        done = bisect_right(self._starts, int(records.line[-1])) - 1
        records.line = records.line + np.array(self._shifts)[entries]
        if ((times := np.array(self._times)[entries]) != NONE).any():
            records.prefix_time = times
        del self._starts[:done], self._shifts[:done], self._times[:done]


class LogReader:
    """The blocks, taken together, do not depend on how the text was cut."""

    def __init__(self, first_line: int, received_at: int, first_run: int = 1, first_seq: int = 0) -> None:
        self._timeline = Timeline(received_at, first_run, first_seq)
        self._next_seq = first_seq
        self._ready: list[Timed] = []
        self.start_stream(first_line)

    def start_stream(self, first_line: int) -> None:
        """After the `last` text of one stream, another may follow, which continues its run."""
        self._splitter, self._origins = RecordSplitter(0, self._next_seq), _Origins()
        self._line, self._partial_line = first_line, b""
        self._section, self._recogniser = Section(b""), Recogniser()
        self._sorter: UnitSorter | None = None  # from the first line that names a unit

    @property
    def next_line(self) -> int:
        """The number of the line after the last whole one."""
        return self._line

    @property
    def has_units(self) -> bool:
        """Whether a line has named a unit, so that runs need not follow each other in the text."""
        return self._sorter is not None

    def gather(self, text: bytes) -> None:
        """Keep it for the next `feed`, which makes one block of all."""
        if end := text.rfind(b"\n") + 1:
            self._take(self._partial_line + text[:end])  # no copy if the text is whole lines
            self._partial_line = b""
        self._partial_line += text[end:]

    def feed(self, text: bytes = b"", *, last: bool = False) -> list[Timed]:
        self.gather(text)
        if last:
            self._take(self._partial_line)
            self._partial_line = b""
        if self._sorter:
            if last:
                self._sorter.close()
            for part in self._sorter.take_ready():
                self._read_part(part)
        self._split(last=last)
        ready, self._ready = self._ready + self._timeline.feed(None, last=last), []
        return ready

    def _take(self, lines: bytes) -> None:
        done = 0
        for tagged in _TAGGED_LINE.finditer(lines) if TAG_START[0] in lines else ():
            self._take_untagged(lines[done : tagged.start()])
            done = tagged.end()
            own = read_tagged(tagged[0].removesuffix(b"\n"))
            for place, line in enumerate(own, 1):
                self._take_line(line, b"\n" if place < len(own) or tagged[0].endswith(b"\n") else b"")
            self._line += 1
        self._take_untagged(lines[done:])

    def _take_untagged(self, lines: bytes) -> None:
        if self._sorter:
            for text in lines.splitlines(keepends=True):
                self._take_line(Line(bare := text.removesuffix(b"\n")), text[len(bare) :])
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
        self._origins.add(self._line, count, time)
        self._splitter.gather(lines)

    def _read_part(self, part: Part) -> None:
        if part.section is not self._section:
            self._split(last=True)
            self._splitter, self._origins = RecordSplitter(0, self._next_seq), _Origins()
            self._timeline.switch_unit(part.section.unit, opens_run=self._section.shows_terraform)
            self._section = part.section
        self._origins.add_each(part.lines, part.times)
        for start in range(0, len(part.text), _BLOCK_BYTES):
            if start:
                self._split(last=False)
            self._splitter.gather(part.text[start : start + _BLOCK_BYTES])

    def _split(self, *, last: bool) -> None:
        if (records := self._splitter.feed(last=last)) is not None:
            self._origins.apply(records)
            self._next_seq += len(records)
            self._ready += self._timeline.feed(records)


def opens_run(text: bytes) -> bool:
    """Tells whether the first line of a text would open a run if it followed the end of another."""
    lines = text[:_BYTES_OF_AN_OPENING].splitlines(keepends=True)[: MOST_NOTICES + 1]
    blocks = LogReader(first_line=1, received_at=0).feed(b"".join([_EARLIER_RUN, *lines]), last=True)
    first = blocks[0]
    is_followed_at_once = [(run.number, run.start) for run in first.runs[:2]] == [(1, 0), (2, 1)]
    return is_followed_at_once and first.records.message(0) == _EARLIER_MESSAGE and int(first.records.line[1]) == 2


def count_lines(text: bytes) -> int:
    """Counts line breaks, far more quickly in a long text than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))) if len(text) > 4096 else text.count(b"\n")
