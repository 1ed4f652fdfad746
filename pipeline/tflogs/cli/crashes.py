"""`tflogs crashes`."""

from datetime import datetime
from typing import Any

import click

from tflogs.analysis.relations import Scope
from tflogs.cli import options
from tflogs.cli.database import open_database
from tflogs.cli.terminal import note
from tflogs.cli.triage import triage_options


@click.command()
@options.store
@options.period
@options.scope
@triage_options
@options.output_format
def crashes(
    store: str,
    since: datetime | None,
    until: datetime | None,
    providers: tuple[str, ...],
    repositories: tuple[str, ...],
    muted: tuple[str, ...],
    tickets: dict[str, str],
    output_format: str,
) -> None:
    """Print one row per crash signature, the most frequent first.

    \b
    Example:
      tflogs crashes --since 7d
    """
    scope, database = Scope.of(providers, repositories), open_database(store)
    from tflogs.analysis import crashes as analysis
    from tflogs.analysis.extent import describe_extent
    from tflogs.analysis.triage import Triage
    from tflogs.cli.output import print_rows
    from tflogs.store.query import Period

    table = analysis.crashes(database, Period(since, until), Triage.of(database.snapshot.store, muted, tickets), scope)
    if output_format != "table":
        print_rows(table, output_format)
    elif not len(table):
        condition = f" {options.FITS_SCOPE}" if any(scope) else ""
        click.echo(f"No crash in this period{condition}. {describe_extent(database)}")
    else:
        _print_crashes(table.to_pylist(), since, until)
        note(f"`tflogs explain 'SIGNATURE'{options.store_argument()}` tells of the latest run with that crash.")


def _print_crashes(rows: list[dict[str, Any]], since: datetime | None, until: datetime | None) -> None:
    from tflogs.cli.output import print_table

    first, last = "first in period" if since else "first seen", "last in period" if until else "last seen"
    headings = ["signature", "runs", "versions", first, last]
    cells = [
        [row["key"], row["runs"], row["versions"], row["first_seen"].date(), row["last_seen"].date()] for row in rows
    ]
    if any(row["muted"] or row["ticket"] for row in rows):
        headings.append("known")
        for row, own_cells in zip(rows, cells, strict=True):
            own_cells.append(" ".join(filter(None, ("muted" if row["muted"] else None, row["ticket"]))))
    print_table(headings, cells)
