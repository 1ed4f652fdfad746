"""`tflogs check`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tflogs.analysis.regressions import wording
from tflogs.cli import options
from tflogs.cli.install import require_full_package
from tflogs.cli.settings import option
from tflogs.cli.triage import triage_options
from tflogs.text import counted, one_line

if TYPE_CHECKING:
    from tflogs.analysis.pins import Advisory

_LOCK_FILE = ".terraform.lock.hcl"


@click.command()
@click.argument("lockfiles", nargs=-1, type=Path)
@options.store
@option("--server", metavar="URL", help="Ask this server, with the token in TFLOGS_CHECK_TOKEN, instead of the store.")
@option("--ca-file", type=click.Path(exists=True, dir_okay=False), help="Trust the certificates in this file.")
@option("--strict", is_flag=True, help="Exit with status 1 if there is a warning.")
@triage_options
@options.output_format
def check(
    lockfiles: tuple[Path, ...],
    store: str,
    server: str | None,
    ca_file: str | None,
    strict: bool,
    muted: tuple[str, ...],
    tickets: dict[str, str],
    output_format: str,
) -> None:
    """Warn of pinned provider versions that are known regressions.

    A folder stands for its .terraform.lock.hcl. The default is the current one.

    \b
    Example:
      tflogs check .terraform.lock.hcl --strict
    """
    import msgspec

    from tflogs.analysis.pins import Advisory, fetch_advisories, read_pins
    from tflogs.cli.output import print_records

    if not (server := options.chosen_server(server)):
        require_full_package("`check` without --server")
    paths = [path / _LOCK_FILE if path.is_dir() else path for path in lockfiles or [Path()]]
    pins = [(path, pin) for path in paths for pin in read_pins(path)]
    if server:
        # A job that also ships its log has a token for each.
        token = os.environ.get("TFLOGS_CHECK_TOKEN") or os.environ.get("TFLOGS_TOKEN", "")
        known = fetch_advisories(server, token.strip(), ca_file)
    else:
        known = _from_store(store, muted, tickets)
    warnings = [
        {"file": str(path), "line": pin.line, **msgspec.structs.asdict(advisory)}
        for path, pin in pins
        for advisory in known
        if advisory.concerns(pin) and f"{advisory.provider}@{pin.version}" not in muted
    ]
    if output_format != "table":
        print_records(["file", "line", *Advisory.__struct_fields__], warnings, output_format)
    else:
        all_clear = f"No known regression among {counted(len(pins), 'pinned provider')}."
        click.echo("\n".join(map(_in_words, warnings)) or all_clear)
    if warnings and strict:
        raise SystemExit(1)


def _from_store(store: str, muted: tuple[str, ...], tickets: dict[str, str]) -> list["Advisory"]:
    from tflogs.analysis.regressions.feed import current_advisories
    from tflogs.store.folder import Folder

    return current_advisories(Folder.existing(store), muted, tickets)


def _in_words(warning: dict[str, Any]) -> str:
    path = one_line(warning["file"], 1000)
    text = one_line(" ".join([wording.comparison(warning), wording.advice(warning), *warning["tickets"]]), 2000)
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return f"{path}:{warning['line']}: warning: {text}"
    # As a workflow command, it shows beside that line of the pull request.
    path = path.replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
    return f"::warning file={path},line={warning['line']},title=Provider regression::{text.replace('%', '%25')}"
