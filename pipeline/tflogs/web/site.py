"""Renders any page from a store, and turns each failure into a page that says what happened."""

import logging
from collections.abc import Callable
from dataclasses import replace

from tflogs.errors import TflogsError, UsageError
from tflogs.store.commits import Snapshot
from tflogs.store.delta import DeltaStore
from tflogs.text import store_flag
from tflogs.web.cache import ResultCache
from tflogs.web.exchange import PageRequest, Reply, SiteSettings
from tflogs.web.filters import Filters
from tflogs.web.pages import components, crashes, errors, events, front, logs, reports, repositories, run, runs
from tflogs.web.rendering import render_notice
from tflogs.web.visit import PageNotFoundError, Visit

PAGES: dict[str, Callable[[Visit], Reply]] = {
    "front": front.front_page,
    "provider": components.provider_page,
    "core": components.core_page,
    "crashes": crashes.crash_list,
    "crash": crashes.crash_page,
    "errors": errors.error_list,
    "error": errors.error_page,
    "runs": runs.run_list,
    "run": run.run_page,
    "log": logs.log_page,
    "source": run.source_redirect,
    "events": events.event_search,
    "repositories": repositories.repository_list,
    "repository": repositories.repository_page,
    "reports": reports.report_list,
    "report": reports.report_page,
    "stored_report": reports.stored_report,
}
_MAX_PARAMETER_CHARS = 5000

log = logging.getLogger(__name__)


class Site:
    """Safe among threads. It only reads the store."""

    def __init__(self, settings: SiteSettings) -> None:
        self._settings = settings
        self._store = DeltaStore.existing(settings.store)
        self._cache = ResultCache()

    def render(self, request: PageRequest) -> Reply:
        try:
            if any(
                len(text) > _MAX_PARAMETER_CHARS or "\0" in text for text in (request.name, *request.query.values())
            ):
                raise UsageError(f"a value is over {_MAX_PARAMETER_CHARS:,} characters long, or holds a null character")
            batch = Snapshot(self._store).number
            return _answer(Visit(request, Filters.of(request.query), self._settings, self._store, self._cache, batch))
        except UsageError as error:
            return self._notice(400, "This address has a mistake", f"{error}.", "Go back and change it.")
        except (TflogsError, OSError) as error:
            log.error("cannot read the store for a page: %s", error)
            advice = f"Try again. If it lasts, `tflogs verify{store_flag(self._store.location)}` checks the store."
            return self._notice(503, "The store cannot be read", str(error), advice)
        except Exception:
            log.exception("cannot render the page %r", request.page)
            advice = "This is a bug in tflogs. The server's log has the details; please report them."
            return self._notice(500, "This page cannot be shown", advice)

    def close(self) -> None:
        self._cache.close()

    def _notice(self, status: int, title: str, *lines: str) -> Reply:
        return Reply(render_notice("notice.html", self._settings.base, title=title, lines=lines), status)


def _answer(visit: Visit) -> Reply:
    try:
        if not visit.request.name and not visit.inventory.newest:
            return visit.page("empty.html")
        return PAGES[visit.request.page](visit)
    except PageNotFoundError as missing:
        if visit.is_stale:  # an alert can name what the cache has not seen yet
            return _answer(replace(visit, allow_stale=False, is_stale=False))
        return visit.page("notice.html", 404, title=str(missing), lines=missing.lines)
