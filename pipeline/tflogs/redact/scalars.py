"""Masks what YAML nests under a secret-named key. No mark ends it, only a line that is indented less."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

from tflogs.redact.emitters import EmittedLine, line_at
from tflogs.redact.syntax import KEY_END, SECRET_MASK, Span, compiled

_OPENER = rf'{KEY_END}: (?:[|>]|\\u003e)[-+\d]{{0,2}} {{0,80}}+(?>#[^"\\\n]{{0,200}})?+(?:(?=\\++[rn])|($|","@))'
# Inside a string, line breaks are escaped, and the first line's indentation is that of all.
_TEXT = r'(?>[^"\\\n]++|(?!(?P=escape)n)\\++.)*+'
_BLANKS = r"(?>(?>(?P=escape)r)?(?P=escape)n){0,99}"
_IN_STRING = rf"(?>\\++r)?(?P<escape>\\++)n{_BLANKS}(?P<indent> ++)(?P<secret>{_TEXT}(?>{_BLANKS}(?P=indent){_TEXT})*+)"
# With the bars of a box or a field, and the signs of a list or a diff.
_MARGIN = r"(?>[ \t|]++|│|[-+~](?= |$))*+"
_NESTED = rf'{KEY_END}: {{0,80}}+(?:(?=\\++[rn])|($|","@))'
# Before a key that has more below it, its line holds nothing but the margin.
_ONLY_A_KEY = r"""["']?[\w.-]++["']?: *$"""
_ESCAPED_KEY = r'(?:\\n|")[ -]*[\w.-]*\Z'
_INNER_KEY = r"[\w.-]++:(?: ++|$)"
# A scalar whose end was cut off must not mask the rest of the log.
_MAX_LINES = 2000


@dataclass
class OpenScalar:
    emitter: bytes | None
    margin: int  # of its key
    has_keys: bool = False  # a map or a list, whose keys stay
    lines_left: int = _MAX_LINES


@dataclass
class ScalarReader:
    """Finds the nested values in consecutive blocks of whole lines."""

    open: OpenScalar | None = None

    def spans(self, lines: bytes, key_ends: list[int]) -> Iterator[Span]:
        position = yield from self._read(lines, 0)
        for end in key_ends:
            if end < position:
                continue
            scalar = compiled(_OPENER).match(lines, end)
            if not (opener := scalar or compiled(_NESTED).match(lines, end)):
                continue
            if opener.lastindex:
                line, following = line_at(lines, lines.rfind(b"\n", 0, end) + 1)
                margin = _margin(lines, line)
                if scalar or compiled(_ONLY_A_KEY).match(lines, line.start + margin, line.end):
                    self.open = OpenScalar(line.emitter, margin, has_keys=not scalar)
                    position = yield from self._read(lines, following)
            elif (scalar or compiled(_ESCAPED_KEY).search(lines, max(end - 80, 0), end)) and (
                string := compiled(_IN_STRING).match(lines, opener.end())
            ):
                position = string.end()
                if string["secret"]:
                    yield *string.span("secret"), SECRET_MASK

    def _read(self, lines: bytes, position: int) -> Generator[Span, None, int]:
        while (scalar := self.open) and position < len(lines):
            line, following = line_at(lines, position)
            text_start = line.start + (margin := _margin(lines, line))
            # Other records can come between the lines that are relayed from a provider.
            is_foreign = scalar.emitter and line.emitter not in (scalar.emitter, None)
            if not is_foreign and text_start < line.end:
                if margin <= scalar.margin:
                    self.open = None
                    break
                key = compiled(_INNER_KEY).match(lines, text_start, line.end) if scalar.has_keys else None
                if (start := key.end() if key else text_start) < line.end:
                    yield start, line.end, SECRET_MASK
            scalar.lines_left -= 1
            self.open = scalar if scalar.lines_left else None
            position = following
        return position


def _margin(lines: bytes, line: EmittedLine) -> int:
    margin = compiled(_MARGIN).match(lines, line.start, line.end)
    return len(margin[0]) if margin else 0
