"""Finds the stored weekly reports that may quote text which is taken out of the store."""

import re
from datetime import date, timedelta

from tflogs.notify.schedule import REPORTS
from tflogs.store.objects import ObjectStore
from tflogs.tables import CRASHES, ERRORS, SPANS

# The text of a log that a report may quote, beside its path and its labels.
REPORTED_COLUMNS = {ERRORS: "summary", CRASHES: "message", SPANS: "name"}


def reports_since(objects: ObjectStore, first_day: str | None) -> list[str]:
    """Returns the folders of the reports that may quote a log of that day. Their weeks are of an unknown time zone."""
    if not first_day:
        return []
    first = f"{REPORTS}/{date.fromisoformat(first_day) - timedelta(days=1):%G-W%V}"
    found = {entry.name.rpartition("/")[0] for entry in objects.list(REPORTS, recursive=True)}
    return sorted(name for name in found if re.fullmatch(rf"{REPORTS}/\d{{4}}-W\d\d", name) and name >= first)


def delete_reports_since(objects: ObjectStore, first_day: str | None) -> list[str]:
    """Deletes those reports, and returns their folders."""
    for report in (reports := reports_since(objects, first_day)):
        objects.delete_folder(report)
    return reports
