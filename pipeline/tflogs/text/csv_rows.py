"""Writes rows as CSV in which no cell is a formula."""

import csv
import json
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, TextIO

from tflogs.text.escaping import spreadsheet_text


def write_csv(out: TextIO, columns: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Writes a header, then each row's values."""
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in rows)


def cell_text(value: Any) -> str:
    """A value as one cell of a table shows it. Null is empty, names are joined by commas, and a structure is JSON."""
    if value is None:
        return ""
    if isinstance(value, list) and all(isinstance(one, str) for one in value):
        return ", ".join(value)
    if isinstance(value, bool | dict | list):
        return json.dumps(_with_text_keys(value), ensure_ascii=False, separators=(",", ":"), default=cell_text)
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return value.isoformat() if isinstance(value, date) else str(value)


def _with_text_keys(value: Any) -> Any:
    """JSON has no other keys, while those of a map may be dates."""
    if isinstance(value, dict):
        return {cell_text(key): _with_text_keys(member) for key, member in value.items()}
    return list(map(_with_text_keys, value)) if isinstance(value, list) else value


def _cell(value: Any) -> str:
    is_number = isinstance(value, int | float | Decimal | timedelta)  # its minus sign starts no formula
    return cell_text(value) if is_number else spreadsheet_text(cell_text(value))
