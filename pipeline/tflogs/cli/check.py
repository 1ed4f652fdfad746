"""`tflogs check`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tflogs.cli import options
from tflogs.cli.install import require_full_package
from tflogs.cli.settings import option
from tflogs.cli.triage import triage_options
from tflogs.text import counted, one_line

if TYPE_CHECKING:
    from tflogs.analysis.advisories.public import Advisory
    from tflogs.analysis.pins import Pin

_LOCK_FILE = ".terraform.lock.hcl"
# OpenTofu can take a provider from Terraform's registry, and not the other way round.
_WRITERS = {"registry.opentofu.org": "opentofu", "registry.terraform.io": "terraform"}
_COLUMNS = (
    *("file", "line", "provider", "provider_namespace", "provider_version", "recommended_version"),
    *("runs", "crashed_runs", "rate", "baseline_versions", "baseline_runs", "baseline_crashed_runs", "baseline_rate"),
    *("tickets", "component", "symptom", "confidence", "summary", "evidence"),
)


@click.command()
@click.argument("lockfiles", nargs=-1, type=Path)
@options.store
@option("--server", metavar="URL", help="Ask this server, with the token in TFLOGS_CHECK_TOKEN, instead of the store.")
@option("--ca-file", type=click.Path(exists=True, dir_okay=False), help="Trust the certificates in this file.")
@option("--strict", is_flag=True, help="Exit with status 1 for a confirmed crash or error.")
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
    """Warn of pinned providers, and of the Terraform or OpenTofu in use, that have an advisory.

    A folder stands for its .terraform.lock.hcl. The default is the current one.

    \b
    Example:
      tflogs check .terraform.lock.hcl --strict
    """
    from tflogs.analysis.pins import fetch_advisories, read_pins
    from tflogs.cli.output import print_records

    if not (server := options.chosen_server(server)):
        require_full_package("`check` without --server")
    paths = [path / _LOCK_FILE if path.is_dir() else path for path in lockfiles or [Path()]]
    pins = {path: read_pins(path) for path in paths}
    if server:
        # A job that also ships its log has a token for each.
        token = os.environ.get("TFLOGS_CHECK_TOKEN") or os.environ.get("TFLOGS_TOKEN", "")
        known = [one for one in fetch_advisories(server, token.strip(), ca_file) if not _is_muted(one, muted)]
    else:
        known = _from_store(store, muted, tickets)
    providers = [pin for own in pins.values() for pin in own]
    tools = {one.provider for one in known if one.component == "core"}
    warnings = [
        (pin, advisory)
        for pin in (*providers, *_core_pins(pins, tools))
        for advisory in known
        if pin.is_concerned(advisory)
    ]
    if output_format != "table":
        print_records(_COLUMNS, (_row(*warning) for warning in warnings), output_format)
    else:
        all_clear = f"No advisory for {counted(len(providers), 'pinned provider')}."
        click.echo("\n".join(_in_words(*warning) for warning in warnings) or all_clear)
    if strict and any(advisory.is_confirmed_failure for _, advisory in warnings):
        raise SystemExit(1)


def _from_store(store: str, muted: tuple[str, ...], tickets: dict[str, str]) -> list["Advisory"]:
    from tflogs.analysis.advisories.feed import current_advisories
    from tflogs.store.delta import DeltaStore

    return current_advisories(DeltaStore.existing(store), muted, tickets)


def _is_muted(advisory: "Advisory", muted: tuple[str, ...]) -> bool:
    key = f"{advisory.provider}@{advisory.provider_version}".lower()
    return not {key, f"{advisory.provider_namespace}/{key}".lower()}.isdisjoint(one.lower() for one in muted)


def _core_pins(pins: dict[Path, list["Pin"]], tools: set[str]) -> list["Pin"]:
    """The versions in use of these tools. A lock file's registries show which tool wrote it, if they are public."""
    from tflogs.analysis.core_pins import core_pin

    found = []
    for path, own in pins.items():
        registries = {pin.registry for pin in own}
        writer = next((tool for registry, tool in _WRITERS.items() if registry in registries), None)
        found += [core_pin(path, tool) for tool in sorted(tools) if writer in (tool, None)]
    return list(dict.fromkeys(filter(None, found)))


def _row(pin: "Pin", advisory: "Advisory") -> dict[str, Any]:
    place = {"file": str(pin.path), "line": pin.line}
    return place | advisory.regression() | advisory.brief() | {"evidence": advisory.evidence}


def _in_words(pin: "Pin", advisory: "Advisory") -> str:
    path = one_line(str(pin.path), 1000)
    text = one_line(" ".join([advisory.summary, advisory.evidence, *advisory.tickets]), 2000)
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return f"{path}:{pin.line}: warning: {text}"
    # As a workflow command, it shows beside that line of the pull request.
    path = path.replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
    return f"::warning file={path},line={pin.line},title=Release advisory::{text.replace('%', '%25')}"
