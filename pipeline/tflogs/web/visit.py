"""One request for a page, with all that the page needs to answer it."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar, TypeVarTuple

from tflogs.errors import TflogsError, UsageError
from tflogs.store.delta import DeltaStore
from tflogs.text import store_flag
from tflogs.web.addresses import PageLinks
from tflogs.web.cache import ResultCache
from tflogs.web.exchange import PageRequest, Reply, SiteSettings
from tflogs.web.figures import Inventory, StoreView, inventory
from tflogs.web.filters import Filters
from tflogs.web.rendering import render

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_MAX_DIGITS = 18


class PageNotFoundError(TflogsError):
    """The store has nothing under this name. `lines` say why that may be, and what to do."""

    def __init__(self, title: str, *lines: str) -> None:
        super().__init__(title)
        self.lines = lines


@dataclass
class Visit:
    request: PageRequest
    filters: Filters
    settings: SiteSettings
    store: DeltaStore
    cache: ResultCache
    batch: int  # the number of the store's latest commit
    allow_stale: bool = True
    is_stale: bool = False  # whether any figure of the page is from an earlier commit

    @cached_property
    def links(self) -> PageLinks:
        return PageLinks(self.settings.base, tuple(self.filters.chosen.items()))

    @cached_property
    def inventory(self) -> Inventory:
        return self.fetch(inventory)

    @property
    def store_argument(self) -> str:
        """The end of each command that a page suggests."""
        return store_flag(self.store.location)

    def fetch(self, query: Callable[[StoreView, *Ts], T], *arguments: *Ts, by_minute: bool = False) -> T:
        """The query's result, from the cache if it is there. `by_minute` says that it depends on the clock."""
        by_minute |= any(isinstance(one, Filters) and one.moves_with_clock for one in arguments)
        version: Hashable = (self.batch, time.time() // 60 if by_minute else None)
        value, is_stale = self.cache.get(
            (query, arguments),
            version,
            lambda: query(StoreView(self.store, self.settings), *arguments),
            allow_stale=self.allow_stale,
        )
        self.is_stale |= is_stale
        return value

    def text(self, name: str) -> str:
        """A parameter of the address; empty if it is not there."""
        return self.request.query.get(name, "").strip()

    def number(self, name: str) -> int | None:
        if not (text := self.text(name)):
            return None
        if not (text.isascii() and text.isdigit() and len(text) <= _MAX_DIGITS):
            raise UsageError(f"{name} must be a whole number")
        return int(text)

    def choice(self, name: str, choices: Sequence[str]) -> str:
        if (text := self.text(name)) and text not in choices:
            raise UsageError(f"{name} must be one of {', '.join(choices)}")
        return text

    def here(self, **changes: object) -> str:
        """This page's address with some parameters changed. It leads to the start of a list."""
        return self.links.to(self.request.path, **({**self.request.query, "before": None} | changes))

    def choose(self, title: str, choices: Mapping[str, str]) -> Reply:
        """Offers the pages that a name can mean, each by its label. A single one is opened at once."""
        if len(choices) == 1:
            return Reply.redirect(*choices.values())
        return self.page("notice.html", title=title, lines=[], choices=choices)

    def page(self, template: str, status: int = 200, /, **values: object) -> Reply:
        return Reply(render(template, **{"visit": self, "links": self.links, **values}), status)
