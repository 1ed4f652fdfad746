"""Tries the rules for one line where their triggers end."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import pairwise

from tflogs.redact.rules import Rule
from tflogs.redact.syntax import Span, compiled, groups

_CONTEXT_BYTES, _FARTHEST_BACK = 64, 1024


def find_secrets(rules: Iterable[Rule], lines: bytes, trigger_ends: Mapping[str, list[int]]) -> list[Span]:
    @cache
    def places(trigger: str, literal: bytes) -> list[tuple[int, int]]:
        return _places(lines, _after(literal, lines, trigger_ends[trigger]))

    spans: list[Span] = []
    for rule in rules:
        if trigger_ends[rule.trigger]:
            spans += _find(rule, lines, places(rule.trigger, rule.starts_after))
    return spans


def _after(literal: bytes, lines: bytes, trigger_ends: list[int]) -> list[int]:
    """Where it ends, each time that it comes shortly before a trigger."""
    if not literal:
        return trigger_ends
    find_all = compiled(re.escape(literal.decode())).finditer
    starts = (max(earlier, end - _FARTHEST_BACK) for earlier, end in pairwise([0, *trigger_ends]))
    return [
        match.end() for start, end in zip(starts, trigger_ends, strict=True) for match in find_all(lines, start, end)
    ]


def _places(lines: bytes, offsets: list[int]) -> list[tuple[int, int]]:
    """Each offset, with the end of its line."""
    places, line_end = [], -1
    for offset in offsets:
        if offset > line_end and (line_end := lines.find(b"\n", offset)) < 0:
            line_end = len(lines)
        places.append((offset, line_end))
    return places


def _find(rule: Rule, lines: bytes, places: list[tuple[int, int]]) -> Iterator[Span]:
    match_at = compiled(rule.pattern).match
    resume = excused_until = 0

    def is_excused(end: int) -> bool:
        return bool(rule.unless_after) and _ends_like(lines[max(0, end - _CONTEXT_BYTES) : end], rule.unless_after)

    for end, line_end in places:
        # Matching the rest of a line anew for each excused trigger in it would take quadratic time.
        if end < resume or (end < excused_until and is_excused(end)) or not (match := match_at(lines, end, line_end)):
            continue
        if is_excused(end):
            excused_until = match.end()
            continue
        resume = match.end()
        for start, stop in groups(match):
            yield start, stop, rule.mask(lines[start:stop])


@lru_cache(maxsize=4096)
def _ends_like(before: bytes, pattern: str) -> bool:
    return bool(compiled(pattern + r"\Z").search(before.rpartition(b"\n")[2]))
