"""Sorts the lines of units that wrote side by side, so that each process's lines follow each other.

A unit is a folder that Terragrunt ran Terraform in, or a container. Lines that name none count as one more. A section
is what one unit wrote from one version line to the next. Sections come out in the order in which they began, so a run
keeps its number as the log grows. A section without a sign of Terraform is left out.
"""

import re
from array import array
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tflogs.parse.arrays.types import NONE, Ints
from tflogs.parse.prefix_times import NO_TIME, PrefixTime, on_nearest_day, read_time
from tflogs.parse.recognise import shows_terraform
from tflogs.redact.normalize.line_tags import Line

# Past this, the sections that have been silent longest come out. If one of them goes on, the rest is another run.
MAX_HELD_BYTES = 64 << 20
_BYTES_PER_LINE, _BYTES_PER_SECTION = 16, 1000
_OPENS_PROCESS = re.compile(
    rb'(?:\d{4}[-/][^\[]{10,30}\[INFO ?\] +|\{"@.{0,100}"@message":")(?:Terraform|OpenTofu) version: '
).match
_ALL_UNITS_ARE_DONE = "\u276f\u276f Run Summary".encode()  # Terragrunt's last words


@dataclass(eq=False)
class Section:
    """What one unit wrote from one version line to the next."""

    unit: bytes
    shows_terraform: bool = False
    has_version: bool = False
    is_closed: bool = False
    dated: PrefixTime = NO_TIME  # the first of its times that has a date
    lacks_dates: bool = False
    last_line: int = 0
    # Its lines that have not come out yet.
    text: bytearray = field(default_factory=bytearray)
    lines: "array[int]" = field(default_factory=lambda: array("q"))
    times: "array[int]" = field(default_factory=lambda: array("q"))

    @property
    def size(self) -> int:
        return len(self.text) + len(self.lines) * _BYTES_PER_LINE + _BYTES_PER_SECTION * bool(self.lines)


class SectionPart(NamedTuple):
    """Consecutive lines of one section."""

    section: Section
    text: bytes
    lines: Ints  # their numbers in the original
    times: Ints


def ends_all_units(line: Line) -> bool:
    """Tells whether Terragrunt says in this line that all its units are done."""
    return not line.unit and line.text.startswith(_ALL_UNITS_ARE_DONE)


class UnitSorter:
    """Holds each section's lines until that section, and all that began before it, are over."""

    def __init__(self, under_way: Section) -> None:
        """`under_way` stands for the lines that were read before the first that names a unit."""
        self._open = {b"": under_way} if under_way.shows_terraform else {}
        self._queue = deque(self._open.values())  # those that show Terraform
        self._held_bytes = 0
        self._dated = NO_TIME  # the latest time that had a date
        self._ready: list[SectionPart] = []

    def add(self, line: Line, number: int, ending: bytes) -> None:
        """Takes the next line, with its number in the original and its line break, if it has one."""
        if ends_all_units(line):
            self.close()
        section = self._open.get(line.unit)
        opens_process = bool(_OPENS_PROCESS(line.text))
        if section and section.has_version and opens_process:
            section.is_closed = True
            section = None
        if not (section and section.shows_terraform):
            is_first = bool(line.unit) and not section
            shows = opens_process or line.text == "╷".encode() or shows_terraform(line.text, at_start=is_first)
            if not shows and not line.unit:
                return
            section = self._open[line.unit] = section or Section(line.unit)
            if shows:
                section.shows_terraform = True
                self._queue.append(section)
        section.has_version |= opens_process
        self._hold(section, line, number, ending)
        # A section whose times lack a date waits for a line that has one.
        while self._queue and self._queue[0].is_closed and (self._dated.has_date or not self._queue[0].lacks_dates):
            self._release(self._queue.popleft())
        if self._held_bytes > MAX_HELD_BYTES:
            self._make_room()

    def close(self) -> None:
        """Ends all sections."""
        while self._queue:
            self._release(self._queue.popleft())
        self._open, self._held_bytes = {}, 0

    def take_ready(self) -> list[SectionPart]:
        """Returns the lines that have been released since the last call."""
        ready, self._ready = self._ready, []
        return ready

    def _hold(self, section: Section, line: Line, number: int, ending: bytes) -> None:
        time = read_time(line.time)
        if time.has_date:
            self._dated = time
            if not section.dated.has_date:
                section.dated = time
        elif time.moment != NONE:
            section.lacks_dates = True
        self._held_bytes -= section.size
        section.text += line.text + ending
        section.lines.append(number)
        section.times.append(time.moment)
        section.last_line = number
        self._held_bytes += section.size

    def _make_room(self) -> None:
        """Releases the sections that have been silent longest, until half of the limit is free."""
        sections = dict.fromkeys([*self._queue, *self._open.values()])
        for section in sorted(sections, key=lambda one: one.last_line):
            self._release(section)
            if not section.shows_terraform:
                del self._open[section.unit]
            if self._held_bytes <= MAX_HELD_BYTES // 2:
                break

    def _release(self, section: Section) -> None:
        self._held_bytes -= section.size
        if section.shows_terraform and section.lines:
            times = on_nearest_day(np.array(section.times), section.dated if section.dated.has_date else self._dated)
            self._ready.append(SectionPart(section, bytes(section.text), np.array(section.lines), times))
        del section.text[:], section.lines[:], section.times[:]
