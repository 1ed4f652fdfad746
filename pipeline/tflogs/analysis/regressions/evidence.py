"""Counts the runs and crashes of each provider version, with and without the repeats of a crashed run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow as pa

from tflogs.analysis.relations import with_namespace
from tflogs.analysis.versions import is_version, sort_key
from tflogs.store.query import Period, Queries

# Without a stack, only time tells a retry from another team's run, and one bad afternoon from a lasting fault.
_RETRY_GAP = "interval 1 hour"
_BURST = "interval 6 hours"

# A release has a variant for each way in which logs show its address.
_VARIANTS = f"""
create or replace temp table variants as
with totals as materialized (
    select provider, provider_source, provider_version,
        count(*) filter (counted and {{period}}) as runs, sum(crashed) filter (counted and {{period}}) as crashes,
        min(seen_at) filter (crashed = 1 and counted and {{period}}) as first_crash,
        max(seen_at) filter (crashed = 1 and counted and {{period}}) as last_crash
    from provider_runs group by all
)
select *, hash(provider, provider_source, provider_version) as variant,
    hash(provider, provider_namespace, provider_version) as release
from {with_namespace("totals", "totals")} where runs > 0
"""

# Only the runs of a release in a place where it crashed can be repeats, so only those are put in order. Whether a run
# is a repeat depends on the run before it, never on its own outcome, so leaving repeats out biases no rate. The command
# is part of the key since a retried pipeline may plan well each time before its apply crashes.
_TRIALS = f"""
create or replace temp table trials as
with uses as materialized (
    select release, hash(repository, stack) as place, hash(command) as command, stack is not null as has_stack,
        seen_at, run, crashed, case when crashed then [run_id, repository, stack] end as names
    from (
        select hash(provider, provider_source, provider_version) as variant, hash(run_id) as run, crashed = 1 as crashed
        from provider_runs where counted and {{period}}
    )
    join (select variant, release from variants qualify sum(crashes) over (partition by release) > 0) using (variant)
    join (select *, hash(run_id) as run from runs where {{period}}) using (run)
)
select *,
    coalesce(lag(crashed) over turn and (has_stack or seen_at - lag(seen_at) over turn < {_RETRY_GAP}), false) as repeat
from uses where hash(release, place) in (select hash(release, place) from uses where crashed)
window turn as (partition by hash(release, place, command) order by seen_at, run)
"""

_CRASHED = """
create or replace temp table crashed_trials as
select * exclude (names), names[1] as run_id, names[2] as repository, names[3] as stack
from trials join (select distinct release, provider, provider_namespace, provider_version from variants) using (release)
where crashed
"""

# The part of a version's trials that one pipeline could account for: a place, or a burst within a place that is
# too large to be one pipeline.
_RELEASES = f"""
with places as (
    select release, place, any_value(has_stack) as has_stack, count(*) filter (repeat) as repeats,
        count(*) filter (not repeat) as trials, count(*) filter (crashed and not repeat) as failures
    from trials group by all
),
bursts as (
    select release, place, max(failures) as burst from (
        select release, place,
            count(*) over (partition by release, place order by seen_at range {_BURST} preceding) as failures
        from crashed_trials where not repeat
    ) group by all
),
releases as (
    select release, provider, provider_namespace, provider_version, sum(runs) as runs, sum(crashes) as crashes,
        min(first_crash) as first_crash, max(last_crash) as last_crash
    from variants group by all
),
parts as (
    select *, runs - coalesce(sum(repeats) over (partition by release), 0) as all_trials
    from releases left join places using (release) left join bursts using (release, place)
)
select release, provider, provider_namespace, provider_version, runs::bigint, crashes::bigint, all_trials::bigint,
    coalesce(sum(failures), 0)::bigint,
    max(
        case when has_stack or 2 * trials <= all_trials then [failures, trials]
        else [coalesce(burst, 0), coalesce(burst, 0)] end
    ),
    first_crash, last_crash
from parts group by all
"""

_SIGNATURES = """
select release, signature, count(distinct run) filter (not repeat) as failures
from crashed_trials t join crashes c
    on c.run_id = t.run_id and c.provider = t.provider and c.provider_version = t.provider_version
group by all
"""

_REPOSITORIES = """
select release, repository from crashed_trials where repository is not null
group by all order by count(*) desc, repository
"""

# A streak begins with each crash that is no repeat.
_STREAKS = """
with streaks as (
    select provider, provider_namespace, provider_version, repository, stack, count(*) as crashed_runs,
        min(seen_at) as first_seen, max(seen_at) as last_seen, arg_max(run_id, seen_at) as last_run_id
    from (
        select *,
            count(*) filter (not repeat) over (partition by release, place, command order by seen_at, run) as streak
        from crashed_trials
    )
    group by provider, provider_namespace, provider_version, repository, stack, command, streak
    having count(*) >= 5
)
select s.*, r.job_url from runs r join streaks s on r.run_id = s.last_run_id and r.seen_at = s.last_seen
order by crashed_runs desc, last_seen desc, last_run_id
"""


class Tally(NamedTuple):
    crashed: int
    runs: int

    @property
    def rate(self) -> float:
        return self.crashed / self.runs if self.runs else 0.0

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(self.crashed - other.crashed, self.runs - other.runs)


@dataclass
class Release:
    provider: str
    namespace: str | None
    version: str
    total: Tally  # as `rates` has it
    trials: Tally  # without repeats
    worst: Tally  # the part of `trials` that one pipeline could account for
    first_crash_at: datetime | None
    last_crash_at: datetime | None
    signatures: dict[str, int] = field(default_factory=dict)  # with their crashes among the trials, which may be 0
    repositories: list[str] = field(default_factory=list)  # those with a crash, the worst hit first


class Evidence:
    """`providers` has each provider's releases, the oldest first."""

    def __init__(self, database: Queries, period: Period) -> None:
        self._database = database
        for step in (_VARIANTS, _TRIALS, _CRASHED):
            database.read(step.format(period=period.condition("seen_at")))
        releases = {
            key: Release(name, namespace, version, Tally(crashed, runs), Tally(failures, trials), Tally(*worst), *times)
            for key, name, namespace, version, runs, crashed, trials, failures, worst, *times in self._rows(_RELEASES)
        }
        for key, signature, failures in self._rows(_SIGNATURES):
            releases[key].signatures[signature] = failures
        for key, repository in self._rows(_REPOSITORIES):
            releases[key].repositories.append(repository)
        providers = defaultdict(list)
        for release in sorted(releases.values(), key=lambda one: (sort_key(one.version), one.version or "")):
            if release.provider and is_version(release.version):
                providers[release.provider, release.namespace or ""].append(release)
        self.providers = [providers[key] for key in sorted(providers)]

    def stuck_pipelines(self) -> pa.Table:
        """Five or more crashes in a row. Call this before other evidence is gathered from the same database."""
        return self._database.read(_STREAKS)

    def _rows(self, query: str) -> Iterator[tuple[Any, ...]]:
        return zip(*(column.to_pylist() for column in self._database.read(query).columns), strict=True)


def pooled(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(Tally(0, 0), *tallies, strict=True)))
