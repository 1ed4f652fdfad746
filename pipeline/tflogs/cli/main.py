"""The `tflogs` command. Exit status: 0 done, 1 failed, 2 wrong usage."""

import os
from pathlib import Path

import click

from tflogs.cli import install, settings
from tflogs.cli.group import Commands
from tflogs.cli.terminal import note
from tflogs.errors import TflogsError, UsageError


@click.group(
    cls=Commands,
    # Each command is named with its module in this package.
    sections={
        "Start with logs that you have": ["explain.explain", "ingest.ingest"],
        "Ask the store": [
            "ui.ui",
            "rates.rates",
            "crashes.crashes",
            "advisories.advisories",
            "regressions.regressions",
            "report.report",
            "queries.search",
            "queries.sql",
        ],
        "On a CI runner": ["runner.run", "runner.collect", "check.check"],
        "On a server": ["serve.serve", "schedule.schedule", "opensearch.index", "opensearch.dashboards"],
        "When nothing arrives": ["doctor.doctor"],
        "Upkeep": ["maintenance.compact", "maintenance.prune", "maintenance.reprocess", "maintenance.verify"],
    },
    epilog="`tflogs COMMAND --help` has a command's options and an example.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@settings.option("--config", type=Path, metavar="FILE", help="The settings file.  [default: ./tflogs.toml, if present]")
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=install.print_version,
    help="Show the version.",
)
@click.pass_context
def main(context: click.Context, config: Path | None) -> None:
    """Crash rates per provider and version, from Terraform and OpenTofu logs."""
    if install.is_windows() and context.invoked_subcommand in set(install.POSIX_COMMANDS) - {"run"}:
        raise TflogsError(f"`{context.invoked_subcommand}` does not run on Windows; use WSL")
    if context.invoked_subcommand not in install.COLLECTOR_COMMANDS:
        install.require_full_package(f"`{context.invoked_subcommand}`")
    for variable, meant in settings.misspelt_variables(main, str(context.invoked_subcommand)).items():
        note(f"tflogs: warning: {variable} is no setting; did you mean {meant}?")
    if config or os.path.lexists(settings.DEFAULT_FILE):  # it never raises, and a link to nothing is an error
        try:
            context.default_map = settings.load_defaults(config or settings.DEFAULT_FILE, main.commands)
        except UsageError as error:
            if context.invoked_subcommand != "run":
                raise
            context.meta[settings.BAD_SETTINGS] = error
