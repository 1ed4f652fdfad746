"""Reduces the providers' records of a text log, a line at a time: a live log may end in the middle of one."""

import re
from collections.abc import Collection

from tflogs.redact.bodies import with_error_code
from tflogs.redact.console import CONSOLE_LINE, RECORD_HEADER
from tflogs.redact.policy import Policy
from tflogs.redact.providers.messages import safe_continuation, safe_message
from tflogs.redact.providers.safe import ATTRIBUTE_PATH, ERROR_TEXT_FIELDS, NAME_FIELDS, SAFE_VALUES, SDK_FIELDS
from tflogs.redact.providers.state import ProviderState, provider_name
from tflogs.redact.syntax import ANY_MASK, BODY_FIELD, BODY_MASK, TEXT_MASK, as_tree, compiled, inside_quotes, line_end

# Most records of a large log are the plugin SDK's, with a fixed message and safe fields. They are passed over at once.
_SDK_FIELD = as_tree(
    dict.fromkeys(SDK_FIELDS.split(), "=")
    | {"@module": r"=sdk\.", "tf_attribute_path": f'="?{ATTRIBUTE_PATH}"?(?= )', "description": '="[^"]++"(?= )'}
)
_SDK_RECORD = (
    rf"provider\.terraform[^ ]++ [A-Za-z0-9 ,./()-]++: (?>{_SDK_FIELD}[^ ]*+ ){{4,}}+timestamp=[^\n]{{,36}}+\n"
)
# Python is far slower with `\w` and `\d` than with their ranges.
_ORIGIN = (
    r"(?:pro(?:vider|visioner)\.|plugin(?:\.|: )|(?=terraform-provider-))(terraform[A-Za-z0-9_.+-]*+)"
    # The core logs a provider's standard output, and its S3 backend logs like the aws provider.
    r"|unexpected data(?=: ([^\s=]*):std(?:out|err)=)|(backend-s3)(?>\.[\w-]+)*+"
)
_PROVIDER_LINE = rf"\] (?:{_SDK_RECORD}(?>[^\]]*+\] {_SDK_RECORD})*+|(?<=[A-Z ]\] ) *+(?:{_ORIGIN})(?>: ?|$))"

_KEY = r"[A-Za-z0-9_.@-]++="
_FIELDS_START = re.compile(rf": (?:{_KEY}|(?:{ANY_MASK} )+{_KEY})".encode())
# A field of several lines is its key, then its value behind bars, then a line with the fields that follow.
_FIELD_LINES = re.compile(
    rf"(?P<key> ++[A-Za-z0-9_.@:/-]++=$\n?)?(?P<value>(?>\n| ++\|[^\n]*+\n?)*+)"
    rf"(?:(?P<indent> *)(?P<fields> (?:{_KEY}(?!$)|{ANY_MASK})[^\n]*+)(?P<end>\n?))?".encode(),
    re.MULTILINE,
)
_LAST_FIELD = re.compile(rb' timestamp="?[0-9]{4}-[!-\xff]++ *+\Z')
_PLUGIN_LOGGER = re.compile(rb"\] ++(?:provider|plugin)(?:: |\.terraform)")
# Old versions leave the quotes inside a value unescaped. Such a value ends where a field or the line's end follows.
_NEXT_FIELD = rf' (?:[^ "=]++=|{ANY_MASK})| *$'
_QUOTED = rf'"(?:[^"]*+(?<!\\)"(?![^ ])|{inside_quotes(0)}(?>"(?!{_NEXT_FIELD}){inside_quotes(0)})*+"?)'
_LIST = rf'\[(?>[^"\]]++|"{inside_quotes(0)}"?|\](?!{_NEXT_FIELD}))*+'
_ANY_VALUE = rf"(?:{_QUOTED}|[^ ]++)"
_SAFE_FIELD = as_tree(
    {key: f'="?{value}"?(?![^ ])' for key, value in SAFE_VALUES.items()}
    | dict.fromkeys(NAME_FIELDS, '=(?:[^ "][^ ]*+|"[^ ]++(?<="))')
    | dict.fromkeys(ERROR_TEXT_FIELDS, f"={_ANY_VALUE}")
    | {"[": ANY_MASK.removeprefix(r"\[")}
)
_BODY = re.compile(rb'body=(?!""|\Z)')


class TextRecords:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        bodies = f"|{BODY_FIELD}={_ANY_VALUE}" if policy.keep_http_bodies else ""
        # A match is some safe fields and then another one, whole: a part of its value may look like a safe field.
        other = rf" (?= )| [^=]*+=?(?:{_QUOTED}|{_LIST}|)[^ ]*+"
        self._fields_to_keep = compiled(rf"((?> (?:{_SAFE_FIELD}{bodies}))*+)(?:{other}|[^ ]*+)").findall

    def reduce(self, lines: bytes, state: ProviderState, spared: Collection[int], *, has_json: bool) -> bytes:
        """Returns the lines without what is not known to be safe. Lines that end at `spared` offsets stay."""
        parts: list[bytes] = []
        next_provider_line = compiled(_PROVIDER_LINE).search
        copied = position = self._continue_record(lines, 0, state, spared, parts)
        while line := next_provider_line(lines, position):
            start = position = line.end()
            if not line.lastindex:
                continue  # the SDK's records
            text = lines[start : (position := line_end(lines, start))]
            if has_json and lines.startswith(b'{"@', lines.rfind(b"\n", 0, start) + 1):
                continue  # a JSON record that quotes a text log
            if is_joined := _PLUGIN_LOGGER.search(text) is not None:
                text = _before_next_record(text)
                is_joined, position = start + len(text) < position, start + len(text)
            parts += lines[copied:start], self._first_line(line[line.lastindex], text, state, position in spared)
            copied = position
            # An empty line that is relayed has no colon after its logger.
            state.in_record = state.in_record and not is_joined and bool(text or lines[start - 1] in b": ")
            if state.in_record:
                parts.append(lines[position : position + 1])
                copied = position = self._continue_record(lines, position + 1, state, spared, parts)
        return b"".join([*parts, lines[copied:]]) if parts else lines

    def _first_line(self, origin: bytes, text: bytes, state: ProviderState, is_spared: bool) -> bytes:
        has_last_field = _LAST_FIELD.search(text, len(text) - 60) is not None
        state.in_record = state.keeps_field = False
        if is_whole := has_last_field and not state.cut_records:
            if self._policy.keep_provider_text and provider_name(origin) in self._policy.keep_provider_text:
                return text
        elif state.stays_whole(provider_name(origin), text, self._policy):
            return text
        elif state.is_in_piece:
            return TEXT_MASK
        state.in_record = not has_last_field
        if is_spared:
            return text
        if not (fields := _FIELDS_START.search(text)):
            return safe_message(text, starts_a_record=False)
        colon = fields.start()
        message = safe_message(text[:colon], starts_a_record=is_whole or b" " in text[:colon])
        return message + b":" + self._safe_fields(text[colon + 1 :])

    def _safe_fields(self, text: bytes) -> bytes:
        """Returns the safe ones of the fields, each after a space, behind a mark if there were others."""
        safe = b"".join(self._fields_to_keep(text))
        if len(safe) == len(text):
            return text
        body = not self._policy.keep_http_bodies and _BODY.search(text)
        return b" " + (with_error_code(BODY_MASK, text[body.end() :]) if body else TEXT_MASK) + safe

    def _continue_record(
        self, lines: bytes, position: int, state: ProviderState, spared: Collection[int], parts: list[bytes]
    ) -> int:
        """Adds the rest of the open record to `parts`, and returns where it ends."""
        while state.in_record and position < len(lines):
            if lines[position] in b" \n" and (field := _FIELD_LINES.match(lines, position)) and field.end() > position:
                parts += self._field_lines(field, state)
                position = field.end()
                continue
            end = line_end(lines, position)
            if (line := self._message_line(lines[position:end], state, is_spared=end in spared)) is None:
                state.in_record = False
                break
            parts += line, lines[end : end + 1]
            position = end + 1
        return min(position, len(lines))

    def _field_lines(self, field: re.Match[bytes], state: ProviderState) -> list[bytes]:
        key, value, indent, fields, end = field.groups()
        parts = []
        if key:
            name = key.strip(b" =\n")
            is_body = name.lower().endswith(b"body")
            state.keeps_field = self._policy.keep_http_bodies if is_body else name.decode() in ERROR_TEXT_FIELDS
            mask = b"   " + (BODY_MASK if is_body else TEXT_MASK) + b"\n" * key.endswith(b"\n")
            parts.append(key if state.keeps_field else mask)
        parts.append(value if state.keeps_field else _omit_value(value))
        if fields:
            state.in_record = not _LAST_FIELD.search(fields, len(fields) - 60)
            parts += indent, self._safe_fields(fields), end
        return parts

    def _message_line(self, line: bytes, state: ProviderState, *, is_spared: bool) -> bytes | None:
        """Returns what stays of a later line of a message, or None if the line is no part of the record."""
        if compiled(RECORD_HEADER).search(line, 0, 200):
            return None
        state.in_record = not _LAST_FIELD.search(line, len(line) - 60)
        if state.in_record and compiled(CONSOLE_LINE).match(line):
            return None
        fields = _FIELDS_START.search(line)
        text = line[: fields.start()] if fields else line
        safe_text = text if is_spared else safe_continuation(text)
        return b"%b:%b" % (safe_text, self._safe_fields(line[fields.start() + 1 :])) if fields else safe_text


def _before_next_record(text: bytes) -> bytes:
    """Returns a record's own part of its line. A paste may have lost the line breaks."""
    for header in compiled(RECORD_HEADER).finditer(text):
        is_own = header.start() == 0 or text.endswith(b"(internal) ", 0, header.start())
        if not is_own or _PLUGIN_LOGGER.search(text, header.end(), header.end() + 30):
            return text[: header.start()]
    return text


def _omit_value(lines: bytes) -> bytes:
    """Leaves a field's lines empty, but for the error codes in them."""
    if with_error_code(BODY_MASK, lines) == BODY_MASK:
        return b"\n" * lines.count(b"\n")
    masks = (with_error_code(BODY_MASK, line) for line in lines.split(b"\n"))
    return b"\n".join(b"" if mask == BODY_MASK else b"   " + mask for mask in masks)
