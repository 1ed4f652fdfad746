"""`tflogs run` and `tflogs collect`, the commands for a CI runner."""

import gc
import os
import re
import shlex
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from tflogs.agent.state_folder import state_folder
from tflogs.cli import options
from tflogs.cli.install import is_full_package, is_windows, require_full_package, run_unwrapped_on_windows
from tflogs.cli.redaction import Redaction, redaction_options
from tflogs.cli.settings import BAD_SETTINGS, F, NumberRange, add_options, option
from tflogs.cli.terminal import note, printable
from tflogs.errors import TflogsError

if TYPE_CHECKING:
    from tflogs.agent.run.job import JobReport
    from tflogs.agent.run.worker import WorkerSettings
    from tflogs.agent.shipper import Sink
    from tflogs.wire.protocol import Chunk

_LOGIN = re.compile(r"(?:(?<=://)|^(?!.*://)).*@")
_PLAIN_URL = re.compile(r"https?://[\w.~%:/\[\]+=,@-]+")


class RunnerSettings(NamedTuple):
    server: str | None
    store: str
    token: str | None
    ca_file: Path | None
    state: Path | None
    spool_size: float
    labels: dict[str, str]
    redaction: Redaction

    @property
    def state_folder(self) -> Path:
        return state_folder(self.state)

    @property
    def store_folder(self) -> Path | None:
        """The folder of the store that logs go to, or None if they go to a server or to S3."""
        if self.server:
            return None
        from tflogs.store.objects import S3, full_location

        return None if self.store.startswith(S3) else Path(full_location(self.store))

    @property
    def rescue(self) -> str:
        """The command that delivers what stays in the spool. Without the destination, it would fill a local store."""
        destination = ["--server", _LOGIN.sub("", self.server)] if self.server else ["--store", self.store]
        trust = ["--ca-file", str(self.ca_file)] if self.server and self.ca_file else []
        return shlex.join(["tflogs", "collect", "--once", "--state", str(self.state_folder), *destination, *trust])

    def sink_opener(self, *, adopt: bool) -> "Callable[[], Sink]":
        if self.server:
            from tflogs.wire.client import ServerClient

            server = ServerClient(self.server, self.token, self.ca_file)
            return lambda: server
        require_full_package("writing to a store instead of --server")
        from tflogs.cli.tuning import tune_for_streaming

        tune_for_streaming()  # now, since it changes how modules are found and no other thread imports yet

        def open_store() -> "Sink":
            from tflogs.load.local import LocalReceiver

            return LocalReceiver(self.store, self.redaction.policy(), adopt=adopt)

        return open_store


def runner_options(command: F) -> F:
    return add_options(
        command,
        [
            option("--server", metavar="URL", help="Send to this `tflogs serve`. Without it, write to --store."),
            options.store,
            option("--token", help="The server's token. Prefer the variable: a flag shows in the process list."),
            option("--ca-file", type=Path, metavar="FILE", help="Trust this private CA's certificate."),
            option("--state", type=Path, metavar="DIR", help="Where the spool is.  [default: ~/.local/state/tflogs]"),
            option(
                "--spool-size",
                type=NumberRange(0, min_open=True),
                default=512,
                show_default=True,
                metavar="MB",
                help="The most that waits there, compressed.",
            ),
            options.labels,
            redaction_options,
        ],
    )


def _settings(values: dict[str, Any]) -> RunnerSettings:
    settings = RunnerSettings(**values)._replace(server=options.chosen_server(values["server"]))
    if not settings.server and not options.is_store_named() and is_full_package():
        # In a checkout that is thrown away, this would lose every log unnoticed.
        note(f"tflogs: no --server or --store is set, so logs go to ./{settings.store}")
    return settings


class _SparesTheJob(click.Command):
    """A wrong variable or settings file is shared by many pipelines, and must fail none of them. A wrong flag does."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        given, _close, _order = self.make_parser(context).parse_args(list(arguments))
        try:
            return super().parse_args(context, arguments)
        except click.BadParameter as error:
            if not error.param or error.param.name in given or not isinstance(given["command"], tuple):
                raise
            context.meta[BAD_SETTINGS], context.params = error.format_message(), {"command": given["command"]}
            return []


@click.command(cls=_SparesTheJob, context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@runner_options
@click.pass_context
def run(context: click.Context, /, command: tuple[str, ...], **values: Any) -> None:
    """Run Terraform, OpenTofu or a script that calls them, and ship their logs.

    The command's input, output, signals and exit status pass through. If shipping fails, the job gets one warning and
    ends at most 10 s late.

    \b
    Example:
      tflogs run --server https://tflogs.example -- terraform apply -auto-approve
    """
    if is_windows():
        run_unwrapped_on_windows(command)
    from tflogs.agent.run.job import run_job
    from tflogs.agent.run.supervisor import restore_locale, run_plainly

    restore_locale()
    if problem := context.meta.get(BAD_SETTINGS):  # its redaction rules may be among what could not be read
        note(f"tflogs: warning: the job runs without tflogs: {problem}")
        run_plainly(command, os.environ)
    settings = _settings(values)
    run_job(command, lambda: _worker_settings(settings), _tell)


def _worker_settings(settings: RunnerSettings) -> "WorkerSettings":
    from tflogs.agent.run.worker import WorkerSettings
    from tflogs.wire.client import BriefAdvisory, CrashCause, ServerClient

    server = ServerClient(settings.server, settings.token, settings.ca_file) if settings.server else None

    def explain(excerpt: "Chunk") -> CrashCause:
        if server:
            with suppress(TflogsError):
                return server.cause(excerpt)
        if not is_full_package():
            return CrashCause()
        from tflogs.analysis.explain.excerpt import explain_excerpt

        return CrashCause(explain_excerpt(excerpt))

    def advisories() -> list[BriefAdvisory]:
        return server.advisories() if server else []

    sink = settings.sink_opener(adopt=False)
    return WorkerSettings(
        settings.state_folder,
        settings.spool_size,
        settings.redaction.policy(),
        settings.labels,
        sink,
        explain,
        advisories,
        settings.rescue,
    )


def _tell(report: "JobReport") -> None:
    """Prints what the job is told on stderr, and adds a crash to the summary of a GitHub Actions job."""

    # One line each, after a prefix, so that no log text can pose as a command to the CI system.
    def one_line(text: str) -> str:
        return printable(" ".join(text.split())).replace("##", "# #")

    causes = [one_line(cause) for cause in report.causes]
    links = [link for link in report.links if _PLAIN_URL.fullmatch(link)]
    for line in (*causes, *(f"Details: {one_line(link)}" for link in links), *map(one_line, report.notes)):
        note(f"tflogs: {line}")
    if report.warning:
        note(f"tflogs: warning: {' '.join(report.warning.split())}")
    if causes and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        with Path(summary).open("a", encoding="utf-8") as file:
            file.write("\n### tflogs found a crash\n\n" + "".join(f"    {cause}\n" for cause in causes) + "\n")
            file.writelines(f"Details: <{link}>\n\n" for link in links)


@click.command()
@click.argument("patterns", metavar="[GLOB]...", nargs=-1)
@runner_options
@option("--once", is_flag=True, help="Send all that is there as finished, and exit: 1 if something stays behind.")
@click.pass_context
def collect(context: click.Context, /, patterns: tuple[str, ...], once: bool, **values: Any) -> None:
    """Tail log files, and ship them.

    Quote each GLOB, so that files made later are found; ** matches any folders. With no GLOB, only what waits in the
    spool is sent.

    \b
    Example:
      tflogs collect '/builds/**/terraform.log*' --server https://tflogs.example
    """
    stop = context.with_resource(_stop_signals(is_graceful=not once))

    from tflogs.agent.spool import Spool
    from tflogs.agent.tail import daemon
    from tflogs.agent.tail.files import FileFinder, absolute_patterns
    from tflogs.agent.tail.tailed_file import TailSettings
    from tflogs.cli.tuning import reuse_freed_memory
    from tflogs.redact.redactor import redact_labels

    reuse_freed_memory()
    gc.freeze()  # what the imports have made need not be searched for cycles again and again
    settings = _settings(values)
    if not patterns and not once:
        raise click.UsageError("give a GLOB, or --once to send what waits in the spool")
    policy, open_sink = settings.redaction.policy(), settings.sink_opener(adopt=True)
    with closing(Spool(settings.state_folder, settings.spool_size)) as spool:
        tail_settings = TailSettings(spool, policy, redact_labels(settings.labels, policy), settings.store_folder)
        globs, finder = [], FileFinder(tail_settings.own_paths)
        for pattern in patterns:
            globs += (own := absolute_patterns(pattern))
            if not any(finder.regular(path for one in own for path in finder.matching(one))):
                note(f"tflogs: no file matches {pattern}{'' if once else ' yet'}")
        if not daemon.collect(globs, tail_settings, open_sink, lambda message: note(f"tflogs: {message}"), stop):
            raise SystemExit(1)


@contextmanager
def _stop_signals(*, is_graceful: bool) -> Iterator[threading.Event | None]:
    """Handles SIGINT and SIGTERM, from before the slow imports on.

    If `is_graceful`, they set the event that is yielded. Otherwise, and at a second Ctrl-C, the process dies at once,
    which loses nothing. A KeyboardInterrupt would shut Python down under a thread that runs native code.
    """
    stop, numbers = threading.Event(), (signal.SIGINT, signal.SIGTERM)

    def request_stop(*_signal: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    before = [signal.signal(number, request_stop if is_graceful else signal.SIG_DFL) for number in numbers]
    try:
        yield stop if is_graceful else None
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
