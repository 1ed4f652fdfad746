"""`tflogs schedule`, and the options that it shares with `serve`."""

import functools
import os
import re
from collections.abc import Callable
from datetime import time, timedelta
from typing import TYPE_CHECKING, Any

import click

from tflogs.cli import options
from tflogs.cli.chores import chore_options
from tflogs.cli.opensearch import cluster_options
from tflogs.cli.redaction import redaction_options
from tflogs.cli.report import timezone
from tflogs.cli.service import as_service
from tflogs.cli.settings import LinesType, option
from tflogs.cli.triage import triage_options
from tflogs.errors import TflogsError, UsageError
from tflogs.text import counted

if TYPE_CHECKING:
    from tflogs.maintenance.jobs import JobSettings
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
    options.public_url,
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
        type=click.FloatRange(0, 1_000_000),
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
        plan = _plan({name: arguments.pop(name) for name in _NAMES})
        command(**arguments, plan=plan)

    decorated: Callable[..., None] = with_plan
    for add in reversed(_OPTIONS):
        decorated = add(decorated)
    return decorated


def _route(number: int, text: str) -> tuple[dict[str, str], str]:
    """The patterns by label, and the target. An error does not quote the text, since a webhook's URL is a secret."""
    *labels, target = text.rsplit(maxsplit=1)
    pairs = [tuple(map(str.strip, pair.partition("="))) for pair in "".join(labels).split(",")]
    if not all(map(all, pairs)) or not re.match(r"https?://|[^/@]+@[^/@]+$", target):
        raise UsageError(
            f"--route number {number} is not like 'repository=acme/pay-* https://HOST/PATH' or "
            "'team=payments,branch=main payments@example.com'"
        )
    patterns = {key: pattern for key, _, pattern in pairs}
    if len(patterns) < len(pairs):
        raise UsageError(f"--route number {number} names a label twice; give each pattern a route of its own")
    return patterns, target


def _plan(given: dict[str, Any]) -> "Plan":
    from tflogs.analysis.report.week import parse_zone
    from tflogs.notify.channels import Channel, Mail, Webhook
    from tflogs.notify.routes import Route
    from tflogs.notify.schedule import Plan

    at = re.fullmatch(rf"({'|'.join(_DAYS)})[a-z]* +([01]?\d|2[0-3]):([0-5]\d)", given["report_at"].strip().lower())
    if not at:
        raise UsageError(f"--report-at {given['report_at']!r} is not like 'mon 08:00'")
    routes = [_route(number, text) for number, text in enumerate(filter(str.strip, given["routes"]), 1)]
    mail = given["smtp"], given["mail_from"], given["mail_to"] or any("://" not in target for _, target in routes)
    if any(mail) and not all(mail):
        raise UsageError("mail needs all of --smtp, --mail-from and a recipient, in --mail-to or --route")

    def mail_to(address: str) -> Channel:
        return Mail(given["smtp"], os.environ.get("TFLOGS_SMTP_PASSWORD"), given["mail_from"], address)

    return Plan(
        zone=parse_zone(given["timezone"]),
        weekday=_DAYS.index(at[1]),
        clock=time(int(at[2]), int(at[3])),
        seconds_between_checks=given["alert_seconds"],
        channels=[*map(mail_to, given["mail_to"]), *map(Webhook, given["webhooks"])],
        routes=[Route(labels, Webhook(target) if "://" in target else mail_to(target)) for labels, target in routes],
        min_hang=timedelta(minutes=given["hang_minutes"]),
        report_url=given["report_url"],
        links=given["links"],
        muted=given["muted"],
        tickets=given["tickets"],
    )


@click.command()
@as_service
@options.store
@schedule_options
@redaction_options
@cluster_options(level=False, help="The cluster to prune and verify.")
@chore_options
@option("--once", is_flag=True, help="Do what is due and exit; with status 1 if a message is unsent or a job failed.")
def schedule(store: str, once: bool, plan: "Plan", chores: "JobSettings", **_in_chores: object) -> None:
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
        run_schedule(opened, plan, chores)
        return
    failed = run_due(opened, chores)
    if waiting := Schedule(opened, plan).all():
        raise TflogsError(f"{counted(waiting, 'message')} not sent yet; a later call tries again")
    if failed:
        raise TflogsError(f"{' and '.join(failed)} failed")
