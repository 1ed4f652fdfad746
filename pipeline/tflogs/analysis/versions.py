"""Puts versions in order."""

import re

_VERSION = re.compile(r"(\d+(?:\.\d+)*)([^+]*)")


def sort_key(version: str | None) -> str:
    """Text that sorts as the versions do: 2.9.0, 2.10.0-rc2, 2.10.0-rc10, 2.10.0, then what is no version."""
    parts = _VERSION.match(version or "")
    if not parts:
        return f"~{version or '~'}"
    release = parts[1] + ".0" * (2 - parts[1].count("."))
    return re.sub(r"\d+", lambda number: number[0].zfill(10), f"{release} {parts[2] or '~'}")


def is_version(version: str | None) -> bool:
    """Not so for a local build such as `dev`, which has no place in the order."""
    return bool(_VERSION.match(version or ""))


def is_prerelease(version: str) -> bool:
    return "-" in version.partition("+")[0]
