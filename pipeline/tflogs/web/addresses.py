"""Links between the pages. They carry the reader's filters along."""

from dataclasses import dataclass
from urllib.parse import quote, urlencode

from tflogs.text.links import Links, name_to_path


@dataclass(frozen=True)
class PageLinks(Links):
    carried: tuple[tuple[str, str], ...] = ()

    def to(self, path: str, **parameters: object) -> str:
        """The address of a path, which is already encoded. A parameter that is None or empty is left out."""
        merged = dict(self.carried) | parameters
        query = urlencode({name: value for name, value in merged.items() if value not in (None, "")}, quote_via=quote)
        return f"{self.base}{path}?{query}" if query else f"{self.base}{path}"

    def front(self) -> str:
        return self.to("/")

    def log(self, run_id: str, **parameters: object) -> str:
        return self.to(f"/runs/{quote(run_id, safe='')}/log", **parameters)

    def line(self, run_id: str, line: int, stream: str | None = None) -> str:
        """One line of a run's log, or of its stderr, with the lines around it."""
        page = self.log(run_id, line=line, stream="stderr" if stream == "stderr" else None)
        return f"{page}#{line_id(line, stream)}"

    def _page(self, kind: str, name: str) -> str:
        return self.to(f"/{kind}/{name_to_path(name)}")


def line_id(line: int, stream: str | None) -> str:
    """The two streams of a run number their lines separately."""
    return f"E{line}" if stream == "stderr" else f"L{line}"
