"""A build is one whole set of indices. Readers see the live build, through aliases.

    tflogs.events.b2.2026-03     an index: prefix, table, build and period
    tflogs.events.b2.2026-03.w   its alias for writes, which fail once the index is gone instead of making a new one
    tflogs.state.b2.all          the build's cursor
    tflogs-events, tflogs.live   aliases of the live build's events and of its cursor

No index has a dash after the prefix. So `tflogs-events*` matches only the alias, and one request moves all readers.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from opensearchpy import OpenSearch

from tflogs.search import mappings
from tflogs.search.client import Json, whole
from tflogs.search.templates import create_index, put_templates
from tflogs.tables import EVENTS, SPANS, Table

# The period of a table with one index, and of rows whose time is absurd: a log must not make an index per century.
ALL = "all"
_PLAUSIBLE = ("2015", "2050")
_PERIOD_LENGTHS = {EVENTS.name: len("2026-03"), SPANS.name: len("2026")}


class IndexPart(NamedTuple):
    """One index of a build."""

    table: str
    period: str = ALL


STATE = IndexPart(mappings.STATE)
# These exist from the start, so that each pattern matches an index.
BASE_PARTS = frozenset(IndexPart(table.name) for table in mappings.INDEXED)


def part_of(table: Table, day: str) -> IndexPart:
    """Returns the index in which a row of that table and day belongs."""
    length = _PERIOD_LENGTHS.get(table.name)
    return IndexPart(table.name, day[:length] if length and _PLAUSIBLE[0] <= day < _PLAUSIBLE[1] else ALL)


def pattern(prefix: str, table: str) -> str:
    """Returns the index pattern that readers use for a table."""
    return f"{prefix}-{table}*"


@dataclass
class Build:
    """One set of indices, as this process last saw it in the cluster."""

    client: OpenSearch
    prefix: str
    number: int
    aliases: dict[IndexPart, set[str]] = field(default_factory=dict)  # of each index that exists

    @property
    def is_live(self) -> bool:
        """Tells whether its cursor is the one that indexers follow."""
        return self._reader(STATE) in self.aliases.get(STATE, ())

    @property
    def is_read(self) -> bool:
        """Tells whether readers see any of its indices."""
        return any(self._reader(part) in names for part, names in self.aliases.items())

    @property
    def lacks_aliases(self) -> bool:
        return any(not self._all_aliases(part) <= names for part, names in self.aliases.items())

    @property
    def everything(self) -> str:
        """The pattern that matches all of its indices."""
        return f"{self.prefix}.*.b{self.number}.*"

    def index(self, part: IndexPart) -> str:
        return f"{self.prefix}.{part.table}.b{self.number}.{part.period}"

    def writer(self, part: IndexPart) -> str:
        """Returns the alias through which that index is written."""
        return f"{self.index(part)}.w"

    def _reader(self, part: IndexPart) -> str:
        return f"{self.prefix}.live" if part == STATE else f"{self.prefix}-{part.table}"

    def _all_aliases(self, part: IndexPart) -> set[str]:
        return {self.writer(part), self._reader(part)}

    def reload(self) -> None:
        """Reads again which of its indices and aliases exist."""
        found = [build for build in find_builds(self.client, self.prefix) if build.number == self.number]
        self.aliases = found[0].aliases if found else {}

    def identities(self) -> dict[str, str]:
        """Returns an id for each of its indices, by name. An index that is restored from a snapshot gets a new one."""
        names = "index.uuid,index.history.uuid"  # one that is restored in place keeps the first
        found = self.client.indices.get_settings(
            index=self.everything, name=names, flat_settings=True, expand_wildcards="all"
        )
        return {index: " ".join(sorted(one["settings"].values())) for index, one in found.items()}

    def create(self, parts: set[IndexPart]) -> None:
        """Creates those of the indices that are missing. In the live build, readers see them at once."""
        if not (missing := sorted(parts - self.aliases.keys())):
            return
        put_templates(self.client, self.prefix, {part.table for part in missing})
        for part in missing:
            create_index(self.client, self.prefix, self.index(part), self.writer(part))
            self.aliases[part] = {self.writer(part)}
        if self.is_live:
            self.publish()

    def extend_mappings(self) -> None:
        """Gives the indices of an earlier release the fields of this one."""
        for table in mappings.INDEXED:
            indices = self.index(IndexPart(table.name, "*"))
            self.client.indices.put_mapping(index=indices, body=mappings.mapping(table), allow_no_indices=True)

    def publish(self, replacing: "Sequence[Build]" = ()) -> None:
        """Moves readers to this build, and away from those in `replacing`, in one atomic request.

        The request names the cursor's index, so it fails for a build that has itself been replaced.
        """
        wanted = {part: self._all_aliases(part) for part in (STATE, *self.aliases)}
        actions: list[Json] = [
            {"add": {"index": self.index(part), "aliases": sorted(names)}} for part, names in wanted.items()
        ]
        actions += [old._retirement(part) for old in replacing for part in old.aliases]
        self.client.indices.update_aliases(body={"actions": actions})
        self.aliases = wanted

    def _retirement(self, part: IndexPart) -> Json:
        """Returns the action that retires an index.

        One that is being read only loses its aliases, since a search under way would fail or miss its documents.
        """
        if part != STATE and self._reader(part) in self.aliases[part]:
            return {"remove": {"index": self.index(part), "aliases": sorted(self.aliases[part])}}
        return {"remove_index": {"index": self.index(part)}}

    def delete(self, part: IndexPart) -> None:
        self.client.indices.delete(index=self.index(part), ignore_unavailable=True)
        del self.aliases[part]

    def delete_all(self) -> None:
        """Deletes its indices, the cursor's first, so that no indexer goes on with the rest."""
        for part in sorted(self.aliases, key=lambda part: part != STATE):
            self.delete(part)

    def refresh(self) -> None:
        """Makes all that has been written searchable."""
        whole(self.client.indices.refresh(index=self.everything), f"POST /{self.everything}/_refresh")

    def delete_documents(self, query: Json, table: str = "*", period: str = "*") -> None:
        """Deletes the matching documents. It sees only what was written before the last `refresh`."""
        indices = self.index(IndexPart(table, period))
        answer = self.client.delete_by_query(index=indices, body={"query": query}, conflicts="proceed", refresh=True)
        whole(answer, f"POST /{indices}/_delete_by_query")


def find_builds(client: OpenSearch, prefix: str) -> list[Build]:
    """Returns the builds in the cluster, the oldest first."""
    builds: dict[int, Build] = {}
    for index, found in client.indices.get_alias(index=f"{prefix}.*", expand_wildcards="all").items():
        if name := re.fullmatch(rf"{prefix}\.([a-z_]+)\.b(\d+)\.(all|[\d-]+)", index):
            build = builds.setdefault(int(name[2]), Build(client, prefix, int(name[2])))
            build.aliases[IndexPart(name[1], name[3])] = set(found["aliases"])
    return [builds[number] for number in sorted(builds)]


def live_build(builds: list[Build]) -> Build | None:
    """Returns the newest live build. An older one is live again if a snapshot of the cluster was restored."""
    return next((build for build in reversed(builds) if build.is_live), None)
