"""The list of errors, and the page of one error. Errors are grouped by their fingerprint."""

from dataclasses import replace

from tflogs.analysis.explain.issue import bug_reports
from tflogs.analysis.relations import IS_CORES_ERROR, SETTLED, with_namespace
from tflogs.tables import Row
from tflogs.web import figures
from tflogs.web.exchange import Reply
from tflogs.web.figures import StoreView
from tflogs.web.filters import NO_FILTERS, Filters
from tflogs.web.pages.occurrences import occurrences
from tflogs.web.pages.run import run_story
from tflogs.web.pages.runs import Fault, RunQuery, find_runs
from tflogs.web.visit import PageNotFoundError, Visit

_MAX_LISTED = 200
_RECENT_RUNS = 10

_GROUPS = f"""
select fingerprint, count(distinct run_id) as runs, min(seen_at) as first_seen, max(seen_at) as last_seen,
    arg_max(error_class, (seen_at, run_id)) as error_class, arg_max(summary, (seen_at, run_id)) as summary,
    arg_max(run_id, (seen_at, run_id)) as last_run_id, count(*) over () as total
from errors where {{chosen}} and {SETTLED}
group by fingerprint order by runs desc, last_seen desc, fingerprint limit {_MAX_LISTED}
"""
_IS_LISTED = "error_class != 'crash' and fingerprint is not null"
# An error has no namespace. One from a run that does not show it either is listed for each namesake.
_OF_PROVIDER = f"""provider = $name and run_id not in (
    select run_id from {with_namespace("(from provider_runs where provider = $name)")}
    group by run_id having not bool_or(coalesce(provider_namespace = $namespace, provider_namespace is null))
)"""
_EXAMPLE = f"from errors where run_id = $run and fingerprint = $fingerprint and {_IS_LISTED} order by log_line limit 1"


def error_groups(view: StoreView, filters: Filters) -> list[Row]:
    """The commonest errors, each with the `total` of all. One that only reports a crash is listed as that crash."""
    return _groups(view, filters)


def errors_of_provider(view: StoreView, filters: Filters, name: str, namespace: str | None) -> list[Row]:
    """Is `error_groups` for one provider, without the errors of its namesakes."""
    return _groups(view, filters, _OF_PROVIDER, name=name, namespace=namespace)


def error_list(visit: Visit) -> Reply:
    return visit.page("errors.html", errors=visit.fetch(error_groups, visit.filters))


def error_page(visit: Visit) -> Reply:
    fingerprint = visit.request.name
    chosen = visit.fetch(_group, visit.filters, fingerprint)
    group = chosen or visit.fetch(_group, NO_FILTERS, fingerprint)
    if not group:
        raise PageNotFoundError(
            "No such error",
            f"No stored run has an error with the fingerprint {fingerprint}.",
            "An error is listed once its run has ended. Its runs may also have been erased, or `tflogs reprocess` may "
            "have given it another fingerprint.",
        )
    fault, error = Fault(fingerprint=fingerprint), group["example"]
    story = replace(visit.fetch(run_story, group["last_run_id"]), crashes=[], errors=[error])
    advice = visit.fetch(figures.advice, figures.up_to(visit.filters))
    return visit.page(
        "error.html",
        group=group,
        chosen=chosen,
        error=error,
        story=story,
        advisories=[row for row in advice.advisories if fingerprint in row["fingerprints"]],
        incidents=[row for row in advice.incidents if row["fingerprint"] == fingerprint],
        occurrences=occurrences(visit, fault),
        runs=visit.fetch(find_runs, visit.filters, RunQuery(_RECENT_RUNS, fault=fault)),
        all_runs=visit.links.to("/runs", error=fingerprint),
        report=bug_reports([story]) if story.provider_faults else None,
    )


def _group(view: StoreView, filters: Filters, fingerprint: str) -> Row | None:
    """The error's counts, with its row in the latest run as `example`."""
    groups = _groups(view, filters, "fingerprint = $fingerprint", fingerprint=fingerprint)
    if not groups:
        return None
    [example] = view.rows(_EXAMPLE, run=groups[0]["last_run_id"], fingerprint=fingerprint)
    return groups[0] | {"example": example}


def _groups(view: StoreView, filters: Filters, condition: str = "true", **parameters: str | None) -> list[Row]:
    chosen = f"{filters.fault_condition(IS_CORES_ERROR)} and {_IS_LISTED} and {condition}"
    return view.rows(_GROUPS.format(chosen=chosen), **parameters, **filters.scope.parameters)
