"""Writes the records of a JSON log as those of a text log, so that one set of rules reads both."""

import re
from functools import lru_cache
from typing import Any

import msgspec

# Clean text holds no control characters, which leaves this one free.
INNER_BREAK = b"\x1f"  # a line break inside a JSON record
UI_LOGGER = b"(ui) "  # opens the message of a record of `-json` output, which is console text with a time

_decode = msgspec.json.Decoder(dict[str, Any]).decode
_encode = msgspec.json.Encoder().encode
_needs_quotes = re.compile(r'[\s"\x00-\x1f]').search
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")
_LEVELS = {level: f" [{level.upper()}] " for level in ("trace", "debug", "info", "warn", "error")}
_BACKSLASH = ord("\\")  # only an escape, or the layout of a diagnostic, can bring a control character back
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_CONTROLS = bytes(set(range(32)) - set(b"\t\n"))
_TO_INNER_BREAK = bytes.maketrans(b"\n", INNER_BREAK)
_NO_RECORD = (msgspec.DecodeError, RecursionError, KeyError, TypeError, AttributeError, ValueError)


class _FieldValues(dict[str, str]):
    """Most values repeat from record to record."""

    def __missing__(self, value: str) -> str:
        text = self[value] = value if value and not _needs_quotes(value) else _encode(value).decode()
        return text


def as_text(lines: list[bytes]) -> list[bytes]:
    """A line that is no record, or a cut one, stays as it is."""
    values = _FieldValues()
    return [_as_text(line, values) if line[:3] == b'{"@' else line for line in lines]


def _as_text(line: bytes, values: _FieldValues) -> bytes:
    try:
        fields = _decode(line)
        time, level, message = fields.pop("@timestamp"), _LEVELS[fields.pop("@level")], fields.pop("@message")
        if time[26:27] not in ("Z", "+", "-"):
            time = _in_microseconds(time)
        module = fields.get("@module", "")
        if module.endswith(".ui"):
            message, fields = UI_LOGGER.decode() + message + _diagnostic_text(fields.get("diagnostic", {})), {}
        elif module.startswith(("provider", "plugin", "provisioner")):
            message = f"{fields.pop('@module')}: " + message
        text: str = time + level + message
    except _NO_RECORD:
        return line
    if fields:
        texts = [values[value] if type(value) is str else _encode(value).decode() for value in fields.values()]
        text += _layout(tuple(fields)) % tuple(texts)
    encoded = text.encode()
    return _without_controls(encoded) if _BACKSLASH in line or module.endswith(".ui") else encoded


@lru_cache(maxsize=1024)
def _layout(keys: tuple[str, ...]) -> str:
    return ":" + "".join(f" {key.replace('%', '%%')}=%s" for key in keys)


def _without_controls(text: bytes) -> bytes:
    return _COLOUR.sub(b"", text).translate(_TO_INNER_BREAK, _CONTROLS)


def _in_microseconds(time: str) -> str:
    parts = _TIME.fullmatch(time)
    if not parts:
        raise ValueError(time)
    return time[:19] + (parts[1] or ".").ljust(7, "0")[:7] + parts[2]


def _diagnostic_text(diagnostic: dict[str, Any]) -> str:
    address, detail = diagnostic.get("address"), diagnostic.get("detail")
    return (f"\n\n  with {address}," if address else "") + (f"\n\n{detail}" if detail else "")
