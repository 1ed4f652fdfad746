"""`tflogs advisories`."""

import json
from datetime import datetime
from typing import Any

import click

from tflogs.analysis.advisories import wording
from tflogs.cli import options
from tflogs.cli.queries import extent
from tflogs.cli.terminal import note
from tflogs.cli.triage import triage_options
from tflogs.cli.tuning import tune_for_streaming
from tflogs.text import counted, one_line

_MAX_INCIDENTS = 3


@click.command()
@options.store
@options.period
@click.option("--incidents", is_flag=True, help="List the faults that came with no upgrade instead.")
@click.option("--renovate", is_flag=True, help="Print a Renovate preset that holds these releases back.")
@triage_options
@options.output_format
def advisories(
    store: str,
    since: datetime | None,
    until: datetime | None,
    incidents: bool,
    renovate: bool,
    muted: tuple[str, ...],
    tickets: dict[str, str],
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
    tune_for_streaming()
    from tflogs.analysis.advisories.assessment import Assessment
    from tflogs.analysis.advisories.public import public_advisories
    from tflogs.analysis.advisories.renovate import preset
    from tflogs.analysis.advisories.schemas import ADVISORIES, INCIDENTS
    from tflogs.analysis.triage import Triage
    from tflogs.cli.output import print_records
    from tflogs.store.delta import DeltaStore
    from tflogs.store.query import Database, Period

    folder = DeltaStore.existing(store)
    database = Database(folder)
    assessment = Assessment(database, Period(since, until), Triage.of(folder, muted, tickets))
    if renovate:
        click.echo(json.dumps(preset(public_advisories(assessment.advisories)), indent=2))
    elif output_format != "table":
        schema, rows = (INCIDENTS, assessment.incidents) if incidents else (ADVISORIES, assessment.advisories)
        print_records(schema.names, rows, output_format)
    elif not assessment.releases:
        click.echo(f"No counted run in this period shows a version. {extent(database)}")
    elif incidents:
        click.echo("\n\n".join(map(_incident_in_words, assessment.incidents)) or "No incident.")
    else:
        all_clear = f"No advisory among {counted(assessment.releases, 'release')}."
        click.echo("\n\n".join(map(_in_words, assessment.advisories)) or all_clear)
        for row in assessment.incidents[:_MAX_INCIDENTS]:
            click.echo(f"\n{_incident_in_words(row)}")
        if (more := len(assessment.incidents) - _MAX_INCIDENTS) > 0:
            note(f"\n--incidents lists {counted(more, 'earlier incident')} too.")
    if since and output_format == "table":
        note("\nRuns before --since are in no baseline. Leave it out to compare with what ran before an upgrade.")


def _in_words(advisory: dict[str, Any]) -> str:
    heading = f"{advisory['confidence'].capitalize()}: {wording.headline(advisory)}."
    return _paragraph(
        advisory, heading, [wording.advice(advisory), wording.comparison(advisory), *wording.details(advisory)]
    )


def _incident_in_words(incident: dict[str, Any]) -> str:
    return _paragraph(incident, f"Incident: {wording.incident(incident)}", wording.incident_details(incident))


def _paragraph(row: dict[str, Any], heading: str, lines: list[str]) -> str:
    return "\n  ".join(one_line(line, 1000) for line in (heading + " (muted)" * row["muted"], *lines))
