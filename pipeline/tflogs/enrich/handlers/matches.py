"""Reads what several rules capture alike: a graph node, a walk, a duration."""

import re
from functools import lru_cache

from tflogs.enrich.addresses import Resource, resource_of
from tflogs.enrich.handlers import Match
from tflogs.parse.key_values import unquote
from tflogs.parse.record import Record


def tag_node(record: Record, match: Match) -> Resource | None:
    """Returns the resource of the node in the group `address`, if it has one, and tags the record with it."""
    resource = _resource_of_node(match["address"])
    if resource and not record.resource:
        record.resource = resource.address
    return resource


@lru_cache(maxsize=8192)
def _resource_of_node(node: str) -> Resource | None:
    return resource_of(unquote(node) if node.startswith('"') else node)


@lru_cache(maxsize=64)
def phase_of(walk: str) -> str:
    """Returns the phase of a walk's name: `plan_destroy` for `PlanDestroy`."""
    return re.sub("(?<=.)([A-Z])", r"_\1", walk).lower()


def milliseconds(duration: Match) -> float:
    """Reads a duration as Go prints it, from the groups `h`, `m`, `s` and perhaps `milli`."""
    hours, minutes, seconds = (float(duration[unit] or 0) for unit in "hms")
    return seconds if duration.groupdict().get("milli") else ((hours * 60 + minutes) * 60 + seconds) * 1000
