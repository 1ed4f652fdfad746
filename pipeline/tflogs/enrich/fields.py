"""The `key=value` fields that follow a message."""

import re
from typing import NamedTuple

import msgspec
import numpy as np

from tflogs.enrich.buffers import Flags, Ints, has_prefix
from tflogs.enrich.coded import Coded
from tflogs.enrich.records import Records


class Field(NamedTuple):
    keys: tuple[str, ...]
    example: str
    longest: int = 63  # a longer value stays in the message only
    is_number: bool = False
    with_logger: bool = True  # whether to read it in records that have one


# Filled for every event. Those that the table declares are its columns.
FIELDS = {
    "rpc": Field(("tf_rpc",), "ReadResource", longest=47),
    "tf_req_id": Field(("tf_req_id",), "3c9cedc5-ce3d-8dbe-41ca-718aeca20000", longest=47),
    "tf_resource_type": Field(("tf_resource_type",), "aws_vpc", longest=127),
    "tf_data_source_type": Field(("tf_data_source_type",), "aws_ami", longest=127),
    "tf_provider_addr": Field(("tf_provider_addr",), "registry.terraform.io/hashicorp/aws", 95, with_logger=False),
    "tf_req_duration_ms": Field(("tf_req_duration_ms",), "7", is_number=True),
    "http_method": Field(("http.method", "tf_http_req_method"), "POST"),
    "http_url": Field(("http.url", "tf_http_req_uri"), "https://api.example/v1?a=b", longest=511),
    "http_status": Field(("http.status_code", "tf_http_res_status_code"), "429", is_number=True),
    "api_operation": Field(("rpc.method",), "CreateVpc", longest=95),
}


def read_fields(records: Records) -> dict[str, Coded]:
    reader, is_record = _FieldReader(records), ~records.console
    wanted = {True: is_record, False: is_record & ~records.logger.is_valid}
    return {name: reader.column(field, wanted[field.with_logger]) for name, field in FIELDS.items()}


class _FieldReader:
    def __init__(self, records: Records) -> None:
        self._records, self._text = records, records.text
        # Sorts out the many `=` that follow none of the keys.
        self._key_endings = self._text.eight_bytes(records.equal_signs - 7)

    def column(self, field: Field, wanted: Flags) -> Coded:
        """The field's value in each wanted message. Of a key that is repeated, the last."""
        found = [values for key in field.keys if (values := self._values(f" {key}=".encode(), field, wanted))]
        if not found:
            return Coded.nulls(len(wanted))
        _places, owners, values = found[0]
        if len(found) > 1:
            order = np.concatenate([places for places, _owners, _values in found]).argsort(kind="stable")
            owners = np.concatenate([owners for _places, owners, _values in found])[order]
            values = Coded.of([one.values[code] for _places, _owners, one in found for code in one.codes]).take(order)
        return values.scatter(owners, len(wanted))

    def _values(self, opener: bytes, field: Field, wanted: Flags) -> tuple[Ints, Ints, Coded] | None:
        """The place, the row and the value of each field that opens so."""
        records = self._records
        endings = self._key_endings if len(opener) >= 8 else self._key_endings >> 8 * (8 - len(opener))
        signs = records.equal_signs[has_prefix(endings, opener[-8:]).nonzero()[0]]
        if len(signs) and len(opener) > 8:
            signs = signs.compress(self._text.starts_with(signs + (1 - len(opener)), opener[:-8]))
        if not len(signs):
            return None
        owners = records.starts.searchsorted(signs) - 1
        if not (is_wanted := wanted[owners]).all():
            signs, owners = signs.compress(is_wanted), owners.compress(is_wanted)
        if not len(signs):
            return None
        words, picks = self._text.words(signs + 1, records.ends[owners])
        values = Coded.of([_value(word, field) for word in words]).take(picks)
        if not (kept := values.is_valid).all():
            signs, owners, values = signs[kept], owners[kept], values.take(kept.nonzero()[0])
        return signs, owners, values


def _value(word: bytes, field: Field) -> str | int | None:
    value = word[1:-1] if word[:1] == word[-1:] == b'"' else word
    if not value or len(word) > field.longest or value[0] == ord('"'):
        return None
    if field.is_number:
        return int(value) if value.isdigit() and len(value) < 10 else None
    return value.decode()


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
