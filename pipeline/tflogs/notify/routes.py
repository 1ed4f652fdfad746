"""Sends an alert to the teams that it concerns, by the repository and labels of its runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from tflogs.notify.channels import Channel
from tflogs.store.query import Queries
from tflogs.tables import IDENTITY

_COLUMNS = {column.name for column in IDENTITY}


class Route(NamedTuple):
    """A channel that gets the alerts about runs whose labels match all of the patterns, in any case."""

    patterns: Mapping[str, str]  # by the label's key; `*` and `?` are wildcards
    channel: Channel

    def matches(self, labels: Mapping[str, str | None]) -> bool:
        return all(
            (value := labels[key]) is not None and fnmatchcase(value.lower(), pattern.lower())
            for key, pattern in self.patterns.items()
        )


def routed_channels(
    database: Queries, routes: Sequence[Route], runs: str, parameters: Mapping[str, Any]
) -> defaultdict[str, frozenset[str]]:
    """Returns, by each finding's key, the names of the channels that it concerns.

    `runs` is a query with the columns `key` and `run_id`.
    """
    channels: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
    keys = sorted({key for route in routes for key in route.patterns})
    if not keys:
        return channels
    label_keys = {f"label{index}": key for index, key in enumerate(keys) if key not in _COLUMNS}
    values = ", ".join(
        f'r."{key}"' if key in _COLUMNS else f"r.labels[$label{index}]" for index, key in enumerate(keys)
    )
    query = f"select distinct a.key, [{values}] as labels from ({runs}) a join runs r using (run_id)"
    for row in database.read(query, {**parameters, **label_keys}).to_pylist():
        labels = dict(zip(keys, row["labels"], strict=True))
        channels[row["key"]] |= {route.channel.name for route in routes if route.matches(labels)}
    return channels
