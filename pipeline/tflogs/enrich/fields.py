"""The `key=value` fields that follow a message."""

import re
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tflogs.enrich.buffers import MARGIN, Flags, Ints, Text, contents, scatter


class Field(NamedTuple):
    keys: tuple[str, ...]
    example: str
    longest: int = 63  # a longer value stays in the message only
    is_number: bool = False


# Filled for every event. All but `tf_provider_addr` are columns.
FIELDS = {
    "rpc": Field(("tf_rpc",), "ReadResource", longest=47),
    "tf_req_id": Field(("tf_req_id",), "3c9cedc5-ce3d-8dbe-41ca-718aeca20000", longest=47),
    "tf_resource_type": Field(("tf_resource_type",), "aws_vpc", longest=127),
    "tf_data_source_type": Field(("tf_data_source_type",), "aws_ami", longest=127),
    "tf_provider_addr": Field(("tf_provider_addr",), "registry.terraform.io/hashicorp/aws", longest=95),
    "http_method": Field(("http.method", "tf_http_req_method"), "POST"),
    "http_url": Field(("http.url", "tf_http_req_uri"), "https://api.example/v1?a=b", longest=MARGIN - 1),
    "http_status": Field(("http.status_code", "tf_http_res_status_code"), "429", is_number=True),
    "api_operation": Field(("rpc.method",), "CreateVpc", longest=95),
}

_BY_LAST_BYTES = np.zeros(1 << 16, bool)
_BY_LAST_BYTES[[int.from_bytes(key[-2:].encode(), "little") for field in FIELDS.values() for key in field.keys]] = True


def extract_fields(messages: pa.StringArray, rows: Ints) -> dict[str, pa.Array]:
    """One array for each of FIELDS. Only those rows are log records; console text has no fields."""
    data, bounds = contents(messages)
    text = Text(data)
    signs = text.find_all(ord("="))
    key_ends = text.eight_bytes(signs - 8)
    likely = _BY_LAST_BYTES[key_ends >> np.uint64(48)]
    signs, key_ends = signs[likely], key_ends[likely]
    is_record = np.zeros(len(messages), bool)
    is_record[rows] = True
    columns = {}
    for name, field in FIELDS.items():
        starts = np.sort(np.concatenate([_value_starts(text, signs, key_ends, key) for key in field.keys]))
        owners = np.searchsorted(bounds, starts - 1, side="right") - 1
        starts, owners = starts[is_record[owners]], owners[is_record[owners]]
        if not len(starts):
            columns[name] = pa.nulls(len(messages), pa.int64() if field.is_number else pa.string())
            continue
        ends = np.minimum(text.word_ends(starts, field.longest), bounds[owners + 1])
        ends = np.where(
            (ends == starts) & _ends_message(text, starts, bounds[owners + 1], field), bounds[owners + 1], ends
        )
        in_quotes = (text.at(starts) == ord('"')) & (text.at(ends - 1) == ord('"')) & (ends - starts >= 2)
        starts, ends = starts + in_quotes, ends - in_quotes
        whole = (ends > starts) & (text.at(starts) != ord('"'))
        values = text.slices(starts[whole], ends[whole])
        columns[name] = scatter(_numbers(values) if field.is_number else values, owners[whole], len(messages))
    return columns


def _value_starts(text: Text, signs: Ints, key_ends: NDArray[np.uint64], key: str) -> Ints:
    spaced = f" {key}".encode()
    tail = spaced[-8:]
    found = signs[key_ends >> np.uint64(64 - 8 * len(tail)) == np.uint64(int.from_bytes(tail, "little"))]
    starts: Ints = found[text.starts_with(found - len(spaced), spaced)] + 1 if len(found) else found
    return starts


def _ends_message(text: Text, starts: Ints, message_ends: Ints, field: Field) -> Flags:
    """Nothing separates a message from the next, so the last value in one seems to run on."""
    return (message_ends - starts <= field.longest) & (text.at(starts) > ord(" "))


def _numbers(values: pa.StringArray) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(values, r"^\d{1,9}$"), values, None).cast(pa.int64())


_PAIR = re.compile(r'(?<!\S)([\w@.]{1,80})=(?:("(?:[^"\\\n]++|\\.)*+")|((?:\n *\|.*)++)|(\S*+))')


def parse_fields(message: str) -> dict[str, str]:
    """All fields of one message. A value whose closing quote is cut off keeps its opening one."""
    return {
        key: unquote(quoted) if quoted else re.sub(r"\n *\| ?", "\n", lines).strip() if lines else word
        for key, quoted, lines, word in _PAIR.findall(message)
    }


def unquote(quoted: str) -> str:
    """Go's quoting is JSON's, but for rare escapes; a string with those is left escaped."""
    try:
        return msgspec.json.decode(quoted, type=str)
    except msgspec.DecodeError:
        return quoted[1:-1]
