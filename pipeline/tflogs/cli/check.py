"""`tflogs check`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tflogs.agent.repository import repository_root
from tflogs.cli import options
from tflogs.cli.database import open_database
from tflogs.cli.install import require_full_package
from tflogs.cli.settings import option
from tflogs.cli.terminal import note
from tflogs.cli.triage import triage_options
from tflogs.text import counted, one_line
from tflogs.text.links import Links

if TYPE_CHECKING:
    from tflogs.analysis.advisories.public import Advisory
    from tflogs.analysis.check.matches import PinWarning

_UNKNOWN_CORE = (
    "a release of Terraform or OpenTofu has an advisory, but the version in use here is unknown; "
    "put a version that `required_version` allows on the PATH, or pin one"
)


@click.command()
@click.argument("lockfiles", nargs=-1, type=Path)
@options.store
@option("--server", metavar="URL", help="Ask this server, with the token in TFLOGS_CHECK_TOKEN, instead of the store.")
@option("--ca-file", type=click.Path(exists=True, dir_okay=False), help="Trust the certificates in this file.")
@option("--strict", is_flag=True, help="Exit with status 1 for a confirmed crash or error.")
@triage_options
@options.public_url
@options.output_format
def check(
    lockfiles: tuple[Path, ...],
    store: str,
    server: str | None,
    ca_file: str | None,
    strict: bool,
    muted: tuple[str, ...],
    tickets: dict[str, str],
    links: Links | None,
    output_format: str,
) -> None:
    """Warn of pinned providers, and of the Terraform or OpenTofu in use, that have an advisory.

    A folder stands for its .terraform.lock.hcl. The default is the current one.

    \b
    Example:
      tflogs check .terraform.lock.hcl --strict
    """
    from tflogs.analysis.check.matches import COLUMNS, find_warnings, read_lock_files
    from tflogs.cli.output import print_records

    if not (server := options.chosen_server(server)):
        require_full_package("`check` without --server")
    files = read_lock_files(lockfiles or [Path()])
    advisories = _from_server(server, ca_file, muted, tickets) if server else _from_store(store, muted, tickets)
    if not server and not options.is_store_named():
        # In a job that has lost its TFLOGS_SERVER, `run` makes this store, which knows of no other job.
        note(f"tflogs: no --server or --store is set, so only ./{store} is asked")
    warnings, unchecked = find_warnings(files, [one.linked(links) for one in advisories])
    for path in unchecked:
        note(f"tflogs: {one_line(str(path), 1000)}: {_UNKNOWN_CORE}")
    if output_format != "table":
        print_records(COLUMNS, (one.row() for one in warnings), output_format)
    elif warnings:
        click.echo("\n".join(map(_in_words, warnings)))
    else:
        click.echo(f"No advisory for {counted(sum(len(file.pins) for file in files), 'pinned provider')}.")
    if strict and any(one.advisory.is_confirmed_failure for one in warnings):
        raise SystemExit(1)


def _from_server(server: str, ca_file: str | None, muted: tuple[str, ...], tickets: dict[str, str]) -> list["Advisory"]:
    from tflogs.analysis.check.client import fetch_advisories
    from tflogs.analysis.check.matches import with_own_triage

    # A job that also ships its log has a token for each.
    token = os.environ.get("TFLOGS_CHECK_TOKEN") or os.environ.get("TFLOGS_TOKEN", "")
    return with_own_triage(fetch_advisories(server, token.strip(), ca_file), muted, tickets)


def _from_store(location: str, muted: tuple[str, ...], tickets: dict[str, str]) -> list["Advisory"]:
    database = open_database(location)
    from tflogs.analysis.advisories.feed import current_advisories

    return current_advisories(database, muted, tickets)


def _in_words(warning: "PinWarning") -> str:
    pin, advisory = warning
    parts = [advisory.summary, advisory.evidence, advisory.url, *advisory.tickets]
    text = one_line(" ".join(filter(None, parts)), 2000)
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return f"{one_line(str(pin.path), 1000)}:{pin.line}: warning: {text}"
    # As a workflow command, it shows beside that line of the pull request.
    path = one_line(_in_repository(pin.path), 1000).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
    return f"::warning file={path},line={pin.line},title=Release advisory::{text.replace('%', '%25')}"


def _in_repository(path: Path) -> str:
    """The path from the root of its Git repository, where GitHub looks for it whatever the step's folder is."""
    file = path.parent.resolve() / path.name
    root = repository_root(file.parent)
    return file.relative_to(root).as_posix() if root else str(path)
