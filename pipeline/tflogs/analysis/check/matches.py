"""Finds the pins that have an advisory."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tflogs.analysis.advisories.public import Advisory
from tflogs.analysis.check.core_pins import core_pin
from tflogs.analysis.check.pins import LOCK_FILE, Pin, read_pins
from tflogs.text.keys import split_namespace

COLUMNS = (
    *("file", "line", "provider", "provider_namespace", "provider_version", "recommended_version"),
    *("runs", "crashed_runs", "rate", "baseline_versions", "baseline_runs", "baseline_crashed_runs", "baseline_rate"),
    *("tickets", "component", "symptom", "confidence", "summary", "evidence", "url"),
)
# OpenTofu can take a provider from Terraform's registry, and not the other way round.
_TOOL_OF_REGISTRY = {"registry.opentofu.org": "opentofu", "registry.terraform.io": "terraform"}


class PinWarning(NamedTuple):
    """A pin, and one advisory for its release."""

    pin: Pin
    advisory: Advisory

    def row(self) -> dict[str, Any]:
        """The values of `COLUMNS`."""
        place = {"file": str(self.pin.path), "line": self.pin.line}
        return place | self.advisory.regression() | self.advisory.brief() | {"evidence": self.advisory.evidence}


def read_lock_files(paths: Iterable[Path]) -> dict[Path, list[Pin]]:
    """The pins of each lock file. A folder stands for the one in it."""
    files = [path / LOCK_FILE if path.is_dir() else path for path in paths]
    return {file: read_pins(file) for file in files}


def find_warnings(lock_files: Mapping[Path, list[Pin]], advisories: Sequence[Advisory]) -> list[PinWarning]:
    """The warnings for providers, then those for the core. Its version is only looked for if it has any advisory."""
    tools = sorted({one.provider for one in advisories if one.component == "core"})
    pins = [pin for own in lock_files.values() for pin in own]
    for path, own in lock_files.items():
        used = _tool_that_wrote(own)
        pins += filter(None, (core_pin(path, tool) for tool in tools if used in (tool, None)))
    return [PinWarning(pin, one) for pin in dict.fromkeys(pins) for one in advisories if pin.is_concerned(one)]


def with_own_triage(advisories: Iterable[Advisory], muted: Iterable[str], tickets: Mapping[str, str]) -> list[Advisory]:
    """Applies a runner's own mutes and tickets to a server's advisories. A key without a namespace holds for any."""
    muted_keys = set(map(split_namespace, muted))
    links = {split_namespace(key): link for key, link in tickets.items()}
    kept = []
    for one in advisories:
        release, faults = f"{one.provider}@{one.provider_version}", [*one.signatures, *one.fingerprints]
        namespaces = (one.provider_namespace and one.provider_namespace.lower(), None)
        own_muted = {key for key, namespace in muted_keys if namespace in namespaces}
        if release in own_muted or (faults and own_muted.issuperset(faults)):
            continue
        own_links = (links[key] for key in product((release, *faults), namespaces) if key in links)
        kept.append(msgspec.structs.replace(one, tickets=list(dict.fromkeys((*one.tickets, *own_links)))))
    return kept


def _tool_that_wrote(pins: list[Pin]) -> str | None:
    """`terraform` or `opentofu`, if a lock file names a public registry."""
    registries = {pin.registry for pin in pins}
    return next((tool for registry, tool in _TOOL_OF_REGISTRY.items() if registry in registries), None)
