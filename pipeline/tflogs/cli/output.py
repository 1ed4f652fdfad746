"""Prints rows as a table, JSON or CSV. Log text stays text in a terminal and in a spreadsheet."""

import sys
from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import click
import msgspec

from tflogs.errors import TflogsError
from tflogs.text import printable
from tflogs.text.csv_rows import cell_text, write_csv

if TYPE_CHECKING:
    import pyarrow as pa

_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def print_rows(rows: "pa.Table | pa.RecordBatchReader", output_format: str) -> None:
    """Prints Arrow rows. JSON and CSV are written batch by batch."""
    names = _distinct(rows.schema.names)
    batches = rows.to_batches() if hasattr(rows, "to_batches") else rows
    records = (record for batch in batches for record in batch.rename_columns(names).to_pylist(maps_as_pydicts="lossy"))
    try:
        print_records(names, records, output_format)
    except OverflowError:
        raise TflogsError("a time in the result is outside the years 1 to 9999; cast it to varchar") from None


def print_records(names: Sequence[str], rows: Iterable[dict[str, Any]], output_format: str) -> None:
    """Prints those keys of each row. JSON and CSV need nothing that a light install lacks."""
    records = ({name: _in_seconds(row[name]) for name in names} for row in rows)
    if output_format == "json":
        _print_json(records)
    elif output_format == "csv":
        write_csv(sys.stdout, names, (record.values() for record in records))
    else:
        print_table(names, [list(record.values()) for record in records])


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Any]], figures: Iterable[str] = ()) -> None:
    """Prints a table in which numbers, and the columns named in `figures`, are flush right."""
    from tabulate import tabulate

    numeric = [
        heading in figures or any(type(row[index]) in (int, float, Decimal) for row in rows)
        for index, heading in enumerate(headings)
    ]
    cells = [[printable(cell_text(value)) for value in row] for row in rows]
    alignment = ["right" if is_number else "left" for is_number in numeric] if rows else None
    click.echo(tabulate(cells, list(map(printable, headings)), disable_numparse=True, colalign=alignment))


def _in_seconds(value: Any) -> Any:
    """Returns a duration as its seconds, and any other value as it is."""
    return value.total_seconds() if isinstance(value, timedelta) else value


def _print_json(records: Iterable[dict[str, Any]]) -> None:
    out, separator = sys.stdout.buffer, b"[\n"
    for record in records:
        out.write(separator + _encode(record))
        separator = b",\n"
    out.write(b"\n]\n" if separator == b",\n" else b"[]\n")
    out.flush()


def _distinct(names: list[str]) -> list[str]:
    """Makes the names distinct, since a join can give two columns the same one."""
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += "_"
        seen[name] = None
    return list(seen)
