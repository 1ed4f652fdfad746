"""Reduces the providers' records that are whole and have a usual form, each in one step.

That is much quicker than `text_records` with its line at a time. A test holds the two to the same result.
"""

import re

from tflogs.redact.providers.messages import TRACE_HEAD, safe_message
from tflogs.redact.providers.safe import ATTRIBUTE_PATH, SAFE_VALUES, SDK_FIELDS
from tflogs.redact.providers.text_fields import KEY, TextFields, without_value
from tflogs.redact.syntax import BODY_MASK, as_tree, compiled

PLUGIN_LOGGER = re.compile(rb"\] ++(?:(?:provider|plugin)(?:: |\.terraform)|provisioner\.terraform|backend-s3)")
_BRACKET = ord("]")

# Most records of a large log are the plugin SDK's, with a fixed message and safe fields. They stay as they are.
_SDK_FIELD = as_tree(
    dict.fromkeys(SDK_FIELDS.split(), "=")
    | {"tf_attribute_path": f'="?{ATTRIBUTE_PATH}"?(?= )', "description": f'="{SAFE_VALUES["description"]}"(?= )'}
)
_SDK_FIELDS = rf"(?>{_SDK_FIELD}[^ ]*+ )*+"
SDK_RECORD = (
    r"provider\.terraform[^ ]++ [A-Za-z0-9 ,./()-]++: "
    rf"{_SDK_FIELDS}@module=sdk\.[^ ]*+ {_SDK_FIELDS}timestamp=[^\n]{{,36}}+\n"
)

_TIME = r"[0-9]{4}-[0-9][0-9]-[0-9][0-9]T[0-9][0-9]:[0-9:.]{9}"
_HEADER = rf"{_TIME}[0-9Z+-]{{1,5}}+ \[[A-Z]++\] ++(?!{SDK_RECORD})provider\.terraform[A-Za-z0-9_.+-]*+: "
_MESSAGE = rf"(?!{TRACE_HEAD}|runtime )[A-Za-z]++ [A-Za-z][^:\]\n]{{,400}}+"
_FIELDS = rf" {KEY}[^\n]{{,10000}}+"
_LAST_FIELD = rf"(?:(?<= timestamp={_TIME}Z)|(?<= timestamp={_TIME}[-+][0-9]{{4}}))\n"
_BODY = r"\n  [a-z_.]*body=\n((?>  \|[^\n]*+\n)*+)  "
# A message and its fields, in one line or around an HTTP body.
_WITH_FIELDS = rf"({_MESSAGE}):({_FIELDS})(?:{_LAST_FIELD}|{_BODY}({_FIELDS}){_LAST_FIELD})"
# A line from Go's plain logger, which is known to be whole by the record that follows it.
_WITHOUT_FIELDS = rf"(\[[A-Z]{{4,5}}\] [^=\n]{{,400}}+)\n(?={_TIME}[0-9Z+-]{{1,5}} \[[A-Z])"
_RECORD = f"({_HEADER})(?:{_WITH_FIELDS}|{_WITHOUT_FIELDS})"


def reduce_usual_records(lines: bytes, position: int, text_fields: TextFields, parts: list[bytes]) -> int:
    """Adds what stays of the usual records that begin at a line's start to `parts`, and returns where they end."""
    usual_record, safe_fields = compiled(_RECORD).match, text_fields.reduce
    while record := usual_record(lines, position):
        header, message, fields, body, more_fields, line = record.groups()
        text = line or fields
        if (_BRACKET in text and PLUGIN_LOGGER.search(text)) or (more_fields and fields.find(b" timestamp=") >= 0):
            break  # a paste has joined several records
        if line:
            parts += header, safe_message(line, starts_a_record=False), b"\n"
        else:
            parts += header, safe_message(message, starts_a_record=True), b":", safe_fields(fields), b"\n"
        if more_fields:
            parts += b"   ", BODY_MASK, b"\n", without_value(body), b"  ", safe_fields(more_fields), b"\n"
        position = record.end()
    return position
