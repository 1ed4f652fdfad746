"""Reads a line that a container runtime or a log shipper has saved as a JSON object."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from tflogs.redact.normalize.line_tags import STDERR, STDOUT, Line, folder_unit
from tflogs.redact.normalize.prefixes import TIME

# An object's text is the value of one of these keys, if it also has one of the keys that show who saved it. Providers
# print objects with a `message` too.
_TEXT_KEYS = {
    "log": ("log",),  # Docker, Fluent Bit, Fluentd
    "message": ("source_type", "stream", "kubernetes", "logtag", "_p", "@timestamp", "ingestionTime", "logStreamName"),
    "MESSAGE": ("__REALTIME_TIMESTAMP", "_PID", "SYSLOG_IDENTIFIER"),  # journald
    "textPayload": ("logName", "insertId", "timestamp"),  # Google Cloud Logging
    "line": ("labels",),  # Loki
    "msg": ("working-dir", "workingDir", "level"),  # Terragrunt
}
_TIME_KEYS = ("time", "timestamp", "@timestamp", "date", "__REALTIME_TIMESTAMP")
# Each shipper's words for a line that goes on in the next object of its stream.
_PARTIAL = (("logtag", "P"), ("_p", "P"), ("_partial", True), ("partial_last", "false"))
_CONTAINER_KEYS = ("container_name", "container_id", "CONTAINER_NAME", "logStreamName", "SYSLOG_IDENTIFIER")

# The `file` outputs of Fluent Bit and of Fluentd write a tag and a time before the object.
_OBJECT = re.compile(
    rf'(?:[\w.*-]+: \[(?P<epoch>\d+\.\d+), |(?P<time>{TIME})\t\S+\t)?(?P<object>\{{ ?"(?:[^@]|@timestamp).*)'.encode()
)
WRAPPER_PREFILTER = (r'^\{ ?"(?:[^@]|@timestamp)', r': \[\d{9,10}\.\d{1,9}, \{"', r'\t\{"')
_CUT_TEXT = re.compile(rb'"(?:log|message|MESSAGE|msg|textPayload|line)": ?("(?>[^"\\]++|\\[^u]|\\u[0-9a-fA-F]{4})*+)')
# Terragrunt writes the zone's name in place of the T.
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[A-Z]{1,5}| )(\d\d:\d\d:\d\d(?:\.\d{1,9})?)(Z|[-+]\d\d:?\d\d)?")
_LAST_BREAK = re.compile(rb"\n(?>\x1b\[[0-9;]*+m)*+\Z")  # Terraform resets the colour after its last line
_LATEST_SECOND = 10**10


class UnwrappedLine(NamedTuple):
    """What one JSON object holds."""

    line: Line  # its text may hold line breaks
    partial: bool = False  # the next object of its stream continues it
    is_terragrunt_message: bool = False  # Terragrunt wrote it, not Terraform


def unwrap(text: bytes) -> UnwrappedLine | None:
    """Returns what the object holds, or None if the text is no such object."""
    if b"{" not in text or not (found := _OBJECT.match(text)):
        return None
    try:
        fields = msgspec.json.decode(found["object"].removesuffix(b"]") if found["epoch"] else found["object"])
    except (msgspec.DecodeError, RecursionError):
        return None
    if (key := _text_key(fields)) is None or (content := _as_bytes(fields[key])) is None:
        return None
    times = (*map(fields.get, _TIME_KEYS), (found["time"] or found["epoch"] or b"").decode())
    time = next(filter(None, map(iso_time, times)), b"")
    if key == "msg":
        return _of_terragrunt(fields, content, time)
    ends_line = content.endswith(b"\n")
    content = content.removesuffix(b"\n")
    # Docker keeps the line break of each whole line. Most shippers drop it.
    is_dockers = fields.keys() - {"attrs"} == {"log", "stream", "time"}
    partial = not ends_line and (is_dockers or any(fields.get(name) == value for name, value in _PARTIAL))
    stream = STDOUT if "stdout" in (fields.get("stream"), fields.get("source")) else STDERR
    return UnwrappedLine(Line(content, time, stream, _container(fields)), partial)


def unwrap_cut(text: bytes) -> bytes | None:
    """Returns as much text as an object has that was cut short."""
    found = _OBJECT.match(text) and _CUT_TEXT.search(text)
    try:
        return msgspec.json.decode(found[1] + b'"', type=str).encode().removesuffix(b"\n") if found else None
    except msgspec.DecodeError:
        return None


def iso_time(value: object) -> bytes:
    """Returns a time as a tag holds it. A number counts seconds since 1970, or thousandths of them, and so on."""
    if isinstance(value, str) and (written := _ISO_TIME.fullmatch(value)):
        return f"{written[1]}T{written[2]}{written[3] or 'Z'}".encode() if value.isascii() else b""
    try:
        seconds = float(value) if isinstance(value, str | int | float) else 0
    except (ValueError, OverflowError):
        return b""
    for per_second in (1, 10**3, 10**6, 10**9):
        if _LATEST_SECOND / 100 < seconds / per_second < _LATEST_SECOND:
            return datetime.fromtimestamp(seconds / per_second, UTC).isoformat().encode()
    return b""


def _text_key(fields: dict[str, Any]) -> str | None:
    """Returns the key that holds the line, or None if no known shipper wrote the object."""
    if fields.keys() == {"message", "timestamp"}:
        return "message"
    if "msg" in fields and "time" not in fields:
        return None
    return next((key for key, others in _TEXT_KEYS.items() if key in fields and fields.keys() & others), None)


def _as_bytes(value: object) -> bytes | None:
    """Returns a message as UTF-8. journald gives one with colours as a list of its bytes."""
    if isinstance(value, list) and all(isinstance(byte, int) and 0 <= byte < 256 for byte in value):
        return bytes(value).decode(errors="replace").encode()
    return value.encode() if isinstance(value, str) else None


def _of_terragrunt(fields: dict[str, Any], content: bytes, time: bytes) -> UnwrappedLine:
    """Reads an object of `--log-format json`, which has Terraform's output in the pieces in which it arrived."""
    content, ends_line = _LAST_BREAK.subn(b"", content)
    unit = folder_unit(str(fields.get("working-dir") or fields.get("workingDir") or "").encode())
    if "tf-path" not in fields and "tfpath" not in fields:
        # Its own errors read like Terraform's, so they are stored as the format `key-value` has them.
        start = b"time=%b level=error msg=" % (time or b"-") if unit and fields.get("level") == "error" else b""
        return UnwrappedLine(Line(start + content, time), is_terragrunt_message=True)
    return UnwrappedLine(
        Line(content, time, STDOUT if fields.get("level") in ("stdout", "info") else STDERR, unit), not ends_line
    )


def _container(fields: dict[str, Any]) -> bytes:
    """Returns the name of the container or service that wrote the line, if the object has it."""
    pod = fields.get("kubernetes")
    if isinstance(pod, dict):
        names = [pod.get(key) for key in ("namespace_name", "pod_namespace", "pod_name", "container_name")]
    else:
        names = [next(filter(None, map(fields.get, _CONTAINER_KEYS)), None)]
    return "/".join(name for name in names if isinstance(name, str)).lstrip("./*").encode()
