"""Which commands an installation has. The collector has the same source and fewer libraries, and Windows no POSIX."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NoReturn

import click

from tflogs.cli.terminal import note
from tflogs.errors import TflogsError

COLLECTOR_COMMANDS = ("run", "collect", "check", "doctor")
POSIX_COMMANDS = ("run", "collect", "serve", "schedule")


def is_windows() -> bool:
    return sys.platform == "win32"


def run_unwrapped_on_windows(command: Sequence[str]) -> NoReturn:
    """Runs the job and ends as it does, so that a pipeline for several systems can wrap its job on all of them."""
    import subprocess

    note("tflogs: warning: the job runs without tflogs, since `run` does not run on Windows")
    raise SystemExit(subprocess.call(command))


def is_full_package() -> bool:
    return find_spec("deltalake") is not None


def require_full_package(what: str) -> None:
    if not is_full_package():
        raise TflogsError(
            f"{what} needs the full package; this is the collector, for run, collect, doctor and check --server"
        )


def print_version(context: click.Context, _parameter: click.Parameter, wanted: bool) -> None:
    if wanted:
        from tflogs.wire.status import installed_package

        name, version = installed_package()
        click.echo(f"{name}, version {version}")
        context.exit()
