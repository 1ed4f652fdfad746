"""Checks that alerts arrive: each channel takes a test message, and each route matches some run."""

import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from tflogs.doctor.diagnosis import Diagnosis, failed, passed, skipped, warning
from tflogs.notify.channels import Channel, DeliveryError, Mail
from tflogs.notify.routes import Route, routed_channels
from tflogs.notify.settings import NotifySettings
from tflogs.notify.state import Message
from tflogs.store.query import Database

_CHECK = "alerts"
_RECENT_DAYS = 30
_RECENT_RUNS = "select '' as key, run_id from runs where seen_at >= $since"
_SUBJECT = "tflogs: a test message"
_TEXT = "`tflogs doctor` sent this to check that alerts arrive here. Nothing needs to be done."
_MAIL_REMEDY = (
    "Check the host, port and scheme in TFLOGS_SMTP, the password in TFLOGS_SMTP_PASSWORD, and that the mail server "
    "takes this sender and recipient."
)
_WEBHOOK_REMEDY = (
    "Check that the webhook still exists and that its URL is whole. If this network has a proxy, set HTTPS_PROXY; for "
    "a private certificate authority, set SSL_CERT_FILE."
)


def channels_of(plan: NotifySettings) -> list[Channel]:
    """Returns the default channels and those of routes, each once."""
    return list({channel.name: channel for channel in (*plan.channels, *(one.channel for one in plan.routes))}.values())


def check_channels(plan: NotifySettings, *, send: bool) -> Iterator[Diagnosis]:
    if not (channels := channels_of(plan)):
        remedy = "Set TFLOGS_WEBHOOK, or TFLOGS_SMTP with TFLOGS_MAIL_FROM and TFLOGS_MAIL_TO."
        yield warning(_CHECK, "No channel is set, so alerts go only to the server's log.", remedy)
    for channel in channels:
        yield _send_test(channel) if send else skipped(_CHECK, f"No test message was sent by {channel.name}.")


def check_routes(routes: Sequence[Route], database: Database) -> Iterator[Diagnosis]:
    """Warns of each route that no recent run matches, as when a label is mistyped."""
    since = {"since": datetime.now(UTC) - timedelta(days=_RECENT_DAYS)}
    if not routes or not database.read(f"{_RECENT_RUNS} limit 1", since).num_rows:
        return
    for route in routes:
        if not routed_channels(database, [route], _RECENT_RUNS, since)[""]:
            labels = ",".join(f"{key}={pattern}" for key, pattern in route.patterns.items())
            detail = f"No run of the last {_RECENT_DAYS} days matches {labels}, so that route gets no alerts."
            yield warning("routes", detail, "Compare it with the labels that the jobs send, which a run's page shows.")


def _send_test(channel: Channel) -> Diagnosis:
    now = datetime.now(UTC)
    try:
        channel.send(Message(uuid.uuid4().hex, channel.name, _SUBJECT, [_TEXT], now, now), None)
    except DeliveryError as error:
        remedy = _MAIL_REMEDY if isinstance(channel, Mail) else _WEBHOOK_REMEDY
        return failed(_CHECK, f"A test message by {channel.name} failed: {error}.", remedy)
    return passed(_CHECK, f"A test message by {channel.name} was accepted.")
