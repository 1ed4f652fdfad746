"""Cuts lines into records. A record is a header line with its continuation lines, or a block of console text."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tflogs.parse.arrays.arrow import string_offsets
from tflogs.parse.arrays.bits import has_prefix
from tflogs.parse.arrays.text import PaddedText
from tflogs.parse.arrays.types import Bytes, Flags, Ints
from tflogs.parse.columns import PrefilterHits, RecordColumns
from tflogs.parse.grammar import Grammar
from tflogs.parse.headers import Headers, read_headers
from tflogs.parse.json_members import INNER_BREAK, SOFT_BREAK, UI_LOGGER
from tflogs.parse.loggers import read_loggers
from tflogs.parse.prefilter import prefilter
from tflogs.redact.line_pattern import LinePattern

# Real records reach 1.2 MB.
MAX_RECORD_BYTES = 2 << 20
_MAX_NOTICE_BYTES = 64


class _Lines(NamedTuple):
    starts: Ints
    ends: Ints  # before the line break
    numbers: Ints  # one more follows, for the line after them


class _ScannedText(NamedTuple):
    """All that is known of a block before its lines are grouped into records."""

    text: PaddedText
    lines: _Lines
    headers: Headers
    equal_signs: Ints
    hits: PrefilterHits


class RecordSplitter:
    """Takes the lines of one stream in batches, and returns the records that are complete.

    The last record is held until the next one starts, since more lines may belong to it. Lines count from 0.
    """

    def __init__(self, grammar: Grammar, first_seq: int = 0) -> None:
        self._grammar = grammar
        self._next_seq = first_seq
        self._held = b""  # the text of the records that have not come out yet
        self._held_line = 0  # the number of its first line
        self._lines_dropped = 0  # from the end of a held record that is over the limit
        self._new: list[bytes] = []  # whole lines
        self._partial_line = b""

    def gather(self, text: bytes) -> None:
        """Keeps the text for the next `split`, which makes one block of all that was gathered."""
        if end := text.rfind(b"\n") + 1:
            self._new.append(self._partial_line + text[:end])  # no copy if the text is whole lines
            self._partial_line = b""
        self._partial_line += text[end:]

    def split(self, *, last: bool = False) -> RecordColumns | None:
        """Returns the records that are complete, if any. With `last`, all are."""
        if last:
            self._new.append(self._partial_line)
            self._partial_line = b""
        if not any(self._new) and not (last and self._held):
            return None
        text, self._new = PaddedText.of(self._held, *self._new), []
        text, hits = prefilter(self._grammar, text, self._held)
        controls, equal_signs = text.find_all(lambda byte, _: byte < ord(" "), lambda byte, _: byte == ord("="))
        control_bytes = text.at(controls)
        lines = self._find_lines(text, controls, control_bytes)
        scanned = _ScannedText(text, lines, read_headers(text, lines.starts), equal_signs, hits)
        first_lines = _first_lines(scanned, self._grammar)
        count = len(first_lines)
        if not last:
            count -= 1 + self._notices_before_last(scanned, first_lines)
            self._hold(scanned, first_lines[count], first_lines[-1])
        if not count:
            return None
        text.bytes[controls[control_bytes == ord(INNER_BREAK)]] = ord("\n")
        first_seq, self._next_seq = self._next_seq, self._next_seq + count
        return _to_records(scanned, first_lines, count, first_seq)

    def _find_lines(self, text: PaddedText, controls: Ints, control_bytes: Bytes) -> _Lines:
        """Cuts the text at its hard and soft breaks. Only a hard break raises the line number."""
        is_hard, is_soft = control_bytes == ord("\n"), control_bytes == ord(SOFT_BREAK)
        breaks = controls if is_hard.all() else controls[is_hard | is_soft]
        numbers = np.arange(self._held_line, self._held_line + len(breaks) + 1)
        if is_soft.any():
            numbers[1:] -= is_soft[is_hard | is_soft].cumsum()
        bounds = np.concatenate(([-1], breaks, [len(text.bytes)]))
        starts, ends = bounds[:-1] + 1, bounds[1:]
        if self._lines_dropped:
            numbers[starts.searchsorted(len(self._held)) :] += self._lines_dropped
        if starts[-1] == len(text.bytes):  # nothing follows the last break
            starts, ends = starts[:-1], ends[:-1]
        return _Lines(starts, ends, numbers)

    def _notices_before_last(self, scanned: _ScannedText, first_lines: Ints) -> int:
        """Counts the start-up notices before the last record. If that is a version line, they belong to its run."""
        notices = tuple(notice.encode() for notice in self._grammar.notices)
        message_starts = scanned.headers.ends[first_lines[:-1][-self._grammar.max_notices :]]
        count = 0
        for window in scanned.text.windows(message_starts[::-1], _MAX_NOTICE_BYTES):
            if not window.tobytes().startswith(notices):
                break
            count += 1
        return count

    def _hold(self, scanned: _ScannedText, first_line: int, first_line_of_last_record: int) -> None:
        """Holds the text from `first_line` on, without the lines that begin past the last record's size limit."""
        text, lines = scanned.text, scanned.lines
        limit = lines.starts[first_line_of_last_record] + MAX_RECORD_BYTES
        first_dropped = int(lines.starts.searchsorted(limit, side="right"))
        end = lines.starts[first_dropped] if first_dropped < len(lines.starts) else len(text.bytes)
        self._held = text.bytes[lines.starts[first_line] : end].tobytes()
        self._held_line = int(lines.numbers[first_line])
        self._lines_dropped = int(lines.numbers[-1]) - self._held_line - self._held.count(b"\n")


def _first_lines(scanned: _ScannedText, grammar: Grammar) -> Ints:
    """Returns the index of each line that begins a record."""
    text, (starts, ends, _numbers), headers = scanned.text, scanned.lines, scanned.headers
    begins: Flags = headers.found.copy()
    begins[0] = True
    is_bare = ~headers.found & (ends > starts)  # it has text, and no header
    if not is_bare.any():
        return begins.nonzero()[0]
    console_lines = _console_lines(scanned, is_bare, grammar)
    if len(console_lines):
        opens_block = _compiled_opener(grammar.opens_console_block).match
        spans = zip(starts[console_lines].tolist(), ends[console_lines].tolist(), strict=True)
        begins[console_lines] |= [bool(opens_block(text.bytes.data[start:end])) for start, end in spans]
    # A JSON record is whole, so any text after one begins a console block.
    if headers.from_json.any():
        with_text = np.flatnonzero(ends > starts)
        begins[with_text[1:][headers.from_json[with_text[:-1]]]] = True
    # The first console line after a header ends that log record.
    if len(console_lines):
        landmarks = np.sort(np.append(begins.nonzero()[0], console_lines), kind="stable")
        begins[landmarks[1:][headers.found[landmarks[:-1]]]] = True
    return begins.nonzero()[0]


def _console_lines(scanned: _ScannedText, is_bare: Flags, grammar: Grammar) -> Ints:
    """Returns the index of each bare line that shows console text."""
    text, (starts, ends, _numbers) = scanned.text, scanned.lines
    bare = is_bare.nonzero()[0]
    # Most indented lines continue a record, and are not worth the pattern.
    is_worth_trying = is_bare.copy()
    is_worth_trying[bare] = text.at(starts[bare]) > ord(" ")
    is_worth_trying[starts.searchsorted(scanned.hits.indented_console) - 1] = True
    tried = (is_bare & is_worth_trying).nonzero()[0]
    if not len(tried):
        return tried
    # The lines are copied into one buffer, each with its break, and searched at once.
    strings = text.slices(starts[tried], np.minimum(ends[tried] + 1, len(text.bytes))).cast(pa.string())
    bounds = string_offsets(strings)
    joined = strings.buffers()[2][: bounds[-1]].to_pybytes().replace(SOFT_BREAK, b"\n")
    spans = _compiled_console_line(grammar.console_line).spans(joined)
    return tried[bounds.searchsorted([start for start, _end in spans])]


def _to_records(scanned: _ScannedText, first_lines: Ints, count: int, first_seq: int) -> RecordColumns:
    """Returns the first `count` of the records that begin at `first_lines`."""
    text, lines, headers = scanned.text, scanned.lines, scanned.headers
    next_first_lines = np.append(first_lines[1:], len(lines.starts))[:count]
    first_lines = first_lines[:count]
    starts, console = headers.ends[first_lines], ~headers.found[first_lines]
    first_words = text.words_at(starts)

    # A message starts after its logger, or after the mark of `-json` output, which is console text.
    ui_rows = (headers.from_json[first_lines] & has_prefix(first_words, UI_LOGGER)).nonzero()[0]
    console[ui_rows] = True
    starts[ui_rows] += len(UI_LOGGER)
    loggers = read_loggers(text, starts, first_words, ~console)
    starts[loggers.rows] = loggers.message_starts
    moved = np.concatenate((ui_rows, loggers.rows))
    first_words[moved] = text.words_at(starts[moved])

    # It ends with its last line that is not empty, or at the size limit.
    end_of_text_so_far = np.maximum.accumulate(lines.ends * (lines.ends > lines.starts))
    ends = np.maximum(end_of_text_so_far[next_first_lines - 1], starts)
    next_starts = np.append(lines.starts, len(text.bytes))[next_first_lines]
    truncated = next_starts - lines.starts[first_lines] > MAX_RECORD_BYTES
    for row in truncated.nonzero()[0]:
        ends[row] = _character_start(text, lines.starts[first_lines[row]] + MAX_RECORD_BYTES)
    return RecordColumns(
        text=text,
        first_seq=first_seq,
        starts=starts,
        ends=ends,
        first_words=first_words,
        line=lines.numbers[first_lines],
        clock=headers.clock[first_lines],
        zone=headers.zone[first_lines],
        level=headers.level[first_lines],
        console=console,
        logger=loggers.column,
        truncated=truncated,
        is_unterminated=bool(next_starts[-1] == len(text.bytes) and text.bytes[-1] != ord("\n")),
        equal_signs=scanned.equal_signs,
        hits=scanned.hits,
    )


def _character_start(text: PaddedText, offset: int) -> int:
    """Returns where the character at that offset begins. In UTF-8 its later bytes have the form 10xxxxxx."""
    while text.bytes[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset


# These two take long to compile, and a log without console text needs neither.
@cache
def _compiled_console_line(pattern: str) -> LinePattern:
    return LinePattern(pattern)


@cache
def _compiled_opener(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())
