"""Rewrites run-together lines and JSON records, so that each record starts a line and has a text header."""

import re
from itertools import chain

from tflogs.parse.arrays.text import PaddedText
from tflogs.parse.json_members import SOFT_BREAK
from tflogs.parse.json_records import cut_into_members, json_to_text
from tflogs.redact.scan import Scanner

_HEADER = r"\d\d\d\d[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:\.\d\d\d(?:Z|[-+]\d\d\d\d))? \["
_LEVEL = r"(?:TRACE|DEBUG|INFO|WARN|ERR)"
_MID_LINE = Scanner([rf"[^\n]{_HEADER}", r'[^\n]\{"@(?:level|caller)":"'])
_ANY_JSON = Scanner([r'\{"@'])
# A text in which neither of these is found needs no rewriting.
NEEDS_REWRITING = (rf"[^\n]{_HEADER}", r'\{"@')
_RECORD_START = re.compile(rf'{_HEADER}{_LEVEL}|\{{"@(?:level|caller)":"'.encode())
# A relayed line may have a header of its own, which starts no record.
_RELAY = re.compile(rb"(?:(?:provider|plugin)(?:\.|: )terraform[\w.+-]*:(?: \S+ \(internal\))?) +$")
# Lines that quote another program, whose log may well be Terraform's.
_QUOTING = re.compile(r'\s*(?:│|\| |\{"@)|.{0,500}?(?: \(\w+-exec\): |Output: | = )'.encode())
_QUOTE = re.compile(rb'\\.|(")')
_MAX_RELAY_BYTES = 200


def one_record_per_line(text: PaddedText, held: bytes) -> PaddedText:
    """Returns the text rewritten. It starts with `held`, which has been rewritten already."""
    new = text.bytes[len(held) :].data
    members = None
    if _ANY_JSON.finds(new):
        members = cut_into_members(text, has_soft_breaks=SOFT_BREAK in held)
        held_lines = held.count(b"\n") + held.count(SOFT_BREAK)
        if members.opens_record[held_lines:].all():  # a line that begins as JSON is never broken
            return json_to_text(members)
    if len(broken := break_joined_lines(new.tobytes())) > len(new):
        text = PaddedText.of(held, broken)
        members = members and cut_into_members(text, has_soft_breaks=True)
    return json_to_text(members) if members else text


def break_joined_lines(lines: bytes) -> bytes:
    """Puts a soft break before each record that begins in the middle of a line.

    Streams cut into each other, pastes lose their line breaks, and tools put a name before each line.
    """
    parts: list[bytes] = []
    copied = line_end = 0
    for hit in sorted(chain.from_iterable(_MID_LINE.hits(lines))):
        if hit > line_end:
            line_start = lines.rfind(b"\n", 0, hit) + 1
            line_end = lines.find(b"\n", hit) + 1 or len(lines)
            for cut in _cuts(lines, line_start, line_end):
                parts.append(lines[copied:cut])
                copied = cut
    return SOFT_BREAK.join([*parts, lines[copied:]]) if parts else lines


def _cuts(lines: bytes, start: int, end: int) -> list[int]:
    """Returns where records begin inside one line. A header that is relayed, quoted or within a string begins none."""
    cuts: list[int] = []
    position, quotes = start, 0
    for record in _RECORD_START.finditer(lines, start + 1, end):
        cut = record.start()
        if _RELAY.search(lines, max(position, cut - _MAX_RELAY_BYTES), cut):
            continue
        if position == start and _QUOTING.match(lines, start, cut):
            break
        quotes += sum(map(len, _QUOTE.findall(lines, position, cut)))
        position = cut
        if quotes % 2 == 0:
            cuts.append(cut)
            if record[0].startswith(b"{"):
                break
    return cuts
