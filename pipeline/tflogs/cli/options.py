"""Options that several commands share."""

import re
from datetime import datetime

import click
from click.core import ParameterSource

from tflogs.cli.settings import F, LinesType, option
from tflogs.errors import UsageError
from tflogs.text import store_flag
from tflogs.text.links import Links
from tflogs.text.times import parse_moment

FITS_SCOPE = "fits the given provider or repository"
COUNT = click.IntRange(0, 10**9)


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        moment = None if text is None else parse_moment(text)
    except UsageError as error:
        raise click.BadParameter(str(error)) from None
    bounds = context.params | {parameter.name: moment}
    since, until = bounds.get("since"), bounds.get("until")
    if isinstance(since, datetime) and isinstance(until, datetime) and since >= until:
        raise click.UsageError("--since must be before --until, which is not included")
    return moment


def _labels(_context: click.Context, _parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if not re.match(r"[\w.-]+=", pair):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE, with letters, digits, '.', '_' or '-' in the key")
    return dict(pair.split("=", 1) for pair in pairs)


def _links(_context: click.Context, _parameter: click.Parameter, public_url: str | None) -> Links | None:
    try:
        return Links.of(public_url) if public_url else None
    except UsageError as error:
        raise click.BadParameter(str(error)) from None


def split_tokens(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [token for value in values for token in re.split(r"[\s,]+", value) if token]


store = option(
    "--store", default="tflogs-store", show_default=True, metavar="URI", help="A folder or s3://bucket/prefix."
)
public_url = option(
    "--public-url",
    "links",
    callback=_links,
    metavar="URL",
    help="Where readers reach the pages, such as https://tflogs.example.com. Messages then link to them.",
)
read_tokens = option(
    "--read-token",
    "read_tokens",
    multiple=True,
    callback=split_tokens,
    help="Lets readers sign in to the pages. Give several, with commas, to rotate.",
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
    """Adds `--since` and `--until`."""
    since = option(
        "--since",
        callback=_moment,
        metavar="TIME",
        help="From this date, time, week (2026-W52) or age (7d) on. In UTC.",
    )
    until = option("--until", callback=_moment, metavar="TIME", help="Up to, and not including, this one.")
    return since(until(command))


def scope(command: F) -> F:
    """Adds `--provider` and `--repository`. They are no settings: a forgotten one would narrow every figure unseen."""
    providers = click.option(
        "--provider", "providers", multiple=True, metavar="NAME", help="Only this provider, such as aws; repeatable."
    )
    repositories = click.option(
        "--repository", "repositories", multiple=True, metavar="NAME", help="Only this repository's runs; repeatable."
    )
    return providers(repositories(command))


def workers(command: F) -> F:
    """Adds `--jobs` and `--scheduler`."""
    jobs = option(
        "--jobs", type=click.IntRange(1), metavar="N", help="Work in so many processes.  [default: one a core, up to 8]"
    )
    scheduler = option("--scheduler", metavar="URL", help="Work on this Dask cluster, such as tcp://dask:8786.")
    return jobs(scheduler(command))


def store_argument() -> str:
    """What a suggested command needs in order to read the same store as this one."""
    context = click.get_current_context()
    is_flag = context.get_parameter_source("store") is ParameterSource.COMMANDLINE
    return store_flag(context.params["store"]) if is_flag else ""


def is_store_named() -> bool:
    """Tells whether a flag, a variable or the settings file names the store."""
    return click.get_current_context().get_parameter_source("store") is not ParameterSource.DEFAULT


def chosen_server(server: str | None) -> str | None:
    """The server to use, or None for the store. `--store` on the command line wins over `TFLOGS_SERVER`."""
    source = click.get_current_context().get_parameter_source
    has_server, has_store = (source(name) is ParameterSource.COMMANDLINE for name in ("server", "store"))
    if has_server and has_store:
        raise click.UsageError("give --server or --store, not both")
    return None if has_store else server
