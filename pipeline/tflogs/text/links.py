"""The addresses of the pages, for everything that links to them.

A column of the store may be passed as it is: each name is percent-encoded here. The result is plain ASCII without
spaces, quotes or brackets, so it needs no further escaping in a terminal, in Markdown or in a chat message.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote, urlsplit

from tflogs.errors import UsageError

# Browsers and proxies resolve the parts `.` and `..` of a path, however they are encoded. So such a part of a name
# gains a `~` in front, as does one that looks as if it had gained one.
_DOTS = r"~*\.\.?(?![^/])"


@dataclass(frozen=True)
class Links:
    """Builds the address of each page. `base` is what stands before the page's path, without a final slash."""

    base: str

    @classmethod
    def of(cls, public_url: str) -> Self:
        """Checks the URL at which readers reach the pages, such as `https://tflogs.example.com`."""
        try:
            url = urlsplit(public_url.strip())
            is_valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or url.query or url.fragment or "@" in url.netloc or " " in url.netloc:
            raise UsageError("the public URL must be http(s)://HOST[:PORT][/PATH], without a user, query or fragment")
        return cls(f"{url.scheme}://{url.netloc}{quote(url.path, safe='/%').rstrip('/')}")

    def front(self) -> str:
        return f"{self.base}/"

    def provider(self, name: str, namespace: str | None = None) -> str:
        return self._page("providers", f"{namespace}/{name}" if namespace else name)

    def core(self, tool: str) -> str:
        """The page of `terraform` or `opentofu`."""
        return self._page("core", tool)

    def release(self, row: Mapping[str, Any]) -> str:
        """One version on the page of its provider or tool, with its advisories.

        The row has `provider` and `provider_version`, and may have `provider_namespace` and `component`.
        """
        if row.get("component") == "core":
            page = self.core(row["provider"])
        else:
            page = self.provider(row["provider"], row.get("provider_namespace"))
        version = row.get("provider_version")
        return f"{page}#v{quote(version, safe='')}" if version else page

    def crash(self, key: str) -> str:
        """`key` is a signature, with or without the provider's namespace."""
        return self._page("crashes", key)

    def error(self, fingerprint: str) -> str:
        return self._page("errors", fingerprint)

    def incident(self, row: Mapping[str, Any]) -> str:
        """The page of an incident's crash or error. A slowdown has neither, and leads to its provider."""
        if row["signature"]:
            return self.crash(row["signature"])
        return self.error(row["fingerprint"]) if row["fingerprint"] else self.release(row)

    def run(self, run_id: str) -> str:
        return self._page("runs", run_id)

    def log(self, run_id: str) -> str:
        """The run's log, which opens at its crash or first error."""
        return f"{self.run(run_id)}/log"

    def source(self, source_id: str) -> str:
        """Leads to the run of a log that crashed, else to its last run. It serves a sender that knows no run's id."""
        return self._page("sources", source_id)

    def repository(self, name: str) -> str:
        return self._page("repositories", name)

    def report(self, week: str) -> str:
        """`week` is an ISO week, such as `2026-W52`."""
        return self._page("reports", week)

    def _page(self, kind: str, name: str) -> str:
        return f"{self.base}/{kind}/{name_to_path(name)}"


def name_to_path(name: str) -> str:
    """Encodes a name as the end of a path."""
    return quote(re.sub(rf"(?<![^/])(?={_DOTS})", "~", name), safe="/:")


def name_from_path(path: str) -> str:
    """The name for which the end of a path stands, once its percent-encoding is undone."""
    return re.sub(rf"(?<![^/])~(?={_DOTS})", "", path)
