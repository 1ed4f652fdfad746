"""Runs the receiver on uvicorn, with the follower in a thread beside it, and shuts both down in order."""

import ipaddress
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn
from starlette.applications import Starlette

from tflogs.errors import TflogsError, UsageError
from tflogs.load.consumer import InboxConsumer
from tflogs.load.replicas import HEARTBEAT_SECONDS, Replica
from tflogs.server.metrics import Metrics
from tflogs.store.delta import DeltaStore

# Each commit adds a few files, and rows are queryable about this long after their chunk.
_SECONDS_BETWEEN_COMMITS = 3
_SECONDS_FOR_OPEN_REQUESTS = 5
# After the last commit, so long is left to whatever else the process does, such as a report or a slow cluster.
_SECONDS_FOR_THE_REST = 5

log = logging.getLogger(__name__)


class Tls(NamedTuple):
    certificate: Path
    key: Path | None


class Address(NamedTuple):
    text: str
    family: socket.AddressFamily
    place: tuple[Any, ...]


def address(text: str, *, has_token: bool) -> Address:
    host, _, port = text.rpartition(":")
    try:
        family, _, _, _, place = socket.getaddrinfo(
            host.strip("[]") or "127.0.0.1", int(port), type=socket.SOCK_STREAM
        )[0]
    except (ValueError, OverflowError, socket.gaierror):
        raise UsageError(f"--listen {text}: not a HOST:PORT of this machine") from None
    if not has_token and not ipaddress.ip_address(place[0]).is_loopback:
        raise UsageError(f"--listen {text}: an address other than loopback needs a token; set TFLOGS_TOKEN")
    return Address(text, family, place)


def listen(at: Address) -> socket.socket:
    try:
        return socket.create_server(at.place, family=at.family, backlog=1024)
    except OSError as error:
        raise TflogsError(f"--listen {at.text}: {error.strerror}") from None


class Enrichment:
    """The follower's thread, and the heartbeat that claims its share of the sources."""

    def __init__(self, folder: DeltaStore, idle_seconds: float) -> None:
        self.follower = InboxConsumer(folder, idle_seconds)
        self.metrics = Metrics(lambda: self.follower.backlog)
        self.is_healthy = True
        self._replica = Replica(folder)
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._beat, self._follow)]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Commit all that was acknowledged, by whichever server."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        self._replica.leave()
        self.follower.drain_present()

    def _beat(self) -> None:
        while not self._stopping.is_set():
            self.is_healthy = self._attempt(self._replica.beat)
            self._stopping.wait(HEARTBEAT_SECONDS)

    def _follow(self) -> None:
        while not self._stopping.is_set():
            started = time.monotonic()
            if not self._attempt(lambda: self.follower.step(self._replica.share())):
                self.metrics.failures.inc()
            self._stopping.wait(started + _SECONDS_BETWEEN_COMMITS - time.monotonic())

    @staticmethod
    def _attempt(job: Callable[[], object]) -> bool:
        try:
            job()
        except Exception as error:  # the chunks are safe in the inbox, and the next try starts from there
            log.error("cannot write to the store: %s", error, exc_info=not isinstance(error, OSError | TflogsError))
            return False
        return True


def http_server(app: Starlette, tls: Tls | None) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        timeout_graceful_shutdown=_SECONDS_FOR_OPEN_REQUESTS,
        timeout_keep_alive=75,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    try:
        config.load()
    except OSError as error:
        raise TflogsError(
            f"{tls.certificate if tls else 'serve'}: cannot load the certificate and key: {error}"
        ) from None
    return uvicorn.Server(config)


def serve_until_signalled(server: uvicorn.Server, listener: socket.socket, enrichment: Enrichment) -> None:
    # uvicorn raises the signal again once it has stopped, which must not end the process before the last commit.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    host, port = listener.getsockname()[:2]
    enrichment.start()
    log.info("listening on %s://%s:%s", "https" if server.config.is_ssl else "http", host, port)
    server.run([listener])
    enrichment.stop()
    deadline = threading.Timer(_SECONDS_FOR_THE_REST, os._exit, [0])
    deadline.daemon = True
    deadline.start()
