"""The `key=value` fields that follow a message."""

import re
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.enrich.buffers import MARGIN, Flags, Ints, Text, scatter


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

_LAST_TWO = np.dtype("<u2")
_ENDINGS = sorted({key[-2:] for field in FIELDS.values() for key in field.keys})
# Sorts out the many `=` that follow none of the keys. 0 stands for those.
_ENDING_OF = np.zeros(1 << 16, np.uint8)
_ENDING_OF[np.frombuffer("".join(_ENDINGS).encode(), _LAST_TWO)] = range(1, len(_ENDINGS) + 1)


class FieldReader:
    def __init__(self, text: Text, bounds: Ints) -> None:
        """`bounds` are where each message starts, and the last one ends."""
        self._text, self._bounds = text, bounds
        signs = text.find_all(ord("="))
        endings = _ENDING_OF.take(text.items(signs - 2, _LAST_TWO))
        self._signs = {ending: signs.compress(endings == number) for number, ending in enumerate(_ENDINGS, 1)}

    def column(self, name: str, wanted: Flags) -> pa.Array:
        """The field's value in each wanted message, and null elsewhere."""
        text, bounds, field = self._text, self._bounds, FIELDS[name]
        starts = self._value_starts(field) if wanted.any() else bounds[:0]
        if not len(starts):
            return pa.nulls(len(wanted), pa.int64() if field.is_number else pa.string())
        owners = bounds.searchsorted(starts) - 1
        # Nothing separates a message from the next, so the last value in one seems to run on.
        message_ends, first = bounds.take(owners + 1), text.at(starts)
        ends = text.word_ends(starts, field.longest)
        is_last = (ends == starts) & (message_ends - starts <= field.longest) & (first > ord(" "))
        ends = np.where(is_last, message_ends, np.minimum(ends, message_ends))
        in_quotes = (first == ord('"')) & (text.at(ends - 1) == ord('"')) & (ends - starts >= 2)
        starts, ends = starts + in_quotes, ends - in_quotes
        whole = wanted.take(owners) & (ends > starts) & (text.at(starts) != ord('"'))
        kept = np.flatnonzero(whole)
        kept = kept[np.diff(owners[kept], append=-1) != 0]  # of a key that is repeated, the last
        values = scatter(text.slices(starts[kept], ends[kept]), owners[kept], len(wanted))
        return _numbers(values) if field.is_number else values

    def _value_starts(self, field: Field) -> Ints:
        found = [np.empty(0, np.int64)]
        for key in field.keys:
            if len(signs := self._signs[key[-2:]]):
                found.append(signs.compress(self._text.starts_with(signs - len(key) - 1, f" {key}".encode())) + 1)
        return found[-1] if len(found) <= 2 else np.sort(np.concatenate(found), kind="stable")


def _numbers(values: pa.StringArray) -> pa.Array:
    is_number = pc.and_(pc.ascii_is_decimal(values), pc.less(pc.binary_length(values), 10))
    return pc.if_else(is_number, values, None).cast(pa.int64())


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
