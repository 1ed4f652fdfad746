"""Counts the runs and crashes of each provider version, with and without the repeats of a crashed run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from tflogs.analysis.relations import USES
from tflogs.analysis.versions import is_version, sort_key
from tflogs.store.query import Period, Queries

# Without a stack, only time tells a retry from another team's run, and one bad afternoon from a lasting fault.
_RETRY_GAP = "interval 1 hour"
_BURST = "interval 6 hours"

# Whether a run is a repeat depends on the run before it, never on its own outcome, so leaving repeats out biases no
# rate. The command is part of the key since a retried pipeline may plan well each time before its apply crashes.
_TRIALS = f"""
create or replace temp table trials as
with uses as (
    select hash(p.provider, p.provider_namespace, p.provider_version) as release, hash(p.run_id) as run,
        any_value(hash(r.repository, r.stack)) as place, any_value(hash(r.command)) as command,
        any_value(r.stack is not null) as has_stack, min(p.seen_at) as seen_at, max(p.crashed) = 1 as crashed
    from {USES} p join runs r using (run_id)
    where p.counted and {{period}}
    group by all
)
select *,
    coalesce(lag(crashed) over turn and (has_stack or seen_at - lag(seen_at) over turn < {_RETRY_GAP}), false) as repeat
from uses window turn as (partition by hash(release, place, command) order by seen_at, run)
"""

_CRASHED = f"""
create or replace temp table crashed_trials as
select t.*, p.*, r.repository, r.stack, r.job_url
from (
    select distinct run_id, provider, provider_namespace, provider_version from {USES} where counted and crashed = 1
) p
join trials t on t.crashed and t.run = hash(p.run_id)
    and t.release = hash(p.provider, p.provider_namespace, p.provider_version)
join runs r using (run_id)
"""

# The part of a version's trials that one pipeline could account for: a place, or a burst within a place that is
# too large to be one pipeline.
_RELEASES = f"""
with places as (
    select release, place, any_value(has_stack) as has_stack, count(*) as runs, count(*) filter (crashed) as crashes,
        count(*) filter (not repeat) as trials, count(*) filter (crashed and not repeat) as failures,
        max(seen_at) as last_used
    from trials group by all
),
bursts as (
    select release, place, max(failures) as burst from (
        select release, place,
            count(*) over (partition by release, place order by seen_at range {_BURST} preceding) as failures
        from trials where crashed and not repeat
    ) group by all
),
parts as (
    select *, has_stack or 2 * trials <= sum(trials) over (partition by release) as is_small
    from places left join bursts using (release, place)
),
names as (
    select *, hash(provider, provider_namespace, provider_version) as release
    from (select distinct provider, provider_namespace, provider_version from {USES})
)
select release, provider, provider_namespace, provider_version,
    sum(runs)::bigint as runs, sum(crashes)::bigint as crashed_runs,
    sum(trials)::bigint as trials, sum(failures)::bigint as failures,
    max(case when is_small then [failures, trials] else [coalesce(burst, 0), coalesce(burst, 0)] end) as worst,
    epoch(max(last_used)) as last_used
from parts join names using (release)
group by all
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
select provider, provider_namespace, provider_version, repository, stack, count(*) as crashed_runs,
    min(seen_at) as first_seen, max(seen_at) as last_seen,
    arg_max(run_id, seen_at) as last_run_id, arg_max(job_url, seen_at) as job_url
from (
    select *, count(*) filter (not repeat) over (partition by release, place, command order by seen_at, run) as streak
    from crashed_trials
)
group by provider, provider_namespace, provider_version, repository, stack, command, streak
having count(*) >= 5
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
    last_used: float
    signatures: dict[str, int] = field(default_factory=dict)  # with their crashes among the trials, which may be 0
    repositories: list[str] = field(default_factory=list)  # those with a crash, the worst hit first


class Evidence:
    """`providers` has each provider's releases, the oldest first."""

    def __init__(self, database: Queries, period: Period) -> None:
        self._database = database
        database.read(_TRIALS.format(period=period.condition("p.seen_at")))
        database.read(_CRASHED)
        releases = {
            key: Release(name, namespace, version, Tally(crashed, runs), Tally(failures, trials), Tally(*worst), used)
            for key, name, namespace, version, runs, crashed, trials, failures, worst, used in self._rows(_RELEASES)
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
