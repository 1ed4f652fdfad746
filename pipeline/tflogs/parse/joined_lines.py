"""Rewrites JSON records and run-together lines, so that each record starts a line and has a text header."""

import re
from itertools import chain

from tflogs.parse.arrays.text import Text
from tflogs.parse.json_members import SOFT_BREAK
from tflogs.parse.json_records import as_text, cut_into_pieces
from tflogs.redact.scan import Scanner

_HEADER = r"\d\d\d\d[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:\.\d\d\d(?:Z|[-+]\d\d\d\d))? \["
_LEVEL = r"(?:TRACE|DEBUG|INFO|WARN|ERR)"
_MID_LINE = Scanner([rf"[^\n]{_HEADER}", r'[^\n]\{"@(?:level|caller)":"'])
_ANY_JSON = Scanner([r'\{"@'])
SIGNS_OF_FOLDING = (rf"[^\n]{_HEADER}", r'\{"@')
_RECORD_START = re.compile(rf'{_HEADER}{_LEVEL}|\{{"@(?:level|caller)":"'.encode())
# A relayed line may have a header of its own, which starts no record.
_RELAY = re.compile(rb"(?:(?:provider|plugin)(?:\.|: )terraform[\w.+-]*:(?: \S+ \(internal\))?) +$")
# Lines that quote another program, whose log may well be Terraform's.
_QUOTING = re.compile(r'\s*(?:│|\| |\{"@)|.{0,500}?(?: \(\w+-exec\): |Output: | = )'.encode())
_QUOTE = re.compile(rb'\\.|(")')
_LONGEST_RELAY = 200


def unfold(text: Text, kept: bytes) -> Text:
    """It starts with `kept`, which is unfolded already."""
    new = text.bytes[len(kept) :].data
    pieces = cut_into_pieces(text, has_soft_breaks=SOFT_BREAK in kept) if _ANY_JSON.finds(new) else None
    is_all_json = pieces and pieces.opens_record[kept.count(b"\n") + kept.count(SOFT_BREAK) :].all()
    if not is_all_json and len(broken := break_joined_lines(new.tobytes())) > len(new):
        text = Text.of(kept, broken)
        pieces = pieces and cut_into_pieces(text, has_soft_breaks=True)
    return as_text(pieces) if pieces else text


def break_joined_lines(lines: bytes) -> bytes:
    """Streams cut into each other, pastes lose their line breaks, and tools put a name before each line."""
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
    cuts: list[int] = []
    position, quotes = start, 0
    for record in _RECORD_START.finditer(lines, start + 1, end):
        cut = record.start()
        if _RELAY.search(lines, max(position, cut - _LONGEST_RELAY), cut):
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
