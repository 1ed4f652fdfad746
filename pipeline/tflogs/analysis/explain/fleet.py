"""What the rest of a fleet shows of a run's crashes."""

from collections.abc import Iterator
from typing import Self

from tflogs.analysis.advisories import wording
from tflogs.analysis.advisories.assessment import Assessment
from tflogs.analysis.crashes import crashes
from tflogs.analysis.relations import namespace_of
from tflogs.analysis.triage import Triage
from tflogs.store.query import Database, Period
from tflogs.tables import Row
from tflogs.text import counted, listed, one_line


class Fleet:
    """The crashes of a whole store, read once for all runs that are explained."""

    def __init__(self, seen: list[Row], histories: list[Row], triage: Triage) -> None:
        """`seen` has the rows of `tflogs crashes`, and `histories` an assessment's histories of signatures."""
        self._seen, self._histories, self._triage = seen, histories, triage

    @classmethod
    def of(cls, database: Database, triage: Triage) -> Self:
        histories = Assessment(database, Period(), triage).signature_histories()
        return cls(crashes(database, Period(), triage).to_pylist(), histories, triage)

    def remarks(self, run_crashes: list[Row]) -> list[str]:
        """Returns sentences on each distinct crash: whom it has hit, which versions are free of it, and its ticket."""
        names = dict.fromkeys((crash["signature"], namespace_of(crash["provider_source"])) for crash in run_crashes)
        return [one_line(line, 1000) for name in names for line in self._remarks(*name)]

    def _remarks(self, signature: str, namespace: str | None) -> Iterator[str]:
        alike = {row["provider_namespace"]: row for row in self._seen if row["signature"] == signature}
        if namespace is None and len(alike) == 1:  # old logs show no namespace
            [namespace] = alike
        if seen := alike.get(namespace):
            repositories = seen["repositories"]
            where = f" of {counted(repositories, 'repository', 'repositories')}" if repositories else ""
            versions = f", with {listed(seen['versions'], 10)}" if seen["versions"] else ""
            first, last = seen["first_seen"].date(), seen["last_seen"].date()
            when = f"on {first}" if first == last else f"from {first} to {last}"
            yield f"{seen['key']} has hit {counted(seen['runs'], 'run')}{where} {when}{versions}."
        else:
            yield f"{signature} has not been seen before."
        for history in self._histories:
            if history["signature"] != signature or namespace not in (None, history["provider_namespace"]):
                continue
            if free := history["free_versions"]:
                yield f"Free of it: {wording.provider_name(history)} {listed(free[::-1], 10)}."
            if history["fixed_in"]:
                yield wording.history(history)
        if ticket := self._triage.ticket(signature, namespace):
            yield f"Ticket: {ticket}"
        if self._triage.is_muted(signature, namespace):
            yield "It is muted."
