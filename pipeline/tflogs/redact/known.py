"""Masks the values that a job is known to hold, in each form in which a log can show them."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from urllib.parse import quote, quote_plus

from tflogs.redact.line_pattern import LinePattern
from tflogs.redact.syntax import BOX_MARGIN, SECRET_MASK, Span, compiled, line_end

# Such a value may spell anything by chance, so it is masked only where it stands alone, in text that can quote one.
_COMMON = re.compile(r"[A-Za-z][a-z]{0,15}|[A-Z]{1,12}|[a-z]{1,10}[ _.-][a-z]{1,10}|[\d.:-]{1,12}")
_CORE_RECORD = (
    r"(?:\S+ )?\S+ \[(?:TRACE|DEBUG|INFO) ?\] +(?!(?:provider|plugin)\.terraform)"
    r'|\{"@level":"(?:trace|info|debug)","@message":"[^"]*","@(?:timestamp|module":"provider")'
)
_MAX_WRAPPED_WORDS = 64
_MIN_FRAGMENT = 8
# The engine limits the size of a pattern.
_MAX_PATTERN_CHARACTERS, _MAX_LITERAL_CHARACTERS = 20_000, 4096


def is_common(value: str) -> bool:
    """Tells whether a value is like a word or a number, which other text may spell by chance."""
    return bool(_COMMON.fullmatch(value))


class KnownValues:
    """Finds a set of values in lines of a log."""

    def __init__(self, values: Sequence[str]) -> None:
        self._common = {value.encode() for value in values if is_common(value)}
        forms = sorted({form for value in values for form in _forms(value)}, key=len, reverse=True)
        self._anywhere = [LinePattern(any_form) for any_form in _alternations(forms)]
        self._phrases = [value.encode().split() for value in values if 1 < len(value.split()) <= _MAX_WRAPPED_WORDS]
        words = sorted({word.decode() for words in self._phrases for word in words})
        self._at_a_break = [
            LinePattern(rf"(?:{ends}) *$|^[^0-9A-Za-z]{{0,20}}(?:{ends})") for ends in _alternations(words)
        ]

    def spans(self, lines: bytes) -> Iterator[Span]:
        for start, end in chain.from_iterable(pattern.spans(lines) for pattern in self._anywhere):
            if lines[start:end] not in self._common or _stands_as_a_value(lines, start, end):
                yield start, end, SECRET_MASK
        end = -1
        for place in sorted(place for pattern in self._at_a_break for place, _end in pattern.spans(lines)):
            if place > end:
                start, end = _line_around(lines, place)
                yield from self._wrapped_parts(lines, start, end)

    def _wrapped_parts(self, lines: bytes, start: int, end: int) -> Iterator[Span]:
        """An error box breaks a value at its spaces. Yields its parts at the start and the end of a line."""
        margin = compiled(BOX_MARGIN).match(lines, start, end)
        text = lines[(start := margin.end() if margin else start) : end].rstrip()
        if compiled(_CORE_RECORD).match(text):
            return
        for words in self._phrases:
            if b" " in text and text in b" ".join(words):
                yield start, start + len(text), SECRET_MASK
            for cut in range(1, len(words)):
                head, tail = b" ".join(words[:cut]), b" ".join(words[cut:])
                if text.endswith(head) and (len(head) >= _MIN_FRAGMENT or not text[: -len(head)][-1:].isalnum()):
                    yield start + len(text) - len(head), start + len(text), SECRET_MASK
                if text.startswith(tail) and (len(tail) >= _MIN_FRAGMENT or not text[len(tail) :][:1].isalnum()):
                    yield start, start + len(tail), SECRET_MASK


def _alternations(literals: Sequence[str]) -> Iterator[str]:
    """Yields patterns that together match all of the literals. A very long one is matched in parts."""
    batch: list[str] = []
    size = 0
    for literal in literals:
        last_start = max(len(literal) - _MAX_LITERAL_CHARACTERS, 0)
        for start in range(0, last_start, _MAX_LITERAL_CHARACTERS):
            yield re.escape(literal[start : start + _MAX_LITERAL_CHARACTERS])
        batch.append(re.escape(literal[last_start:]))
        if (size := size + len(batch[-1].encode())) > _MAX_PATTERN_CHARACTERS:
            yield "|".join(batch)
            batch, size = [], 0
    if batch:
        yield "|".join(batch)


def _forms(value: str) -> Iterator[str]:
    """Yields each line of the value as it is and as it is quoted, and the whole of it encoded."""
    lines = [line for line in map(str.strip, value.splitlines()) if len(line) > 5 and not line.startswith("-----")]
    for line in lines:
        escaped = json.dumps(line, ensure_ascii=False)[1:-1]
        twice = json.dumps(escaped, ensure_ascii=False)[1:-1]
        # Go's JSON escapes these three as well.
        in_json = [re.sub("[<>&]", lambda character: f"\\u{ord(character[0]):04x}", one) for one in (escaped, twice)]
        yield from (line, escaped, twice, *in_json)
    if lines and len(value) <= 4096:
        yield from (quote_plus(value), quote(value), quote(value, safe=""), quote(value, safe="$&+=:@"))
        yield from (form for form in _in_base64(value.encode()) if len(form) >= _MIN_FRAGMENT)


def _in_base64(value: bytes) -> Iterator[str]:
    """Yields it alone, and what it becomes at each of the three places that it can have inside a longer text."""
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(value).decode()
        for before, mixed in enumerate((0, 2, 3)):
            yield encode(b"\0" * before + value).decode()[mixed : (before + len(value)) * 4 // 3]


def _stands_as_a_value(lines: bytes, start: int, end: int) -> bool:
    is_in_a_word = lines[max(start - 1, 0) : start].isalnum() or lines[end : end + 1].isalnum()
    is_after_a_flag = lines[max(start - 3, 0) : start] == b" -p" or lines[max(start - 2, 0) : start] == b"\\n"
    line_start = lines.rfind(b"\n", max(start - 4096, 0), start) + 1 or max(start - 4096, 0)
    return (is_after_a_flag or not is_in_a_word) and not compiled(_CORE_RECORD).match(
        lines, line_start, line_start + 8192
    )


def _line_around(lines: bytes, position: int) -> tuple[int, int]:
    return lines.rfind(b"\n", 0, position) + 1, line_end(lines, position)
