"""What a reader of the report should do, the most pressing first."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tflogs.analysis.advisories import wording
from tflogs.analysis.report.figures import RELEASE
from tflogs.analysis.report.week import Week
from tflogs.tables import Row
from tflogs.text import counted, listed
from tflogs.text.links import Links
from tflogs.text.versions import can_replace, sort_key

_MAX_ADVISORIES = 10
_MAX_OF_A_KIND = 5
_Line = str | wording.Detail


class Action(NamedTuple):
    """One thing to do, with the lines that say why."""

    title: str
    details: Sequence[_Line]
    urgent: bool = False
    url: str | None = None  # of the page that tells more
    advisory: Row | None = None  # on which it advises


def release_key(row: Row) -> tuple[str | None, ...]:
    return tuple(row[name] for name in RELEASE)


def _crash_key(row: Row) -> tuple[str, str | None]:
    return row["signature"], row["provider_namespace"]


def advisory_actions(
    tables: dict[str, list[Row]], week: Week, links: Links | None, store_argument: str
) -> list[Action]:
    """Returns the advisories that are pressing, then the week's outside incidents.

    An advisory whose release nobody ran this week needs nothing done.
    """
    in_use = {release_key(row): row for row in (*tables["rates"], *tables["core_rates"])}
    pressing = [
        _pin(row, in_use.get(release_key(row)), links, store_argument)
        for row in tables["advisories"]
        if not row["muted"] and (release_key(row) in in_use or row["last_hit_at"] >= week.start)
    ]
    incidents = [_incident(row, links, store_argument) for row in tables["incidents"] if not row["muted"]]
    return [*_first(pressing, "advisory", "advisories", _MAX_ADVISORIES), *_first(incidents, "incident", "incidents")]


def other_actions(tables: dict[str, list[Row]], links: Links | None, store_argument: str) -> list[Action]:
    """Returns the stuck pipelines, new crashes and upgrades. A crash of an advisory or an incident is left out."""
    told = {(name, row["provider_namespace"]) for row in tables["advisories"] for name in row["signatures"]}
    told |= set(map(_crash_key, tables["incidents"]))
    stuck = [row for row in tables["stuck_pipelines"] if row["ongoing"] and not row["muted"]]
    new = [row for row in tables["signatures"] if row["new"] and not row["muted"] and _crash_key(row) not in told]
    return [
        *_first([_stuck(row, links, store_argument) for row in stuck], "stuck pipeline", "stuck pipelines"),
        *_first([_new_crash(row, links, store_argument) for row in new], "new crash", "new crashes"),
        *_first(_upgrades(tables, told, links), "upgrade", "upgrades"),
    ]


def _first(actions: list[Action], noun: str, plural: str, limit: int = _MAX_OF_A_KIND) -> list[Action]:
    """Returns the first few of one kind, and then one that counts the rest."""
    if len(actions) <= limit:
        return actions
    rest = counted(len(actions) - limit, f"more {noun}", f"more {plural}")
    return [*actions[:limit], Action(f"And {rest}.", [])]


def _pin(advisory: Row, this_week: Row | None, links: Links | None, store_argument: str) -> Action:
    what = f"{advisory['confidence'].capitalize()} advisory: {wording.headline(advisory)}."
    lately = f" It had {counted(this_week['runs'], 'run')} this week." if this_week else ""
    details: list[_Line] = [what, wording.comparison(advisory) + lately, *wording.details(advisory, store_argument)]
    url = links.release(advisory) if links else None
    is_confirmed = advisory["confidence"] == "confirmed"
    return Action(wording.advice(advisory), details, urgent=is_confirmed, url=url, advisory=advisory)


def _incident(row: Row, links: Links | None, store_argument: str) -> Action:
    faults = {"crash": "crashes", "error": "errors", "slowdown": "slowdowns"}[row["symptom"]]
    title = f"Look for an outside cause of the {faults} of {wording.provider_name(row)}."
    details: list[_Line] = [wording.incident(row), *wording.incident_details(row, store_argument)]
    return Action(title, details, urgent=row["ongoing"], url=links.incident(row) if links else None)


def _stuck(row: Row, links: Links | None, store_argument: str) -> Action:
    details = [
        f"{wording.streak(row)} This counts once towards an advisory.",
        f"tflogs explain {row['last_run_id']}{store_argument}",
    ]
    url = links.run(row["last_run_id"]) if links else None
    return Action(f"Look at the pipeline that keeps crashing in {wording.place(row)}.", details, url=url)


def _new_crash(row: Row, links: Links | None, store_argument: str) -> Action:
    versions = f", with {listed(row['versions'])}" if row["versions"] else ""
    command = f"tflogs explain {row['last_run_id']}{store_argument} --issue"
    step = wording.Detail("Ticket", [row["ticket"]], are_links=True) if row["ticket"] else command
    details = [f"{row['key']} hit {counted(row['runs'], 'run')}{versions}.", step]
    nameless = "Terraform or OpenTofu" if row["component"] == "core" else "an unnamed provider"
    title = f"Look into a new crash of {wording.provider_name(row) or nameless}."
    return Action(title, details, url=links.crash(row["key"]) if links else None)


def _upgrades(tables: dict[str, list[Row]], told: set[tuple[str, str | None]], links: Links | None) -> list[Action]:
    """Returns an action for each sound release that seems to fix a crash of this week."""
    still_hit = {_crash_key(row) for row in tables["signatures"] if not row["muted"]} - told
    sound = {release_key(row) for row in tables["versions"] if row["verdict"] == "no regression"}
    sound -= set(map(release_key, tables["advisories"]))
    reasons = defaultdict(list)
    for row in tables["signature_histories"]:
        releases = (row | {"provider_version": version} for version in _with_the_fix(row))
        if _crash_key(row) in still_hit and (
            release := next((one for one in releases if release_key(one) in sound), None)
        ):
            title = f"Upgrade {wording.provider_name(row)} to {release['provider_version']}."
            reasons[title, links.release(release) if links else None].append(wording.history(row))
    return [Action(title, details[:_MAX_OF_A_KIND], url=url) for (title, url), details in reasons.items()]


def _with_the_fix(history: Row) -> list[str]:
    """Returns the versions that are free of a fixed crash, the oldest first, but no pre-release or later major one."""
    if history["status"] != "fixed":
        return []
    fix, last_hit = history["fixed_in"], history["versions"][-1]
    later = [version for version in history["free_versions"] if sort_key(version) > sort_key(fix)]
    return [one for one in (fix, *later) if can_replace(one, last_hit)]
