"""What a piece of a JSON record adds to its line in a text log.

A piece is one or more members, with the record's opening brace if they are its first, and the comma or brace after them.
"""

import re
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.enrich.buffers import Ints, flags

# Clean text holds no control characters, which leaves this one free.
INNER_BREAK = b"\x1f"  # a line break inside a JSON record
UI_LOGGER = b"(ui) "  # opens the message of a record of `-json` output, which is console text with a time

_decode = msgspec.json.Decoder(dict[str, Any]).decode
_encode = msgspec.json.Encoder().encode
_needs_quotes = re.compile(r'[\s"\x00-\x1f]').search
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")
_LEVELS = {level: f" [{level.upper()}] ".encode() for level in ("trace", "debug", "info", "warn", "error")}
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_CONTROLS = bytes(set(range(32)) - set(b"\t\n"))
_TO_INNER_BREAK = bytes.maketrans(b"\n", INNER_BREAK)
_NO_RECORD = (msgspec.DecodeError, RecursionError, KeyError, TypeError, AttributeError, ValueError)


# The parts of a line, in their order. A record of `-json` output has a diagnostic in place of fields.
TIME, LEVEL, LOGGER, UI, MESSAGE, DIAGNOSTIC, FIELDS = PARTS = range(7)


class Texts(NamedTuple):
    part: int
    pieces: Ints  # which of the pieces give them
    strings: pa.Array


def read_pieces(pieces: pa.StringArray) -> tuple[list[Texts], Ints]:
    """The texts of those that are whole members with values that a record can have, and which are not."""
    texts, left = [], np.arange(len(pieces))
    for part, pattern, rewrite in _COMMON:
        fit = pc.match_substring_regex(pieces, pattern)
        texts.append(Texts(part, left[fits := flags(fit)], rewrite(pieces.filter(fit))))
        left, pieces = left[~fits], pieces.filter(pc.invert(fit))
    read = dict(zip(left.tolist(), map(_read_piece, pieces.to_pylist()), strict=True))
    for part in {part for parts in read.values() for part in parts or ()}:
        strings = {piece: parts[part] for piece, parts in read.items() if parts and part in parts}
        texts.append(Texts(part, np.fromiter(strings, np.int64), pa.array(strings.values(), pa.binary())))
    return texts, np.array([piece for piece, parts in read.items() if parts is None], np.int64)


def _word_fields(pieces: pa.StringArray) -> pa.StringArray:
    joined = pc.replace_substring(pieces, '":"', "=", max_replacements=1)
    return pc.binary_replace_slice(pc.ascii_rtrim(joined, '",}\n'), 0, 1, " ")


def _plain_messages(pieces: pa.StringArray) -> pa.BinaryArray:
    return pc.replace_substring(pc.binary_slice(pieces.view(pa.binary()), len('"@message":"'), -2), '\\"', '"')


# The pieces that seldom repeat are mostly messages and ids. Arrow gives the same texts for them as `_read_piece`.
_COMMON = (
    (MESSAGE, r'^"@message":"(?:[^"\\\x00-\x1f]|\\")*",$', _plain_messages),
    (FIELDS, r'^"[\w.]+":"[!#-\[\]-~]*\w"(?:,|\}\n)$', _word_fields),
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


def _clean(text: str) -> bytes:
    return text.encode() if text.isprintable() else _COLOUR.sub(b"", text.encode()).translate(_TO_INNER_BREAK, _CONTROLS)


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
