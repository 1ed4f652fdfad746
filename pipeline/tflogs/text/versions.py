"""Puts versions in order: 2.9.0, 2.10.0-beta1, 2.10.0-rc2, 2.10.0-rc10, 2.10.0."""

import operator
import re
from functools import lru_cache
from typing import NamedTuple

_VERSION = re.compile(r"(?P<release>\d{1,18}(?:\.\d{1,18})*)(?P<suffix>[^+]*)", re.ASCII)
_STAGE = re.compile(r"-([a-z])\D*(\d{0,9})", re.ASCII)
_CONDITION = re.compile(r"\s*(?P<operator>[<>!]?=|~>|[<>]|)\s*v?(?P<version>\d{1,18}(?:\.\d{1,18})*)\s*", re.ASCII)
_COMPARISONS = {
    **dict.fromkeys(("", "="), operator.eq),
    **dict.fromkeys((">=", "~>"), operator.ge),
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "<=": operator.le,
}
# A version in the first record of Terraform and OpenTofu, where a space stands before a pre-release: `1.11.0 rc1`.
LOGGED_VERSION = r"\d+\.\d+[\w.+-]*(?: (?:alpha|beta|rc|dev)[\w.-]*)?"


class VersionKey(NamedTuple):
    """The parts of a version, in the order in which they decide."""

    is_no_version: bool
    release: tuple[int, ...]
    is_final: bool
    suffix: str  # with each number padded, so that rc2 comes before rc10


def sort_key(version: str | None) -> VersionKey:
    """A key that sorts as the versions do. What is no version comes last."""
    parts = _VERSION.match(version or "")
    if not parts:
        return VersionKey(True, (), not version, version or "")
    release = tuple(map(int, parts["release"].split(".")))
    suffix = _padded(parts["suffix"].lower())
    return VersionKey(False, release + (0,) * (3 - len(release)), not suffix, suffix)


def sort_key_with_build(version: str) -> tuple[VersionKey, str, str]:
    """A key that also puts the builds of one version in order: `+build.9` before `+build.10`."""
    return sort_key(version), _padded(version), version


def _padded(text: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(10), text)


@lru_cache(4096)
def version_number(version: str) -> int:
    """`sort_key` as a number that a double holds exactly, for OpenSearch to sort by. It is 0 for what is no version."""
    key = sort_key(version)
    if key.is_no_version:
        return 0
    major, minor, patch = (min(part, 8999) for part in key.release[:3])
    stage = 9999
    if prerelease := _STAGE.match(re.sub(r"(?<!\d)0+(?=\d)", "", key.suffix)):
        stage = (ord(prerelease[1]) - ord("a")) * 300 + min(int(prerelease[2] or 0), 299)
    return ((major * 10_000 + minor) * 10_000 + patch) * 10_000 + stage


def is_version(version: str | None) -> bool:
    """Whether the text has a place in the order. A local build such as `dev` has none."""
    return bool(_VERSION.match(version or ""))


def is_prerelease(version: str) -> bool:
    return "-" in version.partition("+")[0]


def from_logged(version: str) -> str:
    """A `LOGGED_VERSION` as its release is named: `1.11.0-rc1`."""
    return version.replace(" ", "-")


def can_replace(version: str, current: str) -> bool:
    """Whether a version may be advised in place of another. A pre-release is not, and a later major is a migration."""
    is_later_major = sort_key(version).release[:1] > sort_key(current).release[:1]
    return is_version(version) and not is_prerelease(version) and not is_later_major


def meets(version: str, constraint: str) -> bool:
    """Whether a version meets a `required_version`. As for Terraform, a pre-release stands for its release.

    A condition that cannot be read rules nothing out.
    """
    release = sort_key(version).release
    for condition in filter(None, map(_CONDITION.fullmatch, constraint.split(","))):
        bound = sort_key(condition["version"]).release
        fixed = condition["version"].count(".") if condition["operator"] == "~>" else 0  # only its last part may rise
        if not _COMPARISONS[condition["operator"]](release, bound) or release[:fixed] != bound[:fixed]:
            return False
    return True
