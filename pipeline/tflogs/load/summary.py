"""What one `ingest` has done."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


class StoredLog(NamedTuple):
    source_id: str
    bytes: int
    runs: int
    uncounted: int
    crashes: int
    replaces: tuple[str, ...] = ()  # the ids of the sources that held its start


@dataclass
class IngestSummary:
    skipped: Counter[str] = field(default_factory=Counter)  # logs that were `known` or `empty`
    stored: dict[str, StoredLog] = field(default_factory=dict)
    failures: list[tuple[str, str]] = field(default_factory=list)  # path and cause
    archives_with_logs: set[str] = field(default_factory=set)

    def add(self, log: StoredLog) -> None:
        """Notes a stored log. A part of it that this same call stored counts as known, as if it had come second."""
        parts = {id: self.stored.pop(id) for id in {log.source_id, *log.replaces} if id in self.stored}
        self.skipped["known"] += len(parts)
        older = [id for id in log.replaces if id not in parts] + [id for one in parts.values() for id in one.replaces]
        self.stored[log.source_id] = log._replace(replaces=tuple(older))

    def extend(self, other: "IngestSummary") -> None:
        self.skipped += other.skipped
        for log in other.stored.values():
            self.add(log)
        self.failures += other.failures
        self.archives_with_logs |= other.archives_with_logs

    def counts(self) -> Counter[str]:
        counts = self.skipped + Counter(failed=len(self.failures))
        for log in self.stored.values():
            counts["grown" if log.replaces else "new"] += 1
            counts.update(bytes=log.bytes, runs=log.runs, uncounted=log.uncounted, crashes=log.crashes)
        return counts
