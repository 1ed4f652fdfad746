"""The crashes of runs that enter no rate. They cannot blame a version, but they show that it lacks a fix."""

from collections import defaultdict

from tflogs.analysis.advisories.history import Fault, History
from tflogs.analysis.crashes import CRASHES_WITH_NAMESPACE
from tflogs.store.query import Period, Queries

_QUERY = f"""
select distinct signature, provider_namespace,
    if(component = 'core', tool, provider) as name, if(component = 'core', tool_version, provider_version) as version
from {CRASHES_WITH_NAMESPACE} c join runs r using (run_id)
where r.uncounted_reason != 'open' and {{period}}
"""


class UncountedCrashes:
    def __init__(self, database: Queries, period: Period) -> None:
        self._versions: defaultdict[tuple[str | None, str, str | None], set[str]] = defaultdict(set)
        for row in database.read(_QUERY.format(period=period.condition("r.seen_at"))).to_pylist():
            self._versions[row["signature"], row["name"], row["provider_namespace"]].add(row["version"])

    def versions(self, history: History, fault: Fault) -> list[int]:
        """Returns the places in `history.versions` of those that had the fault. A run with no namespace fits any."""
        name, namespaces = history.component.name, (history.component.namespace, None)
        keys = [(key, name, namespace) for key in (fault.key, *fault.aliases) for namespace in namespaces]
        seen = {version for key in keys for version in self._versions.get(key, ())}
        return [place for place, version in enumerate(history.versions) if version in seen]
