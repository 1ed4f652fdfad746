"""Rewrites JSON records and run-together lines, so that each record starts a line and has a text header."""

import re
from typing import Any

import msgspec

from tflogs.scan import Scanner

# Clean text holds no control characters, which leaves these two free.
SOFT_BREAK = b"\r"  # starts a record without starting a line of the file
INNER_BREAK = b"\x1f"  # a line break inside a JSON record
UI_LOGGER = b"(ui) "  # opens the message of a record of `-json` output, which is console text with a time

_HEADER = r"\d\d\d\d[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:\.\d\d\d(?:Z|[-+]\d\d\d\d))? \["
_LEVEL = r"(?:TRACE|DEBUG|INFO|WARN|ERR)"
_MID_LINE = Scanner([rf"[^\n]{_HEADER}{_LEVEL}", r'[^\n]\{"@(?:level|caller)":"'])
_ANY_JSON = Scanner([r'\{"@'])
_RECORD_START = re.compile(rf'{_HEADER}{_LEVEL}|\{{"@(?:level|caller)":"'.encode())
# A relayed line may have a header of its own, which starts no record.
_RELAY = re.compile(rb"(?:(?:provider|plugin)(?:\.|: )terraform[\w.+-]*:(?: \S+ \(internal\))?) +$")
# Lines that quote another program, whose log may well be Terraform's.
_QUOTING = re.compile(r'\s*(?:│|\| |\{"@)|.{0,500}?(?: \(\w+-exec\): |Output: | = )'.encode())
_QUOTE = re.compile(rb'\\.|(")')
_LONGEST_RELAY = 200

_decode = msgspec.json.Decoder(dict[str, Any]).decode
_encode = msgspec.json.Encoder().encode
_needs_quotes = re.compile(r'[\s"\x00-\x1f]').search
_JSON_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")
_JSON_LEVELS = {level: f" [{level.upper()}] " for level in ("trace", "debug", "info", "warn", "error")}
_JSON_LINE = re.compile(rb'(?:^|(?<=\r))\{"@[^\r\n]*', re.MULTILINE)
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f]")


def unfold(lines: bytes) -> bytes:
    lines = break_joined_lines(lines)
    return _JSON_LINE.sub(_as_text, lines) if _ANY_JSON.finds(lines) else lines


def break_joined_lines(lines: bytes) -> bytes:
    """Streams cut into each other, pastes lose their line breaks, and tools put a name before each line."""
    parts: list[bytes] = []
    copied = line_end = 0
    for hit, _ in _MID_LINE.hits(lines):
        if hit > line_end:
            line_start = lines.rfind(b"\n", 0, hit) + 1
            line_end = lines.find(b"\n", hit) + 1 or len(lines)
            for cut in _cuts(lines, line_start, line_end):
                parts.append(lines[copied:cut])
                copied = cut
    return SOFT_BREAK.join([*parts, lines[copied:]]) if parts else lines


def _cuts(lines: bytes, start: int, end: int) -> list[int]:
    cuts: list[int] = []
    position, quotes = start, 0
    for record in _RECORD_START.finditer(lines, start + 1, end):
        cut = record.start()
        if _RELAY.search(lines, max(position, cut - _LONGEST_RELAY), cut):
            continue
        if position == start and _QUOTING.match(lines, start, cut):
            break
        quotes += sum(map(len, _QUOTE.findall(lines, position, cut)))
        position = cut
        if quotes % 2 == 0:
            cuts.append(cut)
            if record[0].startswith(b"{"):
                break
    return cuts


def _as_text(line: re.Match[bytes]) -> bytes:
    try:
        fields = _decode(line[0])
        time, level, message = fields.pop("@timestamp"), _JSON_LEVELS[fields.pop("@level")], fields.pop("@message")
        header = _in_microseconds(time) + level
        module = fields.get("@module", "")
        if module.endswith(".ui"):
            message = UI_LOGGER.decode() + message + _diagnostic_text(fields.get("diagnostic", {}))
        else:
            if module.startswith(("provider", "plugin", "provisioner")):
                header += fields.pop("@module") + ": "
            if fields:
                message += ": " + " ".join([f"{key}={_field_text(value)}" for key, value in fields.items()])
        text: str = header + message
    except (msgspec.DecodeError, RecursionError, KeyError, TypeError, AttributeError, ValueError):
        return line[0]  # not a record after all, or a cut one: it stays as console text
    if not text.isprintable():
        text = _CONTROLS.sub("", text)
    return text.encode().replace(b"\n", INNER_BREAK)


def _in_microseconds(time: str) -> str:
    if time[26:27] in ("Z", "+", "-"):
        return time
    parts = _JSON_TIME.fullmatch(time)
    if not parts:
        raise ValueError(time)
    return time[:19] + (parts[1] or ".").ljust(7, "0")[:7] + parts[2]


def _field_text(value: object) -> str:
    if isinstance(value, str) and value and not _needs_quotes(value):
        return value
    return _encode(value).decode()


def _diagnostic_text(diagnostic: dict[str, Any]) -> str:
    address, detail = diagnostic.get("address"), diagnostic.get("detail")
    return (f"\n\n  with {address}," if address else "") + (f"\n\n{detail}" if detail else "")
