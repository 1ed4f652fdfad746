"""The alerts that take back what an earlier one said."""

from collections.abc import Collection, Sequence

from tflogs.notify.alerts import Alert, AlertFinding, Kind
from tflogs.notify.state import Notice, release_in
from tflogs.text.versions import sort_key


def of_same_provider(key: str, advisories: Sequence[AlertFinding]) -> list[AlertFinding]:
    """Returns the advisories that are not muted, of the provider that an advisory's key names."""
    return [one for one in advisories if release_in(one.key)[0] == release_in(key)[0] and not one.is_muted]


def changed_pin(advisory: AlertFinding, bad_pins: Collection[str]) -> Alert:
    """Says that the versions which an advisory has advised are bad too."""
    reasons = (f"{version}, which was advised, now has an advisory of its own." for version in sorted(bad_pins))
    lines = [f"Change the pin: {advisory.title}", *reasons, advisory.advice]
    return Alert(Kind.CHANGED_PIN, lines, advisory.url, advisory.key)


def withdrawal(key: str, notice: Notice, advisories: Sequence[AlertFinding], *, is_erased: bool) -> Alert:
    """Says that an advisory or an incident no longer stands, and what that means for a pin."""
    headline = f"Withdrawn: {notice.title}"
    if notice.kind == Kind.INCIDENT.name:
        return Alert(Kind.WITHDRAWN, [headline, "The runs no longer show that this fault hits all versions alike."])
    if is_erased:
        reasons = ["Runs that showed this have left the store. That does not clear the release, so keep a pin."]
    else:
        reasons = _what_becomes_of_a_pin(key, of_same_provider(key, advisories))
    return Alert(Kind.WITHDRAWN, [headline, *reasons], notice.url, key)


def _what_becomes_of_a_pin(key: str, others: list[AlertFinding]) -> list[str]:
    if any(release_in(other.key) == release_in(key) for other in others):
        return ["The runs no longer show this. Keep a pin: the release has another advisory."]
    cleared = "The runs no longer show that this release is at fault."
    if later := [other for other in others if sort_key(release_in(other.key)[1]) > sort_key(release_in(key)[1])]:
        return [f"{cleared} Keep a pin, for a later release:", *(f"{one.title} {one.advice}" for one in later)]
    return [f"{cleared} A pin that was set for it can go."]
