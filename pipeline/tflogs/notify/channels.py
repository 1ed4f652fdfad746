"""Where messages go: mail, and Slack-compatible webhooks."""

import hashlib
import html
import logging
import re
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import format_datetime
from typing import Protocol
from urllib.parse import unquote, urlsplit

import urllib3

from tflogs.errors import TflogsError, UsageError
from tflogs.notify.smtp import Smtp, SmtpOverTls
from tflogs.notify.state import Message
from tflogs.text import without_mentions
from tflogs.wire.proxy import BadProxyError, pool_for

_TIMEOUT_SECONDS = 20
_SMTP_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}
_ADDRESS = re.compile(r"[\w.+'=-]+@[\w.-]+", re.ASCII)
# Slack cuts a message at 40,000 characters, and Mattermost splits one at 16,383.
_MAX_WEBHOOK_CHARS = 12_000

# Its warning of a malformed answer quotes the URL.
logging.getLogger("urllib3.connection").setLevel(logging.ERROR)


class DeliveryError(TflogsError):
    """A message has not arrived, and can be sent again."""


class Channel(Protocol):
    """One destination of messages. `send` raises DeliveryError if it fails; `page` is HTML to attach."""

    name: str  # stored and printed, so it holds no secret

    def send(self, message: Message, page: bytes | None) -> None: ...


class Webhook:
    """Posts to a Slack-compatible webhook. Its URL is a secret, and appears in no name and no error."""

    def __init__(self, url: str) -> None:
        try:
            parts = urllib3.util.parse_url(url)
        except ValueError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host or parts.auth:
            raise UsageError("a webhook must be an http:// or https:// URL without a user name")
        if url.split()[1:]:
            raise UsageError("a webhook has a space in its URL; give each webhook an option or a line of its own")
        self._url = url
        self.name = f"webhook {hashlib.sha256(url.encode()).hexdigest()[:8]} at {parts.host}"

    def send(self, message: Message, page: bytes | None) -> None:
        text = "\n".join([message.subject, *message.lines])
        if len(text) > _MAX_WEBHOOK_CHARS:
            last = message.lines[-1]  # a report's link to all of it
            text = "\n".join([text[: _MAX_WEBHOOK_CHARS - len(last)].rpartition("\n")[0], "…", last])
        # Slack acts on <…>. Its imitators ignore `mrkdwn`, and act on @name and on Markdown's links.
        text = without_mentions(html.escape(text, quote=False)).replace("](", "]\u200b(")
        body = {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        try:
            with pool_for(self._url, timeout=_TIMEOUT_SECONDS, retries=False) as pool:
                status = pool.request("POST", self._url, json=body).status
        except urllib3.exceptions.HTTPError as error:  # its text may hold the URL, which is a secret
            raise DeliveryError(type(error).__name__) from None
        except BadProxyError as error:
            raise DeliveryError(str(error)) from None
        if not 200 <= status < 300:
            raise DeliveryError(f"the server answered {status}")


class Mail:
    """Sends mail to one recipient, so that one who is refused causes no second copy for the others."""

    def __init__(self, server: str, password: str | None, sender: str, recipient: str) -> None:
        try:
            self._server = parts = urlsplit(server)
            self._host, self._port = parts.hostname or "", parts.port or _SMTP_PORTS.get(parts.scheme, 0)
        except ValueError:
            raise UsageError("--smtp is no URL") from None
        if parts.scheme not in _SMTP_PORTS or not self._host:
            raise UsageError("--smtp must be smtp://HOST, smtp+starttls://USER@HOST or smtps://USER@HOST")
        if parts.password or bool(parts.username) != bool(password):
            raise UsageError("to log in, put the user into --smtp and the password into TFLOGS_SMTP_PASSWORD")
        if parts.username and parts.scheme == "smtp":
            raise UsageError("a password is sent only over TLS; use smtp+starttls:// or smtps://")
        for address in (sender, recipient):
            if not _ADDRESS.fullmatch(address):
                raise UsageError(f"{address!r} is no plain mail address")
        self._password, self._sender, self._recipient = password, sender, recipient
        self.name = f"mail to {recipient}"

    def send(self, message: Message, page: bytes | None) -> None:
        try:
            with closing(self._connect()) as server:
                if self._server.scheme == "smtp+starttls":
                    server.starttls(context=ssl.create_default_context())
                if self._server.username and self._password:
                    server.login(unquote(self._server.username), self._password)
                server.send_message(self._mail(message, page))
                with suppress(OSError):  # the mail is accepted, however the goodbye goes
                    server.quit()
        except OSError as error:
            raise DeliveryError(str(error)) from None
        except UnicodeError:  # its text would quote the password
            raise DeliveryError("the login must be ASCII") from None

    def _connect(self) -> Smtp:
        if self._server.scheme == "smtps":
            context = ssl.create_default_context()
            return SmtpOverTls(self._host, self._port, timeout=_TIMEOUT_SECONDS, context=context)
        return Smtp(self._host, self._port, timeout=_TIMEOUT_SECONDS)

    def _mail(self, message: Message, page: bytes | None) -> EmailMessage:
        mail = EmailMessage()
        mail["From"], mail["To"], mail["Subject"] = self._sender, self._recipient, message.subject
        mail["Date"], mail["Auto-Submitted"] = format_datetime(message.made_at), "auto-generated"
        mail["Message-ID"] = f"<{message.id}@{self._sender.partition('@')[2]}>"
        mail.set_content("\n".join(message.lines), cte="quoted-printable")
        if page:
            mail.add_attachment(page, "text", "html", filename="report.html", params={"charset": "utf-8"})
        return mail
