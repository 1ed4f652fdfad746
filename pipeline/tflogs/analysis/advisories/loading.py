"""Loads the counted runs of each provider and each core tool into arrays, with the faults that they had."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tflogs.analysis.advisories.fingerprints import faults_of, outdated_signatures
from tflogs.analysis.advisories.history import (
    CHANGED,
    MAYBE_CHANGED,
    UNCHANGED,
    Component,
    History,
    RunIds,
    Runs,
    Stack,
)
from tflogs.analysis.advisories.moves import with_moves
from tflogs.analysis.arrays import Flags, Integers, distinct, integer_lists, integers, is_first, stable_order
from tflogs.analysis.relations import with_namespace
from tflogs.enrich.run_errors import OMITTED
from tflogs.store.query import Period, Queries
from tflogs.text.versions import is_version, sort_key_with_build

# Keys are hashes, since names would take most of the time. numpy joins and sorts them sooner than DuckDB does.
_RUNS = """
select hash(run_id) as run, hash(repository, stack) as stack, epoch_us(seen_at) as time, hash(command) as command,
    coalesce(command in ('apply', 'destroy'), false)::tinyint as applies, hash(tool, tool_version) as core,
    coalesce(command = 'test', false)::tinyint as is_test,
    coalesce(destroys_stack, command = 'destroy', false)::tinyint as destroys,
    coalesce(command = 'plan', false)::tinyint as plans,
    coalesce(command = 'apply' and list_contains(phases, 'destroy'), false)::tinyint as applies_destroy_plan,
    case when outcome = 'ok' then greatest(epoch_us(ended_at) - epoch_us(started_at), 0) else -1 end as duration
from runs where uncounted_reason is null and {period}
"""
_NAMES = """
select hash(repository, stack) as stack_key, repository, stack, hash(tool, tool_version) as core, tool, tool_version
from (select distinct repository, stack, tool, tool_version from runs where uncounted_reason is null and {period})
"""
_USES = f"""
select hash(run_id) as run, hash(provider, provider_source, provider_version) as variant,
    (crashed = 1)::tinyint as crashed,
    case when changed then {CHANGED} when changed is null then {MAYBE_CHANGED} else {UNCHANGED} end::tinyint as changed
from provider_runs where counted and {{period}}
"""
# A release has a variant for each way in which logs show its address.
_VARIANTS = f"""
with seen as materialized (select distinct provider, provider_source, provider_version from provider_runs)
select *, hash(provider, provider_source, provider_version) as variant, hash(provider_version) as version_key
from {with_namespace("seen", "seen")}
"""
# An error of class `crash` is judged as the crash that it reports. A lock or a cancellation is the work of people.
# A provisioner runs a script of the configuration, whichever provider its resource has.
_FAULTS = f"""
select symptom, key, class, provider, list(hash(run_id)) as runs, list(hash(provider_version)) as versions,
    min(summary) as summary, first(resource order by summary, resource) as resource,
    bool_or(detail is not null) as has_detail,
    bool_or(symptom = 'error' and coalesce(ends_with(detail, '{OMITTED}'), true)) as lacks_detail
from (
    select run_id, 'crash' as symptom, signature as key, 'crash' as class, provider, provider_version,
        null as summary, null as detail, null as resource
    from crashes where provider is not null or component = 'core'
    union all
    select run_id, 'error', fingerprint, if(summary like '% provisioner error', 'configuration', error_class),
        provider, provider_version, summary, detail, resource
    from errors where error_class not in ('crash', 'state_lock', 'cancelled') and fingerprint is not null
)
group by all order by symptom, key, class
"""


class _Coded(NamedTuple):
    """A column of hashes, of which few are distinct."""

    codes: Integers  # each row's place in `keys`
    keys: list[int]  # in order


class _Uses(NamedTuple):
    """Uses of several components, in any order."""

    release: _Coded
    run: Integers
    changed: Integers
    crashed: Flags


def load_histories(database: Queries, period: Period) -> list[History]:
    """The history of each provider, then of each core tool. A version that is no number, like `dev`, is left out."""
    queries = (_RUNS, _USES, _VARIANTS, _FAULTS, _NAMES)
    with ThreadPoolExecutor(1) as reader:  # DuckDB reads the next table while numpy works on this one
        tables = reader.map(database.read, [query.format(period=period.condition("seen_at")) for query in queries])
        runs, stack_keys, core = _runs(next(tables))
        uses, variants = _uses_of_providers(next(tables), runs), next(tables).to_pylist()
        releases = {
            row["variant"]: (Component("provider", row["provider"], row["provider_namespace"]), row["provider_version"])
            for row in variants
        }
        providers = list(_histories(runs, uses, releases))
        faults, names = tables

    rows = names.to_pylist()
    stacks = {row["stack_key"]: Stack(row["repository"], row["stack"]) for row in rows}
    runs.stacks = [stacks[key] for key in stack_keys]
    runs.has_stack_label = np.array([stack.name is not None for stack in runs.stacks], bool)
    for number, history in enumerate(providers):
        runs.provider_set[history.run] += hash((number, 1)) >> 24

    releases = {row["core"]: (Component("core", row["tool"]), row["tool_version"]) for row in rows}
    cores = list(_histories(runs, _uses_of_cores(core, uses), releases))
    for number, history in enumerate(cores):
        runs.tool[history.run] = number
    histories = [*providers, *with_moves(cores)]
    version_keys = {row["provider_version"]: row["version_key"] for row in variants}
    _add_faults(database, faults, runs, version_keys, histories)
    return histories


def _column(table: pa.Table, name: str) -> Integers:
    return integers(table[name].chunks)


def _coded(table: pa.Table, name: str, rows: Integers | Flags | slice = slice(None)) -> _Coded:
    chunks = table[name].dictionary_encode().chunks
    keys, indices = integers(chunk.dictionary for chunk in chunks[-1:]), integers(chunk.indices for chunk in chunks)
    return _Coded(np.argsort(np.argsort(keys))[indices[rows]], np.sort(keys).tolist())


def _runs(table: pa.Table) -> tuple[Runs, list[int], _Coded]:
    """Returns the runs without their stacks' names, the keys of those, and each run's core."""
    hashes, time, stack = _column(table, "run"), _column(table, "time"), _coded(table, "stack")
    order = _in_order(stack.codes, time, hashes)
    duration = _column(table, "duration")[order]
    runs = Runs(
        ids=RunIds(hashes[order]),
        stack=stack.codes[order],
        time=time[order],
        command=_coded(table, "command", order).codes,
        applies=_column(table, "applies")[order] > 0,
        destroys=_column(table, "destroys")[order] > 0,
        plans=_column(table, "plans")[order] > 0,
        applies_destroy_plan=_column(table, "applies_destroy_plan")[order] > 0,
        is_test=_column(table, "is_test")[order] > 0,
        is_ok=duration >= 0,
        seconds=duration.clip(min=0) / 1e6,
        provider_set=np.zeros(len(table), np.int64),
        tool=np.full(len(table), -1),
        is_side_job=np.zeros(len(table), bool),
    )
    return runs, stack.keys, _coded(table, "core", order)


def _in_order(stack: Integers, time: Integers, hashes: Integers) -> Integers:
    """Orders runs by stack and time. Their ids break ties, so that the order of the files plays no part."""
    order = stable_order(time - time.min(initial=0))
    order = order[stable_order(stack[order])]
    ties = np.flatnonzero(~is_first(time[order]))
    tied = order[places := distinct(np.append(ties - 1, ties))]
    order[places] = tied[np.lexsort((hashes[tied], time[tied], stack[tied]))]
    return order


def _uses_of_providers(table: pa.Table, runs: Runs) -> _Uses:
    run = runs.ids.find(_column(table, "run"))
    kept = slice(None) if (is_counted := run >= 0).all() else is_counted
    run, changed = run[kept], _column(table, "changed")[kept]
    changed[(changed == MAYBE_CHANGED) & ~(runs.applies | runs.is_test)[run]] = UNCHANGED
    return _Uses(_coded(table, "variant", kept), run, changed, _column(table, "crashed")[kept] > 0)


def _uses_of_cores(core: _Coded, of_providers: _Uses) -> _Uses:
    """A run changed resources if any of its providers did."""
    count = len(core.codes)
    changed = np.full(count, UNCHANGED, of_providers.changed.dtype)
    for kind in (MAYBE_CHANGED, CHANGED):
        changed[of_providers.run[of_providers.changed == kind]] = kind
    return _Uses(core, np.arange(count), changed, np.zeros(count, bool))


def _histories(runs: Runs, uses: _Uses, releases: dict[int, tuple[Component, str]]) -> Iterator[History]:
    """Splits uses by their component. `releases` says what each key of `uses.release` stands for."""
    release, keys = uses.release
    counts, known = np.bincount(release, minlength=len(keys)), defaultdict(set)
    for component, version in (releases[keys[index]] for index in np.flatnonzero(counts)):
        if component.name and is_version(version):
            known[component].add(version)
    components = sorted(known, key=lambda one: (one.name, one.namespace or ""))
    versions = {one: sorted(known[one], key=sort_key_with_build) for one in components}
    numbers = {
        (component, version): (number, index)
        for number, component in enumerate(components)
        for index, version in enumerate(versions[component])
    }
    if not numbers:
        return
    component_of, version_of = np.array([numbers.get(releases[key], (len(components), 0)) for key in keys]).T
    # By component, then by run, then by version.
    width = version_of.max() + 1
    order = stable_order((component_of * len(runs.time) * width + version_of)[release] + uses.run * width)
    ends = np.bincount(component_of, counts).astype(np.int64).cumsum()
    for component, own in zip(components, np.split(order, ends), strict=False):
        columns = uses.run[own], version_of[release[own]], uses.changed[own], uses.crashed[own]
        yield History(component, versions[component], runs, *columns)


def _add_faults(
    database: Queries, faults: pa.Table, runs: Runs, version_keys: dict[str, int], histories: list[History]
) -> None:
    """A fault that names no provider is the core's."""
    by_name = defaultdict(list)
    for history in histories:
        by_name[history.component.name if history.component.kind == "provider" else None].append(history)
    rows, hashes = faults.drop_columns(["runs", "versions"]).to_pylist(), integer_lists(faults["runs"])
    if not rows:
        return
    runs_of_rows = np.split(runs.ids.find(np.concatenate(hashes)), np.cumsum(list(map(len, hashes)))[:-1])
    columns = (
        rows,
        faults_of(rows, outdated_signatures(database, rows)),
        runs_of_rows,
        integer_lists(faults["versions"]),
    )
    for row, (fault, summary), hit, hashed_versions in zip(*columns, strict=True):
        is_crash = fault.symptom == "crash"
        for history in by_name[row["provider"]]:
            if row["provider"] is None:
                uses = history.uses_in(hit)
                history.crashed[uses[uses >= 0]] |= is_crash
            else:
                keys = np.array([version_keys[one] for one in history.versions], np.uint64)
                failures, versions = np.nonzero(hashed_versions[:, None] == keys)
                uses = history.uses_in(hit[failures], versions)
                # A namesake of the provider that died may have run beside it.
                uses = uses[(history.version[uses] == versions) & (history.crashed[uses] | (not is_crash))]
            history.add_fault(fault, row["class"], summary, uses)
