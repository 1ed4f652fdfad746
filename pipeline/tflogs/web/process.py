"""Renders the pages of `tflogs serve` in a process of their own.

A page can keep Python and every core busy for seconds. In its own process, at a low priority, it takes neither the
interpreter nor the processor from the runners' requests, and running out of memory ends only that process. The process
starts with the first page that is asked for.
"""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.managers import BaseManager, RemoteError
from pathlib import Path
from typing import Any

from tflogs.errors import TflogsError
from tflogs.web.exchange import PageRequest, Reply, SiteSettings
from tflogs.web.rendering import render_notice

_NICENESS = 15

log = logging.getLogger(__name__)


class _Manager(BaseManager):
    """Serves each thread of its parent in a thread of its own."""


class RendererProcess:
    """Safe among threads. A process that has died is replaced."""

    def __init__(self, settings: SiteSettings, set_up: Callable[[], None]) -> None:
        """Each new process calls `set_up` first."""
        self._settings, self._set_up = settings, set_up
        self._lock = threading.Lock()
        self._manager: Any = None
        self._site: Any = None

    def render(self, request: PageRequest) -> Reply:
        # The second try is for a process that died before this request.
        for _attempt in range(2):
            site = None
            try:
                site = self._running_site()
                reply: Reply = site.render(request)
            except (EOFError, OSError, RemoteError, TflogsError) as error:
                log.error("the process that renders the pages has failed: %r", error)
                with self._lock:
                    if self._site is site:
                        self._stop()
            else:
                return reply
        lines = ["Try again, or with a shorter period. The server's log has the details."]
        return Reply(render_notice("notice.html", self._settings.base, title="The page failed", lines=lines), 503)

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _running_site(self) -> Any:
        with self._lock:
            if self._site is None:
                # A fork would inherit the locks that other threads hold.
                manager = _Manager(ctx=multiprocessing.get_context("spawn"))
                manager.start(_prepare_process, (self._set_up,))
                self._manager = manager
                self._site = self._manager.Site(self._settings)
            return self._site

    def _stop(self) -> None:
        if self._manager:
            self._manager.shutdown()
        self._manager = self._site = None


def _open_site(settings: SiteSettings) -> object:
    from tflogs.web.site import Site  # only the child loads the libraries that pages need

    return Site(settings)


_Manager.register("Site", _open_site, exposed=["render"])


def _prepare_process(set_up: Callable[[], None]) -> None:
    set_up()
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    with suppress(OSError):  # on Linux, this makes it the first to be killed when memory runs out
        Path("/proc/self/oom_score_adj").write_text("1000")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # an orderly exit removes the process's socket
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
