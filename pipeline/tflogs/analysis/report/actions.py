"""What a reader of the report should do, the most pressing first."""

from collections import defaultdict
from typing import NamedTuple

from tflogs.analysis.advisories import wording
from tflogs.analysis.report.figures import RELEASE
from tflogs.analysis.report.week import Week
from tflogs.tables import Row
from tflogs.text import counted, listed

_MAX_ADVISORIES = 10
_MAX_OF_A_KIND = 5


class Action(NamedTuple):
    title: str
    details: list[str]
    urgent: bool = False


def release_key(row: Row) -> tuple[str | None, ...]:
    return tuple(row[name] for name in RELEASE)


def _crash_key(row: Row) -> tuple[str, str | None]:
    return row["signature"], row["provider_namespace"]


def advisory_actions(tables: dict[str, list[Row]], week: Week) -> list[Action]:
    """The advisories that are pressing, then the week's outside incidents.

    An advisory whose release nobody ran this week needs nothing done.
    """
    in_use = {release_key(row): row for row in (*tables["rates"], *tables["core_rates"])}
    pressing = [
        _pin(row, in_use.get(release_key(row)))
        for row in tables["advisories"]
        if not row["muted"] and (release_key(row) in in_use or row["last_hit_at"] >= week.start)
    ]
    incidents = [row for row in tables["incidents"] if not row["muted"]]
    return [*pressing[:_MAX_ADVISORIES], *map(_incident, incidents[:_MAX_OF_A_KIND])]


def other_actions(tables: dict[str, list[Row]]) -> list[Action]:
    """A crash that an advisory or an incident tells of is not told again."""
    told = {(name, row["provider_namespace"]) for row in tables["advisories"] for name in row["signatures"]}
    told |= set(map(_crash_key, tables["incidents"]))
    new = [row for row in tables["signatures"] if row["new"] and not row["muted"] and _crash_key(row) not in told]
    return [
        *map(_stuck, tables["stuck_pipelines"][:_MAX_OF_A_KIND]),
        *map(_new_crash, new[:_MAX_OF_A_KIND]),
        *_upgrades(tables, told)[:_MAX_OF_A_KIND],
    ]


def _pin(advisory: Row, this_week: Row | None) -> Action:
    what = f"{advisory['confidence'].capitalize()} advisory: {wording.headline(advisory)}."
    lately = f" It had {counted(this_week['runs'], 'run')} this week." if this_week else ""
    details = [what, wording.comparison(advisory) + lately, *wording.details(advisory)]
    return Action(wording.advice(advisory), details, urgent=advisory["confidence"] == "confirmed")


def _incident(row: Row) -> Action:
    title = f"Look for an outside cause of the {row['symptom']}s of {wording.provider_name(row)}."
    return Action(title, [wording.incident(row), *wording.incident_details(row)], urgent=row["ongoing"])


def _stuck(row: Row) -> Action:
    details = [f"{wording.streak(row)} This counts once towards an advisory.", f"tflogs explain {row['last_run_id']}"]
    return Action(f"Look at the pipeline that keeps crashing in {wording.place(row)}.", details)


def _new_crash(row: Row) -> Action:
    versions = f", with {listed(row['versions'])}" * bool(row["versions"])
    step = f"Ticket: {row['ticket']}" if row["ticket"] else f"tflogs explain {row['last_run_id']} --issue"
    details = [f"{row['key']} hit {counted(row['runs'], 'run')}{versions}.", step]
    return Action(f"Look into a new crash of {row['provider'] or 'Terraform or an unnamed provider'}.", details)


def _upgrades(tables: dict[str, list[Row]], told: set[tuple[str, str | None]]) -> list[Action]:
    still_hit = {_crash_key(row) for row in tables["signatures"] if not row["muted"]} - told
    sound = {release_key(row) for row in tables["versions"] if row["verdict"] == "no regression"}
    sound -= set(map(release_key, tables["advisories"]))
    reasons = defaultdict(list)
    for row in tables["signature_histories"]:
        is_sound = release_key(row | {"provider_version": row["fixed_in"]}) in sound
        if row["status"] == "fixed" and _crash_key(row) in still_hit and is_sound:
            reasons[f"Upgrade {wording.provider_name(row)} to {row['fixed_in']}."].append(wording.history(row))
    return [Action(title, details[:_MAX_OF_A_KIND]) for title, details in reasons.items()]
