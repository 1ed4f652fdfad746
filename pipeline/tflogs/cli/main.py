"""The `tflogs` command. Exit status: 0 done, 1 failed, 2 wrong usage."""

from pathlib import Path
from typing import Any

import click

from tflogs.cli import (
    check,
    explain,
    ingest,
    install,
    opensearch,
    queries,
    regressions,
    report,
    runner,
    schedule,
    serve,
    settings,
    upkeep,
)
from tflogs.cli.terminal import note
from tflogs.failures import TflogsError, UsageError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise  # click ends quietly, as after `| head`
        except TflogsError as error:
            note(f"tflogs: {error}")
            context.exit(2 if isinstance(error, UsageError) else 1)
        except OSError as error:
            note(f"tflogs: {error.filename}: {error.strerror}" if error.filename else f"tflogs: {error}")
            context.exit(1)


@click.group(
    cls=_Commands,
    commands=[
        ingest.ingest,
        queries.rates,
        queries.crashes,
        queries.sql,
        queries.search,
        regressions.regressions,
        report.report,
        schedule.schedule,
        check.check,
        explain.explain,
        upkeep.compact,
        upkeep.prune,
        upkeep.reprocess,
        upkeep.verify,
    ],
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
    if context.invoked_subcommand not in install.COLLECTOR_COMMANDS:
        install.require_full_package(f"`{context.invoked_subcommand}`")
    if config or settings.DEFAULT_FILE.exists():
        try:
            context.default_map = settings.load_defaults(config or settings.DEFAULT_FILE, main.commands)
        except UsageError as error:
            if context.invoked_subcommand != runner.run.name:
                raise
            context.meta[runner.BAD_SETTINGS] = error


for command in (runner.run, runner.collect, serve.serve, opensearch.index, opensearch.dashboards):
    main.add_command(command)
