"""`tflogs regressions`."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from tflogs.analysis.advisories import wording
from tflogs.cli import options
from tflogs.cli.queries import extent
from tflogs.cli.settings import option
from tflogs.cli.terminal import note
from tflogs.cli.triage import triage_options
from tflogs.cli.tuning import tune_for_streaming
from tflogs.text import counted, listed, one_line

if TYPE_CHECKING:
    from tflogs.analysis.advisories.assessment import Assessment

_MOST_REMARKS = 10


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
    tune_for_streaming()
    from tflogs.analysis.advisories.assessment import Assessment
    from tflogs.analysis.advisories.schemas import PIPELINES, SIGNATURES, VERSIONS
    from tflogs.analysis.triage import Triage
    from tflogs.cli.output import print_records
    from tflogs.store.delta import DeltaStore
    from tflogs.store.query import Database, Period

    folder = DeltaStore.existing(store)
    database = Database(folder)
    assessment = Assessment(database, Period(since, until), Triage.of(folder, muted, tickets))
    if not assessment.provider_releases and output_format == "table":
        click.echo(f"No counted run in this period shows a provider's version. {extent(database)}")
    elif show == "pipelines":
        if (streaks := assessment.stuck_pipelines()) or output_format != "table":
            print_records(PIPELINES.names, streaks, output_format)
        else:
            click.echo("No pipeline has crashed five times in a row.")
    elif show == "signatures":
        print_records(SIGNATURES.names, assessment.signature_histories(), output_format)
    else:
        versions = assessment.versions()
        findings = [row for row in versions if row["verdict"] == "regression"]
        if output_format != "table":
            print_records(VERSIONS.names, versions if show == "versions" else findings, output_format)
        elif show == "versions":
            names = ["provider", "provider_version", "verdict", "runs", "crashed_runs", "baseline_version"]
            print_records(names, [row | {"provider": wording.provider_name(row)} for row in versions], output_format)
        else:
            _print_findings(findings, len(versions))
            _print_remarks(versions, assessment)
            if since:
                note(
                    "\nRuns before --since are in no baseline. Leave it out to compare with what ran before an upgrade."
                )


def _print_findings(findings: list[dict[str, Any]], versions: int) -> None:
    if not findings:
        click.echo(f"No regression among {counted(versions, 'provider version')}.")
    for index, finding in enumerate(findings):
        click.echo("\n" * bool(index) + one_line(wording.advice(finding)) + " (muted)" * finding["muted"])
        chance = f"Within stacks, for like work: p = {finding['p_value']:.2g}, adjusted {finding['q_value']:.2g}"
        for line in (wording.regression_comparison(finding), *wording.regression_details(finding), chance):
            click.echo(f"  {one_line(line, 1000)}")


def _print_remarks(versions: list[dict[str, Any]], assessment: "Assessment") -> None:
    thin = [wording.release_name(row) for row in versions if row["verdict"] == "too little data"]
    remarks = {
        "Early advisories, not yet confirmed": [
            wording.regression_comparison(row) for row in versions if row["verdict"] == "suspect"
        ],
        "Fixed or back": [wording.history(row) for row in assessment.signature_histories() if row["fixed_in"]],
        "Stuck pipelines, each counted once": list(map(wording.streak, assessment.stuck_pipelines())),
        "Too little data": [listed(thin, _MOST_REMARKS)] if thin else [],
    }
    for heading, lines in remarks.items():
        if lines:
            more = [f"and {len(lines) - _MOST_REMARKS:,} more; see --show"] * (len(lines) > _MOST_REMARKS)
            click.echo("\n  ".join([f"\n{heading}:", *(one_line(line, 1000) for line in lines[:_MOST_REMARKS]), *more]))
