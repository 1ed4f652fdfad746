"""When reports and alerts are made, and who gets them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tflogs.errors import UsageError
from tflogs.notify.channels import Channel, Mail, Webhook
from tflogs.notify.routes import Route
from tflogs.notify.state import DEFAULT_CHANNELS
from tflogs.text.links import Links

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


@dataclass(frozen=True)
class NotifySettings:
    """The checked options of the alerts and the weekly report."""

    zone: ZoneInfo
    weekday: int  # of the report, Monday being 0
    clock: time
    seconds_between_checks: float
    channels: Sequence[Channel] = ()  # they get the report and every alert
    routes: Sequence[Route] = ()
    min_hang: timedelta = timedelta(minutes=15)
    report_url: str | None = None
    links: Links | None = None
    muted: Sequence[str] = ()
    tickets: Mapping[str, str] = field(default_factory=dict)

    def audiences(self) -> dict[str, frozenset[str]]:
        """Returns the names of the default channels, and those of the channels for each route's patterns."""
        found = {DEFAULT_CHANNELS: frozenset(one.name for one in self.channels)} if self.channels else {}
        for patterns, channel in self.routes:
            audience = ",".join(f"{key}={pattern}" for key, pattern in sorted(patterns.items()))
            found[audience] = found.get(audience, frozenset()) | {channel.name}
        return found


class MailAccount(NamedTuple):
    """The options for sending mail, each of which may be missing."""

    server: str | None
    password: str | None
    sender: str | None


def parse_report_time(text: str) -> tuple[int, time]:
    """Reads a time such as `mon 08:00`, and returns its weekday and its time of day."""
    parts = re.fullmatch(rf"({'|'.join(_DAYS)})[a-z]* +([01]?\d|2[0-3]):([0-5]\d)", text.strip().lower())
    if not parts:
        raise UsageError(f"--report-at {text!r} is not like 'mon 08:00'")
    return _DAYS.index(parts[1]), time(int(parts[2]), int(parts[3]))


def parse_recipients(
    account: MailAccount, addresses: Sequence[str], webhooks: Sequence[str], routes: Sequence[str]
) -> tuple[list[Channel], list[Route]]:
    """Returns the channels that get everything, and the routes."""
    parsed = [_parse_route(number, text) for number, text in enumerate(filter(str.strip, routes), 1)]
    has_recipient = bool(addresses) or any("://" not in target for _, target in parsed)
    mail_options = account.server, account.sender, has_recipient
    if any(mail_options) and not all(mail_options):
        raise UsageError("mail needs all of --smtp, --mail-from and a recipient, in --mail-to or --route")

    def mail_to(address: str) -> Channel:
        return Mail(account.server or "", account.password, account.sender or "", address)

    return (
        [*map(mail_to, addresses), *map(Webhook, webhooks)],
        [Route(patterns, Webhook(target) if "://" in target else mail_to(target)) for patterns, target in parsed],
    )


def _parse_route(number: int, text: str) -> tuple[dict[str, str], str]:
    """Returns a route's patterns by label, and its target. No error quotes it, since a webhook's URL is a secret."""
    *labels, target = text.rsplit(maxsplit=1)
    conditions = (condition.partition("=") for condition in "".join(labels).split(","))
    pairs = [(key.strip(), pattern.strip()) for key, _, pattern in conditions]
    if not all(key and pattern for key, pattern in pairs) or not re.match(r"https?://|[^/@]+@[^/@]+$", target):
        raise UsageError(
            f"--route number {number} is not like 'repository=acme/pay-* https://HOST/PATH' or "
            "'team=payments,branch=main payments@example.com'"
        )
    if any(re.search(r"\s(?:https?://|\S+@\S)", part) for pair in pairs for part in pair):
        raise UsageError(f"--route number {number} has several targets; give each a route of its own")
    if len(dict(pairs)) < len(pairs):
        raise UsageError(f"--route number {number} names a label twice; give each pattern a route of its own")
    return dict(pairs), target
