"""Decides which fingerprints, and which signatures, are one fault.

An error's detail can change its fingerprint. But whether a log has the detail depends on how it was collected, and on
the provider's release. So the details of a summary tell faults apart only if no log lacks them.
"""

from collections import defaultdict

from tflogs.analysis.advisories.history import Fault
from tflogs.enrich.error_words import without_own_names
from tflogs.enrich.fingerprints import fingerprint
from tflogs.enrich.signature import has_compilers_number, signature_of_row
from tflogs.store.query import Queries
from tflogs.tables import Row

_TRACES = """
select signature, min(provider) as provider, min(component) as component, min(trace) as trace, null as message
from crashes where signature in (select unnest($signatures)) and trace is not null group by signature
"""


def outdated_signatures(database: Queries, rows: list[Row]) -> dict[str, Fault]:
    """The fault of each signature that `reprocess` has yet to rename, and of its new name, which is no new crash."""
    stored = {row["key"] for row in rows if row["symptom"] == "crash"}
    old_names = defaultdict(set)
    if outdated := sorted(filter(has_compilers_number, stored)):
        for crash in database.read(_TRACES, {"signatures": outdated}).to_pylist():
            old_names[signature_of_row(crash)].add(crash["signature"])
    groups = [([new] if new in stored else []) + sorted(old - {new}) for new, old in old_names.items()]
    return {name: Fault("crash", names[0], tuple(names[1:])) for names in groups for name in names}


def faults_of(rows: list[Row], outdated: dict[str, Fault]) -> list[tuple[Fault, str | None]]:
    """For each row of `loading._FAULTS`, its fault, and for an error the fingerprint of its summary alone."""
    summaries = [row["summary"] and fingerprint(row["summary"], "", row["resource"]) for row in rows]
    alike = defaultdict(list)
    for row, summary in zip(rows, summaries, strict=True):
        alike[row["provider"], summary].append(row)
    shared = {group: _shared_faults(members) for group, members in alike.items()}

    def fault_of(row: Row, summary: str | None) -> Fault:
        if row["symptom"] == "crash":
            return outdated.get(row["key"]) or Fault("crash", row["key"])
        return shared[row["provider"], summary].get(row["class"]) or Fault("error", row["key"])

    return [(fault_of(row, summary), summary) for row, summary in zip(rows, summaries, strict=True)]


def _shared_faults(rows: list[Row]) -> dict[str, Fault]:
    """Takes the rows of one summary, and returns the fault of each class whose errors are all one."""
    by_class = defaultdict(list)
    for row in rows:
        by_class[row["class"]].append(row)
    if any(row["has_detail"] for row in rows) and any(row["lacks_detail"] for row in rows):
        return dict.fromkeys(by_class, _one_fault(rows))
    # Until `reprocess`, a stored fingerprint can have the name of a resource in it.
    return {name: _one_fault(members) for name, members in by_class.items() if any(map(_has_own_names, members))}


def _has_own_names(row: Row) -> bool:
    return bool(row["summary"]) and without_own_names(row["summary"], row["resource"]) != row["summary"]


def _one_fault(rows: list[Row]) -> Fault:
    key, *aliases = sorted({row["key"] for row in rows})
    return Fault("error", key, tuple(aliases))
