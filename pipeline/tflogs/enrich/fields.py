"""The `key=value` fields that follow a message."""

import re
from typing import NamedTuple

import msgspec
import numpy as np

from tflogs.enrich.buffers import MARGIN, Flags, Ints, has_prefix
from tflogs.enrich.coded import Coded
from tflogs.enrich.records import Records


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


class FieldReader:
    def __init__(self, records: Records) -> None:
        self._records, self._text = records, records.text
        # Sorts out the many `=` that follow none of the keys.
        self._key_endings = self._text.eight_bytes(records.equal_signs - 7)

    def column(self, name: str, wanted: Flags) -> Coded:
        """The field's value in each wanted message. Of a key that is repeated, the last."""
        field = FIELDS[name]
        found = [values for key in field.keys if (values := self._values(key, field.longest, wanted))]
        if not found:
            return Coded.nulls(len(wanted))
        owners, starts, ends = found[0]
        if len(found) > 1:
            owners, starts, ends = (joined := np.concatenate(found, axis=1))[:, joined[1].argsort(kind="stable")]
        words, picks = self._text.distinct(starts, ends)
        values = Coded.of([_number(word) for word in words] if field.is_number else words)
        return values.take(picks).scatter(owners, len(wanted))

    def _values(self, key: str, longest: int, wanted: Flags) -> tuple[Ints, Ints, Ints] | None:
        """The row, start and end of each."""
        records, text, opener = self._records, self._text, f" {key}=".encode()
        endings = self._key_endings if len(opener) >= 8 else self._key_endings >> 8 * (8 - len(opener))
        starts = records.equal_signs[has_prefix(endings, opener[-8:]).nonzero()[0]] + 1
        owners = records.starts.searchsorted(starts) - 1
        if not (is_wanted := wanted[owners]).all():
            starts, owners = starts.compress(is_wanted), owners.compress(is_wanted)
        if not len(starts):
            return None
        ends = np.minimum(starts + text.word_lengths(starts - len(opener), longest, opener), records.ends[owners])
        if len(quoted := (text.at(starts) == ord('"')).nonzero()[0]):
            is_closed = (text.at(ends[quoted] - 1) == ord('"')) & (text.at(starts[quoted] + 1) != ord('"'))
            starts[quoted], ends[quoted] = starts[quoted] + 1, (ends[quoted] - 1) * is_closed
        kept = ends > starts
        return (owners, starts, ends) if kept.all() else (owners[kept], starts[kept], ends[kept])


def _number(word: str) -> int | None:
    return int(word) if word.isascii() and word.isdigit() and len(word) < 10 else None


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
