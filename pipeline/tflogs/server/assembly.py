"""Puts a server together from its parts, runs it, and shuts it down in order."""

import logging
import signal
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from starlette.applications import Starlette

from tflogs.analysis.advisories.feed import AdvisoryFeed
from tflogs.analysis.explain.excerpt import explain_excerpt
from tflogs.load.intake import Intake
from tflogs.maintenance.jobs import JobSettings
from tflogs.notify.settings import NotifySettings
from tflogs.redact.policy import Policy
from tflogs.search.settings import Cluster
from tflogs.server import http, jobs
from tflogs.server.app import Receiver
from tflogs.server.connections import raise_descriptor_limit
from tflogs.server.enrichment import Enrichment
from tflogs.server.grouping import GroupWriter
from tflogs.server.metrics import Metrics
from tflogs.server.pages import server_pages
from tflogs.server.replicas import Replica
from tflogs.server.runtime import tune_interpreter
from tflogs.server.scheduler import Scheduler, limit_the_exit
from tflogs.store.commits import Head
from tflogs.store.delta import DeltaStore
from tflogs.store.inbox.inbox import Inbox
from tflogs.web.exchange import SiteSettings

_SECONDS_BETWEEN_GROUPS_ON_DISK, _SECONDS_BETWEEN_GROUPS_ON_S3 = 0.1, 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    """The options of `tflogs serve`."""

    listen: str
    store: str
    tokens: Sequence[str]
    check_tokens: Sequence[str]
    read_tokens: Sequence[str]
    tls: http.Tls | None
    idle_seconds: float
    policy: Policy
    cluster: Cluster | None
    plan: NotifySettings
    maintenance: JobSettings

    @property
    def site(self) -> SiteSettings:
        plan = self.plan
        return SiteSettings(
            self.store, plan.links, self.read_tokens, plan.muted, plan.tickets, plan.zone, plan.min_hang
        )


def serve(settings: ServerSettings) -> None:
    """Serves until SIGTERM or SIGINT. Then it answers the open requests, and commits all that was acknowledged."""
    address = http.listen_address(settings.listen, has_token=bool(settings.tokens))
    raise_descriptor_limit()
    tune_interpreter()
    # Runners that come during the start wait in the socket's queue, and a port in use is found before a store is made.
    other_tokens = [*settings.tokens, *settings.check_tokens]
    with server_pages(settings.site, other_tokens) as pages, http.listen(address) as listener:
        store = DeltaStore.existing_or_new(settings.store)
        scheduler, replica = Scheduler(), Replica(store)
        app = _assemble(settings, store, scheduler, replica)
        app.router.default = pages
        server = http.http_server(app, settings.tls)
        # These outlast uvicorn's own handlers. It raises the signal again, which must not prevent the last commit.
        _on_signal(lambda number: server.handle_exit(number, None))
        replica.join()
        with store.keeping_copies(), scheduler:
            host, port = listener.getsockname()[:2]
            log.info("listening on %s://%s:%s", "https" if settings.tls else "http", host, port)
            server.run([listener])
    limit_the_exit(0)


def check_settings(settings: ServerSettings) -> None:
    """Fails as `serve` would on a wrong address, token or certificate. It neither listens nor opens the store."""
    http.listen_address(settings.listen, has_token=bool(settings.tokens))
    with server_pages(settings.site, [*settings.tokens, *settings.check_tokens]) as pages:
        http.http_server(pages, settings.tls)


def run_schedule(store: DeltaStore, plan: NotifySettings, maintenance: JobSettings) -> None:
    """Runs a server's alerts, reports and maintenance, and nothing else, until SIGTERM or SIGINT."""
    Head(store)  # it refuses tables that were copied at different times, which the jobs do not look for
    scheduler, stop = Scheduler(), threading.Event()
    jobs.add_notifications(scheduler, store, plan)
    jobs.add_maintenance(scheduler, store, maintenance)
    _on_signal(lambda _number: stop.set())
    with store.keeping_copies(), scheduler:
        stop.wait()
    limit_the_exit(0)


def _assemble(settings: ServerSettings, store: DeltaStore, scheduler: Scheduler, replica: Replica) -> Starlette:
    """Adds the server's jobs to the scheduler, and returns its routes."""
    inbox, plan = Inbox(store), settings.plan
    enrichment = Enrichment(store, inbox, replica, settings.idle_seconds)
    metrics = Metrics(lambda: enrichment.backlog)
    on_commit = jobs.add_indexing(scheduler, store, settings.cluster, metrics) if settings.cluster else None
    jobs.add_enrichment(scheduler, store, enrichment, replica, metrics, on_commit)
    jobs.add_notifications(scheduler, store, plan)
    jobs.add_maintenance(scheduler, store, settings.maintenance, metrics)
    pause = _SECONDS_BETWEEN_GROUPS_ON_DISK if store.is_local else _SECONDS_BETWEEN_GROUPS_ON_S3
    receiver = Receiver(
        objects=store,
        writer=GroupWriter(Intake(store, settings.policy, inbox).accept_all, pause),
        tokens=settings.tokens,
        check_tokens=settings.check_tokens,
        metrics=metrics,
        backlog=lambda: enrichment.backlog,
        can_write=lambda: replica.can_write,
        explain=explain_excerpt,
        links=plan.links,
        advice=AdvisoryFeed(store, plan.muted, plan.tickets, plan.links).answers(),
    )
    return receiver.app()


def _on_signal(stop: Callable[[int], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _frame: stop(number))
