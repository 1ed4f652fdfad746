"""`tflogs schedule`, and the options that it shares with `serve`."""

import functools
import os
import re
from collections.abc import Callable
from datetime import time
from typing import TYPE_CHECKING, Any

import click

from tflogs.cli import options
from tflogs.cli.chores import chore_options
from tflogs.cli.opensearch import cluster_options
from tflogs.cli.redaction import redaction_options
from tflogs.cli.report import timezone
from tflogs.cli.settings import LinesType, option
from tflogs.cli.triage import triage_options
from tflogs.errors import TflogsError, UsageError
from tflogs.text import counted

if TYPE_CHECKING:
    from tflogs.maintenance.jobs import Chores
    from tflogs.notify.schedule import Plan

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_OPTIONS = (
    timezone,
    option(
        "--report-at",
        default="mon 08:00",
        show_default=True,
        metavar="'DAY HH:MM'",
        help="When to make last week's report.",
    ),
    option("--report-url", metavar="URL", help="Where you publish the store's reports folder, for links in messages."),
    option(
        "--alert-seconds",
        type=click.FloatRange(0.1, 86_400),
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
    triage_options,
)
_NAMES = (
    "timezone",
    "report_at",
    "report_url",
    "alert_seconds",
    "webhooks",
    "smtp",
    "mail_from",
    "mail_to",
    "muted",
    "tickets",
)


def schedule_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds all options of the schedule, and passes them on, checked, as the one argument `plan`."""

    @functools.wraps(command)
    def with_plan(**arguments: Any) -> None:
        plan = _plan({name: arguments.pop(name) for name in _NAMES})
        command(**arguments, plan=plan)

    decorated: Callable[..., None] = with_plan
    for add in reversed(_OPTIONS):
        decorated = add(decorated)
    return decorated


def _plan(given: dict[str, Any]) -> "Plan":
    from tflogs.analysis.report.week import parse_zone
    from tflogs.notify.channels import Channel, Mail, Webhook
    from tflogs.notify.schedule import Plan

    at = re.fullmatch(rf"({'|'.join(_DAYS)})[a-z]* +([01]?\d|2[0-3]):([0-5]\d)", given["report_at"].strip().lower())
    if not at:
        raise UsageError(f"--report-at {given['report_at']!r} is not like 'mon 08:00'")
    smtp, sender, recipients = mail = given["smtp"], given["mail_from"], given["mail_to"]
    if any(mail) and not all(mail):
        raise UsageError("mail needs all of --smtp, --mail-from and --mail-to")
    channels: list[Channel] = [Mail(smtp, os.environ.get("TFLOGS_SMTP_PASSWORD"), sender, one) for one in recipients]
    channels += map(Webhook, given["webhooks"])
    return Plan(
        zone=parse_zone(given["timezone"]),
        weekday=_DAYS.index(at[1]),
        clock=time(int(at[2]), int(at[3])),
        seconds_between_checks=given["alert_seconds"],
        channels=channels,
        report_url=given["report_url"],
        muted=given["muted"],
        tickets=given["tickets"],
    )


@click.command()
@options.store
@schedule_options
@redaction_options
@cluster_options(level=False, help="The cluster to prune and verify.")
@chore_options
@option("--once", is_flag=True, help="Do what is due and exit; with status 1 if a message is unsent or a job failed.")
def schedule(store: str, once: bool, plan: "Plan", chores: "Chores", **_in_chores: object) -> None:
    """Send the weekly report and an alert for each new crash or regression, and run upkeep.

    Each happens once, however many of these and of `tflogs serve` share the store.

    \b
    Example:
      tflogs schedule --smtp smtp://localhost --mail-from tflogs@example.com --mail-to platform@example.com
    """
    import logging
    import signal
    import threading

    from tflogs.maintenance.jobs import Caretaker, run_due
    from tflogs.notify.schedule import Schedule, start
    from tflogs.store.delta import DeltaStore

    folder = DeltaStore.existing(store)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("tflogs").setLevel(logging.INFO)
    if once:
        failed = run_due(folder, chores)
        if waiting := Schedule(folder, plan).all():
            raise TflogsError(f"{counted(waiting, 'message')} not sent yet; a later call tries again")
        if failed:
            raise TflogsError(f"{' and '.join(failed)} failed")
        return
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    scheduler = start(folder, plan)
    with Caretaker(folder, chores):
        stop.wait()
    scheduler.shutdown()
