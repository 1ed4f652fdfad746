"""Lists of runs, the latest first, and the page that searches them."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from tflogs.analysis.crashes import CRASHES_WITH_NAMESPACE
from tflogs.analysis.relations import IS_CORES_CRASH, IS_CORES_ERROR, with_namespace
from tflogs.errors import UsageError
from tflogs.tables import Row
from tflogs.text.keys import split_namespace
from tflogs.web.exchange import Reply
from tflogs.web.figures import StoreView
from tflogs.web.filters import Filters
from tflogs.web.visit import Visit

OUTCOMES = ("crashed", "failed", "interrupted", "incomplete", "ok", "open")
_PAGE_SIZE = 50
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_STATE = "case when uncounted_reason = 'open' then 'open' else outcome end"
_SEARCHED = 'run_id, repository, stack, "commit", branch, pipeline, job, runner, command, source'
_RUNS = f"""
select run_id, seen_at, repository, stack, tool, tool_version, command, job_url, {_STATE} as state,
    case when uncounted_reason is distinct from 'no_run_start' then epoch(ended_at - started_at) end as seconds
from runs where {{chosen}} order by seen_at desc, run_id desc limit {{limit}}
"""
_RELEASES = """
select run_id, list(distinct concat_ws(' ', provider, provider_version)) as releases from provider_runs
where run_id in (select unnest($runs)) and seen_at between $earliest and $latest group by all
"""
# `errors` has no address, so an error takes that of its provider in the same run.
_ERRORS = with_namespace(
    """(
    select e.*, (
        select min(provider_source) from provider_runs u where (u.run_id, u.provider) = (e.run_id, e.provider)
    ) as provider_source
    from errors e where fingerprint = $fingerprint and error_class != 'crash'
)""",
    "(select provider, provider_source from provider_runs union all select distinct provider, null from errors)",
)


class Fault(NamedTuple):
    """One crash or one error. Only a crash has a namespace."""

    signature: str | None = None
    namespace: str | None = None
    fingerprint: str | None = None

    @property
    def rows(self) -> str:
        """SQL for its rows, with `provider_namespace` and `is_core` added."""
        if self.fingerprint:
            return f"select *, {IS_CORES_ERROR} as is_core from {_ERRORS}"
        return f"""select *, {IS_CORES_CRASH} as is_core from {CRASHES_WITH_NAMESPACE}
            where signature = $signature
                and lower(provider_namespace) is not distinct from lower($namespace::varchar)"""

    @property
    def parameters(self) -> dict[str, str | None]:
        if self.fingerprint:
            return {"fingerprint": self.fingerprint}
        return {"signature": self.signature, "namespace": self.namespace}


class Cursor(NamedTuple):
    """A place in a list that is ordered by time and then by an id."""

    time: datetime
    id: str

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(r"(-?[0-9]{1,17})_(.*)", text)
        try:
            return cls(_EPOCH + timedelta(microseconds=int(parts[1] if parts else "")), parts[2] if parts else "")
        except (ValueError, OverflowError):
            raise UsageError("`before` is no place in the list") from None

    def __str__(self) -> str:
        return f"{(self.time - _EPOCH) // timedelta(microseconds=1)}_{self.id}"


class RunQuery(NamedTuple):
    """What narrows a list of runs, beyond the filters."""

    limit: int
    text: str = ""
    outcome: str = ""
    stack: str = ""
    version: str = ""  # of the filters' provider, or else of the core
    fault: Fault | None = None
    before: Cursor | None = None


class RunList(NamedTuple):
    rows: list[Row]
    next: Cursor | None  # None at the end of the list


def run_list(visit: Visit) -> Reply:
    fault = None
    if visit.text("crash"):
        fault = Fault(*split_namespace(visit.text("crash")))
    elif visit.text("error"):
        fault = Fault(fingerprint=visit.text("error"))
    query = RunQuery(
        _PAGE_SIZE,
        text=visit.text("q"),
        outcome=visit.choice("outcome", OUTCOMES),
        stack=visit.text("stack"),
        version=visit.text("version"),
        fault=fault,
        before=Cursor.parse(visit.text("before")) if visit.text("before") else None,
    )
    return visit.page("runs.html", runs=visit.fetch(find_runs, visit.filters, query), outcomes=OUTCOMES)


def find_runs(view: StoreView, filters: Filters, query: RunQuery) -> RunList:
    conditions, parameters = _conditions(filters, query)
    rows = view.rows(_RUNS.format(chosen=" and ".join(conditions), limit=query.limit + 1), **parameters)
    shown = rows[: query.limit]
    if not shown:
        return RunList([], None)
    period = {"earliest": shown[-1]["seen_at"], "latest": shown[0]["seen_at"]}
    found = view.rows(_RELEASES, runs=[row["run_id"] for row in shown], **period)
    releases = {row["run_id"]: sorted(row["releases"]) for row in found}
    following = Cursor(shown[-1]["seen_at"], shown[-1]["run_id"]) if len(rows) > len(shown) else None
    return RunList([row | {"releases": releases.get(row["run_id"], [])} for row in shown], following)


def _conditions(filters: Filters, query: RunQuery) -> tuple[list[str], dict[str, object]]:
    uses_version = (
        """(list_contains($providers, tool) and tool_version = $version or run_id in (
            select run_id from provider_runs where list_contains($providers, provider) and provider_version = $version
        ))"""
        if filters.provider
        else "tool_version = $version"
    )
    optional = {
        "text": f"contains(lower(concat_ws(' ', {_SEARCHED})), lower($text))",
        "outcome": f"{_STATE} = $outcome",
        "stack": "stack = $stack",
        "version": uses_version,
    }
    given = {name: value for name in optional if (value := getattr(query, name))}
    conditions = [filters.run_condition, *(optional[name] for name in given)]
    parameters: dict[str, object] = {**filters.scope.parameters, **given}
    if query.fault:
        conditions.append(f"run_id in (select run_id from ({query.fault.rows}))")
        parameters |= query.fault.parameters
    if query.before:
        conditions.append("seen_at <= $time and (seen_at < $time or run_id < $id)")
        parameters |= query.before._asdict()
    return conditions, parameters
