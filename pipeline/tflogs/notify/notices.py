"""Decides who hears of each finding, so that everyone whom it concerns hears once.

The state keeps a notice for each finding: what kind it was, and whom it has reached. A finding is announced to the
default channels and to its routes when it has no notice, or has grown from early to confirmed. After that it only
goes to a route that it did not match before. Those who were told of an advisory hear when it is withdrawn, and when
the version that it advised gets an advisory of its own.
Nothing here reads the store or the clock, so a replica that loses the race for the state can simply decide again.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from tflogs.notify.alerts import REMEMBERED, Alert, AlertFinding, Kind
from tflogs.notify.corrections import changed_pin, of_same_provider, withdrawal
from tflogs.notify.state import DEFAULT_CHANNELS, Notice, release_in
from tflogs.text.keys import split_namespace

_ADVISORIES = (Kind.EARLY.name, Kind.CONFIRMED.name)
# Later runs can move the end of an incident back by so much.
_DRIFT_OF_AN_END = timedelta(days=1)


class Delivery(NamedTuple):
    """An alert, and the names of the channels that get it."""

    alert: Alert
    channels: frozenset[str]


def decide(
    before: dict[str, Notice], findings: Sequence[AlertFinding], now: datetime, erased: Collection[str] = ()
) -> tuple[dict[str, Notice], list[Delivery]]:
    """Returns the notices to store, and the alerts to send. `findings` must have all advisories that stand.

    The incidents of one fault share a key, and must come in their order. `erased` has the keys of the advisories
    whose runs have left the store.
    """
    notices, deliveries = _follow_namespaces(before, {finding.key for finding in findings}), []
    findings = [one for one in findings if not _precedes_the_announced(one, findings, notices.get(one.key))]
    standing = {finding.key for finding in findings}
    advisories = [finding for finding in findings if finding.kind.name in _ADVISORIES]
    for finding in findings:
        notice, channels = _notice(finding, notices.get(finding.key), now)
        if channels:
            advisory = finding.key if finding.kind.name in _ADVISORIES else None
            deliveries.append(Delivery(Alert(finding.kind, finding.lines, finding.url, advisory), channels))
        bad_pins = notice.pins & _bad_versions(finding, advisories)
        if bad_pins and (misled := notice.told - channels):
            deliveries.append(Delivery(changed_pin(finding, bad_pins), misled))
        advised = {finding.pin} if finding.pin and (channels or bad_pins) else set()
        notices[finding.key] = replace(
            notice,
            pins=notice.pins - bad_pins | advised,
            run_ids=finding.run_ids,
            muted_faults=finding.faults if finding.is_muted else frozenset(),
        )
    for key, notice in list(notices.items()):
        is_recent = now - notice.made_at < REMEMBERED
        can_be_withdrawn = notice.kind in _ADVISORIES or (notice.kind == Kind.INCIDENT.name and is_recent)
        if key not in standing and can_be_withdrawn and not notice.is_inherited:
            notices[key] = Notice(
                Kind.WITHDRAWN.name, notice.made_at, notice.title, notice.told, last_hit_at=notice.last_hit_at
            )
            if notice.told:
                deliveries.append(Delivery(withdrawal(key, notice, advisories, is_erased=key in erased), notice.told))
        elif notice.kind == Kind.CRASH.name:  # the state's list of signatures outlasts it
            if not (is_recent and notice.told):
                del notices[key]
        elif key not in standing and not is_recent and notice.kind not in (*_ADVISORIES, Kind.WITHDRAWN.name):
            del notices[key]
    return notices, deliveries


def as_reported(notices: dict[str, Notice], pins: Mapping[str, str | None]) -> dict[str, Notice]:
    """Returns the notices after a weekly report, whose readers must hear what becomes of its advisories.

    `pins` has the version that each of those advises, by its key.
    """
    return notices | {
        key: replace(notice, told=notice.told | {DEFAULT_CHANNELS}, pins=notice.pins | ({pin} if pin else set()))
        for key, pin in pins.items()
        if (notice := notices.get(key)) and notice.kind in _ADVISORIES
    }


def is_announced(finding_kind: Kind, notice: Notice | None) -> bool:
    """Tells whether the notice already covers a finding of that kind."""
    if notice is None or notice.kind == Kind.WITHDRAWN.name:
        return False
    return not (finding_kind is Kind.CONFIRMED and notice.kind == Kind.EARLY.name)


def _precedes_the_announced(finding: AlertFinding, findings: Sequence[AlertFinding], notice: Notice | None) -> bool:
    """Tells whether the finding is an earlier incident than the one that its fault's notice is about."""
    if not (finding.hits and notice and notice.last_hit_at):
        return False
    starts = (one.hits[0] for one in findings if one.key == finding.key and one.hits)
    is_followed = any(finding.hits[0] < start <= notice.last_hit_at for start in starts)
    return is_followed or finding.hits[1] < notice.last_hit_at - _DRIFT_OF_AN_END


def _notice(finding: AlertFinding, old: Notice | None, now: datetime) -> tuple[Notice, frozenset[str]]:
    """Returns the finding's notice after this check, and the channels that hear of it now."""
    if old and finding.hits and old.last_hit_at and finding.hits[0] > old.last_hit_at:
        old = None  # the same fault has come again
    url = finding.url if finding.kind.name in _ADVISORIES else None  # any other may quote a log, and is not stored
    if old and is_announced(finding.kind, old) and not _has_outgrown_its_mute(finding, old):
        notice = replace(old, title=finding.title, url=url, is_inherited=False)
        channels = finding.routed_to - old.told - old.passed_over
        is_silent = finding.is_muted or old.is_inherited or (finding.is_history and finding.kind is Kind.INCIDENT)
    else:
        told = old.told if old else frozenset()
        last_hit_at = finding.hits[1] if finding.hits else None
        pins = old.pins if old else frozenset()
        notice = Notice(finding.kind.name, now, finding.title, told, last_hit_at=last_hit_at, url=url, pins=pins)
        channels = finding.routed_to | told | {DEFAULT_CHANNELS}
        # Those who have heard of it must hear what became of it, whichever runs brought that about.
        is_silent = finding.is_muted or (finding.is_history and not told)
        if is_silent and old and old.kind == Kind.WITHDRAWN.name:
            notice = replace(notice, told=frozenset())  # the withdrawal stays the last that they have heard
    if is_silent:
        return replace(notice, passed_over=notice.passed_over | channels), frozenset()
    return replace(notice, told=notice.told | channels), channels


def _has_outgrown_its_mute(finding: AlertFinding, old: Notice) -> bool:
    """Tells whether a muted advisory has got a further fault, which is not muted."""
    return bool(old.muted_faults and not finding.is_muted and finding.faults - old.muted_faults)


def _follow_namespaces(notices: dict[str, Notice], standing: Collection[str]) -> dict[str, Notice]:
    """Moves a notice to its new key when a later log has shown its provider's namespace, or made it doubtful."""
    moved = dict(notices)
    unnoticed = sorted(key for key in standing if key not in notices)
    for old in sorted(notices.keys() - standing) if unnoticed else ():
        for new in unnoticed:
            if new not in moved and (split_namespace(new)[0] == old or split_namespace(old)[0] == new):
                moved[new] = moved.pop(old)
                break
    return moved


def _bad_versions(finding: AlertFinding, advisories: Sequence[AlertFinding]) -> set[str]:
    """Returns the versions of an advisory's provider that have an advisory."""
    if not finding.advice or finding.is_muted:
        return set()
    return {release_in(other.key)[1] for other in of_same_provider(finding.key, advisories)}
