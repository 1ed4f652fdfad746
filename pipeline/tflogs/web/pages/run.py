"""The page of one run: what `tflogs explain` says of it, and its timeline."""

import re
from dataclasses import replace

from tflogs.analysis.events import NoSuchRunError, around_run, around_source
from tflogs.analysis.explain.fleet import Fleet
from tflogs.analysis.explain.history import since_last_good_run
from tflogs.analysis.explain.story import Story, story
from tflogs.analysis.explain.timeline import timeline
from tflogs.analysis.relations import namespace_of
from tflogs.analysis.triage import Triage
from tflogs.enrich.result import UNCOUNTED_REASONS
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.tables import Row
from tflogs.web import figures
from tflogs.web.exchange import Reply
from tflogs.web.figures import StoreView
from tflogs.web.filters import NO_FILTERS
from tflogs.web.visit import PageNotFoundError, Visit

_RUN_ID = re.compile(r"\b([0-9a-f]{16,}-\d+)\b")
_MAIN_RUN = """
select run_id from runs where source_id = $source order by outcome != 'crashed', first_line desc limit 1
"""


def run_page(visit: Visit) -> Reply:
    told = visit.fetch(_story_with_history, visit.request.name, by_minute=True)
    advice = visit.fetch(figures.advice, NO_FILTERS)
    groups = visit.fetch(figures.crash_groups, NO_FILTERS) if told.crashes else []
    if told.crashes:
        fleet = Fleet(groups, advice.signature_histories, visit.fetch(_triage))
        told = replace(told, fleet=fleet.remarks(told.crashes))
    releases = _releases(visit, told)
    used = set(map(figures.release_of, releases))
    return visit.page(
        "run.html",
        story=told,
        run=told.run,
        is_open=told.run["uncounted_reason"] == "open",
        crashes=[crash | {"key": _crash_key(crash, groups)} for crash in told.crashes],
        releases=releases,
        advisories=[row for row in advice.advisories if figures.release_of(row) in used],
        timeline=timeline(told),
        uncounted=UNCOUNTED_REASONS.get(told.run["uncounted_reason"], "").replace("`", ""),
        split_at_run_ids=_RUN_ID.split,
    )


def source_redirect(visit: Visit) -> Reply:
    """Leads from a log to its run that crashed, or else to its last run."""
    database, source = around_source(visit.store, visit.request.name)
    runs = database.read(_MAIN_RUN, {"source": visit.request.name}).to_pylist()
    if not runs:
        raise _not_stored(source, None)
    return Reply.redirect(visit.links.run(runs[0]["run_id"]))


def run_database(store: DeltaStore, run_id: str) -> Database:
    """The part of the store that holds a run. If there is no such run, the error says why."""
    try:
        return around_run(store, run_id)
    except NoSuchRunError as missing:
        raise _not_stored(missing.source, run_id) from None


def run_story(view: StoreView, run_id: str) -> Story:
    return story(run_database(view.store, run_id), run_id)


def _story_with_history(view: StoreView, run_id: str) -> Story:
    told = run_story(view, run_id)
    if told.run["outcome"] != "ok":
        told.since_last_good_run = since_last_good_run(view.store, told.run)
    return told


def _triage(view: StoreView) -> Triage:
    return view.triage


def _not_stored(source: Row | None, run_id: str | None) -> PageNotFoundError:
    state, erased_runs = (source["state"], source["erased_runs"]) if source else (None, [])
    if state == "erased" or run_id in (erased_runs or []):
        return PageNotFoundError(
            "This run was erased",
            "Someone removed it with `tflogs prune`, and it will not be stored again. Its CI job may still have a log.",
        )
    if state == "duplicate":
        return PageNotFoundError(
            "This log is stored under another id",
            "The same text arrived twice, and is kept once. Search the runs for the job's commit or pipeline.",
        )
    return PageNotFoundError(
        "No such run",
        "If its job has just ended, the log may still be on its way: load this page again in a few seconds. A runner "
        "that could not reach the server sends the log with a later job.",
        "Otherwise check the id, and that these pages show the store that the runner sends to.",
    )


def _releases(visit: Visit, told: Story) -> list[Row]:
    """The core's release, and then that of each provider that the run started."""
    run = told.run
    core = {"component": "core", "provider": run["tool"], "provider_namespace": None}
    releases = [core | {"provider_version": run["tool_version"]}] if run["tool"] else []
    for plugin in told.plugins:
        known = [
            row["provider_namespace"] for row in visit.inventory.providers if row["provider"] == plugin["provider"]
        ]
        release = {
            "component": "provider",
            "provider": plugin["provider"],
            # An old log shows no namespace, and its provider is the only one of that name.
            "provider_namespace": known[0] if len(known) == 1 else namespace_of(plugin["provider_source"]),
            "provider_version": plugin["provider_version"],
        }
        if known and release not in releases:
            releases.append(release)
    return releases


def _crash_key(crash: Row, groups: list[Row]) -> str | None:
    """None while the crash has no page, since its only run is still open."""
    keys = {row["provider_namespace"]: row["key"] for row in groups if row["signature"] == crash["signature"]}
    key: str | None = keys.get(namespace_of(crash["provider_source"]), crash["signature"] if keys else None)
    return key
