"""The options of upkeep that its commands share with `tflogs schedule` and `tflogs serve`."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from tflogs.cli.settings import F, option
from tflogs.errors import UsageError
from tflogs.search.settings import Cluster
from tflogs.text.times import MAX_DURATION, parse_duration

if TYPE_CHECKING:
    from tflogs.maintenance.prune import Retention

_MIN_GRACE_BESIDE_A_SERVER = timedelta(seconds=10)


def _duration(_context: click.Context, _parameter: click.Parameter, text: str) -> timedelta | None:
    if text in ("never", "forever"):
        return None
    try:
        return parse_duration(text)
    except UsageError as error:
        raise click.BadParameter(str(error)) from None


def _grace(context: click.Context, parameter: click.Parameter, text: str) -> timedelta:
    duration = _duration(context, parameter, text)
    return MAX_DURATION if duration is None else duration


def _interval(context: click.Context, parameter: click.Parameter, text: str) -> timedelta | None:
    if (duration := _duration(context, parameter, text)) == timedelta(0):
        raise click.BadParameter("write at least 1s, or never")
    return duration


def _option(flag: str, default: str, callback: Callable[..., timedelta | None], help: str) -> Callable[[F], F]:
    return option(flag, default=default, show_default=True, callback=callback, metavar="DURATION", help=help)


def grace_option(command: F) -> F:
    help = "Keep replaced files so long for readers and writers under way. 0 is for a store that nothing else uses."
    return _option("--grace", "1h", _grace, help)(command)


def retention_options(command: F) -> F:
    command = _option("--keep-indexed", "forever", _duration, "Drop older events from OpenSearch.")(command)
    command = _option("--keep-events", "forever", _duration, "Drop older events from the store.")(command)
    return _option("--keep-raw", "forever", _duration, "Drop the raw text of logs that arrived longer ago.")(command)


def checked_retention(cluster: Cluster | None, *durations: timedelta | None) -> "Retention":
    from tflogs.maintenance.prune import Retention

    retention = Retention(*durations)
    if retention.indexed is not None and not cluster:
        raise UsageError("--keep-indexed needs --opensearch")
    return retention


def check_grace_beside_a_server(grace: timedelta) -> None:
    if grace < _MIN_GRACE_BESIDE_A_SERVER:
        raise UsageError(f"beside a server, --grace must be at least {_MIN_GRACE_BESIDE_A_SERVER.seconds}s")


_SCHEDULED = {
    "compact": ("5m", "How often to merge small files, or never."),
    "prune": ("1h", "How often to apply the --keep options."),
    "reprocess": ("never", "How often to rebuild the tables from raw text."),
    "verify": ("never", "How often to compare raw text, tables and OpenSearch."),
}


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes them on as the one argument `jobs`. It goes below the options for `cluster` and `redaction`."""

    @functools.wraps(command)
    def with_jobs(*, grace: timedelta, **arguments: Any) -> None:
        from tflogs.maintenance.jobs import JobSettings

        check_grace_beside_a_server(grace)
        cluster, policy = arguments["cluster"], arguments["redaction"].policy()
        retention = checked_retention(cluster, *(arguments.pop(f"keep_{one}") for one in ("raw", "events", "indexed")))
        intervals = {name: every for name in _SCHEDULED if (every := arguments.pop(f"{name}_every"))}
        if not retention.is_set:
            intervals.pop("prune", None)
        if intervals.keys() - {"verify"}:
            intervals["sweep"] = grace
        command(**arguments, jobs=JobSettings(intervals, retention, grace, cluster, policy))

    decorated: Callable[..., None] = retention_options(grace_option(with_jobs))
    for name, (default, help) in reversed(_SCHEDULED.items()):
        decorated = _option(f"--{name}-every", default, _interval, help)(decorated)
    return decorated
