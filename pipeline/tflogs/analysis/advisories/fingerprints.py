"""Decides which fingerprints are one fault.

An error's detail can change its fingerprint. But whether a log has the detail depends on how it was collected, and on
the provider's release. So the details of a summary tell faults apart only if no log lacks them.
"""

from collections import defaultdict

from tflogs.analysis.advisories.history import Fault
from tflogs.enrich.fingerprints import fingerprint
from tflogs.tables import Row


def faults_of(rows: list[Row]) -> list[tuple[Fault, str | None]]:
    """For each row of `loading._FAULTS`, its fault, and for an error the fingerprint of its summary alone."""
    summaries = [row["summary"] and fingerprint(row["summary"]) for row in rows]
    alike = defaultdict(list)
    for row, summary in zip(rows, summaries, strict=True):
        alike[row["provider"], summary].append(row)

    def fault_of(row: Row, others: list[Row]) -> Fault:
        if any(one["has_detail"] for one in others) and any(one["lacks_detail"] for one in others):
            key, *aliases = sorted({one["key"] for one in others})
            return Fault("error", key, tuple(aliases))
        return Fault(row["symptom"], row["key"])

    return [(fault_of(row, alike[row["provider"], one]), one) for row, one in zip(rows, summaries, strict=True)]
