"""Tells a job that it uses a release with an advisory."""

from collections.abc import Collection, Sequence

from tflogs.agent.run.log_summary import UsedRelease
from tflogs.wire.client import BriefAdvisory

_MAX_NAMED = 3


def advice_for(releases: Collection[UsedRelease], advisories: Sequence[BriefAdvisory]) -> str | None:
    """Returns one line about all the advisories that concern those releases."""
    found = [
        f"{advisory.summary} {advisory.url}" if advisory.url else advisory.summary
        for advisory in advisories
        if any(_is_about(advisory, release) for release in releases)
    ]
    if len(found) > _MAX_NAMED:
        found[_MAX_NAMED:] = [f"`tflogs check` lists {len(found) - _MAX_NAMED} more."]
    return f"advisory: {' '.join(found)}" if found else None


def _is_about(advisory: BriefAdvisory, release: UsedRelease) -> bool:
    """Compares the names and versions. Where either side's logs hide the namespace, any namespace matches."""
    namespaces = {advisory.provider_namespace, release.namespace} - {None}
    advised = (advisory.component, advisory.provider, advisory.provider_version)
    return advised == (release.component, release.name, release.version) and len(namespaces) <= 1
