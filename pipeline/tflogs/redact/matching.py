"""Tries the rules for one line where their triggers end."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from tflogs.redact.rules import Rule
from tflogs.redact.syntax import Span, compiled, groups

_CONTEXT_BYTES, _MAX_BYTES_BACK = 64, 1024
# A mask ends with its string, and a record can have an error again in its next members or fields.
_NEXT_STRING = r'","|" diagnostic_'
_MAX_REPEATS = 4


def find_secrets(rules: Sequence[Rule], lines: bytes, trigger_ends: list[int]) -> list[Span]:
    """Returns what the rules of one trigger mask."""
    places = {
        literal: _places(lines, _after(literal, lines, trigger_ends))
        for literal in {rule.starts_after for rule in rules}
    }
    return [span for rule in rules for span in _find(rule, lines, places[rule.starts_after])]


def _after(literal: bytes, lines: bytes, trigger_ends: list[int]) -> list[int]:
    """Returns where the literal ends, each time that it comes shortly before a trigger."""
    if not literal:
        return trigger_ends
    find_all = compiled(re.escape(literal.decode())).finditer
    starts = (max(earlier, end - _MAX_BYTES_BACK) for earlier, end in pairwise([0, *trigger_ends]))
    return [
        match.end() for start, end in zip(starts, trigger_ends, strict=True) for match in find_all(lines, start, end)
    ]


def _places(lines: bytes, offsets: list[int]) -> list[tuple[int, int]]:
    """Returns each offset with the end of its line."""
    places, line_end = [], -1
    for offset in offsets:
        if offset > line_end and (line_end := lines.find(b"\n", offset)) < 0:
            line_end = len(lines)
        places.append((offset, line_end))
    return places


def _find(rule: Rule, lines: bytes, places: list[tuple[int, int]]) -> list[Span]:
    match_at, excuse = compiled(rule.pattern).match, rule.unless_after
    spans: list[Span] = []
    resume = excused_until = repeats = 0
    for (earlier, _), (end, line_end) in pairwise([(0, 0), *places]):
        # Matching the rest of a line anew for each trigger in it would take quadratic time.
        if end >= resume:
            repeats = 0
        elif repeats < _MAX_REPEATS and compiled(_NEXT_STRING).search(lines, earlier, end):
            repeats += 1
        else:
            continue
        if end < excused_until and _is_excused(lines, end, excuse):
            continue
        if not (match := match_at(lines, end, line_end)):
            continue
        if excuse and _is_excused(lines, end, excuse):
            excused_until = match.end()
        else:
            resume = max(resume, match.end())
            spans += groups(match, rule.mask)
    return spans


def _is_excused(lines: bytes, end: int, excuse: str) -> bool:
    return _ends_like(lines[max(0, end - _CONTEXT_BYTES) : end], excuse)


@lru_cache(maxsize=4096)
def _ends_like(before: bytes, pattern: str) -> bool:
    return bool(compiled(pattern + r"\Z").search(before.rpartition(b"\n")[2]))
