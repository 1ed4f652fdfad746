"""`tflogs index` and `tflogs dashboards`, and the options of every command that talks to a cluster."""

import functools
from collections.abc import Callable
from typing import Any

import click

from tflogs.cli import options
from tflogs.cli.settings import option
from tflogs.cli.terminal import counted, note, printable
from tflogs.cli.tuning import tune_for_streaming
from tflogs.search.settings import DEFAULT_PREFIX, LEVELS, Cluster
from tflogs.text.links import Links

Command = Callable[..., Any]

_FILE = click.Path(exists=True, dir_okay=False)
# By the field of `Cluster` that each one fills.
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "user": ("--opensearch-user", {"metavar": "NAME", "help": "Log in with basic auth."}),
    "password": ("--opensearch-password", {"metavar": "TEXT", "help": "Its password. Prefer the variable."}),
    "ca": ("--opensearch-ca", {"type": _FILE, "help": "Trust the certificates in this PEM file."}),
    "cert": ("--opensearch-cert", {"type": _FILE, "help": "Show this client certificate."}),
    "key": ("--opensearch-key", {"type": _FILE, "help": "Its private key, if that is a file of its own."}),
    "aws_region": ("--opensearch-aws-region", {"metavar": "REGION", "help": "Sign requests with AWS SigV4."}),
    "prefix": (
        "--index-prefix",
        {"default": DEFAULT_PREFIX, "show_default": True, "metavar": "NAME", "help": "Starts the name of each index."},
    ),
    "level": (
        "--index-level",
        {
            "type": click.Choice(LEVELS, case_sensitive=False),
            "help": "Index no event below this level.  [default: that of the indices, at first trace]",
        },
    ),
}


def cluster_options(
    *, required: bool = False, level: bool = True, flag: str = "--opensearch", help: str = "The cluster's address."
) -> Callable[[Command], Command]:
    """Gives the command one argument, `cluster`: a `Cluster`, or None if no URL is set."""
    chosen = {"url": (flag, {"metavar": "URL", "required": required, "help": help}), **_OPTIONS}
    if not level:
        del chosen["level"]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_cluster(*arguments: Any, **values: Any) -> Any:
            settings = {name: values.pop(f"cluster_{name}") for name in chosen}
            return command(*arguments, cluster=Cluster(**settings) if settings["url"] or required else None, **values)

        for name, (name_flag, attributes) in reversed(chosen.items()):
            option(name_flag, f"cluster_{name}", **attributes)(with_cluster)
        return with_cluster

    return decorate


@click.command()
@options.store
@cluster_options(required=True)
@option("--rebuild", is_flag=True, help="Fill new indices, then move readers to them in one step.")
@option(
    "--wait",
    type=click.IntRange(0),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="Keep trying for so long while the cluster is down or takes no documents.",
)
@options.output_format
def index(store: str, cluster: Cluster, rebuild: bool, wait: int, output_format: str) -> None:
    """Bring OpenSearch in sync with the store.

    Only what has changed is sent, and an interrupted run goes on where it stopped. If OpenSearch rejects a document,
    the others are indexed and the exit status is 1.

    \b
    Example:
      tflogs index --opensearch https://search.example:9200
    """
    tune_for_streaming()
    import pyarrow as pa

    from tflogs.cli.output import print_rows
    from tflogs.search.indexer import Indexer
    from tflogs.search.retries import with_retries
    from tflogs.store.delta import DeltaStore

    indexer = Indexer(DeltaStore.existing(store), cluster)
    stats = indexer.stats
    try:
        with_retries(lambda: indexer.catch_up(rebuild=rebuild), wait, lambda: stats.logs)
    finally:
        for rejection in stats.rejections:
            note(f"tflogs: OpenSearch rejected the document {rejection.id}: {rejection.reason}")
    if output_format != "table":
        figures = {"batch": indexer.indexed_batch, "sent": stats.sent, "rejected": stats.rejected}
        print_rows(pa.Table.from_pylist([figures]), output_format)
    elif stats.rejected:
        click.echo(f"Sent {counted(stats.sent, 'document')}; OpenSearch rejected {stats.rejected:,}.")
    else:
        click.echo(f"Sent {counted(stats.sent, 'document')}. OpenSearch is in sync with the store.")
    if stats.rejected:
        raise SystemExit(1)


@click.group()
def dashboards() -> None:
    """Import the saved dashboards, or check them against a cluster."""


@dashboards.command()
@cluster_options(required=True, level=False, flag="--url", help="The address of Dashboards, with any base path.")
@option("--tenant", default="global", show_default=True, metavar="NAME", help="global, private or a tenant's name.")
@options.public_url
def push(cluster: Cluster, tenant: str, links: Links | None) -> None:
    """Import the dashboards into OpenSearch Dashboards.

    This overwrites changes to them; copies under other ids stay.

    \b
    Example:
      tflogs dashboards push --url https://dashboards.example:5601
    """
    from tflogs.search.dashboards.importing import import_objects

    count = import_objects(cluster, tenant, links)
    start = f"{cluster.url.rstrip('/')}/app/dashboards#/view/{cluster.prefix}-releases"
    click.echo(printable(f"Imported {counted(count, 'object')}. Start at {start}"))


@dashboards.command()
@cluster_options(required=True, level=False)
@options.output_format
def check(cluster: Cluster, output_format: str) -> None:
    """Check that each panel's fields exist and that its query runs.

    The exit status is 1 if any panel has a problem.

    \b
    Example:
      tflogs dashboards check --opensearch https://search.example:9200
    """
    import pyarrow as pa

    from tflogs.cli.output import print_rows
    from tflogs.search.dashboards.checking import check_panels

    results = check_panels(cluster)
    print_rows(pa.Table.from_pylist([result._asdict() for result in results]), output_format)
    if failed := sum(bool(result.problem) for result in results):
        note(f"tflogs: {failed} of {counted(len(results), 'panel')} cannot be shown")
        raise SystemExit(1)
