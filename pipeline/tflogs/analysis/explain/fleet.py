"""What the rest of a fleet shows of a run's crashes."""

from collections.abc import Iterator

from tflogs.analysis.crashes import crashes
from tflogs.analysis.regressions import wording
from tflogs.analysis.regressions.evidence import Evidence
from tflogs.analysis.regressions.findings import signature_histories
from tflogs.analysis.triage import Triage
from tflogs.store.query import Database, Period
from tflogs.tables import Row
from tflogs.text import counted, listed, one_line


class Fleet:
    def __init__(self, database: Database, triage: Triage) -> None:
        self._seen = {row["signature"]: row for row in crashes(database, Period(), triage).to_pylist()}
        self._histories = signature_histories(Evidence(database, Period()))
        self._triage = triage

    def remarks(self, run_crashes: list[Row]) -> list[str]:
        signatures = dict.fromkeys(crash["signature"] for crash in run_crashes)
        return [one_line(line, 1000) for signature in signatures for line in self._remarks(signature)]

    def _remarks(self, signature: str) -> Iterator[str]:
        if seen := self._seen.get(signature):
            where = f" of {counted(seen['repositories'], 'repository', 'repositories')}" * bool(seen["repositories"])
            versions = f", with {listed(seen['versions'], 10)}" * bool(seen["versions"])
            yield (
                f"{signature} has hit {counted(seen['runs'], 'run')}{where} "
                f"from {seen['first_seen']:%Y-%m-%d} to {seen['last_seen']:%Y-%m-%d}{versions}."
            )
        else:
            yield f"{signature} has not been seen before."
        for history in (row for row in self._histories if row["signature"] == signature):
            free = listed(history["free_versions"][::-1], 10)
            name = wording.provider_name(history)
            yield (
                f"Free of it: {name} {free}."
                if free
                else f"No version of {name} has enough runs without it to be called free of it."
            )
            if history["fixed_in"]:
                yield wording.history(history)
        if ticket := self._triage.tickets.get(signature):
            yield f"Ticket: {ticket}"
        if signature in self._triage.muted:
            yield "It is muted."
