"""`tflogs ui`."""

import click

from tflogs.cli import options
from tflogs.cli.report import timezone
from tflogs.cli.service import as_service
from tflogs.cli.settings import option
from tflogs.cli.triage import triage_options
from tflogs.text.links import Links


@click.command()
@as_service
@option(
    "--listen",
    default="127.0.0.1:8643",
    show_default=True,
    metavar="HOST:PORT",
    help="Other than loopback needs a read token.",
)
@options.store
@options.read_tokens
@options.public_url
@timezone
@triage_options
def ui(
    listen: str,
    store: str,
    read_tokens: list[str],
    links: Links | None,
    timezone: str,
    muted: tuple[str, ...],
    tickets: dict[str, str],
) -> None:
    """Show a store in the browser: advisories, releases, crashes, runs and their logs.

    It only reads the store, which other commands may write meanwhile.

    \b
    Example:
      tflogs ui --store s3://acme-tflogs/store
    """
    from tflogs.analysis.report.week import parse_zone
    from tflogs.server.pages import serve_pages
    from tflogs.web.exchange import SiteSettings

    settings = SiteSettings(store, links, read_tokens, muted, tickets, parse_zone(timezone))
    serve_pages(settings, listen, announce=lambda url: click.echo(f"The pages are at {url} until you press Ctrl+C."))
