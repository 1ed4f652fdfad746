"""Reduces the providers' records of a text log, a line at a time: a live log may end in the middle of one."""

import re
from collections.abc import Collection

from tflogs.redact.console import CONSOLE_LINE, CONSOLE_LINES, JSON_RECORD_START, RECORD_HEADER
from tflogs.redact.policy import Policy
from tflogs.redact.providers.messages import safe_continuation, safe_message
from tflogs.redact.providers.safe import ERROR_TEXT_FIELDS
from tflogs.redact.providers.state import MAX_LINES_IN_DOUBT, ProviderState, provider_name
from tflogs.redact.providers.text_fields import KEY, TextFields, without_value
from tflogs.redact.providers.usual_records import PLUGIN_LOGGER, SDK_RECORD, reduce_usual_records
from tflogs.redact.syntax import ANY_MASK, BODY_MASK, TEXT_MASK, compiled, line_end

# Python is far slower with `\w` and `\d` than with their ranges.
_ORIGIN = (
    r"(?:pro(?:vider|visioner)\.|plugin(?:\.|: )|(?=terraform-provider-))(terraform[A-Za-z0-9_.+-]*+)"
    # The core logs a provider's standard output, and its S3 backend logs like the aws provider.
    r"|unexpected data(?=: ([^\s=]*):std(?:out|err)=|():$)|(backend-s3)(?>\.[\w-]+)*+"
)
_PROVIDER_LINE = rf"\] (?:{SDK_RECORD}(?>[^\]]*+\] {SDK_RECORD})*+|(?<=[A-Z ]\] ) *+(?:{_ORIGIN})(?>: ?|$))"

_FIELDS_START = re.compile(rf": ++(?:{KEY}|(?:{ANY_MASK} )+{KEY})".encode())
_FIELDS_START_WITH_SPACES = re.compile(rf": (?:[A-Za-z]++ ){{1,4}}{KEY}".encode())  # in the first key
# A field of several lines is its key, then its value behind bars, then a line with the fields that follow.
_FIELD_LINES = re.compile(
    rf"(?P<key> ++[A-Za-z0-9_.@:/-]++=$\n?)?(?P<value>(?>\n| ++\|[^\n]*+\n?)*+)"
    rf"(?:(?P<indent> *)(?P<fields> (?:{KEY}(?!$)|{ANY_MASK})[^\n]*+)(?P<end>\n?))?".encode(),
    re.MULTILINE,
)
_LAST_FIELD = re.compile(rb' timestamp="?[0-9-]{10}T[0-9:.Z+-]++"? *+\Z')
_JOINED_AFTER_LAST_FIELD = re.compile(
    rf' timestamp="?[0-9-]{{10}}T[\d:.]++(?:Z|[-+]\d{{4}})"?(?= *+(?:{RECORD_HEADER}))'.encode()
)
_PROVIDERS_LOGGER = re.compile(rb"\] ++(?:(?:provider\.|provisioner\.|plugin\.|plugin: )terraform|backend-s3)")

# A record that follows one with fields has a header in this form. A line with another may lie inside a message.
_SURE_HEADER = rf'\d{{4}}-\d\d-\d\dT\d\d:\S{{5,20}} \[[A-Z]|{JSON_RECORD_START}.*"@timestamp"'
_FIELD_LINE = re.compile(rb"  (?:[\w.@:/-]++=$|\| .)")
_PROVIDERS_FIELD = re.compile(rb"^   [\w.@-]++=| (?:@module|@caller|tf_\w++)=")
_FAULT = f"{CONSOLE_LINES['an error']}|{CONSOLE_LINES['a crash']}"


class TextRecords:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._fields = policy, TextFields(policy)
        self._keeps_no_text = not (policy.keep_provider_text or policy.keep_http_bodies)

    def reduce(self, lines: bytes, state: ProviderState, spared: Collection[int]) -> bytes:
        """Returns the lines without what is not known to be safe. Lines that end at `spared` offsets stay."""
        parts: list[bytes] = []
        next_provider_line, end, is_json = compiled(_PROVIDER_LINE).search, -1, False
        copied = position = self._continue_record(lines, 0, state, spared, parts)
        while line := next_provider_line(lines, position):
            start = position = line.end()
            if not line.lastindex:
                continue  # the SDK's records
            if start > end:
                line_start, end = lines.rfind(b"\n", 0, start) + 1, line_end(lines, start)
                is_json = lines.startswith(b'{"@', line_start)
                if self._keeps_no_text and state.expects_nothing:
                    parts.append(lines[copied:line_start])
                    copied = reduce_usual_records(lines, line_start, self._fields, parts)
                    if copied > line_start:
                        position = copied
                        continue
            if is_json:
                continue  # a JSON record that quotes a text log
            position, has_last_field = _end_of_record(lines, start, end)
            origin, text = line[line.lastindex], lines[start:position]
            parts += lines[copied:start], self._first_line(origin, text, state, has_last_field, position in spared)
            copied = position
            # An empty line that is relayed has no colon after its logger.
            state.in_record = state.in_record and position == end and bool(text or lines[start - 1] in b": ")
            if state.in_record:
                parts.append(lines[position : position + 1])
                copied = position = self._continue_record(lines, position + 1, state, spared, parts)
        return b"".join([*parts, lines[copied:]]) if parts else lines

    def _first_line(
        self, origin: bytes, text: bytes, state: ProviderState, has_last_field: bool, is_spared: bool
    ) -> bytes:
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
        if not (fields := _FIELDS_START.search(text) or (is_whole and _FIELDS_START_WITH_SPACES.search(text))):
            return safe_message(text, starts_a_record=False)
        colon = fields.start()
        message = safe_message(text[:colon], starts_a_record=is_whole or b" " in text[:colon])
        return message + b":" + self._fields.reduce(text[colon + 1 :])

    def _continue_record(
        self, lines: bytes, position: int, state: ProviderState, spared: Collection[int], parts: list[bytes]
    ) -> int:
        """Adds the rest of the open record to `parts`, and returns where it ends."""
        while (state.in_record or state.lines_in_doubt) and position < len(lines):
            field = state.in_record and lines[position] in b" \n" and _FIELD_LINES.match(lines, position)
            if field and field.end() > position:
                parts += self._field_lines(field, state)
                position = field.end()
                continue
            end = line_end(lines, position)
            line = lines[position:end]
            if compiled(_SURE_HEADER).match(line):
                state.set_place(in_record=False)
            elif not state.in_record:
                if _stays_in_doubt(line, state):
                    parts.append(lines[position : (position := end + 1)])
            elif _interrupts(line, state):
                state.set_place(in_record=False, lines_in_doubt=MAX_LINES_IN_DOUBT)
            else:
                parts += self._message_line(line, state, is_spared=end in spared), lines[end : end + 1]
                position = end + 1
        return min(position, len(lines))

    def _field_lines(self, field: re.Match[bytes], state: ProviderState) -> list[bytes]:
        key, value, indent, fields, end = field.groups()
        parts = []
        if key:
            name = key.strip(b" =\n")
            is_body = name.lower().endswith(b"body")
            state.keeps_field = self._policy.keep_http_bodies if is_body else self._keeps_field(name)
            mask = b"   " + (BODY_MASK if is_body else TEXT_MASK) + b"\n" * key.endswith(b"\n")
            parts.append(key if state.keeps_field else mask)
        parts.append(value if state.keeps_field else without_value(value))
        if fields:
            state.in_record = not _LAST_FIELD.search(fields, len(fields) - 60)
            parts += indent, self._fields.reduce(fields), end
        return parts

    def _keeps_field(self, name: bytes) -> bool:
        if name.endswith((b":stdout", b":stderr")):
            return provider_name(name) in self._policy.keep_provider_text
        return name.decode() in ERROR_TEXT_FIELDS

    def _message_line(self, line: bytes, state: ProviderState, *, is_spared: bool) -> bytes:
        """Returns what stays of a later line of a message."""
        state.in_record, state.keeps_field = not _LAST_FIELD.search(line, len(line) - 60), False
        fields = _FIELDS_START.search(line)
        if not (fields or state.in_record or is_spared):
            return self._fields.reduce(b" " + line)[1:]  # the line's beginning is cut off
        text = line[: fields.start()] if fields else line
        safe_text = text if is_spared else safe_continuation(text)
        return b"%b:%b" % (safe_text, self._fields.reduce(line[fields.start() + 1 :])) if fields else safe_text


def _interrupts(line: bytes, state: ProviderState) -> bool:
    """Tells whether a line that follows an open record looks like another record's, or like the console's."""
    has_header = compiled(RECORD_HEADER).search(line, 0, 200)
    if _is_last_line(line):
        return bool(has_header and compiled(_PROVIDER_LINE).search(line))
    # Up to 0.14 the core's own crash goes into the log too.
    console_line = CONSOLE_LINE if state.has_console else CONSOLE_LINES["a crash"]
    return bool(has_header or compiled(console_line).match(line))


def _is_last_line(line: bytes) -> bool:
    """An API's error can end in a field named `timestamp` too."""
    return bool(_LAST_FIELD.search(line, len(line) - 60) and _PROVIDERS_FIELD.search(line))


def _stays_in_doubt(line: bytes, state: ProviderState) -> bool:
    """Takes a line that may be the rest of a record whose beginning is out of sight. If it is, the record goes on."""
    state.in_error = state.in_error or bool(compiled(_FAULT).match(line))
    if compiled(_PROVIDER_LINE).search(line):
        state.set_place(in_record=False)
    elif _is_last_line(line) or (_FIELD_LINE.match(line) and not state.in_error):
        state.set_place(in_record=True)
    else:
        state.lines_in_doubt -= 1
        return True
    return False


def _end_of_record(lines: bytes, start: int, end: int) -> tuple[int, bool]:
    """Returns where a record ends in its line, and whether with its last field. A paste may have lost the breaks."""
    has_last_field = _LAST_FIELD.search(lines, max(end - 60, start), end) is not None
    # The core's records have no such field, so one of them that comes before it is only quoted.
    if (_PROVIDERS_LOGGER if has_last_field else PLUGIN_LOGGER).search(lines, start, end):
        for header in compiled(RECORD_HEADER).finditer(lines, start, end):
            cut = header.start()
            is_own = cut == start or lines.endswith(b"(internal) ", start, cut)
            if not is_own or PLUGIN_LOGGER.search(lines, header.end(), header.end() + 30):
                return cut, _LAST_FIELD.search(lines, max(cut - 60, start), cut) is not None
    if not has_last_field and (joined := _JOINED_AFTER_LAST_FIELD.search(lines, start, end)):
        return joined.end(), True
    return end, has_last_field
