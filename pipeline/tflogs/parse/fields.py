"""The `key=value` fields that follow a message."""

import re
from typing import NamedTuple

import msgspec
import numpy as np

from tflogs.parse.arrays.dictionary import Coded
from tflogs.parse.arrays.text import Flags, Ints, has_suffix, ranks_among
from tflogs.parse.columns import Records

_QUOTE = ord('"')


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
    "http_url": Field(("http.url", "tf_http_req_uri"), "https://api.example/v1?a=", longest=511),
    "http_status": Field(("http.status_code", "tf_http_res_status_code"), "429", is_number=True),
    "api_operation": Field(("rpc.method",), "CreateVpc", longest=95),
}


def read_fields(records: Records) -> dict[str, Coded]:
    reader, is_record = _FieldReader(records), ~records.console
    wanted = {True: is_record, False: is_record & ~records.logger.is_valid}
    return {name: reader.column(field, wanted[field.with_logger]) for name, field in FIELDS.items()}


class _Values(NamedTuple):
    signs: Ints  # where the `=` before each stands
    rows: Ints
    values: Coded


class _FieldReader:
    def __init__(self, records: Records) -> None:
        self._records, self._text = records, records.text
        self._rows_of = ranks_among(records.starts)
        self._key_ends = self._text.eight_bytes(records.equal_signs, shift=-7)

    def column(self, field: Field, wanted: Flags) -> Coded:
        """The field's value in each wanted message. Of a key that is repeated, the last."""
        all_signs = (self._signs_after(f" {key}=".encode()) for key in field.keys)
        found = [self._values(signs, field, wanted) for signs in all_signs if len(signs)]
        if not found:
            return Coded.nulls(len(wanted))
        _signs, rows, values = _merged(found) if len(found) > 1 else found[0]
        return values.scatter(rows, len(wanted))

    def _signs_after(self, opener: bytes) -> Ints:
        """The `=` that end it."""
        signs = self._records.equal_signs.compress(has_suffix(self._key_ends, opener[-8:]))
        if len(signs) and len(opener) > 8:
            return signs.compress(self._text.starts_with(signs - len(opener) + 1, opener[:-8]))
        return signs

    def _values(self, signs: Ints, field: Field, wanted: Flags) -> _Values:
        rows = self._rows_of(signs)
        if not (is_wanted := wanted[rows]).all():
            signs, rows = signs.compress(is_wanted), rows.compress(is_wanted)
        words, picks = self._text.words(signs + 1, self._records.ends[rows])
        values = Coded.of([_value(word, field) for word in words]).take(picks)
        if not (kept := values.is_valid).all():
            signs, rows, values = signs[kept], rows[kept], values.take(kept.nonzero()[0])
        return _Values(signs, rows, values)


def _merged(found: list[_Values]) -> _Values:
    signs, rows = np.concatenate([one.signs for one in found]), np.concatenate([one.rows for one in found])
    values = Coded.of([one.values.values[code] for one in found for code in one.values.codes.tolist()])
    order = signs.argsort(kind="stable")
    return _Values(signs[order], rows[order], values.take(order))


def _value(word: bytes, field: Field) -> str | int | None:
    if not word or len(word) > field.longest:
        return None
    if word[0] == _QUOTE:
        word = word[1:-1] if word[-1] == _QUOTE else b""
        if not word or word[0] == _QUOTE:
            return None
    if field.is_number:
        return int(word) if word.isdigit() and len(word) < 10 else None
    return word.decode()


_PAIR = re.compile(
    r'(?<!\S)([\w@.]{1,80})=(?:("(?>[^"\\\n]++|\\.)*+"(?!\S)'
    r'|"[^\n]{0,4000}?"(?= [\w@.]{1,80}=|$))'  # old versions of hclog do not escape a quote in a value
    r"|((?>\n *\|.*)++)|(\S*+))"
)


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
