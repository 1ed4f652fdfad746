"""`tflogs regressions`."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from tflogs.analysis.advisories import wording
from tflogs.cli import options
from tflogs.cli.database import open_database
from tflogs.cli.settings import option
from tflogs.cli.terminal import note
from tflogs.cli.triage import triage_options
from tflogs.text import counted, listed, one_line

if TYPE_CHECKING:
    from tflogs.analysis.advisories.assessment import Assessment

_MAX_REMARKS = 10


@click.command()
@options.store
@options.period
@option(
    "--show",
    type=click.Choice(["findings", "versions", "signatures", "pipelines"]),
    default="findings",
    show_default=True,
    help="List the regressions, every version's verdict, each crash's versions, or the pipelines that keep crashing.",
)
@triage_options
@options.output_format
def regressions(
    store: str,
    since: datetime | None,
    until: datetime | None,
    show: str,
    muted: tuple[str, ...],
    tickets: dict[str, str],
    output_format: str,
) -> None:
    """List the provider versions with a confirmed crash advisory, and name the version to pin.

    \b
    Example:
      tflogs regressions --show versions
    """
    database = open_database(store)
    from tflogs.analysis.advisories.assessment import Assessment
    from tflogs.analysis.advisories.schemas import PIPELINES, SIGNATURES, VERSIONS
    from tflogs.analysis.extent import describe_extent
    from tflogs.cli.output import print_records
    from tflogs.store.query import Period

    assessment = Assessment.of(database, Period(since, until), muted, tickets)
    schema, list_rows = {
        "findings": (VERSIONS, assessment.regressions),
        "versions": (VERSIONS, assessment.versions),
        "signatures": (SIGNATURES, assessment.signature_histories),
        "pipelines": (PIPELINES, assessment.stuck_pipelines),
    }[show]
    rows = list_rows()
    if output_format != "table":
        print_records(schema.names, rows, output_format)
    elif not assessment.provider_releases:
        click.echo(f"No counted run in this period shows a provider's version. {describe_extent(database)}")
    elif show == "findings":
        all_clear = f"No regression among {counted(assessment.provider_releases, 'provider version')}."
        click.echo("\n\n".join(map(_finding_in_words, rows)) or all_clear)
        _print_remarks(assessment)
        if since:
            note(f"\n{wording.NO_BASELINE_BEFORE_SINCE}")
    elif show == "versions":
        names = ["provider", "provider_version", "verdict", "runs", "crashed_runs", "baseline_version"]
        print_records(names, [row | {"provider": wording.provider_name(row)} for row in rows], output_format)
    elif show == "pipelines" and not rows:
        click.echo("No pipeline has crashed five times in a row.")
    else:
        print_records(schema.names, rows, output_format)


def _finding_in_words(finding: dict[str, Any]) -> str:
    heading = wording.advice(finding) + (" (muted)" if finding["muted"] else "")
    chance = f"Within stacks, for like work: p = {finding['p_value']:.2g}, adjusted {finding['q_value']:.2g}"
    lines = [heading, wording.regression_comparison(finding), *wording.regression_details(finding), chance]
    return "\n  ".join(one_line(line, 1000) for line in lines)


def _print_remarks(assessment: "Assessment") -> None:
    """Prints what is worth knowing and is no regression."""
    versions = assessment.versions()
    thin = [wording.release_name(row) for row in versions if row["verdict"] == "too little data"]
    remarks = {
        "Early advisories, not yet confirmed": [
            wording.regression_comparison(row) for row in versions if row["verdict"] == "suspect"
        ],
        "Fixed or back": [wording.history(row) for row in assessment.signature_histories() if row["fixed_in"]],
        "Stuck pipelines, each counted once": list(map(wording.streak, assessment.stuck_pipelines())),
        "Too little data": [listed(thin, _MAX_REMARKS)] if thin else [],
    }
    for heading, lines in remarks.items():
        if lines:
            click.echo(f"\n{heading}:")
        for line in lines[:_MAX_REMARKS]:
            click.echo(f"  {one_line(line, 1000)}")
        if rest := lines[_MAX_REMARKS:]:
            click.echo(f"  and {len(rest):,} more; see --show")
