"""Cuts lines into records: a header line with its continuation lines, or a stretch of console text."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tflogs.enrich.console_rules import OPENS_STRETCH, SHOWS_CONSOLE
from tflogs.enrich.log_rules import MOST_NOTICES, NOTICES
from tflogs.parse.arrays.text import Bytes, Flags, Ints, Text, has_prefix, offsets
from tflogs.parse.columns import Hits, Records
from tflogs.parse.headers import Headers, read_headers
from tflogs.parse.json_members import INNER_BREAK, SOFT_BREAK, UI_LOGGER
from tflogs.parse.loggers import read_loggers
from tflogs.parse.prefilter import scan
from tflogs.redact.line_pattern import LinePattern

# Real records reach 1.2 MB.
MAX_RECORD_BYTES = 2 << 20
_NOTICES = tuple(notice.encode() for notice in NOTICES)
_SHOWS_CONSOLE = LinePattern(SHOWS_CONSOLE)
_OPENS_STRETCH = re.compile(OPENS_STRETCH.encode()).match


class _Lines(NamedTuple):
    starts: Ints
    ends: Ints
    numbers: Ints  # one more follows, for the line after them


class RecordSplitter:
    """The last record is kept until the next one starts, since more lines may belong to it."""

    def __init__(self, first_line: int, first_seq: int = 0) -> None:
        self._kept = self._partial_line = b""
        self._new: list[bytes] = []  # whole lines
        self._kept_line = first_line
        self._lines_dropped = 0  # from the end of a kept record that is over the limit
        self._next_seq = first_seq

    def gather(self, text: bytes) -> None:
        """Keep it for the next `feed`, which makes one block of all."""
        if end := text.rfind(b"\n") + 1:
            self._new.append(self._partial_line + text[:end])  # no copy if the text is whole lines
            self._partial_line = b""
        self._partial_line += text[end:]

    def feed(self, more: bytes = b"", *, last: bool = False) -> Records | None:
        self.gather(more)
        if last:
            self._new.append(self._partial_line)
            self._partial_line = b""
        if not any(self._new) and not (last and self._kept):
            return None
        text, self._new = Text.of(self._kept, *self._new), []
        text, hits = scan(text, self._kept)
        controls, equal_signs = text.find_all(lambda byte, _: byte < ord(" "), lambda byte, _: byte == ord("="))
        kinds = text.at(controls)
        lines = self._lines(text, controls, kinds)
        headers = read_headers(text, lines.starts)
        firsts = _first_lines(text, lines, headers, hits.console)
        done = len(firsts)
        if not last:
            done -= 1 + _notices_before(text, headers.ends[firsts[:-1][-MOST_NOTICES:]])
            self._keep(text, lines, firsts[done], firsts[-1])
        if not done:
            return None
        text.bytes[controls[(kinds == ord(INNER_BREAK)).nonzero()[0]]] = ord("\n")
        self._next_seq += done
        return _records(text, lines, headers, firsts, done, self._next_seq - done, equal_signs, hits)

    def _lines(self, text: Text, controls: Ints, kinds: Bytes) -> _Lines:
        is_hard, is_soft = kinds == ord("\n"), kinds == ord(SOFT_BREAK)
        breaks = controls if is_hard.all() else controls[is_hard | is_soft]
        numbers = np.arange(self._kept_line, self._kept_line + len(breaks) + 1)
        if is_soft.any():
            numbers[1:] -= is_soft[is_hard | is_soft].cumsum()
        bounds = np.concatenate(([-1], breaks, [len(text.bytes)]))
        starts, ends = bounds[:-1] + 1, bounds[1:]
        if self._lines_dropped:
            numbers[starts.searchsorted(len(self._kept)) :] += self._lines_dropped
        count = len(starts) - int(starts[-1] == len(text.bytes))
        return _Lines(starts[:count], ends[:count], numbers)

    def _keep(self, text: Text, lines: _Lines, first: int, open_record: int) -> None:
        starts = lines.starts
        beyond = int(starts.searchsorted(starts[open_record] + MAX_RECORD_BYTES, side="right"))
        end = starts[beyond] if beyond < len(starts) else len(text.bytes)
        self._kept = text.bytes[starts[first] : end].tobytes()
        self._kept_line = int(lines.numbers[first])
        self._lines_dropped = int(lines.numbers[-1]) - self._kept_line - self._kept.count(b"\n")


def _records(
    text: Text, lines: _Lines, headers: Headers, firsts: Ints, done: int, first_seq: int, equal_signs: Ints, hits: Hits
) -> Records:
    """Of the records that open at `firsts`, the first `done`."""
    following = np.append(firsts[1:], len(lines.starts))[:done]
    firsts = firsts[:done]
    starts, console = headers.ends[firsts], ~headers.found[firsts]
    openings = text.eight_bytes(starts)
    ui_rows = (headers.one_line[firsts] & has_prefix(openings, UI_LOGGER)).nonzero()[0]
    console[ui_rows], starts[ui_rows] = True, starts[ui_rows] + len(UI_LOGGER)
    loggers, named, starts[named] = read_loggers(text, starts, openings, ~console)
    moved = np.concatenate((ui_rows, named))
    openings[moved] = text.eight_bytes(starts[moved])
    # Empty lines at the end of a record are not part of it.
    ends = np.maximum(np.maximum.accumulate(lines.ends * (lines.ends > lines.starts))[following - 1], starts)
    limits = np.append(lines.starts, len(text.bytes))[following]
    truncated = limits - lines.starts[firsts] > MAX_RECORD_BYTES
    for row in truncated.nonzero()[0]:
        ends[row] = lines.starts[firsts[row]] + MAX_RECORD_BYTES
        while text.bytes[ends[row]] & 0xC0 == 0x80:  # inside a character
            ends[row] -= 1
    return Records(
        text=text,
        first_seq=first_seq,
        starts=starts,
        ends=ends,
        openings=openings,
        line=lines.numbers[firsts],
        clock=headers.clock[firsts],
        zone=headers.zone[firsts],
        level=headers.level[firsts],
        console=console,
        logger=loggers,
        truncated=truncated,
        is_unterminated=bool(limits[-1] == len(text.bytes) and text.bytes[-1] != ord("\n")),
        equal_signs=equal_signs,
        hits=hits,
    )


def _first_lines(text: Text, lines: _Lines, headers: Headers, console_signs: Ints) -> Ints:
    starts, ends, _numbers = lines
    is_bare = ~headers.found & (ends > starts)
    is_suspect = is_bare.copy()
    bare = is_bare.nonzero()[0]
    is_suspect[bare] = text.at(starts[bare]) > ord(" ")
    is_suspect[starts.searchsorted(console_signs) - 1] = True
    console_rows = _showing_console(text, lines, (is_bare & is_suspect).nonzero()[0])
    opens: Flags = headers.found.copy()
    spans = zip(starts[console_rows].tolist(), ends[console_rows].tolist(), strict=True)
    opens[console_rows] = [bool(_OPENS_STRETCH(text.bytes.data[start:end])) for start, end in spans]
    # Any text opens a stretch after a JSON record. Other console text does only straight after a log record.
    if len(bare) and headers.one_line.any():
        written = np.flatnonzero(ends > starts)
        opens[written[1:][headers.one_line[written[:-1]]]] = True
    if len(console_rows):
        telling = np.sort(np.append(opens.nonzero()[0], console_rows), kind="stable")
        opens[telling[1:][headers.found[telling[:-1]]]] = True
    opens[0] = True
    return opens.nonzero()[0]


def _showing_console(text: Text, lines: _Lines, rows: Ints) -> Ints:
    if not len(rows):
        return rows
    strings = text.slices(lines.starts[rows], np.minimum(lines.ends[rows] + 1, len(text.bytes))).cast(pa.string())
    bounds = offsets(strings)
    joined = strings.buffers()[2][: bounds[-1]].to_pybytes().replace(SOFT_BREAK, b"\n")
    return rows[bounds.searchsorted([start for start, _end in _SHOWS_CONSOLE.spans(joined)])]


def _notices_before(text: Text, message_starts: Ints) -> int:
    """Start-up notices stay with the record after them: if that is a version line, they belong to its run."""
    count = 0
    for window in text.windows(message_starts[::-1], 64):
        if not window.tobytes().startswith(_NOTICES):
            break
        count += 1
    return count
