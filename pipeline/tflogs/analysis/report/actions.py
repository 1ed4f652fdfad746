"""What a reader of the report should do, the most pressing first."""

from collections import defaultdict
from typing import NamedTuple

from tflogs.analysis.advisories import wording
from tflogs.analysis.report.figures import RELEASE
from tflogs.tables import Row
from tflogs.text import counted, listed

_MOST_OF_A_KIND = 5


class Action(NamedTuple):
    title: str
    details: list[str]
    urgent: bool = False


def release_key(row: Row) -> tuple[str | None, ...]:
    return tuple(row[name] for name in RELEASE)


def _crash_key(row: Row) -> tuple[str, str | None]:
    return row["signature"], row["provider_namespace"]


def actions(tables: dict[str, list[Row]]) -> list[Action]:
    """A regression that nobody ran this week needs nothing done."""
    in_use = {release_key(row): row for row in tables["rates"]}
    pressing = [row for row in tables["regressions"] if not row["muted"] and release_key(row) in in_use]
    pressing.sort(key=lambda row: -in_use[release_key(row)]["crashed_runs"])
    told = {(name, row["provider_namespace"]) for row in tables["regressions"] for name in row["new_signatures"]}
    new = [row for row in tables["signatures"] if row["new"] and not row["muted"] and _crash_key(row) not in told]
    return [
        *(_pin(row, in_use[release_key(row)]) for row in pressing),
        *map(_stuck, tables["stuck_pipelines"][:_MOST_OF_A_KIND]),
        *map(_new_crash, new[:_MOST_OF_A_KIND]),
        *_upgrades(tables, told)[:_MOST_OF_A_KIND],
    ]


def _pin(finding: Row, this_week: Row) -> Action:
    lately = f"This week it crashed in {this_week['crashed_runs']:,} of {counted(this_week['runs'], 'run')}."
    details = [f"{wording.regression_comparison(finding)} {lately}", *wording.regression_details(finding)]
    return Action(wording.advice(finding), details, urgent=True)


def _stuck(row: Row) -> Action:
    details = [f"{wording.streak(row)} This counts once towards a regression.", f"tflogs explain {row['last_run_id']}"]
    return Action(f"Look at the pipeline that keeps crashing in {wording.place(row)}.", details)


def _new_crash(row: Row) -> Action:
    versions = f", with {listed(row['versions'])}" * bool(row["versions"])
    step = f"Ticket: {row['ticket']}" if row["ticket"] else f"tflogs explain {row['last_run_id']} --issue"
    details = [f"{row['key']} hit {counted(row['runs'], 'run')}{versions}.", step]
    return Action(f"Look into a new crash of {row['provider'] or 'Terraform or an unnamed provider'}.", details)


def _upgrades(tables: dict[str, list[Row]], told: set[tuple[str, str | None]]) -> list[Action]:
    still_hit = {_crash_key(row) for row in tables["signatures"] if not row["muted"]} - told
    sound = {release_key(row) for row in tables["versions"] if row["verdict"] == "no regression"}
    reasons = defaultdict(list)
    for row in tables["signature_histories"]:
        is_sound = release_key(row | {"provider_version": row["fixed_in"]}) in sound
        if row["status"] == "fixed" and _crash_key(row) in still_hit and is_sound:
            reasons[f"Upgrade {wording.provider_name(row)} to {row['fixed_in']}."].append(wording.history(row))
    return [Action(title, details[:_MOST_OF_A_KIND]) for title, details in reasons.items()]
