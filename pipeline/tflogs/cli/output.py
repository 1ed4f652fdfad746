"""Prints rows as a table, JSON or CSV. Log text stays text in a terminal and in a spreadsheet."""

import csv
import sys
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import click
import msgspec

from tflogs.text import printable, spreadsheet_text

if TYPE_CHECKING:
    import pyarrow as pa

_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def print_rows(rows: "pa.Table | pa.RecordBatchReader", output_format: str) -> None:
    names = _distinct(rows.schema.names)
    batches = rows.to_batches() if hasattr(rows, "to_batches") else rows
    records = (record for batch in batches for record in batch.rename_columns(names).to_pylist(maps_as_pydicts="lossy"))
    print_records(names, records, output_format)


def print_records(names: Sequence[str], rows: Iterable[dict[str, Any]], output_format: str) -> None:
    """Prints those keys of each row. JSON and CSV need nothing that a light install lacks."""
    records = ({name: row[name] for name in names} for row in rows)
    if output_format == "json":
        _print_json(records)
    elif output_format == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(_csv_cell, names))
        writer.writerows(map(_csv_cell, record.values()) for record in records)
    else:
        print_table(names, [list(record.values()) for record in records])


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Any]], figures: Iterable[str] = ()) -> None:
    """Numbers, and the columns named in `figures`, are set flush right."""
    from tabulate import tabulate

    numeric = [
        heading in figures or any(type(row[index]) in (int, float, Decimal) for row in rows)
        for index, heading in enumerate(headings)
    ]
    cells = [[printable(_text(value)) for value in row] for row in rows]
    alignment = ["right" if is_number else "left" for is_number in numeric] if rows else None
    click.echo(tabulate(cells, list(map(printable, headings)), disable_numparse=True, colalign=alignment))


def _print_json(records: Iterable[dict[str, Any]]) -> None:
    out, separator = sys.stdout.buffer, b"[\n"
    for record in records:
        out.write(separator + _encode(record))
        separator = b",\n"
    out.write(b"\n]\n" if separator == b",\n" else b"[]\n")
    out.flush()


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | dict | list) and not (
        isinstance(value, list) and all(isinstance(one, str) for one in value)
    ):
        return _encode(value).decode()
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return value.isoformat() if isinstance(value, date) else str(value)


def _csv_cell(value: Any) -> str:
    return _text(value) if isinstance(value, int | float | Decimal | timedelta) else spreadsheet_text(_text(value))


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name."""
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += "_"
        seen[name] = None
    return list(seen)
