"""Loads the counted runs of each provider and each core tool into arrays, with the faults that they had."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tflogs.analysis.relations import with_namespace
from tflogs.analysis.statistics import Flags, Floats, Integers
from tflogs.store.query import Period, Queries
from tflogs.tables import Row
from tflogs.text.versions import is_version, sort_key

# The values of `changed`. An apply whose log hides its changes is compared only with others of its kind.
UNCHANGED, MAYBE_CHANGED, CHANGED = range(3)

# Keys are hashes, since names would take most of the time. A run's `rowid` is its place in the arrays.
_RUNS = """
create or replace temp table judged_runs as
select hash(run_id) as run, hash(repository, stack) as stack, epoch_us(seen_at) as time, hash(command) as command,
    coalesce(command in ('apply', 'destroy'), false) as applies, hash(tool, tool_version) as core,
    case when outcome = 'ok' then coalesce(epoch_us(ended_at) - epoch_us(started_at), 0) else 0 end as duration
from runs where uncounted_reason is null and {period}
order by 2, 3, 1
"""
_NAMES = """
select hash(repository, stack) as stack_key, repository, stack, hash(tool, tool_version) as core, tool, tool_version
from (select distinct repository, stack, tool, tool_version from runs where uncounted_reason is null and {period})
"""
# A release has a variant for each way in which logs show its address.
_VARIANTS = f"""
with seen as materialized (select distinct provider, provider_source, provider_version from provider_runs)
select *, hash(provider, provider_source, provider_version) as variant from {with_namespace("seen", "seen")}
order by variant
"""
_USES = f"""
select r.rowid as run, hash(provider, provider_source, provider_version) as variant, (crashed = 1)::tinyint as crashed,
    case when changed then {CHANGED} when changed is null and applies then {MAYBE_CHANGED} else {UNCHANGED}
    end::tinyint as changed
from provider_runs p join judged_runs r on hash(p.run_id) = r.run where counted and {{period}}
"""
# An error of class `crash` is judged as the crash that it reports. A lock or a cancellation is the work of people.
_FAULTS = """
select symptom, key, provider, provider_version, min(class) as class, list(distinct r.rowid) as runs
from (
    select run_id, 'crash' as symptom, signature as key, 'crash' as class, provider, provider_version
    from crashes where provider is not null or component = 'core'
    union all
    select run_id, 'error', fingerprint, error_class, provider, provider_version
    from errors where error_class not in ('crash', 'state_lock', 'cancelled') and fingerprint is not null
) f join judged_runs r on hash(f.run_id) = r.run
group by all order by symptom, key, class
"""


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


class Stack(NamedTuple):
    """Where runs happen. Runs that lack a label share the stack in which it is None."""

    repository: str | None
    name: str | None

    def __str__(self) -> str:
        return " ".join(filter(None, self))


@dataclass
class Runs:
    """The counted runs of the fleet, in the order of stack and time."""

    stacks: list[Stack]
    has_stack_label: Flags  # of each stack
    hashed_stacks: Integers  # of each stack
    hashed_id: Integers
    stack: Integers
    time: Integers  # in microseconds
    command: Integers
    seconds: Floats  # 0 unless the run succeeded and its log has times
    provider_set: Integers  # equal for runs that started the same providers


@dataclass
class History:
    """The uses of one component: an entry for each run and version that it started, in the order of the runs."""

    component: Component
    versions: list[str]  # the oldest first
    runs: Runs
    run: Integers
    version: Integers
    changed: Integers
    crashed: Flags
    faults: dict[Fault, Integers] = field(default_factory=dict)  # the uses that had each
    fault_classes: dict[Fault, str] = field(default_factory=dict)

    def uses_in(self, runs: Integers, version: int | None = None) -> Integers:
        """The use of the component in each of these runs, or -1. Of a run's several versions, it takes the oldest."""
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
        return replace(self, component=other.component, versions=other.versions, version=other.versions_in(self.run))

    def add_fault(self, fault: Fault, fault_class: str, uses: Integers) -> None:
        if len(uses := uses[uses >= 0]):
            self.faults[fault] = np.union1d(self.faults.get(fault, uses), uses)
            self.fault_classes.setdefault(fault, fault_class)

    def _fits(self, uses: Integers, runs: Integers) -> Flags:
        fits: Flags = (uses < len(self.run)) & (self.run.take(uses, mode="clip") == runs)
        return fits


def load_histories(database: Queries, period: Period) -> list[History]:
    """The history of each provider, then of each core tool. A version that is no number, like `dev`, is left out."""

    def read(query: str) -> pa.Table:
        return database.read(query.format(period=period.condition("seen_at")))

    read(_RUNS)
    table, names = read("from judged_runs"), read(_NAMES).to_pylist()
    runs = _runs(table, names)
    variants, uses = read(_VARIANTS).to_pylist(), read(_USES)
    run, changed = _column(uses, "run"), _column(uses, "changed")

    releases = {
        row["variant"]: (Component("provider", row["provider"], row["provider_namespace"]), row["provider_version"])
        for row in variants
    }
    providers = list(_histories(runs, releases, _column(uses, "variant"), run, changed, _column(uses, "crashed") > 0))
    for number, history in enumerate(providers):
        runs.provider_set[history.run] += hash((number, 1)) >> 24

    # A run changed resources if any of its providers did.
    run_changed = np.zeros(len(table), changed.dtype)
    for kind in (MAYBE_CHANGED, CHANGED):
        run_changed[run[changed == kind]] = kind
    releases = {row["core"]: (Component("core", row["tool"]), row["tool_version"]) for row in names}
    never = np.zeros(len(table), bool)
    cores = list(_histories(runs, releases, _column(table, "core"), np.arange(len(table)), run_changed, never))

    _add_faults(read(_FAULTS), providers, cores)
    database.read("drop table judged_runs")
    return providers + cores


def _column(table: pa.Table, name: str) -> Integers:
    """A column of integers without nulls. Arrow's own conversion would load pandas."""
    column = table[name]
    parts = [np.from_dlpack(chunk) for chunk in column.chunks if len(chunk)]
    return np.concatenate(parts) if parts else np.zeros(0, np.int64)


def _runs(table: pa.Table, names: list[Row]) -> Runs:
    by_key = {row["stack_key"]: Stack(row["repository"], row["stack"]) for row in names}
    stack_keys = sorted(by_key)
    stacks = [by_key[key] for key in stack_keys]
    keys, commands = _column(table, "stack"), _column(table, "command")
    return Runs(
        stacks,
        has_stack_label=np.array([stack.name is not None for stack in stacks], bool),
        hashed_stacks=np.array(stack_keys, np.uint64),
        hashed_id=_column(table, "run"),
        stack=np.cumsum(np.append(False, keys[1:] != keys[:-1]))[: len(keys)],
        time=_column(table, "time"),
        command=np.searchsorted(np.unique(commands), commands),
        seconds=_column(table, "duration") / 1e6,
        provider_set=np.zeros(len(table), np.int64),
    )


def _histories(
    runs: Runs,
    releases: dict[int, tuple[Component, str]],
    release_key: Integers,
    run: Integers,
    changed: Integers,
    crashed: Flags,
) -> Iterator[History]:
    """Splits uses by their component. `releases` says what each value of `release_key` stands for."""
    keys = sorted(releases)
    release = np.searchsorted(np.array(keys, np.uint64), release_key)
    in_use = (releases[keys[index]] for index in np.flatnonzero(np.bincount(release)))
    known = defaultdict(set)
    for component, version in in_use:
        if component.name and is_version(version):
            known[component].add(version)
    components = sorted(known, key=lambda one: (one.name, one.namespace or ""))
    versions = {one: sorted(known[one], key=lambda version: (sort_key(version), version)) for one in components}
    numbers = {
        (component, version): (number, index)
        for number, component in enumerate(components)
        for index, version in enumerate(versions[component])
    }
    if not numbers:
        return
    component_of, version_of = np.array([numbers.get(releases[key], (len(components), 0)) for key in keys]).T
    component_number, version_number = component_of[release], version_of[release]
    order = np.argsort((component_number * len(runs.time) + run) * len(keys) + version_number)
    ends = np.cumsum(np.bincount(component_number))
    for component, uses in zip(components, np.split(order, ends), strict=False):
        yield History(
            component, versions[component], runs, run[uses], version_number[uses], changed[uses], crashed[uses]
        )


def _add_faults(faults: pa.Table, providers: list[History], cores: list[History]) -> None:
    """A fault that names no provider is the core's."""
    by_name = defaultdict(list)
    for history in providers:
        by_name[history.component.name].append(history)
    for row in faults.to_pylist():
        fault, runs = Fault(row["symptom"], row["key"]), np.array(row["runs"], np.int64)
        if row["provider"] is None:
            for core in cores:
                uses = core.uses_in(runs)
                core.add_fault(fault, row["class"], uses)
                core.crashed[uses[uses >= 0]] |= fault.symptom == "crash"
            continue
        for history in by_name[row["provider"]]:
            if row["provider_version"] in history.versions:
                version = history.versions.index(row["provider_version"])
                uses = history.uses_in(runs, version)
                # A namesake of the provider that died may have run beside it.
                fits = (history.version[uses] == version) & (history.crashed[uses] | (fault.symptom != "crash"))
                history.add_fault(fault, row["class"], uses[fits])
