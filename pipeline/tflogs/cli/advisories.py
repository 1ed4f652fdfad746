"""`tflogs advisories`."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import click

from tflogs.analysis.advisories import wording
from tflogs.analysis.relations import Scope
from tflogs.cli import options
from tflogs.cli.database import open_database
from tflogs.cli.terminal import note
from tflogs.cli.triage import triage_options
from tflogs.text import counted, one_line
from tflogs.text.links import Links

_MAX_INCIDENTS = 3


@click.command()
@options.store
@options.period
@options.scope
@click.option("--incidents", is_flag=True, help="List the faults that came with no upgrade instead.")
@click.option("--renovate", is_flag=True, help="Print a Renovate preset that holds these releases back.")
@triage_options
@options.public_url
@options.output_format
def advisories(
    store: str,
    since: datetime | None,
    until: datetime | None,
    providers: tuple[str, ...],
    repositories: tuple[str, ...],
    incidents: bool,
    renovate: bool,
    muted: tuple[str, ...],
    tickets: dict[str, str],
    links: Links | None,
    output_format: str,
) -> None:
    """Find the releases of providers, Terraform and OpenTofu that crash, fail or slow down, and what to pin.

    An early advisory can rest on one stack. A confirmed one holds across stacks.

    \b
    Example:
      tflogs advisories --format json
    """
    if incidents and renovate:
        raise click.UsageError("give --incidents or --renovate, not both")
    scope, database = Scope.of(providers, repositories), open_database(store)
    from tflogs.analysis.advisories.assessment import Assessment
    from tflogs.analysis.advisories.public import public_advisories
    from tflogs.analysis.advisories.renovate import preset
    from tflogs.analysis.advisories.schemas import ADVISORIES, INCIDENTS
    from tflogs.analysis.extent import describe_extent
    from tflogs.cli.output import print_records
    from tflogs.store.query import Period

    assessment = Assessment.of(database, Period(since, until), muted, tickets)
    rows = scope.concerned(assessment.incidents if incidents else assessment.advisories)
    if renovate:
        click.echo(json.dumps(preset(public_advisories(rows)), indent=2))
    elif output_format != "table":
        print_records((INCIDENTS if incidents else ADVISORIES).names, rows, output_format)
    elif not assessment.releases:
        click.echo(f"No counted run in this period shows a version. {describe_extent(database)}")
    elif incidents:
        click.echo("\n\n".join(_incident_in_words(row, links) for row in rows) or "No incident.")
    else:
        among = options.FITS_SCOPE if any(scope) else f"among {counted(assessment.releases, 'release')}"
        click.echo("\n\n".join(_advisory_in_words(row, links) for row in rows) or f"No advisory {among}.")
        _print_latest_incidents(scope.concerned(assessment.incidents), links)
    if since:
        note(f"\n{wording.NO_BASELINE_BEFORE_SINCE}")


def _print_latest_incidents(incidents: list[dict[str, Any]], links: Links | None) -> None:
    for row in incidents[:_MAX_INCIDENTS]:
        click.echo(f"\n{_incident_in_words(row, links)}")
    if earlier := incidents[_MAX_INCIDENTS:]:
        note(f"\n--incidents lists {counted(len(earlier), 'earlier incident')} too.")


def _advisory_in_words(row: dict[str, Any], links: Links | None) -> str:
    heading = f"{row['confidence'].capitalize()}: {wording.headline(row)}."
    lines = [wording.advice(row), wording.comparison(row), *wording.details(row, options.store_argument())]
    return _paragraph(row, heading, [*lines, links.release(row)] if links else lines)


def _incident_in_words(row: dict[str, Any], links: Links | None) -> str:
    lines = wording.incident_details(row, options.store_argument())
    return _paragraph(row, f"Incident: {wording.incident(row)}", [*lines, links.incident(row)] if links else lines)


def _paragraph(row: dict[str, Any], heading: str, lines: Iterable[object]) -> str:
    if row["muted"]:
        heading += " (muted)"
    return "\n  ".join(one_line(str(line), 1000) for line in (heading, *lines))
