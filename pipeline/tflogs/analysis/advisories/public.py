"""What a runner may learn of an advisory. It names no repository and holds no message of a log.

This module needs none of the heavy libraries, so that the collector can use it.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from tflogs.analysis.advisories import wording
from tflogs.text.links import Links


class Advisory(msgspec.Struct):
    """An item of `GET /v1/advisories`. Its fields are those of `schemas.ADVISORIES`, but for the last five."""

    component: str
    provider: str
    provider_namespace: str | None
    provider_version: str
    symptom: str
    confidence: str
    recommended_version: str | None
    work: str
    signatures: list[str]
    fingerprints: list[str]
    resource_types: list[str]
    runs: int
    affected_runs: int
    rate: float
    baseline_versions: list[str]
    baseline_runs: int
    baseline_affected_runs: int
    baseline_rate: float
    seconds: float | None
    baseline_seconds: float | None
    p_value: float
    total_runs: int
    total_crashed_runs: int
    baseline_total_runs: int
    baseline_total_crashed_runs: int
    upgraded_with: list[str]
    tickets: list[str]
    stacks_hit: int
    stacks_exposed: int
    summary: str
    evidence: str
    url: str | None = None  # of the release's page

    def linked(self, links: Links | None) -> "Advisory":
        """The advisory with the address of its page, if there are pages."""
        if not links:
            return self
        return msgspec.structs.replace(self, url=links.release({"component": self.component, **self.release()}))

    @property
    def is_confirmed_failure(self) -> bool:
        return self.confidence == "confirmed" and self.symptom != "slowdown"

    @property
    def is_regression(self) -> bool:
        return (self.component, self.symptom, self.confidence) == ("provider", "crash", "confirmed")

    def release(self) -> dict[str, Any]:
        """The release and what to pin."""
        names = ("provider", "provider_namespace", "provider_version", "recommended_version")
        return {name: getattr(self, name) for name in names}

    def regression(self) -> dict[str, Any]:
        """An item of `GET /v1/regressions`. It counts all runs and all crashes, as `tflogs rates` does."""
        return {
            **self.release(),
            "runs": self.total_runs,
            "crashed_runs": self.total_crashed_runs,
            "rate": self.total_crashed_runs / self.total_runs,
            "baseline_versions": self.baseline_versions,
            "baseline_runs": self.baseline_total_runs,
            "baseline_crashed_runs": self.baseline_total_crashed_runs,
            "baseline_rate": self.baseline_total_crashed_runs / self.baseline_total_runs,
            "tickets": self.tickets,
        }

    def brief(self) -> dict[str, Any]:
        """An item of `GET /v1/advisories/brief`."""
        names = ("component", "symptom", "confidence", "summary", "url")
        return self.release() | {name: getattr(self, name) for name in names}


def public_advisories(rows: Iterable[Mapping[str, Any]]) -> list[Advisory]:
    """Converts the rows of `ADVISORIES` that are not muted."""
    return [
        msgspec.convert(
            {
                **row,
                "stacks_hit": len(row["stacks"]),
                "stacks_exposed": len(row["exposed_stacks"]),
                "summary": wording.summary(row),
                "evidence": wording.comparison(row),
            },
            Advisory,
        )
        for row in rows
        if not row["muted"]
    ]
