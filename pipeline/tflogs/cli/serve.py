"""`tflogs serve`, and its options, which `tflogs doctor` checks."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tflogs.cli import options
from tflogs.cli.jobs import job_options
from tflogs.cli.opensearch import cluster_options
from tflogs.cli.redaction import Redaction, redaction_options
from tflogs.cli.schedule import schedule_options
from tflogs.cli.service import as_service
from tflogs.cli.settings import NumberRange, add_options, option
from tflogs.search.settings import Cluster

if TYPE_CHECKING:
    from tflogs.maintenance.jobs import JobSettings
    from tflogs.notify.settings import NotifySettings
    from tflogs.server.assembly import ServerSettings

_OPTIONS = (
    option(
        "--listen",
        default="127.0.0.1:8642",
        show_default=True,
        metavar="HOST:PORT",
        help="Other than loopback needs a token.",
    ),
    options.store,
    option(
        "--token",
        "tokens",
        multiple=True,
        callback=options.split_tokens,
        help="Lets collectors send. Give several, with commas, to rotate.",
    ),
    option(
        "--check-token",
        "check_tokens",
        multiple=True,
        callback=options.split_tokens,
        help="Lets `tflogs check` ask, and nothing else.",
    ),
    options.read_tokens,
    option(
        "--tls-cert",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Serve HTTPS with this certificate chain.",
    ),
    option(
        "--tls-key",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Its key, unless that is in the same file.",
    ),
    option(
        "--idle-timeout",
        type=NumberRange(0, min_open=True),
        default=900,
        show_default=True,
        metavar="SECONDS",
        help="Close a log as it stands when its runner has been silent for so long.",
    ),
    redaction_options,
    cluster_options(help="Keep this cluster in sync with the store."),
    schedule_options,
    job_options,
)


def server_options(command: Callable[["ServerSettings"], None]) -> Callable[..., None]:
    """Adds all options of the server, and passes them on as one argument."""

    @functools.wraps(command)
    def with_settings(
        listen: str,
        store: str,
        tokens: list[str],
        check_tokens: list[str],
        read_tokens: list[str],
        tls_cert: Path | None,
        tls_key: Path | None,
        idle_timeout: float,
        redaction: Redaction,
        cluster: Cluster | None,
        plan: "NotifySettings",
        jobs: "JobSettings",
    ) -> None:
        from tflogs.server.assembly import ServerSettings
        from tflogs.server.http import Tls

        if tls_key and not tls_cert:
            raise click.UsageError("--tls-key needs --tls-cert")
        settings = ServerSettings(
            listen=listen,
            store=store,
            tokens=tokens,
            check_tokens=check_tokens,
            read_tokens=read_tokens,
            tls=Tls(tls_cert, tls_key) if tls_cert else None,
            idle_seconds=idle_timeout,
            policy=redaction.policy(),
            cluster=cluster,
            plan=plan,
            maintenance=jobs,
        )
        command(settings)

    return add_options(with_settings, _OPTIONS)


@click.command()
@as_service
@server_options
def serve(settings: "ServerSettings") -> None:
    """Receive logs from runners, enrich and index them as they come, and run the schedule.

    On SIGTERM it commits all that was acknowledged, and exits.

    \b
    Example:
      TFLOGS_TOKEN=... tflogs serve --listen 0.0.0.0:8642 --store /var/lib/tflogs
    """
    from tflogs.server import assembly

    assembly.serve(settings)
