"""A Renovate preset that holds back every release with an advisory."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from tflogs.analysis.advisories.public import Advisory
from tflogs.text.versions import sort_key

_CORE_PACKAGES = {"terraform": "hashicorp/terraform", "opentofu": "opentofu/opentofu"}
# Names and versions come from logs. One with other characters is in no registry, and could be read as a pattern.
_PLAIN = re.compile(r"[A-Za-z0-9][\w.+-]*", re.ASCII)


def preset(advisories: Iterable[Advisory]) -> dict[str, Any]:
    packages = defaultdict(list)
    for one in sorted(advisories, key=lambda one: (one.component, one.provider, sort_key(one.provider_version))):
        if all(
            _PLAIN.fullmatch(part) for part in (one.provider, one.provider_version, one.provider_namespace or "any")
        ):
            packages[one.component, one.provider_namespace, one.provider].append(one)
    return {
        "description": "Holds back the releases that have a tflogs advisory.",
        "packageRules": [rule for own in packages.values() for rule in _rules(own)],
    }


def _rules(advisories: list[Advisory]) -> Iterator[dict[str, Any]]:
    versions = list(dict.fromkeys(one.provider_version for one in advisories))
    package = _matchers(advisories[0])
    # Renovate then offers the newest of the other versions.
    yield {
        "description": [f"{one.provider_version}: {one.confidence} {one.symptom} advisory" for one in advisories],
        **package,
        "matchJsonata": ["$not($exists(allowedVersions))"],  # this rule would replace that of an earlier preset
        "allowedVersions": f"!/^v?({'|'.join(map(_literal, versions))})$/",
    }
    yield {
        "description": "Holds even where a repository sets allowedVersions of its own.",
        **package,
        "matchJsonata": [f"newVersion in {json.dumps([prefix + one for one in versions for prefix in ('', 'v')])}"],
        "enabled": False,
    }


def _matchers(advisory: Advisory) -> dict[str, list[str]]:
    if advisory.component == "core":
        return {"matchPackageNames": [_CORE_PACKAGES[advisory.provider]]}
    # Old logs show no namespace.
    namespace = _literal(advisory.provider_namespace) if advisory.provider_namespace else "[^/]+"
    return {
        "matchDatasources": ["terraform-provider"],
        "matchPackageNames": [f"/(^|/){namespace}/{_literal(advisory.provider)}$/i"],
    }


def _literal(text: str) -> str:
    return re.sub(r"[.+]", r"\\\g<0>", text)
