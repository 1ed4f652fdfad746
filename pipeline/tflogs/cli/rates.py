"""`tflogs rates`."""

from datetime import datetime
from typing import Any

import click

from tflogs.analysis.relations import Scope
from tflogs.cli import options
from tflogs.cli.database import open_database
from tflogs.cli.settings import option
from tflogs.cli.terminal import note
from tflogs.text import counted, percent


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
    scope, database = Scope.of(providers, repositories), open_database(store)
    from tflogs.analysis import rates as analysis
    from tflogs.analysis.extent import describe_extent
    from tflogs.cli.output import print_records
    from tflogs.store.query import Period

    period = Period(since, until)
    count = analysis.core_rates if core else analysis.rates
    schema, rows = count(database, period, [name for names in by for name in names.split(",")], scope)
    if output_format != "table":
        print_records(schema.names, rows, output_format)
        return
    splits = schema.names[2 : schema.names.index("runs")]
    subject = "tool" if core else "provider"
    if not rows:
        condition = options.FITS_SCOPE if any(scope) else f"shows a {subject}"
        click.echo(f"No run in this period {condition}. {describe_extent(database)}")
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
