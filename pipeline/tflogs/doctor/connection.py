"""Checks the way from this machine to a server: the proxy, TLS, the server itself, tokens, clocks and versions."""

import os
import re
import socket
import ssl
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import urllib3

from tflogs.doctor.diagnosis import Diagnosis, failed, passed, skipped, warning
from tflogs.errors import UsageError
from tflogs.text import one_line
from tflogs.wire.protocol import MEDIA_TYPE
from tflogs.wire.proxy import BadProxyError, pool_for, proxy_for_url
from tflogs.wire.settings import ca_file_fault, server_address
from tflogs.wire.status import CHECK, SEND, STATUS_PATH, ServerStatus, installed_package

TIMEOUT_SECONDS = 10
_MAX_ANSWER_BYTES = 4096
_LARGE_CHUNK_BYTES = 1_000_000
_NOTABLE_SKEW_SECONDS, _HARMFUL_SKEW_SECONDS = 60, 300
_RENEWAL_DAYS = 14
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_IS_HEADER_TEXT = re.compile(r"[ -~\x80-\xff]*").fullmatch  # headers are sent as Latin-1
# By OpenSSL's code for why it refused a certificate.
_EXPIRED_OR_EARLY = "Renew the server's certificate, or correct this machine's clock."
_OTHER_NAME = "Write a name that the certificate has into TFLOGS_SERVER, or have one issued for this name."
_CERTIFICATE_REMEDIES = {9: _EXPIRED_OR_EARLY, 10: _EXPIRED_OR_EARLY, 62: _OTHER_NAME, 64: _OTHER_NAME}
_UNKNOWN_AUTHORITY = (
    "Set TFLOGS_CA_FILE to the root certificate of the authority that issued it, or of a proxy that inspects TLS. "
    "The server's --tls-cert must hold any intermediate certificates too."
)


class _Reply(NamedTuple):
    status: int
    body: bytes
    certificate_expires_at: float | None


class _CheckFailedError(Exception):
    """No later check of the connection can be made."""

    def __init__(self, check: str, detail: str, remedy: str) -> None:
        self.diagnosis = failed(check, detail, remedy)


def check_connection(url: str, token: str | None, check_token: str | None, ca_file: Path | None) -> Iterator[Diagnosis]:
    """Stops at the first fault that hides the others. It sends no log, and changes nothing on the server."""
    try:
        connection = _ServerProbe(url, ca_file)
        route = f"through {connection.proxy}" if connection.proxy else "straight to the server"
        yield passed("proxy", f"Requests go {route}.")
        health = connection.request("/healthz")
        yield _check_tls(connection.address, health.certificate_expires_at)
        reply = connection.ask_status(token)
        if not (status := _as_status(reply)):
            yield from _without_status(connection.url, health, reply)
            return
        yield _check_health(connection.url, health)
        yield _check_token(token, status, only_checks=bool(check_token) and not token)
        if SEND in status.allows:
            yield _check_upload(connection.ask_status(token, body=bytes(_LARGE_CHUNK_BYTES)))
        if check_token and (own_status := _as_status(connection.ask_status(check_token))):
            yield _check_check_token(check_token, own_status)
            status = status if status.version else own_status
        yield _check_clock(status.time)
        yield _check_versions(status.version)
    except _CheckFailedError as error:
        yield error.diagnosis


class _ServerProbe:
    """Makes requests by the same way as a collector, and names the layer at which one fails."""

    def __init__(self, url: str, ca_file: Path | None) -> None:
        try:
            self.address = server_address(url)
        except UsageError:
            remedy = "Write TFLOGS_SERVER like https://tflogs.example.com:8642, with no user or password in it."
            raise _CheckFailedError("server", "The server's address is no usable URL.", remedy) from None
        self.url, self._variable = self.address.url, f"{self.address.scheme}_proxy".upper()
        if fault := ca_file_fault(ca_file):
            raise _CheckFailedError("tls", f"{fault}.", "Set TFLOGS_CA_FILE to a PEM file of this machine.")
        try:
            proxy = proxy_for_url(self.url)
            self._pool = pool_for(self.url, ca_certs=ca_file and str(ca_file), timeout=TIMEOUT_SECONDS, retries=False)
        except BadProxyError as error:
            remedy = f"Write it like http://proxy.example:3128, or add {self.address.host} to {_bypass_variable()}."
            raise _CheckFailedError("proxy", f"{error}.", remedy) from None
        self.proxy = proxy.url.netloc if proxy else None

    def ask_status(self, token: str | None, body: bytes | None = None) -> _Reply:
        """With a body, the request is like one that sends a chunk."""
        if token and not _IS_HEADER_TEXT(token.strip()):
            detail = "A token holds a line break or another character that cannot be sent."
            raise _CheckFailedError("token", detail, "Copy it into the CI system's secret again.")
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        return self.request(STATUS_PATH, headers | {"Content-Type": MEDIA_TYPE} if body else headers, body)

    def request(self, path: str, headers: dict[str, str] | None = None, body: bytes | None = None) -> _Reply:
        try:
            method = "POST" if body else "GET"
            options = {"headers": headers, "body": body, "redirect": False, "preload_content": False}
            with self._pool.request(method, self.url + path, **options) as response:  # type: ignore[arg-type]
                expires_at = _certificate_expiry(response)
                reply = _Reply(response.status, response.read(_MAX_ANSWER_BYTES), expires_at)
        except urllib3.exceptions.HTTPError as error:
            raise self._explained(error) from None
        finally:
            self._pool.clear()
        if reply.status == 407:
            raise self._proxy_fault("it asks for a login (407)")
        return reply

    def _proxy_fault(self, cause: object) -> _CheckFailedError:
        return _CheckFailedError(
            "proxy",
            f"The proxy {self.proxy} made no connection to the server: {cause}.",
            f"Correct its address and login in {self._variable}, have it allow {self.address.netloc}, "
            f"or add {self.address.host} to {_bypass_variable()}.",
        )

    def _explained(self, error: BaseException) -> _CheckFailedError:
        cause = error
        while inner := cause.__cause__ or cause.__context__:
            cause = inner
        if isinstance(cause, ssl.SSLCertVerificationError):
            remedy = _CERTIFICATE_REMEDIES.get(cause.verify_code, _UNKNOWN_AUTHORITY)
            return _CheckFailedError("tls", f"The certificate is refused: {cause.verify_message.rstrip('.')}.", remedy)
        if isinstance(error, urllib3.exceptions.ProxyError):
            return self._proxy_fault(cause)
        if isinstance(cause, ssl.SSLError):
            remedy = "If the server has no --tls-cert, write http:// in TFLOGS_SERVER. Otherwise check the port."
            return _CheckFailedError("tls", f"{self.url} does not complete TLS: {cause.reason}.", remedy)
        if isinstance(cause, socket.gaierror):
            remedy = "Correct the name in TFLOGS_SERVER, or this machine's DNS."
        elif isinstance(cause, ConnectionRefusedError):
            remedy = "Start `tflogs serve`, or correct the port. For other machines it needs --listen 0.0.0.0:PORT."
        elif isinstance(error, urllib3.exceptions.ProtocolError) and self.address.scheme == "http":
            remedy = "If the server has a --tls-cert, write https:// in TFLOGS_SERVER. Otherwise check the port."
        else:
            remedy = f"Open the firewall to {self.address.netloc}, or set {self._variable} if this network has a proxy."
        return _CheckFailedError("server", f"{self.url} does not answer: {one_line(str(cause), 200)}.", remedy)


def _bypass_variable() -> str:
    return "no_proxy" if "no_proxy" in os.environ else "NO_PROXY"


def _as_status(reply: _Reply) -> ServerStatus | None:
    try:
        return msgspec.json.decode(reply.body, type=ServerStatus)
    except msgspec.DecodeError:
        return None


def _certificate_expiry(response: urllib3.BaseHTTPResponse) -> float | None:
    """Returns None without TLS, and if the server has closed the connection already."""
    connection = getattr(response.connection, "sock", None)
    certificate = connection.getpeercert() if isinstance(connection, ssl.SSLSocket) else None
    return ssl.cert_time_to_seconds(str(certificate["notAfter"])) if certificate else None


def _check_tls(address: urllib3.util.Url, expires_at: float | None) -> Diagnosis:
    if address.scheme == "http":
        if address.host in _LOOPBACK:
            return skipped("tls", "The server is on this machine.")
        remedy = "Give the server --tls-cert or a proxy with TLS, and write https:// in TFLOGS_SERVER."
        return warning("tls", "The token and the logs travel unencrypted.", remedy)
    if expires_at is None:
        return passed("tls", "The certificate is trusted.")
    day = datetime.fromtimestamp(expires_at, UTC).date()
    if expires_at - time.time() < _RENEWAL_DAYS * 86_400:
        return warning("tls", f"The certificate expires on {day}.", "Renew it, and restart the server.")
    return passed("tls", f"The certificate is trusted, and valid until {day}.")


def _check_health(url: str, health: _Reply) -> Diagnosis:
    """A gateway may keep /healthz to itself, so only a refusal in plain text counts."""
    if health.status == 503 and not health.body.lstrip().startswith((b"<", b"{")):
        detail = f"{url} takes no logs: {one_line(health.body.decode(errors='replace').strip(), 200)}."
        return failed("server", detail, "Read the server's log, and run `tflogs doctor --store` on its machine.")
    return passed("server", f"{url} answers.")


def _without_status(url: str, health: _Reply, reply: _Reply) -> Iterator[Diagnosis]:
    """Says what has answered the request for the server's status."""
    if reply.status == 404 and health.body.strip() == b"ok":
        yield passed("server", f"{url} answers.")
        detail = "The server is older than this release, so tokens and clocks cannot be checked."
        yield warning("versions", detail, "Upgrade the server.")
    elif reply.status in (401, 403) or 300 <= reply.status < 400:
        detail = f"Something in front of {url} answered {reply.status}, and did not pass the request on."
        remedy = "Give the final address in TFLOGS_SERVER, and let /v1/ through without a sign-in or a redirect."
        yield failed("server", detail, remedy)
    elif reply.status >= 500:
        remedy = "Start `tflogs serve` behind the proxy or load balancer, and read its log."
        yield failed("server", f"{url} answered {reply.status}.", remedy)
    elif reply.status == 400 and url.startswith("http://"):
        remedy = "Write https:// in TFLOGS_SERVER, if that port has TLS. Else correct the host, port and path."
        yield failed("server", f"{url} answered 400, as a proxy with TLS does to plain HTTP.", remedy)
    else:
        remedy = "Correct the host, port and path in TFLOGS_SERVER. A proxy must pass /v1/ on, without a sign-in."
        yield failed("server", f"{url} answered {reply.status}, but not as a tflogs server does.", remedy)


def _check_upload(reply: _Reply) -> Diagnosis:
    if _as_status(reply):
        return passed("upload", "A request as large as a chunk gets through.")
    remedy = "Have the proxy in front of the server allow POST below /v1/, with bodies of up to 16 MiB."
    return failed("upload", f"A request as large as a chunk was answered with {reply.status}.", remedy)


def _check_token(token: str | None, status: ServerStatus, *, only_checks: bool) -> Diagnosis:
    if SEND in status.allows:
        return passed("token", "This machine may send logs.")
    if only_checks:
        return warning(
            "token", "With only a check token, this job cannot send logs.", "If it should, set TFLOGS_TOKEN."
        )
    if token and not status.has_token:
        remedy = "Have the proxy in front of the server pass the Authorization header on."
        return failed("token", "The token is taken out of the request on its way.", remedy)
    if not token:
        detail = "The server wants a token, and none is set. Pull requests from forks get no secrets."
    elif CHECK in status.allows:
        detail = "TFLOGS_TOKEN holds a check token, which cannot send logs."
    elif re.search(r"[\s,]", token.strip()):
        detail = "TFLOGS_TOKEN holds several words. Only the server takes a list, and `Bearer` is no part of a token."
    else:
        detail = "The server does not know this token."
    return failed("token", detail, "Set TFLOGS_TOKEN to one of the values that the server has in its TFLOGS_TOKEN.")


def _check_check_token(token: str, status: ServerStatus) -> Diagnosis:
    if not token.isascii():
        remedy = "Choose another TFLOGS_CHECK_TOKEN, here and on the server."
        return failed("check token", "`tflogs check` takes only ASCII characters in a token.", remedy)
    if CHECK in status.allows:
        return passed("check token", "`tflogs check` may ask for advisories.")
    remedy = "Set TFLOGS_CHECK_TOKEN to the same value here and on the server."
    return failed("check token", "The server does not know this token as a check token.", remedy)


def _check_clock(server_time: datetime) -> Diagnosis:
    ahead = time.time() - server_time.timestamp()
    if abs(ahead) < _NOTABLE_SKEW_SECONDS:
        return passed("clock", "It agrees with the server's.")
    detail = f"It is {abs(ahead):,.0f} s {'ahead of' if ahead > 0 else 'behind'} the server's, so runs get wrong times."
    diagnose = failed if abs(ahead) >= _HARMFUL_SKEW_SECONDS else warning
    return diagnose("clock", detail, "Turn on time synchronisation (NTP) on the machine whose clock is wrong.")


def _check_versions(server_version: str | None) -> Diagnosis:
    name, version = installed_package()
    if server_version is None:
        return skipped("versions", f"This is {name} {version}. The server tells its version only with a valid token.")
    detail = f"This is {name} {version}, and the server has {one_line(server_version, 40)}."
    if server_version == version:
        return passed("versions", detail)
    return warning("versions", detail, "Use one release on both. Upgrade the server first, and then the runners.")
