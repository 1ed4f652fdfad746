"""What differs between the full package and the collector, which has the same source and fewer libraries."""

from importlib.util import find_spec

import click

from tflogs.errors import TflogsError

COLLECTOR_COMMANDS = ("run", "collect", "check", "doctor")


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
