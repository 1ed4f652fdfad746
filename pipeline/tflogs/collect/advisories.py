"""Tells a job that it uses a release with an advisory."""

from collections.abc import Collection, Sequence

import msgspec

from tflogs.collect.log_summary import Release

_MAX_NAMED = 3


class Advisory(msgspec.Struct, frozen=True):
    """An advisory as the write token may read it: without any repository's name."""

    component: str
    provider: str
    provider_version: str
    summary: str
    provider_namespace: str | None = None

    def is_about(self, release: Release) -> bool:
        """Where either side's logs hide the namespace, any namespace matches."""
        namespaces = {self.provider_namespace, release.namespace} - {None}
        own = (self.component, self.provider, self.provider_version)
        return own == (release.component, release.name, release.version) and len(namespaces) <= 1


def advice_for(releases: Collection[Release], advisories: Sequence[Advisory]) -> str | None:
    """One line about all the advisories that concern those releases."""
    found = [advisory.summary for advisory in advisories if any(map(advisory.is_about, releases))]
    if len(found) > _MAX_NAMED:
        found[_MAX_NAMED:] = [f"`tflogs check` lists {len(found) - _MAX_NAMED} more."]
    return f"advisory: {' '.join(found)}" if found else None
