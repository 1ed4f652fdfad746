"""The counted runs of one provider or core tool as arrays, with the faults that they had."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from time import time_ns
from typing import NamedTuple

import numpy as np

from tflogs.analysis.arrays import Flags, Floats, Integers, distinct, is_first, places_in, stable_order
from tflogs.analysis.relations import MAX_HOURS_AHEAD
from tflogs.tables import Row
from tflogs.text.versions import is_version

# The values of `changed`. An apply whose log hides its changes is compared only with others of its kind.
UNCHANGED, MAYBE_CHANGED, CHANGED = range(3)


class Component(NamedTuple):
    """What has releases: a provider, or the core tool."""

    kind: str  # `provider` or `core`
    name: str
    namespace: str | None = None

    @property
    def columns(self) -> Row:
        return {"component": self.kind, "provider": self.name, "provider_namespace": self.namespace}


class Fault(NamedTuple):
    """One way in which runs go wrong."""

    symptom: str  # `crash`, `error` or `slowdown`
    key: str | None = None  # a signature or a fingerprint; None for a slowdown, and for crashes of any signature
    aliases: tuple[str, ...] = ()  # further keys that stand for the same fault


class Stack(NamedTuple):
    """Where runs happen. Runs that lack a label share the stack in which it is None."""

    repository: str | None
    name: str | None

    def __str__(self) -> str:
        return " ".join(filter(None, self))


class RunIds:
    """The hashes of the runs' ids."""

    def __init__(self, hashes: Integers) -> None:
        self.hashes, order = hashes, stable_order(hashes)
        self._sorted, self._runs = hashes[order], np.append(order, -1)

    def find(self, hashes: Integers) -> Integers:
        """Returns the place of each run, or -1 for one that is not counted in the period."""
        starts = np.flatnonzero(is_first(hashes))  # the rows of one run mostly come together
        order = stable_order(hashes[starts] >> 40)  # a search in order stays in the processor's cache
        found = np.empty(len(starts), np.int64)
        found[order] = self._runs[places_in(self._sorted, hashes[starts[order]])]
        return found.repeat(np.diff(starts, append=len(hashes)))


@dataclass
class Runs:
    """The counted runs of the fleet, in the order of stack and time."""

    ids: RunIds
    stack: Integers
    time: Integers  # in microseconds
    command: Integers
    applies: Flags  # whether the command is `apply` or `destroy`
    destroys: Flags  # whether its arguments ask to destroy the whole stack, or to plan that
    plans: Flags
    applies_destroy_plan: Flags
    is_test: Flags  # a test may change resources, but does not upgrade its stack
    is_ok: Flags
    seconds: Floats  # 0 unless the run succeeded and its log has times
    provider_set: Integers  # equal for runs that started the same providers
    tool: Integers  # equal for runs of the same core tool, and -1 if its release is unknown
    is_side_job: Flags  # whether it has another core tool than its stack, which has not moved to that tool
    stacks: list[Stack] = field(default_factory=list)
    has_stack_label: Flags = field(default_factory=lambda: np.zeros(0, bool))  # of each stack

    @cached_property
    def latest_time(self) -> int:
        """The time of the fleet's latest run that is not in the future."""
        return int(self.time[self.time <= time_ns() // 1000].max(initial=self.time.min()))

    @cached_property
    def is_misdated(self) -> Flags:
        """Marks the runs of runners whose clock is far ahead. It is unknown which runs came before or after them."""
        return self.time > time_ns() // 1000 + MAX_HOURS_AHEAD * 3_600_000_000


@dataclass
class History:
    """The uses of one component: an entry for each run and version that it started, in the order of the runs."""

    component: Component
    versions: list[str]  # the oldest first. The name of a former tool can stand before the `releases`
    runs: Runs
    run: Integers
    version: Integers
    changed: Integers
    crashed: Flags
    faults: dict[Fault, Integers] = field(default_factory=dict)  # the uses that had each
    fault_classes: dict[Fault, str] = field(default_factory=dict)
    summaries: dict[Fault, str] = field(default_factory=dict)  # of each error, the fingerprint without its detail
    faults_from: Component | None = None  # the component that had the faults, if it is another

    @property
    def releases(self) -> range:
        """The places in `versions` of the component's own releases."""
        return range(0 if is_version(self.versions[0]) else 1, len(self.versions))

    @cached_property
    def first_run_times(self) -> Integers:
        """When each version first ran."""
        times, is_known = np.full(len(self.versions), self.runs.time.max()), self.version >= 0
        np.minimum.at(times, self.version[is_known], self.runs.time[self.run[is_known]])
        return times

    def uses_in(self, runs: Integers, version: Integers | None = None) -> Integers:
        """The use of the component in each of these runs, or -1. Of several, it takes the oldest from `version` on."""
        found = np.searchsorted(self.run, runs)
        if version is not None:
            while (is_older := self._fits(found, runs) & (self.version.take(found, mode="clip") < version)).any():
                found += is_older
        return np.where(self._fits(found, runs), found, -1)

    def versions_in(self, runs: Integers) -> Integers:
        """The component's version in each of these runs, or -1."""
        uses = self.uses_in(runs)
        return np.where(uses >= 0, self.version[uses], -1)

    def with_versions_of(self, other: "History") -> "History":
        """These uses and their faults, filed under the version that another component had in the same runs."""
        version = other.versions_in(self.run)
        return replace(
            self, component=other.component, versions=other.versions, version=version, faults_from=self.component
        )

    def add_fault(self, fault: Fault, fault_class: str, summary: str | None, uses: Integers) -> None:
        if len(uses := uses[uses >= 0]):
            self.faults[fault] = distinct(np.append(self.faults.get(fault, uses[:0]), uses))
            self.fault_classes.setdefault(fault, fault_class)
            if summary:
                self.summaries[fault] = summary

    def _fits(self, uses: Integers, runs: Integers) -> Flags:
        fits: Flags = (uses < len(self.run)) & (self.run.take(uses, mode="clip") == runs)
        return fits
