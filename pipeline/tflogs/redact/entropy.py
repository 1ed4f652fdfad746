"""Finds tokens that have no name and no known shape, by their random order of letters and digits."""

import re
from collections.abc import Iterator
from itertools import groupby

from tflogs.redact.scan import Scanner
from tflogs.redact.syntax import SECRET_MASK, Span

# Nearly every random token has one of these, and few words and ids do.
_SIGN = (
    r"(?:[a-z][0-9][A-Z]|[0-9][A-Z][a-z][A-Z0-9]|[A-Z][0-9][a-z]|[a-z][A-Z][a-z][A-Z0-9]|[a-z][A-Z][A-Z][a-z][A-Z0-9]"
    r"|[A-Z][0-9][A-Z][A-Z]|[g-z][0-9]{1,2}[g-z][a-z]?[0-9]|[0-9a-f]{32}(?:[^0-9a-f]|$))"
)
SIGNS_ANYWHERE = Scanner([_SIGN])
# That search is too slow for a whole log, most of which has only names. These find the signs in its free text.
_NO_RECORD = r"[^0-9{ \n]|\d{1,3}[^0-9]|\d{4}[^-/]| +[^ a-z\[\n]"  # the console, and the lines of an error
_BEFORE_FREE_TEXT = r' = "|\[(?:ERROR|WARN|INFO)|"@level":"(?:error|warn|info)|(?i:panic): |fatal error: '
_BEFORE_URL = r'ur[li](?:=|":)|(?:GET|PUT|POST|PATCH|DELETE|HEAD) (?:/|https?:)'
SIGNS_IN_FREE_TEXT = (
    rf"^(?:(?:{_NO_RECORD}).*| *.{{0,4}}){_SIGN}",
    rf"(?:(?:{_BEFORE_FREE_TEXT}).*|\[DEBUG\] (?:[^p].*)?){_SIGN}",
    rf'(?:{_BEFORE_URL})"?[^\s"]*{_SIGN}',
)

_TOKEN_CHARACTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/_-~"
_TOKEN_END = re.compile(rb"[\w+/~-]*+(?:={1,2}(?![\w\"]))?")
_PIECE = re.compile(rb"[A-Za-z\d]+")
_RUN = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_HEX = re.compile(rb"[\da-fA-F]+|0x[\da-f]+")
_TIME = re.compile(rb"\d+T\d+Z?")
# Ids and checksums are as random as secrets, and are needed to look things up.
_NAMES_AN_ID = re.compile(
    rb"(?i)(?:(?:request|req|host|trace|correlation|activity|operation|transaction)[ _.-]?id|commit|revision|\bref"
    rb"|sha-?(?:1|256|512)?|checksum|\bh1|\bzh|etag|lineage)[\s\\\"':=>]{1,6}\Z"
)
_MIN_LENGTH = 16
_MIN_HEX_LENGTH = 32
_LOOK_BACK = 256


def find_random_tokens(lines: bytes, hit_ends: list[int]) -> Iterator[Span]:
    """Yields the random tokens, given where their signs end, in order."""
    position = 0
    for hit_end in hit_ends:
        if hit_end <= position + 1:
            continue
        before = lines[max(position, hit_end - 1 - _LOOK_BACK) : hit_end - 1]
        start = hit_end - 1 - len(before) + len(before.rstrip(_TOKEN_CHARACTERS))
        start += _escape_length(lines, start)
        token = _TOKEN_END.match(lines, start)
        position = token.end() if token else hit_end
        if position - start >= _MIN_LENGTH and not _NAMES_AN_ID.search(lines, max(0, start - 40), start):
            yield from _random_parts(lines, start, position)


def _escape_length(lines: bytes, start: int) -> int:
    """Returns how much of the token is the rest of an escape, as in a JSON string."""
    if not start or lines[start - 1] != ord("\\"):
        return 0
    return 5 if lines[start] == ord("u") else 1


def _random_parts(lines: bytes, start: int, end: int) -> Iterator[Span]:
    """A path is a token too, so words between separators stay."""
    pieces = _PIECE.finditer(lines, start, end)
    for is_word, group in groupby(pieces, key=lambda piece: _is_word(piece[0])):
        if is_word:
            continue
        members = list(group)
        if _is_random([piece[0] for piece in members]):
            # What follows a random part without a word between is its padding.
            is_last = not _PIECE.search(lines, members[-1].end(), end)
            yield members[0].start(), end if is_last else members[-1].end(), SECRET_MASK


def _is_word(piece: bytes) -> bool:
    if len(piece) >= _MIN_HEX_LENGTH and _HEX.fullmatch(piece):
        return False
    letters = [run for run in _RUN.findall(piece) if not run.isdigit()]
    is_one_case = piece.islower() or piece.isupper()
    if is_one_case and len(piece) >= 20 and len(letters) > 2:
        return False
    return len(piece) >= 4 and bool(letters) and sum(map(len, letters)) / len(letters) >= 4


def _is_random(pieces: list[bytes]) -> bool:
    if any(len(piece) >= _MIN_HEX_LENGTH and not piece.isdigit() for piece in pieces):
        return True
    others = [piece for piece in pieces if not (_HEX.fullmatch(piece) or _TIME.fullmatch(piece))]
    joined = b"".join(others)
    if joined.islower() or joined.isupper():
        return any(len(piece) >= 20 for piece in others)
    return len(joined) >= _MIN_LENGTH and max(map(len, others)) >= 8
