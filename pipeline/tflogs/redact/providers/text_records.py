"""Reduces the providers' records of a text log, a line at a time: a live log may end in the middle of one."""

import re
from collections.abc import Collection

from tflogs.redact.bodies import with_error_code
from tflogs.redact.console import CONSOLE_LINE, RECORD_HEADER
from tflogs.redact.policy import Policy
from tflogs.redact.providers.messages import safe_continuation, safe_message
from tflogs.redact.providers.safe import ATTRIBUTE_PATH, ERROR_TEXT_FIELDS, SAFE_VALUES, SDK_FIELDS
from tflogs.redact.providers.state import ProviderState, provider_name
from tflogs.redact.syntax import ANY_MASK, BODY_FIELD, BODY_MASK, TEXT_MASK, as_tree, compiled, inside_quotes, line_end

# Most records of a large log are the plugin SDK's, with a fixed message and safe fields. They are passed over at once.
_SDK_FIELD = as_tree(
    dict.fromkeys(SDK_FIELDS.split(), "=")
    | {"@module": r"=sdk\.", "tf_attribute_path": f'="?{ATTRIBUTE_PATH}"?(?= )', "description": '="[^"]++"(?= )'}
)
_SDK_RECORD = rf"provider\.terraform[^ ]++ [A-Za-z0-9 ,./()-]++: (?>{_SDK_FIELD}[^ ]*+ ){{4,}}+timestamp=[^\n]++\n"
_ORIGIN = (
    r"(?:pro(?:vider|visioner)\.|plugin(?:\.|: )|(?=terraform-provider-))(terraform[\w.+-]*+)"
    # The core logs a provider's standard output, and its S3 backend logs like the aws provider.
    r"|unexpected data(?=: ([^\s=]*):std(?:out|err)=)|(backend-s3)(?>\.[\w-]+)*+"
)
_PROVIDER_LINE = (
    rf"\] (?:{_SDK_RECORD}(?>[^\]]*+\] {_SDK_RECORD})*+|(?<=[A-Z ]\] ) *+(?:{_ORIGIN})(?>: ?|$)(?P<text>[^\n]*+))"
)

_KEY = r"[A-Za-z0-9_.@-]++="
_FIELDS_START = re.compile(rf": (?:{ANY_MASK} )*{_KEY}".encode())
# A field of several lines is its key, then its value behind bars, then a line with the fields that follow.
_FIELD_LINES = re.compile(
    rf"(?P<key> ++[\w.@:/-]++=$\n?)?(?P<value>(?>\n| ++\|[^\n]*+\n?)*+)"
    rf"(?:(?P<indent> *)(?P<fields> (?:{_KEY}(?!$)|{ANY_MASK})[^\n]*+)(?P<end>\n?))?".encode(),
    re.MULTILINE,
)
_LAST_FIELD = re.compile(rb' timestamp="?\d{4}-\S++ *\Z')
_PLUGIN_LOGGER = re.compile(rb"\] ++(?:provider|plugin)(?:: |\.terraform)")
# Old versions leave the quotes inside a value unescaped.
_ANY_VALUE = rf'(?:"{inside_quotes(0)}(?>"(?! {_KEY}|$){inside_quotes(0)})*+"?|[^ ]++)'
_SAFE_FIELD = as_tree(
    {key: f'="?{value}"?(?![^ ])' for key, value in SAFE_VALUES.items()}
    | dict.fromkeys(ERROR_TEXT_FIELDS, f"={_ANY_VALUE}")
    | {"[": ANY_MASK.removeprefix(r"\[")}
)
_BODY = re.compile(rb'body=(?!""|\Z)')


class TextRecords:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        bodies = f"|{BODY_FIELD}={_ANY_VALUE}" if policy.keep_http_bodies else ""
        self._field = rf" (?:{_SAFE_FIELD}{bodies})"

    def reduce(self, lines: bytes, state: ProviderState, spared: Collection[int], *, has_json: bool) -> bytes:
        """Returns the lines without what is not known to be safe. Lines that end at `spared` offsets stay."""
        parts: list[bytes | memoryview] = []
        view, next_provider_line = memoryview(lines), compiled(_PROVIDER_LINE).search
        copied = position = self._continue_record(lines, 0, state, spared, parts)
        while line := next_provider_line(lines, position):
            position, text = line.end(), line["text"]
            if text is None:
                continue  # the SDK's records
            start = position - len(text)
            if has_json and lines.startswith(b'{"@', lines.rfind(b"\n", 0, start) + 1):
                continue  # a JSON record that quotes a text log
            if is_joined := bool(_PLUGIN_LOGGER.search(text)):
                text = _before_next_record(text)
                is_joined, position = start + len(text) < position, start + len(text)
            provider = provider_name(line[1] or line[2] or line[3] or b"")
            parts += view[copied:start], self._first_line(provider, text, state, is_spared=position in spared)
            copied = position
            # An empty line that is relayed has no colon after its logger.
            state.in_record = state.in_record and not is_joined and bool(text or lines[start - 1] in b": ")
            if state.in_record:
                parts.append(lines[position : position + 1])
                copied = position = self._continue_record(lines, position + 1, state, spared, parts)
        return b"".join([*parts, view[copied:]]) if parts else lines

    def _first_line(self, provider: str, text: bytes, state: ProviderState, *, is_spared: bool) -> bytes:
        is_whole = bool(_LAST_FIELD.search(text, len(text) - 60)) and not state.cut_records
        state.in_record = state.keeps_field = False
        if provider in self._policy.keep_provider_text if is_whole else state.stays_whole(provider, text, self._policy):
            return text
        if not is_whole and state.is_in_piece:
            return TEXT_MASK
        state.in_record = not (is_whole or _LAST_FIELD.search(text, len(text) - 60))
        if is_spared:
            return text
        if not (fields := _FIELDS_START.search(text)):
            return safe_message(text, starts_a_record=False)
        message = text[: fields.start()]
        message = safe_message(message, starts_a_record=is_whole or b" " in message)
        return b"%b:%b" % (message, self._safe_fields(text[fields.start() + 1 :]))

    def _safe_fields(self, text: bytes) -> bytes:
        """Returns the safe ones of the fields, each after a space, behind a mark if there were others."""
        safe = b"".join(compiled(self._field).findall(text))
        if len(safe) == len(text):
            return text
        body = not self._policy.keep_http_bodies and _BODY.search(text)
        return b" %b%b" % (with_error_code(BODY_MASK, text[body.end() :]) if body else TEXT_MASK, safe)

    def _continue_record(
        self,
        lines: bytes,
        position: int,
        state: ProviderState,
        spared: Collection[int],
        parts: list[bytes | memoryview],
    ) -> int:
        """Adds the rest of the open record to `parts`, and returns where it ends."""
        while state.in_record and position < len(lines):
            if (field := _FIELD_LINES.match(lines, position)) and field.end() > position:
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
        key, value, fields, end = field.group("key", "value", "fields", "end")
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
            parts += field["indent"], self._safe_fields(fields), end
        return parts

    def _message_line(self, line: bytes, state: ProviderState, *, is_spared: bool) -> bytes | None:
        """Returns what stays of a later line of a message, or None if the line is no part of the record."""
        state.in_record = not _LAST_FIELD.search(line, len(line) - 60)
        if compiled(RECORD_HEADER).search(line, 0, 200) or (state.in_record and compiled(CONSOLE_LINE).match(line)):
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
