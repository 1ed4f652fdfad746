"""The listening socket, and uvicorn on it."""

import ipaddress
import re
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn
from starlette.types import ASGIApp

from tflogs.errors import TflogsError, UsageError
from tflogs.server.connections import GuardedConnection

_SECONDS_FOR_OPEN_REQUESTS = 5
# Longer than the minute between a quiet job's heartbeats, and than the idle time of the usual load balancers.
_KEEP_ALIVE_SECONDS = 75
_MAX_UNACCEPTED_CONNECTIONS = 2048
_MAX_PORT = 65_535
_ENCRYPTED_KEY = re.compile(rb"BEGIN ENCRYPTED PRIVATE KEY|Proc-Type: 4,ENCRYPTED")


class Tls(NamedTuple):
    certificate: Path
    key: Path | None


class ListenAddress(NamedTuple):
    text: str
    family: socket.AddressFamily
    socket_address: tuple[Any, ...]


def listen_address(text: str, *, has_token: bool, variable: str = "TFLOGS_TOKEN") -> ListenAddress:
    """Resolves `--listen`. Without a token, which `variable` would give, only a loopback address is allowed."""
    host, _, port = text.rpartition(":")
    try:
        if int(port) > _MAX_PORT:  # the resolver would take it for another port
            raise OverflowError
        found = socket.getaddrinfo(host.strip("[]") or "127.0.0.1", int(port), type=socket.SOCK_STREAM)
    except (ValueError, OverflowError, socket.gaierror):
        raise UsageError(f"--listen {text}: not a HOST:PORT of this machine") from None
    family, _type, _protocol, _name, socket_address = found[0]
    if not has_token and not ipaddress.ip_address(socket_address[0]).is_loopback:
        raise UsageError(f"--listen {text}: an address other than loopback needs a token; set {variable}")
    return ListenAddress(text, family, socket_address)


def listen(address: ListenAddress) -> socket.socket:
    try:
        return socket.create_server(address.socket_address, family=address.family, backlog=_MAX_UNACCEPTED_CONNECTIONS)
    except OSError as error:
        raise TflogsError(f"--listen {address.text}: {error.strerror}") from None


def http_server(app: ASGIApp, tls: Tls | None) -> uvicorn.Server:
    """Returns a server that is ready to run, with its certificate loaded."""
    config = uvicorn.Config(
        app,
        http=GuardedConnection,
        ws="none",
        log_config=None,
        log_level="error",  # it would warn of each request that is not HTTP
        access_log=False,
        server_header=False,
        lifespan="off",
        backlog=_MAX_UNACCEPTED_CONNECTIONS,
        timeout_graceful_shutdown=_SECONDS_FOR_OPEN_REQUESTS,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    try:
        config.load()
    except OSError as error:
        if not tls:
            raise
        raise TflogsError(_why_not_loaded(tls, error)) from None
    return uvicorn.Server(config)


def _why_not_loaded(tls: Tls, error: OSError) -> str:
    """Words a failure to load the certificate and its key. OpenSSL names neither the file nor a missing passphrase."""
    key = tls.key or tls.certificate
    with suppress(OSError):
        if not isinstance(error, ssl.SSLError) and _ENCRYPTED_KEY.search(key.read_bytes()):
            return (
                f"{key}: the key is encrypted, and there is no terminal to ask for its passphrase; "
                "give the server a copy without one, as `openssl pkey` writes it"
            )
    if tls.key:
        return f"{tls.certificate}: cannot load the certificate and its key {tls.key}: {error}"
    hint = "if the key has a file of its own, name it with --tls-key"
    return f"{tls.certificate}: cannot load the certificate and key: {error}; {hint}"
