"""A finding in words, the same wherever it is shown."""

from collections.abc import Mapping
from typing import Any

from tflogs.text import counted, listed, percent

_Row = Mapping[str, Any]


def provider_name(row: _Row) -> str:
    return "/".join(filter(None, (row["provider_namespace"], row["provider"])))


def release_name(row: _Row) -> str:
    return f"{provider_name(row)} {row['provider_version'] or '(unknown version)'}"


def baseline(finding: _Row) -> str:
    first, *later = finding["baseline_versions"]
    return f"{first} to {later[-1]}" if later else str(first)


def comparison(finding: _Row) -> str:
    return (
        f"{release_name(finding)} crashed in {percent(finding['rate'])} of its runs "
        f"({finding['crashed_runs']:,} of {finding['runs']:,}), against {percent(finding['baseline_rate'])} "
        f"({finding['baseline_crashed_runs']:,} of {finding['baseline_runs']:,}) for {baseline(finding)}."
    )


def advice(finding: _Row) -> str:
    if version := finding["recommended_version"]:
        return f"Pin {provider_name(finding)} to {version}."
    return f"Avoid {release_name(finding)}; no other version has enough runs to be recommended."


def details(finding: _Row) -> list[str]:
    first, last = (f"{finding[key]:%Y-%m-%d %H:%M} UTC" for key in ("first_crash_at", "last_crash_at"))
    headings = {
        "new_signatures": "New crash",
        "returned_signatures": "Crash that has come back",
        "repositories": "Repositories hit",
        "tickets": "Ticket",
    }
    return [
        f"First crash: {first}; latest: {last}",
        *(f"{heading}: {listed(finding[key], 10)}" for key, heading in headings.items() if finding[key]),
    ]


def history(row: _Row) -> str:
    fixed = f"{row['signature']} seems fixed in {row['fixed_in']}."
    return (
        f"{row['signature']} was gone in {row['fixed_in']} and has come back in {row['returned_in']}."
        if row["returned_in"]
        else fixed
    )


def place(row: _Row) -> str:
    return " ".join(filter(None, (row["repository"], row["stack"]))) or "runs without labels"


def streak(row: _Row) -> str:
    return f"{release_name(row)} crashed {counted(row['crashed_runs'], 'time')} in a row in {place(row)}."
