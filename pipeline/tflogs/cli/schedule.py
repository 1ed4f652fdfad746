"""`tflogs schedule`, and the options that it shares with `serve`."""

import functools
import os
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from tflogs.cli import options
from tflogs.cli.jobs import job_options
from tflogs.cli.opensearch import cluster_options
from tflogs.cli.redaction import redaction_options
from tflogs.cli.report import timezone
from tflogs.cli.service import as_service
from tflogs.cli.settings import LinesType, NumberRange, add_options, option
from tflogs.cli.triage import triage_options
from tflogs.errors import TflogsError
from tflogs.text import counted

if TYPE_CHECKING:
    from tflogs.maintenance.jobs import JobSettings
    from tflogs.notify.settings import NotifySettings

_OPTIONS = (
    timezone,
    option(
        "--report-at",
        default="mon 08:00",
        show_default=True,
        metavar="'DAY HH:MM'",
        help="When to make last week's report.",
    ),
    options.public_url,
    option("--report-url", metavar="URL", help="Where you publish the store's reports folder, for links in messages."),
    option(
        "--alert-seconds",
        type=NumberRange(0.1, 86_400),
        default=60,
        show_default=True,
        metavar="SECONDS",
        help="How often to look for news and for messages to send.",
    ),
    option(
        "--webhook",
        "webhooks",
        type=LinesType(),
        multiple=True,
        metavar="URL",
        help="Post to this Slack-compatible webhook; repeatable.",
    ),
    option(
        "--smtp",
        metavar="URL",
        help="Send mail through smtp://HOST, smtp+starttls://USER@HOST or smtps://USER@HOST, with the password in "
        "TFLOGS_SMTP_PASSWORD.",
    ),
    option("--mail-from", metavar="ADDRESS", help="The sender of mail."),
    option("--mail-to", multiple=True, metavar="ADDRESS", help="A recipient of mail; repeatable."),
    option(
        "--route",
        "routes",
        type=LinesType(),
        multiple=True,
        metavar="'KEY=PATTERN TARGET'",
        help="Send the alerts about runs with this label, such as repository=acme/pay-*, to a webhook or a mail "
        "address too; repeatable. Join several labels with commas.",
    ),
    option(
        "--hang-minutes",
        type=NumberRange(0, 1_000_000),
        default=15,
        show_default=True,
        metavar="MINUTES",
        help="A shorter run is never said to hang, however far it is beyond its stack's usual time.",
    ),
    triage_options,
)
_NAMES = (
    "timezone",
    "report_at",
    "links",
    "report_url",
    "alert_seconds",
    "webhooks",
    "smtp",
    "mail_from",
    "mail_to",
    "routes",
    "hang_minutes",
    "muted",
    "tickets",
)


def schedule_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds all options of the schedule, and passes them on, checked, as the one argument `plan`."""

    @functools.wraps(command)
    def with_plan(**arguments: Any) -> None:
        plan = _settings({name: arguments.pop(name) for name in _NAMES})
        command(**arguments, plan=plan)

    return add_options(with_plan, _OPTIONS)


def _settings(given: dict[str, Any]) -> "NotifySettings":
    from tflogs.analysis.report.week import parse_zone
    from tflogs.notify.settings import MailAccount, NotifySettings, parse_recipients, parse_report_time

    weekday, clock = parse_report_time(given["report_at"])
    account = MailAccount(given["smtp"], os.environ.get("TFLOGS_SMTP_PASSWORD"), given["mail_from"])
    channels, routes = parse_recipients(account, given["mail_to"], given["webhooks"], given["routes"])
    return NotifySettings(
        zone=parse_zone(given["timezone"]),
        weekday=weekday,
        clock=clock,
        seconds_between_checks=given["alert_seconds"],
        channels=channels,
        routes=routes,
        min_hang=timedelta(minutes=given["hang_minutes"]),
        report_url=given["report_url"],
        links=given["links"],
        muted=given["muted"],
        tickets=given["tickets"],
    )


def schedule_command_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of `tflogs schedule` but `--once`. `tflogs doctor` checks them too."""
    with_cluster = cluster_options(level=False, help="The cluster to prune and verify.")
    return options.store(schedule_options(redaction_options(with_cluster(job_options(command)))))


@click.command()
@as_service
@schedule_command_options
@option("--once", is_flag=True, help="Do what is due and exit; with status 1 if a message is unsent or a job failed.")
def schedule(store: str, once: bool, plan: "NotifySettings", jobs: "JobSettings", **_in_jobs: object) -> None:
    """Send the weekly report and alerts of advisories, new crashes and stalled runs, and run upkeep.

    Each happens once, however many of these and of `tflogs serve` share the store.

    \b
    Example:
      tflogs schedule --smtp smtp://localhost --mail-from tflogs@example.com --mail-to platform@example.com
    """
    from tflogs.maintenance.jobs import run_due
    from tflogs.notify.schedule import Schedule
    from tflogs.server.assembly import run_schedule
    from tflogs.store.delta import DeltaStore

    opened = DeltaStore.existing(store)
    if not once:
        run_schedule(opened, plan, jobs)
        return
    failed = run_due(opened, jobs)
    if waiting := Schedule(opened, plan).all():
        raise TflogsError(f"{counted(waiting, 'message')} not sent yet; a later call tries again")
    if failed:
        raise TflogsError(f"{' and '.join(failed)} failed")
