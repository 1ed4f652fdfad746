"""What an alert is made of, and how several alerts become a message."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from typing import NamedTuple

from tflogs.text import counted, one_line

# For so long after its alert, a crash or a run is still passed on to a team that it reaches later.
REMEMBERED = timedelta(days=8)
# Slack cuts a message at 40,000 characters, and Mattermost splits one at 16,383. Escaping adds some.
_MAX_MESSAGE_CHARS = 10_000
_MAX_LINE_CHARS = 1000
_MAX_OF_A_KIND = 10


class Kind(Enum):
    """The kinds of alert in the order of a message, each with its name in the singular and the plural."""

    CONFIRMED = "confirmed advisory", "confirmed advisories"
    EARLY = "early advisory", "early advisories"
    CHANGED_PIN = "changed pin", "changed pins"
    WITHDRAWN = "withdrawal", "withdrawals"
    INCIDENT = "outside incident", "outside incidents"
    CRASH = "new crash", "new crashes"
    HANG = "hanging run", "hanging runs"
    VANISHED = "vanished runner", "vanished runners"


# These can come in floods, so a message names only the first few, and then the command that lists the rest.
_SHORTENED = {
    Kind.CRASH: "tflogs crashes",
    Kind.HANG: "tflogs sql \"from runs where uncounted_reason = 'open'\"",
    Kind.VANISHED: "tflogs sql \"from runs where uncounted_reason = 'no_run_end'\"",
}


class Alert(NamedTuple):
    """One item of a message. Its first line is the headline."""

    kind: Kind
    lines: list[str]
    url: str | None = None  # of its page
    advisory: str | None = None  # the key of the one on which it advises


class Text(NamedTuple):
    """What a message says."""

    subject: str
    lines: list[str]
    advisories: Sequence[str | None] = ()  # for each line, the key of the one on which it advises


@dataclass(frozen=True, kw_only=True)
class AlertFinding:
    """Something that the store shows now. `notices.decide` works out who has yet to hear of it."""

    kind: Kind
    key: str  # the same in each check
    lines: list[str]
    routed_to: frozenset[str]  # the channels of the routes that it matches
    url: str | None = None  # of its page
    title: str = ""  # what a withdrawal calls it; it is stored, so it names no repository and quotes no log
    is_history: bool = False
    is_muted: bool = False
    # For a fault that can come again under the same key: its first and latest hit this time.
    hits: tuple[datetime, datetime] | None = None
    # Of an advisory:
    advice: str = ""
    pin: str | None = None  # the version that it advises
    run_ids: frozenset[str] = frozenset()  # the latest that show it
    faults: frozenset[str] = frozenset()  # the digests of its signatures or fingerprints


def job_lines(run_id: str, job_url: str | None, store_argument: str) -> list[str]:
    """Says where to look next. A job's link is a label that any runner can set, so only a web address is shown."""
    lines = [f"CI job: {job_url}"] if job_url and re.fullmatch(r"https?://\S+", job_url) else []
    return [*lines, f"Details: tflogs explain {run_id}{store_argument}"]


def messages(alerts: Sequence[Alert], store_argument: str) -> Iterator[Text]:
    """Yields the text of each message. There is one, unless it would be too long for a chat.

    A subject holds no text of a log, and such text never begins a line.
    """
    kinds: Counter[Kind] = Counter()
    lines: list[str] = []
    advisories: list[str | None] = []
    for item, count in _items(alerts, store_argument):
        if lines and sum(map(len, lines + item.lines)) > _MAX_MESSAGE_CHARS:
            yield Text(_subject(kinds), lines, advisories)
            kinds, lines, advisories = Counter(), [], []
        kinds[item.kind] += count
        lines += item.lines
        advisories += [item.advisory] * len(item.lines)
    if lines:
        yield Text(_subject(kinds), lines, advisories)


def _items(alerts: Sequence[Alert], store_argument: str) -> Iterator[tuple[Alert, int]]:
    """Yields each item as a message shows it, with the number of alerts that it stands for."""
    for kind in Kind:
        of_kind = [alert for alert in alerts if alert.kind is kind]
        shown = of_kind[:_MAX_OF_A_KIND] if kind in _SHORTENED else of_kind
        for alert in shown:
            first, *details = (one_line(line, _MAX_LINE_CHARS) for line in alert.lines)
            if alert.url:
                details.append(f"Page: {alert.url}")
            yield alert._replace(lines=[f"• {first}", *(f"    {line}" for line in details)]), 1
        if rest := len(of_kind) - len(shown):
            yield Alert(kind, [f"• And {rest:,} more; see {_SHORTENED[kind]}{store_argument}"]), rest


def _subject(kinds: Counter[Kind]) -> str:
    *others, last = (counted(count, *kind.value) for kind, count in kinds.items())
    return f"tflogs: {', '.join(others)} and {last}" if others else f"tflogs: {last}"
