"""The commands that read the store."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from tflogs.analysis.relations import Scope
from tflogs.cli import options
from tflogs.cli.settings import option
from tflogs.cli.terminal import counted, note, printable
from tflogs.cli.triage import triage_options
from tflogs.cli.tuning import tune_for_streaming
from tflogs.text import percent

if TYPE_CHECKING:
    from tflogs.store.query import Database

_CONTEXT_CHARS = 100
_FITS = "fits the given provider or repository"


def _database(store: str) -> "Database":
    from tflogs.store.delta import DeltaStore
    from tflogs.store.query import Database

    return Database(DeltaStore.existing(store))


def extent(database: "Database") -> str:
    """Tells a quiet fleet from a period, or a store, that has no runs."""
    first, last = database.read("select min(seen_at)::date, max(seen_at)::date from runs").to_pylist()[0].values()
    return f"The store has runs from {first} to {last}." if first else "The store has no runs yet."


@click.command()
@options.store
@options.period
@options.scope
@option(
    "--by",
    multiple=True,
    metavar="NAME",
    help="Split each rate by day, week, month, repository, stack, command, tool, tool_version or label:KEY; "
    "repeatable. With provider, join all versions of a provider.",
)
@click.option("--core", is_flag=True, help="The rates of Terraform and OpenTofu themselves, by version.")
@options.output_format
def rates(
    store: str,
    since: datetime | None,
    until: datetime | None,
    providers: tuple[str, ...],
    repositories: tuple[str, ...],
    by: tuple[str, ...],
    core: bool,
    output_format: str,
) -> None:
    """Print crash rates per provider and version.

    A rate is crashed runs over runs, with its 95% Wilson interval. Crashes in logs that would not have shown a healthy
    run are listed beside the rate, and left out of it.

    \b
    Example:
      tflogs rates --since 30d --by week
    """
    tune_for_streaming()
    from tflogs.analysis import rates as analysis
    from tflogs.cli.output import print_records
    from tflogs.store.query import Period

    scope, period, database = Scope.of(providers, repositories), Period(since, until), _database(store)
    count = analysis.core_rates if core else analysis.rates
    schema, rows = count(database, period, [name for names in by for name in names.split(",")], scope)
    if output_format != "table":
        print_records(schema.names, rows, output_format)
        return
    splits = schema.names[2 : schema.names.index("runs")]
    subject = "tool" if core else "provider"
    if not rows:
        click.echo(f"No run in this period {_FITS if any(scope) else f'shows a {subject}'}. {extent(database)}")
    else:
        _print_rates(rows, splits, subject)
        for name in (name for name in splits if all(row[name] is None for row in rows)):
            note(f"None of these runs has a value for {name}.")
    if not core and (others := analysis.crashes_without_provider(database, period, scope)):
        note(f"Not in this table: {counted(others, 'crash', 'crashes')} of the core or an unnamed provider.")
        note("--core has the rates of Terraform and OpenTofu themselves.")


def _print_rates(rows: list[dict[str, Any]], splits: list[str], subject: str) -> None:
    from tflogs.cli.output import print_table

    figures = ["runs", "crashed", "rate", "95% interval", "when changing", "crashes outside rate"]
    cells = [
        [
            "/".join(filter(None, (row["provider_namespace"], row["provider"]))),
            *(row[name] for name in ("provider_version", *splits, "runs", "crashed_runs")),
            percent(row["rate"]) if row["runs"] else "",
            f"{percent(row['rate_low'])} to {percent(row['rate_high'])}" if row["runs"] else "",
            f"{percent(row['changed_rate'])} of {row['changed_runs']:,}" if row["changed_runs"] else "",
            row["crashes_outside_rate"],
        ]
        for row in rows
    ]
    print_table([subject, "version", *splits, *figures], cells, figures)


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
    tune_for_streaming()
    from tflogs.analysis import crashes as analysis
    from tflogs.analysis.triage import Triage
    from tflogs.cli.output import print_rows, print_table
    from tflogs.store.query import Period

    scope, database = Scope.of(providers, repositories), _database(store)
    table = analysis.crashes(database, Period(since, until), Triage.of(database.snapshot.folder, muted, tickets), scope)
    if output_format != "table":
        print_rows(table, output_format)
    elif not len(table):
        click.echo(f"No crash in this period{f' {_FITS}' * any(scope)}. {extent(database)}")
    else:
        cells = [
            [
                row["key"],
                row["runs"],
                row["versions"],
                row["first_seen"].date(),
                row["last_seen"].date(),
                " ".join(filter(None, ("muted" * row["muted"], row["ticket"]))),
            ]
            for row in table.to_pylist()
        ]
        headings = [
            "signature",
            "runs",
            "versions",
            "first in period" if since else "first seen",
            "last in period" if until else "last seen",
            *["known"] * any(row[-1] for row in cells),
        ]
        print_table(headings, [row[: len(headings)] for row in cells])
        note("`tflogs explain 'SIGNATURE'` tells of the latest run with that crash.")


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
    tune_for_streaming()
    from tflogs.cli.output import print_rows

    print_rows(_database(store).stream(query), output_format)


@click.command()
@click.argument("text")
@options.store
@options.period
@option("--limit", type=click.IntRange(0), default=100, show_default=True, help="Stop after so many; 0 for all.")
@options.output_format
def search(
    text: str, store: str, since: datetime | None, until: datetime | None, limit: int, output_format: str
) -> None:
    """Print the events that hold TEXT, the earliest first.

    Case is ignored, and no character is special. Each line starts with its run, which `tflogs explain` takes.

    \b
    Example:
      tflogs search "makeslice" --since 7d
    """
    tune_for_streaming()
    from tflogs.analysis import events
    from tflogs.cli.output import print_rows
    from tflogs.store.query import Period

    database = _database(store)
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
    return "…" * (start > 0) + " ".join(message[start:end].split()) + "…" * (end < len(message))
