"""`tflogs sql` and `tflogs search`."""

from datetime import datetime

import click

from tflogs.cli import options
from tflogs.cli.database import open_database
from tflogs.cli.settings import option
from tflogs.cli.terminal import note
from tflogs.text import printable

_CONTEXT_CHARS = 100


@click.command()
@click.argument("query")
@options.store
@options.output_format
def sql(query: str, store: str, output_format: str) -> None:
    """Run a DuckDB query over the tables.

    They are runs, events, plugins, crashes, errors, spans and provider_runs. "describe runs" lists a table's columns.

    \b
    Example:
      tflogs sql "select outcome, count(*) from runs group by 1"
    """
    database = open_database(store)
    from tflogs.cli.output import print_rows

    print_rows(database.stream(query), output_format)


@click.command()
@click.argument("text")
@options.store
@options.period
@option("--limit", type=options.COUNT, default=100, show_default=True, help="Stop after so many; 0 for all.")
@options.output_format
def search(
    text: str, store: str, since: datetime | None, until: datetime | None, limit: int, output_format: str
) -> None:
    """Print the events that hold TEXT, the earliest first. A line without a time has that of its run.

    Case is ignored, and no character is special. Each line starts with its run, which `tflogs explain` takes.

    \b
    Example:
      tflogs search "makeslice" --since 7d
    """
    database = open_database(store)
    from tflogs.analysis import events
    from tflogs.cli.output import print_rows
    from tflogs.store.query import Period

    if not limit:
        found = events.search(database, text, Period(since, until), None)
    else:
        table = events.search(database, text, Period(since, until), limit + 1).read_all()
        found = table.slice(0, limit).to_reader()
    if output_format == "table":
        for event in (event for batch in found for event in batch.to_pylist()):
            place = f"{event['run_id']} {event['source']}:{event['line']}"
            click.echo(printable(f"{place}: {_excerpt(event['message'], text)}"))
    else:
        print_rows(found, output_format)
    if limit and len(table) > limit:
        note(f"There are more than these {limit}; --limit 0 prints all.")
    elif limit and not len(table):
        note("No event holds this text.")


def _excerpt(message: str, text: str) -> str:
    """The part of the message around the match, on one line."""
    at = max(message.lower().find(text.lower()), 0)
    start, end = max(at - _CONTEXT_CHARS, 0), at + len(text) + _CONTEXT_CHARS
    before, after = "…" if start > 0 else "", "…" if end < len(message) else ""
    return before + " ".join(message[start:end].split()) + after
