"""What passes between the HTTP side of the pages and the renderer, which may run in another process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from tflogs.text.links import Links


@dataclass(frozen=True)
class SiteSettings:
    store: str
    public: Links | None = None
    read_tokens: Sequence[str] = field(default=(), repr=False)  # without any, nobody signs in
    muted: Sequence[str] = ()
    tickets: Mapping[str, str] = field(default_factory=dict)
    zone: ZoneInfo = field(default_factory=lambda: ZoneInfo("UTC"))  # in which the reports' weeks begin
    min_hang: timedelta = timedelta(minutes=15)

    @property
    def base(self) -> str:
        """The path under which a proxy shows the pages, without a final slash."""
        return urlsplit(self.public.base).path if self.public else ""


class PageRequest(NamedTuple):
    page: str  # a key of `site.PAGES`
    name: str  # what the path names, such as a run's id; empty for a list
    path: str  # percent-encoded, and without the base
    query: Mapping[str, str]
    has_session: bool = False


class Reply(NamedTuple):
    html: str = ""
    status: int = 200
    location: str | None = None
    is_stored_report: bool = False  # such a file carries its own styles, and needs another security policy

    @classmethod
    def redirect(cls, location: str) -> "Reply":
        return cls(status=302, location=location)
