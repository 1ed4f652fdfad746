"""The result of one check."""

from typing import Literal, NamedTuple


class Diagnosis(NamedTuple):
    """Its texts are printed into CI logs, so they hold no token, password or webhook path."""

    check: str
    result: Literal["ok", "skipped", "warning", "failed"]
    detail: str
    remedy: str | None = None


def passed(check: str, detail: str) -> Diagnosis:
    return Diagnosis(check, "ok", detail)


def skipped(check: str, detail: str) -> Diagnosis:
    return Diagnosis(check, "skipped", detail)


def warning(check: str, detail: str, remedy: str) -> Diagnosis:
    """Logs arrive and count, but something else is worse than it need be."""
    return Diagnosis(check, "warning", detail, remedy)


def failed(check: str, detail: str, remedy: str) -> Diagnosis:
    return Diagnosis(check, "failed", detail, remedy)
