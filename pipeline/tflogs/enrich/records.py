"""Cuts lines into records: a header line with its continuation lines, or a stretch of console text."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from tflogs.enrich.buffers import Flags, Ints, Text
from tflogs.enrich.console_rules import OPENS_STRETCH, SHOWS_CONSOLE
from tflogs.enrich.headers import Headers, read_headers, read_loggers
from tflogs.enrich.json_records import INNER_BREAK, UI_LOGGER
from tflogs.enrich.log_rules import MOST_NOTICES, NOTICES
from tflogs.enrich.unfold import SOFT_BREAK, unfold
from tflogs.scan import within_lines

# Real records reach 1.2 MB.
MAX_RECORD_BYTES = 2 << 20
_NOTICES = tuple(notice.encode() for notice in NOTICES)
_SHOWS_CONSOLE = within_lines(SHOWS_CONSOLE)
_OPENS_STRETCH = re.compile(OPENS_STRETCH.encode()).match


class RecordSplitter:
    """The last record is kept until the next one starts, since more lines may belong to it."""

    def __init__(self, first_line: int, first_seq: int = 0) -> None:
        self._kept = self._partial_line = b""
        self._kept_line = first_line
        self._lines_dropped = 0  # from the end of a kept record that is over the limit
        self._next_seq = first_seq

    def feed(self, *texts: bytes, last: bool = False) -> pa.RecordBatch | None:
        parts = [self._kept, *map(unfold, self._whole_lines(texts, last=last))]
        if not any(parts) or (len(parts) == 1 and not last):
            return None
        text = Text.joining(*parts)
        starts, ends, numbers = self._lines(text, soft_breaks=any(SOFT_BREAK in part for part in parts))
        headers = read_headers(text, starts)
        firsts = _first_lines(text, starts, ends, headers)
        limits = np.append(starts[firsts[1:]], len(text.bytes))
        done = len(firsts)
        if not last:
            done -= 1 + _notices_before(text, headers.ends[firsts[:-1][-MOST_NOTICES:]])
            self._keep(text, starts, numbers, firsts[done], firsts[-1])
        if not done:
            return None
        written_ends = np.maximum.reduceat(np.where(ends > starts, ends, 0), firsts)
        return self._batch(text, headers, firsts[:done], starts, written_ends[:done], limits[:done], numbers)

    def _whole_lines(self, texts: Iterable[bytes], *, last: bool) -> Iterator[bytes]:
        for text in texts:
            if end := text.rfind(b"\n") + 1:
                yield self._partial_line + text[:end]  # no copy if the text is whole lines
                self._partial_line = b""
            self._partial_line += text[end:]
        if last:
            yield self._partial_line
            self._partial_line = b""

    def _lines(self, text: Text, *, soft_breaks: bool) -> tuple[Ints, Ints, Ints]:
        """Each line's start, end and number. One more number follows, for the line after them."""
        breaks = text.find_all(ord("\n"))
        if soft_breaks:
            breaks = np.union1d(breaks, text.find_all(ord(SOFT_BREAK)))
        starts, ends = np.append(0, breaks + 1), np.append(breaks, len(text.bytes))
        numbers = self._kept_line + np.append(0, np.cumsum(text.at(breaks) == ord("\n")))
        numbers[starts >= len(self._kept)] += self._lines_dropped
        count = len(starts) - int(starts[-1] == len(text.bytes))
        return starts[:count], ends[:count], numbers

    def _keep(self, text: Text, starts: Ints, numbers: Ints, first: int, open_record: int) -> None:
        beyond = int(np.searchsorted(starts, starts[open_record] + MAX_RECORD_BYTES, side="right"))
        end = starts[beyond] if beyond < len(starts) else len(text.bytes)
        self._kept = text.bytes[starts[first] : end].tobytes()
        self._kept_line = int(numbers[first])
        self._lines_dropped = int(numbers[-1]) - self._kept_line - self._kept.count(b"\n")

    def _batch(
        self, text: Text, headers: Headers, firsts: Ints, starts: Ints, ends: Ints, limits: Ints, numbers: Ints
    ) -> pa.RecordBatch:
        is_ui = headers.one_line[firsts] & text.starts_with(headers.ends[firsts], UI_LOGGER)
        console = ~headers.found[firsts] | is_ui
        loggers, message_starts = read_loggers(text, headers.ends[firsts] + is_ui * len(UI_LOGGER), ~console)
        truncated = limits - starts[firsts] > MAX_RECORD_BYTES
        ends = np.where(truncated, starts[firsts] + MAX_RECORD_BYTES, np.maximum(ends, message_starts))
        while (inside_character := truncated & (text.at(ends) & 0xC0 == 0x80)).any():
            ends -= inside_character
        unterminated = (limits == len(text.bytes)) & (text.bytes[-1] != ord("\n"))
        if headers.one_line.any():
            text.bytes[text.find_all(ord(INNER_BREAK))] = ord("\n")
        seq = np.arange(self._next_seq, self._next_seq + len(firsts))
        self._next_seq += len(firsts)
        return pa.record_batch(
            {
                "seq": seq,
                "line": numbers[firsts],
                "clock": headers.clock[firsts],
                "zone": headers.zone[firsts],
                "level": headers.level[firsts],
                "console": console,
                "logger": loggers,
                "message": text.slices(message_starts, ends),
                "truncated": truncated,
                "unterminated": unterminated,
            }
        )


def _first_lines(text: Text, starts: Ints, ends: Ints, headers: Headers) -> Ints:
    bare = np.flatnonzero(~headers.found & (ends > starts))
    lines, bounds = Text.of(text.slices(starts[bare], np.minimum(ends[bare] + 1, len(text.bytes))))
    lines.bytes[bounds[1:][ends[bare] < len(text.bytes)] - 1] = ord("\n")  # some end in a soft break
    console_rows = bare[
        bounds.searchsorted([match.start() for match in _SHOWS_CONSOLE.finditer(lines.bytes.tobytes())])
    ]
    opens: Flags = headers.found.copy()
    spans = zip(starts[console_rows].tolist(), ends[console_rows].tolist(), strict=True)
    opens[console_rows] = [bool(_OPENS_STRETCH(text.bytes.data[start:end])) for start, end in spans]
    # Other console text opens a stretch only straight after a log record, and any text does after a JSON record.
    if len(console_rows):
        telling = np.sort(np.append(np.flatnonzero(headers.found), console_rows), kind="stable")
        opens[telling[1:][headers.found[telling[:-1]]]] = True
    if headers.one_line.any():
        written = np.flatnonzero(ends > starts)
        opens[written[1:][headers.one_line[written[:-1]]]] = True
    opens[0] = True
    return np.flatnonzero(opens)


def _notices_before(text: Text, message_starts: Ints) -> int:
    """Start-up notices stay with the record after them: if that is a version line, they belong to its run."""
    count = 0
    for window in text.windows(message_starts[::-1], 64):
        if not window.tobytes().startswith(_NOTICES):
            break
        count += 1
    return count
