"""Advisories and incidents in words, the same wherever they are shown. Nothing is escaped here."""

from collections.abc import Mapping
from itertools import starmap
from typing import Any, NamedTuple

from tflogs.text import counted, duration, listed, percent
from tflogs.text.versions import is_version

_Row = Mapping[str, Any]

NO_BASELINE_BEFORE_SINCE = (
    "Runs before --since are in no baseline. Leave it out to compare with what ran before an upgrade."
)
_MAX_NAMES = 10
_WORK = {"change": "changes", "read": "reads"}


class Detail(NamedTuple):
    """A line with a label. Each format decides how to show its values."""

    label: str
    values: list[str]
    are_links: bool = False

    @property
    def text(self) -> str:
        return listed(self.values, _MAX_NAMES)

    def __str__(self) -> str:
        return f"{self.label}: {self.text}"


def provider_name(row: _Row) -> str:
    return "/".join(filter(None, (row["provider_namespace"], row["provider"])))


def release_name(row: _Row) -> str:
    return f"{provider_name(row)} {row['provider_version'] or '(unknown version)'}"


def baseline(row: _Row) -> str:
    """The versions that a release was compared with."""
    first, *later = row["baseline_versions"]
    if later and former_tool(row):
        return f"{first} and {baseline({'baseline_versions': later})}"
    return f"{first} to {later[-1]}" if later else str(first)


def former_tool(row: _Row) -> str | None:
    """`terraform` or `opentofu`, if the release was compared with the tool from which stacks moved to it."""
    return next((one for one in row["baseline_versions"] or () if not is_version(one)), None)


def headline(advisory: _Row) -> str:
    """What breaks, without a full stop. It holds no message of a log, and names no repository."""
    what = {"crash": "crashes", "error": "fails", "slowdown": "is slower"}[advisory["symptom"]]
    resources = listed(advisory["resource_types"], 3) or "resources"
    return f"{release_name(advisory)} {what} when it {_WORK[advisory['work']]} {resources}"


def comparison(advisory: _Row) -> str:
    """The counts after and before the upgrade."""
    what = {"crash": "crashed this way", "error": "failed this way", "slowdown": "was slow"}[advisory["symptom"]]
    runs = counted(advisory["runs"], "run")
    if advisory["work"] == "change":
        runs += " that changed resources"
    text = (
        f"It {what} in {advisory['affected_runs']:,} of {runs} ({percent(advisory['rate'])}), against "
        f"{advisory['baseline_affected_runs']:,} of {advisory['baseline_runs']:,} "
        f"({percent(advisory['baseline_rate'])}) with {baseline(advisory)}."
    )
    if advisory["seconds"]:
        text += f" A typical run went from {duration(advisory['baseline_seconds'])} to {duration(advisory['seconds'])}."
    if advisory["upgraded_with"]:
        text += f" The same stacks took {listed(advisory['upgraded_with'])} with it, which may be the cause instead."
    return text


def advice(row: _Row) -> str:
    """What to pin."""
    if version := row["recommended_version"]:
        return f"Pin {provider_name(row)} to {version}."
    if tool := former_tool(row):
        return f"Avoid {release_name(row)}; stay with {tool}."
    return f"Avoid {release_name(row)}; no other version has shown that it can do this work."


def summary(advisory: _Row) -> str:
    """What breaks, how sure that is, and what to pin."""
    return f"{headline(advisory)} ({advisory['confidence']} advisory). {advice(advisory)}"


def details(advisory: _Row, store_argument: str = "") -> list[Detail]:
    """The lines below a headline and its comparison. They hold log text and the names of repositories."""
    return _lines(
        advisory,
        store_argument,
        ("Crash", advisory["signatures"]),
        ("Fingerprint", advisory["fingerprints"]),
        ("Hit", advisory["stacks"]),
        ("Also on this release", advisory["upgraded_stacks"]),
        ("Exposed, and yet to upgrade", advisory["exposed_stacks"]),
    )


def incident(row: _Row) -> str:
    """What an incident hit, and that a pin will not help."""
    what = {"crash": "A crash", "error": "An error", "slowdown": "A slowdown"}[row["symptom"]]
    return (
        f"{what} {'is hitting' if row['ongoing'] else 'hit'} {provider_name(row)} {listed(row['versions'])} in "
        f"{row['affected_runs']:,} of {counted(row['runs'], 'run')}. "
        "It came with no upgrade, so look for a cause outside; a pin will not help."
    )


def incident_details(row: _Row, store_argument: str = "") -> list[Detail]:
    keys = ("Crash", [row["signature"]]), ("Fingerprint", [row["fingerprint"]])
    return _lines(row, store_argument, *keys, ("Hit", row["stacks"]))


def _lines(row: _Row, store_argument: str, *lists: tuple[str, list[str]]) -> list[Detail]:
    first, last = (f"{row[key]:%Y-%m-%d %H:%M} UTC" for key in ("first_hit_at", "last_hit_at"))
    lines = [
        Detail("Message", [row["message"]]),
        *starmap(Detail, lists),
        Detail("First seen", [f"{first}; latest: {last}"]),
        Detail("Latest run", [f"tflogs explain {row['last_run_id']}{store_argument}"]),
        Detail("Its job", [row["job_url"]], are_links=True),
        Detail("Ticket", row["tickets"], are_links=True),
    ]
    return [one for one in lines if any(one.values)]


def regression_comparison(version: _Row) -> str:
    """The crashes in all runs of a row of `VERSIONS`."""
    return (
        f"{release_name(version)} crashed in {percent(version['rate'])} of its runs "
        f"({version['crashed_runs']:,} of {version['runs']:,}), against {percent(version['baseline_rate'])} "
        f"({version['baseline_crashed_runs']:,} of {version['baseline_runs']:,}) for {baseline(version)}."
    )


def regression_details(version: _Row) -> list[str]:
    first, last = (f"{version[key]:%Y-%m-%d %H:%M} UTC" for key in ("first_crash_at", "last_crash_at"))
    headings = {
        "new_signatures": "New crash",
        "returned_signatures": "Crash that has come back",
        "repositories": "Repositories hit",
        "tickets": "Ticket",
    }
    return [
        f"First crash: {first}; latest: {last}",
        *(f"{heading}: {listed(version[key], _MAX_NAMES)}" for key, heading in headings.items() if version[key]),
    ]


def history(row: _Row) -> str:
    """The course of a row of `SIGNATURES` that has a `fixed_in`."""
    if row["returned_in"]:
        return f"{row['signature']} was gone in {row['fixed_in']} and has come back in {row['returned_in']}."
    return f"{row['signature']} seems fixed in {row['fixed_in']}."


def place(row: _Row) -> str:
    return " ".join(filter(None, (row["repository"], row["stack"]))) or "runs without labels"


def streak(row: _Row) -> str:
    """A row of `PIPELINES`."""
    return f"{release_name(row)} crashed {counted(row['crashed_runs'], 'time')} in a row in {place(row)}."
