"""Options that several commands share."""

import re
from datetime import datetime

import click

from tflogs.analysis.periods import parse_moment
from tflogs.cli.settings import F, LinesType, option
from tflogs.failures import UsageError


def _moment(_context: click.Context, _parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else parse_moment(text)
    except UsageError as error:
        raise click.BadParameter(str(error)) from None


def _labels(_context: click.Context, _parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if not re.match(r"[\w.-]+=", pair):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE, with letters, digits, '.', '_' or '-' in the key")
    return dict(pair.split("=", 1) for pair in pairs)


store = option(
    "--store", default="tflogs-store", show_default=True, metavar="URI", help="A folder or s3://bucket/prefix."
)
output_format = option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    show_default=True,
    help="How to print the result.",
)
labels = option(
    "--label",
    "labels",
    type=LinesType(),
    multiple=True,
    callback=_labels,
    metavar="KEY=VALUE",
    help="Store this with each run; repeatable. A key such as repository or stack also fills that column.",
)


def period(command: F) -> F:
    since = option("--since", callback=_moment, metavar="TIME", help="From this date, time or age (7d) on. In UTC.")
    until = option("--until", callback=_moment, metavar="TIME", help="Up to, and not including, this one.")
    return since(until(command))


redaction_patterns = option(
    "--redact",
    type=LinesType(),
    multiple=True,
    metavar="PATTERN",
    help="Also mask this RE2 pattern, or only its groups if it has any; repeatable.",
)


def workers(command: F) -> F:
    jobs = option(
        "--jobs", type=click.IntRange(1), metavar="N", help="Work in so many processes.  [default: one a core, up to 8]"
    )
    scheduler = option("--scheduler", metavar="URL", help="Work on this Dask cluster, such as tcp://dask:8786.")
    return jobs(scheduler(command))


def redaction(command: F) -> F:
    bodies = option(
        "--keep-http-bodies", is_flag=True, help="Store HTTP bodies. They can hold secrets that no rule knows."
    )
    return redaction_patterns(bodies(command))
