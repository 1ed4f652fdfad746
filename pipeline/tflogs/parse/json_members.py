"""Reads what each member of a JSON record adds to that record's line in a text log.

A member is given as `json_records` has cut it: with the comma or the closing brace after it, and with the opening brace
if it is the first. Where a record has spaces after its commas, several members come as one.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.parse.arrays.arrow import to_flags
from tflogs.parse.arrays.types import Ints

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
_SHORT_MEMBER = 200
_NO_RECORD = (msgspec.DecodeError, RecursionError, KeyError, TypeError, AttributeError, ValueError)


# The slots of a line, in their order. A record of `-json` output has a diagnostic in place of fields.
TIME, LEVEL, LOGGER, UI, MESSAGE, DIAGNOSTIC, FIELDS = SLOTS = range(7)


class SlotStrings(NamedTuple):
    """The strings that some members give for one slot."""

    slot: int
    members: Ints  # which member gives each
    strings: pa.Array


def read_members(members: pa.StringArray) -> tuple[list[SlotStrings], Ints]:
    """Returns the strings that the members give, and which members are broken: cut, or no part of a log record."""
    found, is_left = [], np.ones(len(members), bool)
    for slot, pattern, rewrite in _BULK_REWRITES:
        fits = pc.match_substring_regex(members, pattern)
        which = to_flags(fits).nonzero()[0]
        found.append(SlotStrings(slot, which, rewrite(members.filter(fits))))
        is_left[which] = False
    left = is_left.nonzero()[0]
    by_slot: list[dict[int, bytes]] = [{} for _slot in SLOTS]
    broken = []
    for index, member in zip(left.tolist(), members.take(left).to_pylist(), strict=True):
        slots = _read_short_member(member) if len(member) <= _SHORT_MEMBER else _read_member(member)
        if slots is None:
            broken.append(index)
            continue
        for slot, string in slots.items():
            by_slot[slot][index] = string
    found += (
        SlotStrings(slot, np.fromiter(strings, np.int64), pa.array(strings.values(), pa.binary()))
        for slot, strings in enumerate(by_slot)
        if strings
    )
    return found, np.array(broken, np.int64)


def _word_fields(members: pa.StringArray) -> pa.StringArray:
    """Turns `"key":"word",` and `"key":7,` into ` key=word` and ` key=7`."""
    bare = pc.replace_substring(pc.ascii_trim(members, '",}\n'), '"', "")
    return pc.binary_replace_slice(pc.replace_substring(bare, ":", "=", max_replacements=1), 0, 0, " ")


def _plain_messages(members: pa.StringArray) -> pa.BinaryArray:
    """Returns the text of each message that has no escapes but those of quotes."""
    return pc.replace_substring(pc.binary_slice(members.view(pa.binary()), len('"@message":"'), -2), '\\"', '"')


# Members that seldom repeat are mostly messages, ids and numbers. Arrow rewrites them as `_read_member` would.
_BULK_REWRITES = (
    (MESSAGE, r'^"@message":"(?:[^"\\\x00-\x1f]|\\")*",$', _plain_messages),
    (FIELDS, r'^"[\w.]+":(?:"[!#-\[\]-~]*[\w/=]"|[1-9]\d{0,17})(?:,|\}\n)$', _word_fields),
)


def _read_member(member: str) -> dict[int, bytes] | None:
    """Returns the member's string for each slot that it fills, or None if it is broken."""
    slots: dict[int, bytes] = {}
    fields = []
    as_object = "{" + member.removeprefix("{")
    if as_object.endswith(","):
        as_object = as_object[:-1] + "}"
    try:
        for key, value in _decode(as_object).items():
            if key == "@message":
                slots[MESSAGE] = _clean(value)
            elif key == "@level":
                slots[LEVEL] = _LEVELS[value]
            elif key == "@timestamp":
                slots[TIME] = _clean(_in_microseconds(value))
            elif key == "@module" and value.endswith(".ui"):
                slots[UI] = UI_LOGGER
            elif key == "@module" and value.startswith(("provider", "plugin", "provisioner")):
                slots[LOGGER] = _clean(f"{value}: ")
            else:
                is_word = type(value) is str and value and not _needs_quotes(value)
                fields.append(b" %b=%b" % (_clean(key), value.encode() if is_word else _encode(value)))
                if key == "diagnostic" and type(value) is dict:
                    slots[DIAGNOSTIC] = _clean(_diagnostic_text(value))
    except _NO_RECORD:
        return None
    if fields:
        slots[FIELDS] = b"".join(fields)
    return slots


# Most of them come again in the next block.
_read_short_member = lru_cache(maxsize=4096)(_read_member)


def _clean(text: str) -> bytes:
    """Returns a decoded string without colours and control characters, and with INNER_BREAK for each line break."""
    # Replacing bytes is several times faster than deleting any, and few texts need that.
    if 0 not in (replaced := text.encode().translate(_TO_INNER_BREAK_OR_NUL)):
        return replaced
    return _COLOUR.sub(b"", text.encode()).translate(_TO_INNER_BREAK_OR_NUL, _CONTROLS)


def _in_microseconds(time: str) -> str:
    """Returns the time with six decimals, which most have already."""
    if time[26:27] in ("Z", "+", "-"):
        return time
    parts = _TIME.fullmatch(time)
    if not parts:
        raise ValueError(time)
    return time[:19] + (parts[1] or ".").ljust(7, "0")[:7] + parts[2]


def _diagnostic_text(diagnostic: dict[str, Any]) -> str:
    """Returns what the console would print below the diagnostic's summary."""
    address, detail = diagnostic.get("address"), diagnostic.get("detail")
    return (f"\n\n  with {address}," if address else "") + (f"\n\n{detail}" if detail else "")
