"""The list of crashes, and the page of one crash."""

from dataclasses import replace
from typing import NamedTuple

from tflogs.analysis.explain.issue import bug_reports
from tflogs.enrich.signature import PANIC_CLASSES
from tflogs.enrich.stacks import Frame, read_stack
from tflogs.store.signatures import read_renames
from tflogs.tables import Row
from tflogs.text.keys import split_namespace, with_namespace_in
from tflogs.web import figures
from tflogs.web.exchange import Reply
from tflogs.web.filters import NO_FILTERS
from tflogs.web.pages.occurrences import occurrences
from tflogs.web.pages.run import run_story
from tflogs.web.pages.runs import Fault, RunQuery, find_runs
from tflogs.web.visit import PageNotFoundError, Visit

_MAX_LISTED = 500
_RECENT_RUNS = 10
_MAX_TRACE_LINES = 400


class TraceLine(NamedTuple):
    text: str
    role: str  # `culprit` for the frame in the signature, `own` for the component's other frames, else empty


def crash_list(visit: Visit) -> Reply:
    return visit.page("crashes.html", crashes=visit.fetch(figures.crash_groups, visit.filters), limit=_MAX_LISTED)


def crash_page(visit: Visit) -> Reply:
    signature, namespace = split_namespace(visit.request.name)
    groups = visit.fetch(figures.crash_groups, NO_FILTERS)
    matches = [
        row
        for row in groups
        if row["signature"] == signature and namespace in (None, (row["provider_namespace"] or "").lower())
    ]
    # Beside its namesakes, the crashes from logs that show no namespace have the bare signature as their key.
    exact = matches if len(matches) == 1 else [row for row in matches if row["key"] == visit.request.name]
    if exact:
        return _crash_page(visit, exact[0])
    if matches:
        return visit.choose("Several providers have this crash", _choices(visit, matches))
    later_names = read_renames(visit.store).names(signature) - {signature}
    if renamed := [row for row in groups if row["signature"] in later_names]:
        return visit.choose("This crash now has several signatures", _choices(visit, renamed))
    raise PageNotFoundError(
        "No such crash",
        f"No stored run has crashed with the signature {visit.request.name}.",
        "A crash is listed once its run has ended, so a new one can take a moment. Its runs may also have been erased.",
    )


def _choices(visit: Visit, groups: list[Row]) -> dict[str, str]:
    return {row["key"]: visit.links.crash(row["key"]) for row in groups}


def _crash_page(visit: Visit, group: Row) -> Reply:
    signature, namespace = group["signature"], group["provider_namespace"]
    fault = Fault(signature, namespace)

    def own(rows: list[Row]) -> list[Row]:
        return [row for row in rows if (row["signature"], row["provider_namespace"]) == (signature, namespace)]

    chosen = next(iter(own(visit.fetch(figures.crash_groups, visit.filters))), None)
    story = visit.fetch(run_story, (chosen or group)["last_run_id"])
    crash = next((one for one in story.crashes if one["signature"] == signature), None)
    if not crash:  # the list of crashes is from before a `reprocess`
        raise PageNotFoundError("No such crash", "It has just been given another signature.")
    advice = visit.fetch(figures.advice, figures.up_to(visit.filters))
    return visit.page(
        "crash.html",
        group=group,
        chosen=chosen,
        crash=crash,
        story=story,
        trace=trace_lines(crash),
        signature_parts=signature_parts(crash),
        advisories=[
            row
            for row in advice.advisories
            if signature in row["signatures"] and (row["component"] == "core" or row["provider_namespace"] == namespace)
        ],
        incidents=own(advice.incidents),
        history=next(iter(own(advice.signature_histories)), None),
        occurrences=occurrences(visit, fault),
        runs=visit.fetch(find_runs, visit.filters, RunQuery(_RECENT_RUNS, fault=fault)),
        all_runs=visit.links.to("/runs", crash=with_namespace_in(signature, namespace)),
        report=bug_reports([replace(story, crashes=[crash], errors=[])]),
    )


def trace_lines(crash: Row) -> list[TraceLine]:
    """The trace, with the frames of the crashed component's own code marked. Go prints a frame on two lines."""
    lines = (crash["trace"] or "").splitlines()
    stack = read_stack(crash["trace"] or "")

    def is_own(frame: Frame) -> bool:
        return stack._replace(frames=[frame]).own_frame(crash["component"]) is not None

    calls = {f"{frame.package}.{frame.function}(" for frame in stack.frames[:_MAX_TRACE_LINES] if is_own(frame)}
    innermost = stack.own_frame(crash["component"])
    culprit = innermost and f"{innermost.package}.{innermost.function}("
    marked, role = [], ""
    for text in lines[:_MAX_TRACE_LINES]:
        if culprit and culprit in text:
            role, culprit = "culprit", None
        elif any(call in text for call in calls):
            role = "own"
        elif not (".go:" in text and "(" not in text):  # a frame's file keeps the role of the line before
            role = ""
        marked.append(TraceLine(text, role))
    if len(lines) > _MAX_TRACE_LINES:
        marked.append(TraceLine(f"({len(lines) - _MAX_TRACE_LINES:,} more lines are in the log)", ""))
    return marked


def signature_parts(crash: Row) -> list[tuple[str, str]]:
    """Each part of the crash's signature, with what it stands for."""
    parts = crash["signature"].split(":", 3)
    kind = parts[2] if len(parts) > 2 else ""
    if kind in PANIC_CLASSES:
        what = f"The class of the panic, which its message shows, as in “{PANIC_CLASSES[kind].example}”."
    elif crash["kind"] in ("killed", "exit") or not crash["trace"]:
        what = "How the process ended. No trace shows a place in its code."
    else:
        what = "The opening words of the panic's message, or its kind. Values and addresses after them are left out."
    meanings = [
        "The version of the rules that make a signature.",
        "The core died." if crash["component"] == "core" else "The provider whose process died.",
        what,
        "The innermost function outside Go and the libraries, where the trace has one. Its line is left out, so that "
        "the bug keeps its name from one release to the next.",
    ]
    return list(zip(parts, meanings, strict=False))
