"""`tflogs report`."""

from datetime import UTC, datetime
from pathlib import Path

import click

from tflogs.cli import options
from tflogs.cli.database import open_database
from tflogs.cli.settings import option
from tflogs.cli.triage import triage_options
from tflogs.text import printable
from tflogs.text.links import Links

timezone = option(
    "--timezone", default="UTC", show_default=True, metavar="ZONE", help="Where weeks begin, such as Europe/Berlin."
)


@click.command()
@options.store
@option(
    "--week",
    metavar="WEEK",
    help="An ISO week such as 2026-W52, or latest for that of the newest run.  [default: the last whole week]",
)
@timezone
@option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Write the files here.")
@options.public_url
@triage_options
def report(
    store: str,
    week: str | None,
    timezone: str,
    out: Path,
    links: Links | None,
    muted: tuple[str, ...],
    tickets: dict[str, str],
) -> None:
    """Write one week's report: index.html, summary.md, and the tables as CSV.

    \b
    Example:
      tflogs report --week 2026-W52 --timezone Europe/Berlin --out report
    """
    database = open_database(store)
    from tflogs.analysis.report.documents import PAGE, WeeklyReport
    from tflogs.analysis.report.figures import latest_week
    from tflogs.analysis.report.week import Week, parse_zone
    from tflogs.analysis.triage import Triage

    zone = parse_zone(timezone)
    chosen = Week.named(week, zone) if week and week != "latest" else Week.around(datetime.now(UTC), zone) - 1
    if week == "latest":
        chosen = latest_week(database, zone)
    made = WeeklyReport(database, chosen, Triage.of(database.snapshot.store, muted, tickets), links)
    files = made.files()
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (out / name).write_bytes(content)
    click.echo(printable(f"{chosen.name}: {made.overview()}\nWrote {out / PAGE}"))
