"""Finds keys and passwords that have no name and no known shape, by the random order of their characters.

`https://a.example/hooks/Xq3Z-tB8kLm2Vw9RfY/send` is one token. Its pieces are what stands between its signs. Those that
are words stay, such as `hooks` and `send`. Neighbouring other pieces are judged together, here `Xq3Z-tB8kLm2Vw9RfY`.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from tflogs.redact.randomness import HEX_ID, LETTERS, RARE_SIGN, weight_of
from tflogs.redact.syntax import SECRET_MASK, Span, compiled

# A token reaches to white space, a quote, or an escape such as `\n`. JSON's escape of `<` is a part of it.
_TOKEN = rf"""((?>{RARE_SIGN}|[^\0- "'`\\\x7f-\xff])++)|\\(?:u....|.)"""
_INSIDE_A_WORD = bytes(range(ord("#"), ord("~") + 1)) + b"!"
_LOOK_BACK = 256
# The token is a stack frame, as `s3.(*S3).Put(0x1,` is.
_CALL = r"\.[\w\[\].]{1,200}+\(\{*+(?:0x|_|\.\.\.|\)$)"
# A mask, a URL's host and the name of a parameter stay.
_PLAIN_PIECE = r"\[REDACTED\]|(?<=://)[\w.-]++(?>:\d++)?(?=/|$)|(?:^|[?&]|\\u0026)[a-z][a-z_-]{1,40}="
_PIECE = rf"(?P<plain>{_PLAIN_PIECE})|(?P<escape>\\u....)|[A-Za-z\d]+"
# In `($(aB1x?).` the password begins with `$` and ends with `?`.
_SIGN, _OUTERMOST_SIGN = r"(?:\\u....|[^A-Za-z\d])", rf"(?:{RARE_SIGN}|[=_/-])"
_OPENING_SIGNS = rf"{_SIGN}{{,8}}?({_OUTERMOST_SIGN}){_SIGN}{{,8}}"
_CLOSING_SIGNS = rf"{_SIGN}{{,8}}({_OUTERMOST_SIGN}){_SIGN}{{,8}}\Z"
# Ids and checksums are as random as secrets, and are needed to look things up.
_NAMES_AN_ID = (
    r"(?i)(?:(?:request|req|host|trace|correlation|activity|operation|transaction)[ _.-]?id|commit|revision|\bref"
    r"|sha-?(?:1|256|512)?|checksum|\bh1|\bzh|etag|lineage)[\s\\\"':=>\[]{1,6}[\w+/~-]++"
)
# Only for speed: the commonest such id, as in `x_amzn_requestid=…`, is passed over before it is weighed.
_FIELD_WITH_AN_ID = r"[a-z_.]{0,60}request_?id=[\w+/~-]{1,100}+"
_MAX_ID_BYTES = 120  # with its name
_MAX_NAME_BYTES = 16

# The id of a resource can be just as random as a key, but is shorter, and has none of a password's signs.
_SIGN_OF_A_PASSWORD = rf"{RARE_SIGN}|[(){{}}\[\]]"
_MIN_PASSWORD_LENGTH = 10
_MIN_PASSWORD_WEIGHT = 10
_MIN_KEY_LENGTH = 16
_MIN_KEY_WEIGHT = 8
_MIN_LENGTH_IN_ONE_CASE = 20
# Azure has words and numbers run together in the name of a storage account.
_MAX_STORAGE_ACCOUNT_LENGTH = 24
_MAX_NAME_WEIGHT = -4
_KEY_IN_HEX = r"(?!\d++(?![A-Fa-f]))(?:[\da-f]{32}|[\dA-F]{32})"
_MAX_WEIGHED_LENGTH = 256  # base64 can fill megabytes


def find_random_tokens(lines: bytes, hint_ends: list[int]) -> Iterator[Span]:
    """Yields the random tokens, given where their hints end, in order."""
    position = 0
    for hint_end in hint_ends:
        if hint_end <= position + 1:
            continue
        for token in compiled(_TOKEN).finditer(lines, _word_start(lines, hint_end - 1, position)):
            if token.start() >= hint_end - 1:
                break
            position = token.end()
            for start, end in _random_parts(token[1] or b""):
                if not _is_id(lines, token.start() + start):
                    yield token.start() + start, token.start() + end, SECRET_MASK


def _word_start(lines: bytes, inside: int, earliest: int) -> int:
    """Goes back to white space or a double quote, or far enough, but never into the middle of an escape."""
    before = lines[max(earliest, inside - _LOOK_BACK) : inside]
    start = inside - len(before) + len(before.rstrip(_INSIDE_A_WORD))
    while (backslash := lines.rfind(b"\\", max(earliest, start - len(r"\u003")), start)) >= 0:
        start = backslash
    return start


def _is_id(lines: bytes, start: int) -> bool:
    """Tells whether the words before a random part, or its own first letters, call it an id or a checksum."""
    before = lines[max(0, start - _MAX_ID_BYTES) : start].rpartition(b"\n")[2]
    ids = compiled(_NAMES_AN_ID).finditer(lines, start - len(before), start + _MAX_NAME_BYTES)
    return any(one.start() - 1 <= start < one.end() for one in ids)


def _random_parts(token: bytes) -> Iterator[tuple[int, int]]:
    """Yields where a token's random parts start and end."""
    if compiled(_FIELD_WITH_AN_ID).fullmatch(token) or compiled(_CALL).search(token):
        return
    pieces = (piece for piece in compiled(_PIECE).finditer(token) if not piece["escape"])
    for is_plain, group in groupby(pieces, key=lambda piece: bool(piece["plain"]) or _is_word_or_id(piece[0])):
        if is_plain:
            continue
        members = list(group)
        start, end = _with_outer_signs(token, _start_of_random(token, members), members[-1].end())
        if _is_random(token[start:end]):
            yield start, end
        else:
            yield from (piece.span() for piece in members if _is_key_in_one_case(piece[0]) or _is_random(piece[0]))


def _start_of_random(token: bytes, pieces: list[re.Match[bytes]]) -> int:
    """Passes over the short words and numbers that lead up to a part, such as `key=` or `com/`."""
    starts = [piece.start() for piece in pieces]
    return next((start for start, end in pairwise(starts) if weight_of(token[start:end]) >= 0), starts[-1])


def _with_outer_signs(token: bytes, start: int, end: int) -> tuple[int, int]:
    """Widens a part to the outermost rare sign or padding at its token's ends. Brackets around it stay."""
    before, after = compiled(_OPENING_SIGNS).match(token), compiled(_CLOSING_SIGNS).match(token, end)
    return before.start(1) if before and before.end() == start else start, after.end(1) if after else end


def _is_word_or_id(piece: bytes) -> bool:
    runs = compiled(LETTERS).findall(piece)
    is_word = bool(runs) and sum(map(len, runs)) >= 4 * len(runs) and weight_of(piece) < 0
    return (is_word or bool(compiled(HEX_ID).fullmatch(piece))) and not _is_key_in_one_case(piece)


def _is_key_in_one_case(piece: bytes) -> bool:
    if compiled(_KEY_IN_HEX).search(piece, 0, _MAX_WEIGHED_LENGTH):
        return True
    if len(piece) < _MIN_LENGTH_IN_ONE_CASE or not (piece.islower() or piece.isupper()):
        return False
    is_a_name = len(piece) <= _MAX_STORAGE_ACCOUNT_LENGTH and piece.islower() and weight_of(piece) < _MAX_NAME_WEIGHT
    return len(compiled(LETTERS).findall(piece)) > 2 and not is_a_name


def _is_random(text: bytes) -> bool:
    """Tells whether the text is a key or a password with letters in both cases."""
    text = text[:_MAX_WEIGHED_LENGTH]
    if len(text) < _MIN_PASSWORD_LENGTH or text.islower() or not compiled("[a-z].*[a-z]").search(text):
        return False
    if compiled(_SIGN_OF_A_PASSWORD).search(text):
        return weight_of(text) >= _MIN_PASSWORD_WEIGHT
    # Short pieces, as in `api/v1/K8s/Db2`, make no key however many they are.
    lengths = [len(piece) for piece in compiled(r"[A-Za-z\d]{4,}").findall(text)]
    is_long = len(text) >= _MIN_KEY_LENGTH and sum(lengths) >= _MIN_KEY_LENGTH - 3 and max(lengths) >= 8
    return is_long and weight_of(text) >= _MIN_KEY_WEIGHT
