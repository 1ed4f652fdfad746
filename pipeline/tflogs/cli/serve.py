"""`tflogs serve`."""

import logging
import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tflogs.cli import options
from tflogs.cli.chores import chore_options
from tflogs.cli.opensearch import cluster_options
from tflogs.cli.redaction import Redaction, redaction_options
from tflogs.cli.schedule import schedule_options
from tflogs.cli.settings import option
from tflogs.search.settings import Cluster

if TYPE_CHECKING:
    from tflogs.maintenance.jobs import JobSettings
    from tflogs.notify.schedule import Plan


def _tokens(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [token for value in values for token in re.split(r"[\s,]+", value) if token]


@click.command()
@option(
    "--listen",
    default="127.0.0.1:8642",
    show_default=True,
    metavar="HOST:PORT",
    help="Other than loopback needs a token.",
)
@options.store
@option(
    "--token",
    "tokens",
    multiple=True,
    callback=_tokens,
    help="Lets collectors send. Give several, with commas, to rotate.",
)
@option(
    "--check-token", "check_tokens", multiple=True, callback=_tokens, help="Lets `tflogs check` ask, and nothing else."
)
@option(
    "--tls-cert",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Serve HTTPS with this certificate chain.",
)
@option(
    "--tls-key",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Its key, unless that is in the same file.",
)
@option(
    "--idle-timeout",
    type=click.FloatRange(0, min_open=True),
    default=900,
    show_default=True,
    metavar="SECONDS",
    help="Close a log as it stands when its runner has been silent for so long.",
)
@redaction_options
@cluster_options(help="Keep this cluster level with the store.")
@schedule_options
@chore_options
def serve(
    listen: str,
    store: str,
    tokens: list[str],
    check_tokens: list[str],
    tls_cert: Path | None,
    tls_key: Path | None,
    idle_timeout: float,
    redaction: Redaction,
    cluster: Cluster | None,
    plan: "Plan",
    chores: "JobSettings",
) -> None:
    """Receive logs from runners, enrich and index them as they come, and run the schedule.

    On SIGTERM it commits all that was acknowledged, and exits.

    \b
    Example:
      TFLOGS_TOKEN=... tflogs serve --listen 0.0.0.0:8642 --store /var/lib/tflogs
    """
    from tflogs.analysis.advisories.feed import Feed
    from tflogs.analysis.explain.excerpt import explain_excerpt
    from tflogs.load.replicas import check_writable
    from tflogs.maintenance.jobs import Caretaker
    from tflogs.notify import schedule
    from tflogs.server import service
    from tflogs.server.app import Receiver
    from tflogs.server.companions import indexing
    from tflogs.store.delta import DeltaStore

    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("tflogs").setLevel(logging.INFO)
    policy = redaction.policy()
    address = service.address(listen, has_token=bool(tokens))
    tls = service.Tls(tls_cert, tls_key) if tls_cert else None
    with service.listen(address) as listener, ExitStack() as companions:
        folder = DeltaStore.existing_or_new(store)
        check_writable(folder)
        enrichment = service.Enrichment(folder, idle_timeout)
        receiver = Receiver(
            folder,
            policy,
            tokens,
            check_tokens,
            enrichment.metrics,
            backlog=lambda: enrichment.follower.backlog,
            is_healthy=lambda: enrichment.is_healthy,
            explain=explain_excerpt,
            advice=Feed(folder, plan.muted, plan.tickets).answers(),
        )
        server = service.http_server(receiver.app(), tls)
        if cluster:
            companions.enter_context(indexing(folder, cluster, enrichment.metrics))
        companions.callback(schedule.start(folder, plan).shutdown)
        overdue = companions.enter_context(Caretaker(folder, chores)).overdue_seconds
        enrichment.metrics.gauge(
            "upkeep_overdue_seconds", "How long ago a job of upkeep should have succeeded.", overdue
        )
        service.serve_until_signalled(server, listener, enrichment)
