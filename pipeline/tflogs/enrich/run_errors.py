"""The distinct errors of one run. One error is told up to four times: by the provider, per node, and on the console."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from tflogs.enrich.addresses import Provider, Resource
from tflogs.enrich.error_classes import classify
from tflogs.enrich.error_words import without_own_names
from tflogs.enrich.fingerprints import fingerprint
from tflogs.enrich.plugins import Plugins, provider_columns
from tflogs.parse.record import Record
from tflogs.redact.syntax import TEXT_MASK
from tflogs.tables import Row

MAX_ERROR_CHARS = 4000
_UNWRAPPED_CHARS = 40  # the console wraps a detail's lines, mostly later than this
NO_SUMMARY = "An error without a summary"
OMITTED = TEXT_MASK.decode()
# The errors that a test can name in `expect_failures`.
FAILED_CONDITIONS = (
    "Invalid value for variable",
    "Resource precondition failed",
    "Resource postcondition failed",
    "Module output value precondition failed",
    "Check block assertion failed",
)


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
    action_type: str | None = None  # where it hit an action, which is no resource
    is_confirmed: bool = False  # else only a provider has told it, and Terraform may have tolerated it

    @property
    def error_class(self) -> str:
        return _class_of(self.summary, self.detail, self.resource)

    @property
    def shown_resources(self) -> list[str]:
        """The addresses of the instances that it hit, or else of the nodes that stand for them."""
        resources = [one for one in self.resources if one.is_instance] or list(self.resources)
        return list(dict.fromkeys(resource.address for resource in resources))

    @property
    def resource(self) -> str | None:
        return next(iter(self.shown_resources), None)

    @property
    def has_whole_detail(self) -> bool:
        return bool(self.detail) and not self.detail.endswith(OMITTED)

    def extend_detail(self, text: str) -> None:
        """Adds a further paragraph to the detail, unless another telling has given it."""
        if text[:_UNWRAPPED_CHARS].strip() not in self.detail:
            self.detail = f"{self.detail}\n\n{text}".strip()[:MAX_ERROR_CHARS]

    def provider(self, plugins: Plugins) -> Provider | None:
        """Returns the provider that told the error, else the one that it names, else the owner of what it hit."""
        if teller := plugins.provider(self.binary):
            return teller
        if self.provider_source:
            return plugins.with_source(self.provider_source)
        if self.action_type:
            return plugins.owner(self.action_type)
        owners = {plugins.owner(resource.type) for resource in self.resources}
        return owners.pop() if len(owners) == 1 else None


class Errors:
    """The errors of one run. Tellings are kept apart by resource until the run is over."""

    def __init__(self) -> None:
        # By the summary's fingerprint, then by resource or action, or else by the binary that told it and its class.
        self._tellings: dict[str, dict[object, RunError]] = {}
        self._latest_details: dict[str, str] = {}
        self._quoted: set[str] = set()  # the beginnings of the details' lines that look like errors of their own
        self._doubtful: set[str] = set()  # the fingerprints of the errors that may be paragraphs of a warning
        self._foreign: set[str] = set()  # and of those that may be from an earlier step of the job

    def __bool__(self) -> bool:
        return any(error.is_confirmed for error in self._all())

    def _all(self) -> Iterator[RunError]:
        return (error for tellings in self._tellings.values() for error in tellings.values())

    @property
    def failed_addresses(self) -> set[str]:
        """The resources that any error hit. A postcondition is left out: it is checked once the change is made."""
        errors = (error for error in self._all() if not error.summary.startswith("Resource postcondition failed"))
        return {resource.address for error in errors for resource in error.resources}

    def name_providers(self, sources: Mapping[str, str], plugins: Plugins) -> None:
        """Gives errors the plugin that the graph has given their resource, which the resource's type only suggests."""
        for error in self._all():
            source = None if error.provider_source else sources.get(error.resource or "")
            if source and plugins.with_source(source) in plugins.providers():
                error.provider_source = source

    @property
    def has_doubtful(self) -> bool:
        return bool(self._doubtful)

    @property
    def all_are_doubtful(self) -> bool:
        certain = (tellings for key, tellings in self._tellings.items() if key not in self._doubtful)
        return not any(error.is_confirmed for tellings in certain for error in tellings.values())

    def knows(self, summary: str) -> bool:
        """Tells whether an error with this summary has been added."""
        return fingerprint(summary.strip()[:MAX_ERROR_CHARS]) in self._tellings

    def is_certain(self, summary: str) -> bool:
        """Tells whether an error with this summary has been added, and is not doubtful."""
        return self.knows(summary) and fingerprint(summary) not in self._doubtful

    def quotes(self, line: str) -> bool:
        """Tells whether a line that begins with `Error: ` is known only as a line of another error's detail."""
        return line[:_UNWRAPPED_CHARS] in self._quoted and not self.knows(line.removeprefix("Error: "))

    def has_class(self, error_class: str) -> bool:
        return any(error.error_class == error_class for error in self._all())

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        """Tells whether an error's text matches, however the console has wrapped it."""
        texts = (f"{error.summary} {error.detail}" for error in self._all())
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
        action_type: str | None = None,
    ) -> RunError:
        """Adds one telling of an error, tags its record with the class, and returns the error."""
        summary, detail = summary.strip()[:MAX_ERROR_CHARS] or NO_SUMMARY, detail.strip()[:MAX_ERROR_CHARS]
        key, binary = fingerprint(summary), record.relayed_from
        detail_so_far = self._latest_details[key] = detail or self._latest_details.get(key, "")
        self._quoted.update(line[:_UNWRAPPED_CHARS] for line in detail.split("\n") if line.startswith("Error: "))
        address = resource.address if resource else None
        error_class = _class_of(summary, detail_so_far, address)
        subject = address or action_type or (binary, error_class)
        error = self._tellings.setdefault(key, {}).setdefault(subject, RunError(record, summary, detail, phase, binary))
        error.is_confirmed |= confirms
        error.action_type = action_type
        error.detail = error.detail or detail
        if resource:
            error.resources[resource] = None
        record.error_class = record.error_class or error_class
        return error

    def forget_failed_conditions(self) -> None:
        """Takes back the errors that a test can expect."""
        for summary in FAILED_CONDITIONS:
            self._tellings.pop(fingerprint(summary), None)

    def doubt(self, summary: str) -> None:
        """Notes that an error may be only a paragraph of a warning."""
        self._doubtful.add(fingerprint(summary))

    def uphold_doubtful(self) -> None:
        """Takes the doubtful errors for real ones."""
        self._doubtful.clear()

    def forget_doubtful(self) -> None:
        """Takes back the doubtful errors, since the run has gone on or succeeded."""
        while self._doubtful:
            self._tellings.pop(self._doubtful.pop(), None)

    @property
    def has_foreign(self) -> bool:
        return bool(self._foreign)

    def note_foreign(self, summary: str) -> None:
        """Notes that an error may be another program's."""
        self._foreign.add(fingerprint(summary))

    def forget_foreign(self) -> None:
        """Takes back the errors that may be another program's."""
        while self._foreign:
            self._tellings.pop(self._foreign.pop(), None)

    def rows(self, plugins: Plugins, *, crashed: bool, interrupted: bool) -> list[Row]:
        """Returns the rows of `errors`, given whether the run had a crash or an interrupt."""
        rows = []
        for error in _joined_across_names(self._distinct(plugins), plugins):
            error_class = error.error_class
            # A call that is lost looks the same whether its plugin died or the job was cancelled.
            if error.lost_call and crashed:
                error_class = "crash"
            elif error_class == "crash" and not crashed:
                error_class = "cancelled" if interrupted else "other"
            rows.append(
                {
                    "error_class": error_class,
                    "fingerprint": fingerprint(error.summary, error.detail, error.resource),
                    "summary": error.summary,
                    "detail": error.detail or None,
                    **provider_columns(error.provider(plugins)),
                    "resource": error.resource,
                    "resources": error.shown_resources,
                    "locations": list(error.locations),
                    "phase": error.phase,
                    "log_line": error.first.line,
                    "seen_at": error.first.seen_at,
                }
            )
        return rows

    def _distinct(self, plugins: Plugins) -> list[RunError]:
        """Returns each error once. 0.x logs as `summary: detail` what its console has apart."""
        errors = [
            _joined(group)
            for tellings in self._tellings.values()
            if any(error.is_confirmed for error in tellings.values())
            for group in _by_cause(list(tellings.values()), plugins)
        ]
        with_detail = {error.summary: error for error in errors if error.detail}
        distinct = []
        for error in errors:
            summary, separator, _detail = error.summary.partition(": ")
            if separator and not error.first.console and (told_apart := with_detail.get(summary)):
                told_apart.resources |= error.resources
                told_apart.phase = told_apart.phase or error.phase
            else:
                distinct.append(error)
        return distinct


def _class_of(summary: str, detail: str, address: str | None) -> str:
    """Returns an error's class, to which the names of the resource that it hit do not count."""
    return classify(without_own_names(summary, address), detail)


def _by_cause(tellings: list[RunError], plugins: Plugins) -> list[list[RunError]]:
    """Groups the tellings of one summary by provider and class. One that fits several groups joins none."""
    # A provider's record lacks the address, but its summary has the same names in it as the others.
    address = next((error.resource for error in tellings if error.resource), None)
    causes = []
    for error in tellings:
        provider = error.provider(plugins)
        error_class = error.has_whole_detail and _class_of(error.summary, error.detail, error.resource or address)
        shown = {"provider": provider.name if provider else None, "class": error_class}
        causes.append((error, {name: value for name, value in shown.items() if value}))
    groups: list[tuple[list[RunError], dict[str, str]]] = []
    for error, cause in sorted(causes, key=lambda told: -len(told[1])):  # those that show most come first
        fitting = [group for group in groups if group[1] | cause == cause | group[1]]
        if not fitting:
            groups.append(([error], cause))
        elif len(fitting) == 1:
            [(errors, known)] = fitting
            errors.append(error)
            known.update(cause)
    return [errors for errors, _cause in groups]


def _joined_across_names(errors: list[RunError], plugins: Plugins) -> list[RunError]:
    """Joins the errors whose summaries differ only in the names of their resources, which not every telling shows."""
    groups: dict[object, list[RunError]] = {}
    for number, error in enumerate(errors):
        key = fingerprint(error.summary, error.detail, error.resource), error.provider(plugins)
        groups.setdefault(key if error.resources else number, []).append(error)
    return list(map(_joined, groups.values()))


def _joined(tellings: list[RunError]) -> RunError:
    """Returns one error with all that the tellings show, and the earliest where they differ."""
    tellings = sorted(tellings, key=lambda error: error.first.seq)
    joined = replace(tellings[0], resources={}, locations={})
    for error in tellings:
        if not joined.detail or (error.has_whole_detail and not joined.has_whole_detail):
            joined.detail = error.detail
        joined.binary = joined.binary or error.binary
        joined.provider_source = joined.provider_source or error.provider_source
        joined.action_type = joined.action_type or error.action_type
        joined.lost_call |= error.lost_call
        joined.resources |= error.resources
        joined.locations |= error.locations
    return joined
