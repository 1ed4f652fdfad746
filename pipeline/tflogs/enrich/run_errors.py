"""The distinct errors of one run. One error is told up to four times: by the provider, per node, and on the console."""

import re
from dataclasses import dataclass, field

from tflogs.enrich.addresses import Resource
from tflogs.enrich.error_classes import classify, fingerprint
from tflogs.enrich.plugins import Plugins, provider_columns
from tflogs.parse.record import Record
from tflogs.tables import Row

MAX_ERROR_CHARS = 4000


@dataclass
class RunError:
    """One error, with all that its several tellings have shown."""

    first: Record
    summary: str
    detail: str
    phase: str | None
    binary: str | None
    resources: dict[Resource, None] = field(default_factory=dict)
    locations: dict[str, None] = field(default_factory=dict)  # each `file:line` in the configuration
    lost_call: bool = False
    provider_source: str | None = None  # where the error names its provider
    is_confirmed: bool = False  # else only a provider has told it, and Terraform may have tolerated it

    @property
    def error_class(self) -> str:
        return classify(self.summary, self.detail)


class Errors:
    """The errors of one run, by fingerprint."""

    def __init__(self) -> None:
        self._by_fingerprint: dict[str, RunError] = {}

    def __bool__(self) -> bool:
        return any(error.is_confirmed for error in self._by_fingerprint.values())

    @property
    def addresses(self) -> set[str]:
        """The resources that any error hit."""
        return {resource.address for error in self._by_fingerprint.values() for resource in error.resources}

    def knows(self, summary: str) -> bool:
        """Tells whether an error with this summary has been added."""
        return fingerprint(summary.strip()[:MAX_ERROR_CHARS]) in self._by_fingerprint

    def has_class(self, error_class: str) -> bool:
        return any(error.error_class == error_class for error in self._by_fingerprint.values())

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        """Tells whether an error's text matches, however the console has wrapped it."""
        texts = (f"{error.summary} {error.detail}" for error in self._by_fingerprint.values())
        return any(pattern.search(" ".join(text.split())) for text in texts)

    def add(
        self,
        record: Record,
        summary: str,
        detail: str,
        resource: Resource | None,
        phase: str | None,
        *,
        confirms: bool = True,
    ) -> RunError:
        """Adds one telling of an error, tags its record with the class, and returns the error."""
        summary, detail = summary.strip()[:MAX_ERROR_CHARS], detail.strip()[:MAX_ERROR_CHARS]
        error = self._by_fingerprint.setdefault(fingerprint(summary), RunError(record, summary, detail, phase, None))
        error.is_confirmed |= confirms
        error.detail = error.detail or detail
        error.binary = error.binary or record.relayed_from
        if resource:
            error.resources[resource] = None
        record.error_class = record.error_class or classify(summary, detail or error.detail)
        return error

    def rows(self, plugins: Plugins, *, crashed: bool, interrupted: bool) -> list[Row]:
        """Returns the rows of `errors`, given whether the run had a crash or an interrupt."""
        rows = []
        for key, error in self._merged().items():
            resources = [one for one in error.resources if one.is_instance] or list(error.resources)
            error_class = error.error_class
            # A call that is lost looks the same whether its plugin died or the job was cancelled.
            if error.lost_call and crashed:
                error_class = "crash"
            elif error_class == "crash" and not crashed:
                error_class = "cancelled" if interrupted else "other"
            owners = {plugins.owner(resource.type) for resource in resources}
            provider = owners.pop() if len(owners) == 1 else None
            provider = plugins.with_source(error.provider_source) if error.provider_source else provider
            rows.append(
                {
                    "error_class": error_class,
                    "fingerprint": key,
                    "summary": error.summary,
                    "detail": error.detail or None,
                    **provider_columns(plugins.provider(error.binary) or provider),
                    "resource": resources[0].address if resources else None,
                    "resources": list(dict.fromkeys(resource.address for resource in resources)),
                    "locations": list(error.locations),
                    "phase": error.phase,
                    "log_line": error.first.line,
                    "seen_at": error.first.seen_at,
                }
            )
        return rows

    def _merged(self) -> dict[str, RunError]:
        """Returns the errors without those that 0.x logs as `summary: detail` where the console has the two apart."""
        merged = {key: error for key, error in self._by_fingerprint.items() if error.is_confirmed}
        with_detail = {error.summary: error for error in merged.values() if error.detail}
        for key, error in list(merged.items()):
            summary, separator, _detail = error.summary.partition(": ")
            if separator and not error.first.console and (told_apart := with_detail.get(summary)):
                told_apart.resources |= error.resources
                told_apart.phase = told_apart.phase or error.phase
                del merged[key]
        return merged
