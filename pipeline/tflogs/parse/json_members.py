"""What a piece of a JSON record adds to its line in a text log.

A piece is one or more members with the comma or brace after them, and the opening brace if they are the first.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.parse.arrays.text import Ints, flags

# Clean text holds no control characters, which leaves these free.
SOFT_BREAK = b"\r"  # starts a record without starting a line of the file
INNER_BREAK = b"\x1f"  # a line break inside a JSON record
UI_LOGGER = b"(ui) "  # opens the message of a record of `-json` output, which is console text with a time

_decode = msgspec.json.Decoder(dict[str, Any]).decode
_encode = msgspec.json.Encoder().encode
_needs_quotes = re.compile(r'[\s"\x00-\x1f]').search
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")
_LEVELS = {level: f" [{level.upper()}] ".encode() for level in ("trace", "debug", "info", "warn", "error")}
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_CONTROLS = bytes(set(range(32)) - set(b"\t\n"))
_TO_INNER_BREAK_OR_NUL = bytes.maketrans(b"\n" + _CONTROLS, INNER_BREAK + bytes(len(_CONTROLS)))
_SHORT_PIECE = 200
_NO_RECORD = (msgspec.DecodeError, RecursionError, KeyError, TypeError, AttributeError, ValueError)


# The parts of a line, in their order. A record of `-json` output has a diagnostic in place of fields.
TIME, LEVEL, LOGGER, UI, MESSAGE, DIAGNOSTIC, FIELDS = PARTS = range(7)


class Texts(NamedTuple):
    part: int
    pieces: Ints  # which of the pieces give them
    strings: pa.Array


def read_pieces(pieces: pa.StringArray) -> tuple[list[Texts], Ints]:
    """The texts of those that are whole members with values that a record can have, and which are not."""
    texts, is_left = [], np.ones(len(pieces), bool)
    for part, pattern, rewrite in _COMMON:
        fits = pc.match_substring_regex(pieces, pattern)
        texts.append(Texts(part, which := flags(fits).nonzero()[0], rewrite(pieces.filter(fits))))
        is_left[which] = False
    left = is_left.nonzero()[0]
    by_part: list[dict[int, bytes]] = [{} for _part in PARTS]
    broken = []
    for index, piece in zip(left.tolist(), pieces.take(left).to_pylist(), strict=True):
        parts = _read_short_piece(piece) if len(piece) <= _SHORT_PIECE else _read_piece(piece)
        if parts is None:
            broken.append(index)
            continue
        for part, string in parts.items():
            by_part[part][index] = string
    texts += (
        Texts(part, np.fromiter(strings, np.int64), pa.array(strings.values(), pa.binary()))
        for part, strings in enumerate(by_part)
        if strings
    )
    return texts, np.array(broken, np.int64)


def _word_fields(pieces: pa.StringArray) -> pa.StringArray:
    bare = pc.replace_substring(pc.ascii_trim(pieces, '",}\n'), '"', "")
    return pc.binary_replace_slice(pc.replace_substring(bare, ":", "=", max_replacements=1), 0, 0, " ")


def _plain_messages(pieces: pa.StringArray) -> pa.BinaryArray:
    return pc.replace_substring(pc.binary_slice(pieces.view(pa.binary()), len('"@message":"'), -2), '\\"', '"')


# Those that seldom repeat are mostly messages, ids and numbers. Arrow gives the same texts for them as `_read_piece`.
_COMMON = (
    (MESSAGE, r'^"@message":"(?:[^"\\\x00-\x1f]|\\")*",$', _plain_messages),
    (FIELDS, r'^"[\w.]+":(?:"[!#-\[\]-~]*[\w/=]"|[1-9]\d{0,17})(?:,|\}\n)$', _word_fields),
)


def _read_piece(piece: str) -> dict[int, bytes] | None:
    parts: dict[int, bytes] = {}
    fields = []
    members = piece.removeprefix("{")
    try:
        for key, value in _decode("{" + (members[:-1] + "}" if members.endswith(",") else members)).items():
            if key == "@message":
                parts[MESSAGE] = _clean(value)
            elif key == "@level":
                parts[LEVEL] = _LEVELS[value]
            elif key == "@timestamp":
                parts[TIME] = _clean(_in_microseconds(value))
            elif key == "@module" and value.endswith(".ui"):
                parts[UI] = UI_LOGGER
            elif key == "@module" and value.startswith(("provider", "plugin", "provisioner")):
                parts[LOGGER] = _clean(f"{value}: ")
            else:
                is_word = type(value) is str and value and not _needs_quotes(value)
                fields.append(b" %b=%b" % (_clean(key), value.encode() if is_word else _encode(value)))
                if key == "diagnostic" and type(value) is dict:
                    parts[DIAGNOSTIC] = _clean(_diagnostic_text(value))
    except _NO_RECORD:
        return None
    if fields:
        parts[FIELDS] = b"".join(fields)
    return parts


# Most of them come again in the next block.
_read_short_piece = lru_cache(maxsize=4096)(_read_piece)


def _clean(text: str) -> bytes:
    # Replacing bytes is several times faster than deleting any, and few texts need that.
    if 0 not in (replaced := text.encode().translate(_TO_INNER_BREAK_OR_NUL)):
        return replaced
    return _COLOUR.sub(b"", text.encode()).translate(_TO_INNER_BREAK_OR_NUL, _CONTROLS)


def _in_microseconds(time: str) -> str:
    if time[26:27] in ("Z", "+", "-"):
        return time
    parts = _TIME.fullmatch(time)
    if not parts:
        raise ValueError(time)
    return time[:19] + (parts[1] or ".").ljust(7, "0")[:7] + parts[2]


def _diagnostic_text(diagnostic: dict[str, Any]) -> str:
    address, detail = diagnostic.get("address"), diagnostic.get("detail")
    return (f"\n\n  with {address}," if address else "") + (f"\n\n{detail}" if detail else "")
