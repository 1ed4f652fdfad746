"""Reads a few `key=value` fields in every record of a block, starting from the `=` signs in its text."""

from typing import NamedTuple

import numpy as np

from tflogs.parse.arrays.bits import has_suffix, interval_finder
from tflogs.parse.arrays.dictionary import DictionaryColumn
from tflogs.parse.arrays.types import Flags, Ints
from tflogs.parse.columns import RecordColumns

_QUOTE = ord('"')


class FieldSpec(NamedTuple):
    """A field whose value is one token, with or without quotes."""

    keys: tuple[str, ...]
    example: str
    max_bytes: int = 63  # a longer value stays in the message only
    is_number: bool = False
    with_logger: bool = True  # whether to read it in records that have one


# Filled for every event. Those that the table declares are its columns.
FIELDS = {
    "rpc": FieldSpec(("tf_rpc",), "ReadResource", max_bytes=47),
    "tf_req_id": FieldSpec(("tf_req_id",), "3c9cedc5-ce3d-8dbe-41ca-718aeca20000", max_bytes=47),
    "tf_resource_type": FieldSpec(("tf_resource_type",), "aws_vpc", max_bytes=127),
    "tf_data_source_type": FieldSpec(("tf_data_source_type",), "aws_ami", max_bytes=127),
    "tf_provider_addr": FieldSpec(("tf_provider_addr",), "registry.terraform.io/hashicorp/aws", 95, with_logger=False),
    "tf_req_duration_ms": FieldSpec(("tf_req_duration_ms",), "7", is_number=True),
    "http_method": FieldSpec(("http.method", "tf_http_req_method"), "POST"),
    "http_url": FieldSpec(("http.url", "tf_http_req_uri"), "https://api.example/v1?a=", max_bytes=511),
    "http_status": FieldSpec(("http.status_code", "tf_http_res_status_code"), "429", is_number=True),
    "api_operation": FieldSpec(("rpc.method",), "CreateVpc", max_bytes=95),
}


def read_fields(records: RecordColumns) -> dict[str, DictionaryColumn]:
    """Returns a column for each of `FIELDS`. Console text has no fields."""
    reader, is_record = _FieldReader(records), ~records.console
    without_logger = is_record & ~records.logger.is_valid
    return {
        name: reader.column(field, is_record if field.with_logger else without_logger) for name, field in FIELDS.items()
    }


class _Occurrences(NamedTuple):
    """The places where a key stands with a usable value."""

    equal_signs: Ints
    rows: Ints
    values: DictionaryColumn


class _FieldReader:
    def __init__(self, records: RecordColumns) -> None:
        self._records, self._text = records, records.text
        self._rows_of = interval_finder(records.starts)
        self._key_ends = self._text.words_at(records.equal_signs, shift=-7)  # each `=` with the seven bytes before it

    def column(self, field: FieldSpec, is_wanted: Flags) -> DictionaryColumn:
        """Returns the field's value in each wanted record. Of several in one record, the last holds."""
        for_each_key = (self._equal_signs_of(key) for key in field.keys)
        found = [self._read_values(equal_signs, field, is_wanted) for equal_signs in for_each_key if len(equal_signs)]
        if not found:
            return DictionaryColumn.nulls(len(is_wanted))
        occurrences = _merged(found) if len(found) > 1 else found[0]
        return occurrences.values.scatter(occurrences.rows, len(is_wanted))

    def _equal_signs_of(self, key: str) -> Ints:
        """Returns the offset of each `=` that follows a space and this key."""
        literal = f" {key}=".encode()
        equal_signs = self._records.equal_signs.compress(has_suffix(self._key_ends, literal[-8:]))
        if len(equal_signs) and len(literal) > 8:
            return equal_signs.compress(self._text.starts_with(equal_signs - len(literal) + 1, literal[:-8]))
        return equal_signs

    def _read_values(self, equal_signs: Ints, field: FieldSpec, is_wanted: Flags) -> _Occurrences:
        rows = self._rows_of(equal_signs)
        if not (in_wanted_row := is_wanted[rows]).all():
            equal_signs, rows = equal_signs.compress(in_wanted_row), rows.compress(in_wanted_row)
        tokens, indices = self._text.tokens(equal_signs + 1, self._records.ends[rows])
        values = DictionaryColumn.of([_value(token, field) for token in tokens]).take(indices)
        if not (is_usable := values.is_valid).all():
            return _Occurrences(equal_signs[is_usable], rows[is_usable], values.take(is_usable.nonzero()[0]))
        return _Occurrences(equal_signs, rows, values)


def _merged(found: list[_Occurrences]) -> _Occurrences:
    """Puts the occurrences of several keys into the order of the text."""
    equal_signs = np.concatenate([one.equal_signs for one in found])
    rows = np.concatenate([one.rows for one in found])
    values = DictionaryColumn.of([one.values.values[index] for one in found for index in one.values.indices.tolist()])
    order = equal_signs.argsort(kind="stable")
    return _Occurrences(equal_signs[order], rows[order], values.take(order))


def _value(token: bytes, field: FieldSpec) -> str | int | None:
    if not token or len(token) > field.max_bytes:
        return None
    if token[0] == _QUOTE:
        token = token[1:-1] if token[-1] == _QUOTE else b""  # else the value goes on after a space
        if not token or token[0] == _QUOTE:
            return None
    if field.is_number:
        return int(token) if token.isdigit() and len(token) < 10 else None
    return token.decode()
