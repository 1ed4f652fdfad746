"""Masks a YAML block scalar under a secret-named key. No mark ends it, only a line that is indented less."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

from tflogs.redact.speakers import Line, line_at
from tflogs.redact.syntax import KEY_END, SECRET_MASK, Span, compiled

SCALAR_SIGN = r': (?:[|>]|\\u003e)[-+\d]{0,2} *(?:#|$|\\+[rn]|","@)'

_OPENER = rf'{KEY_END}: (?:[|>]|\\u003e)[-+\d]{{0,2}} {{0,80}}+(?>#[^"\\\n]{{0,200}})?+(?:(?=\\++[rn])|($|","@))'
# Inside a string, line breaks are escaped, and the first line's indentation is that of all.
_TEXT = r'(?>[^"\\\n]++|(?!(?P=escape)n)\\++.)*+'
_BLANKS = r"(?>(?>(?P=escape)r)?(?P=escape)n){0,99}"
_IN_STRING = rf"(?>\\++r)?(?P<escape>\\++)n{_BLANKS}(?P<indent> ++)(?P<secret>{_TEXT}(?>{_BLANKS}(?P=indent){_TEXT})*+)"
# With the bars of a box or a field, and the signs of a list or a diff.
_MARGIN = r"(?>[ \t|]++|│|[-+~](?= |$))*+"
# A scalar whose end was cut off must not mask the rest of the log.
_MOST_LINES = 2000


@dataclass
class _OpenScalar:
    speaker: bytes | None
    margin: int  # of its key
    lines_left: int = _MOST_LINES


class ScalarReader:
    """Follows them through consecutive stretches of whole lines."""

    def __init__(self) -> None:
        self._open: _OpenScalar | None = None

    def spans(self, lines: bytes, key_ends: list[int]) -> Iterator[Span]:
        position = yield from self._read(lines, 0)
        for end in key_ends:
            if end < position or not (opener := compiled(_OPENER).match(lines, end)):
                continue
            if opener.lastindex:
                line, following = line_at(lines, lines.rfind(b"\n", 0, end) + 1)
                self._open = _OpenScalar(line.speaker, _margin(lines, line))
                position = yield from self._read(lines, following)
            elif string := compiled(_IN_STRING).match(lines, opener.end()):
                position = string.end()
                if string["secret"]:
                    yield *string.span("secret"), SECRET_MASK

    def _read(self, lines: bytes, position: int) -> Generator[Span, None, int]:
        while (scalar := self._open) and position < len(lines):
            line, following = line_at(lines, position)
            text_start = line.start + (margin := _margin(lines, line))
            # Other records can come between the lines that are relayed from a provider.
            is_foreign = scalar.speaker and line.speaker not in (scalar.speaker, None)
            if not is_foreign and text_start < line.end:
                if margin <= scalar.margin:
                    self._open = None
                    break
                yield text_start, line.end, SECRET_MASK
            scalar.lines_left -= 1
            self._open = scalar if scalar.lines_left else None
            position = following
        return position


def _margin(lines: bytes, line: Line) -> int:
    margin = compiled(_MARGIN).match(lines, line.start, line.end)
    return len(margin[0]) if margin else 0
