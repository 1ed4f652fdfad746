"""Picks the few places in a log at which `entropy` looks for a random token."""

from collections.abc import Mapping

from tflogs.redact.blocks import Block, OpenBlock, block_spans
from tflogs.redact.randomness import RARE_SIGNS
from tflogs.redact.scan import Scanner

# Nearly every random token has one of these hints, and few words and ids do: `7aB`, `aB#`, `B7a`, `aBcD`, …
_NO_LETTER = rf"[0-9{RARE_SIGNS}(){{}}\[\]=_]"
_HINTS = (
    rf"{_NO_LETTER}[a-z]{{1,2}}[A-Z]",
    rf"[a-z][A-Z]{{1,2}}{_NO_LETTER}",
    rf"[A-Z]{_NO_LETTER}{{1,2}}[a-z]",
    rf"[a-z][0-9{RARE_SIGNS}][A-Z]",
    rf"[{RARE_SIGNS}][A-Za-z0-9]{{1,3}}[{RARE_SIGNS}]",
    r"[a-z][A-Z]{1,3}[a-z][A-Z0-9]",
    r"[A-Z]{2}[a-z]{1,2}[A-Z]",
    r"[0-9a-z]{20}(?:[^0-9a-z]|$)",
    r"[0-9A-Z]{20}(?:[^0-9A-Z]|$)",
)
_HINT = f"(?:{'|'.join(_HINTS)})"
_HINTS_ANYWHERE = Scanner([_HINT])
# That search is too slow for a whole log, most of which has only names. These find the hints in its free text.
# How the console and the later lines of an error begin, and records do not.
_NO_RECORD = (
    r'[^0-9{ \n]|\d{1,3}[^0-9]|\d{4}[^-/]|[\d/-]{10}(?:[^T ]| [^0-9])|\{[^"]|\{"[^@]| {1,2}[^ \n]| {4}|   [^a-z\[\n]'
)
# A record's fields go on after three spaces, so such a line is searched only up to its first field.
_BEFORE_FIELDS = r"   [^=\n]*"
_BEFORE_FREE_TEXT = r' = "|\[(?:ERROR|WARN|INFO)|"@level":"(?:error|warn|info)|(?i:panic): |rror(?:s|ed)?[:,] '
_BEFORE_URL = r'ur[li](?:=|":)|(?:GET|PUT|POST|PATCH|DELETE|HEAD) (?:/|https?:)'
_HINTS_IN_FREE_TEXT = (
    rf"^(?:(?:{_NO_RECORD}).*|{_BEFORE_FIELDS}|.{{0,4}}){_HINT}",
    rf"(?:(?:{_BEFORE_FREE_TEXT}).*|\[DEBUG\] (?:[^p].*)?){_HINT}",
    rf'(?:{_BEFORE_URL})"?[^\s"]*{_HINT}',
)
# The later lines of a panic's message are free text too, though a provider's come as records of their own.
# The spans of this block are searched, not masked.
_PANIC_MESSAGE = Block(
    trigger="(?i:panic): |fatal error: ",
    opener="",
    secret="(.+)",
    closer=r".*goroutine \d+ \[",
    max_lines=1000,
    example="",
)
HINT_TRIGGERS = (*_HINTS_IN_FREE_TEXT, _PANIC_MESSAGE.trigger)


def hints_anywhere(lines: bytes) -> list[int]:
    """Returns where the hints end, in order."""
    return _HINTS_ANYWHERE.hits(lines)[0]


def hints_in_free_text(lines: bytes, ends: Mapping[str, list[int]], open_blocks: dict[str, OpenBlock]) -> list[int]:
    """Returns where the hints end, in order, given the `ends` of each of `HINT_TRIGGERS`."""
    hints = [end for trigger in _HINTS_IN_FREE_TEXT for end in ends[trigger]]
    for start, end, _mask in block_spans("panic", _PANIC_MESSAGE, lines, ends[_PANIC_MESSAGE.trigger], open_blocks):
        hints += (start + hint for hint in hints_anywhere(lines[start:end]))
    return sorted(hints)
