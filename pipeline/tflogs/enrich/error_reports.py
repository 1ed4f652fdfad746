"""Takes in an error as the log or the console tells it: its parts, its resource, and whether a call was lost."""

import re

from tflogs.enrich.addresses import ADDRESS, Resource, action_type_of, resource_of
from tflogs.enrich.error_classes import classify
from tflogs.enrich.error_words import QUOTED_CODE
from tflogs.enrich.run import LostCall, Run
from tflogs.enrich.run_errors import MAX_ERROR_CHARS, RunError
from tflogs.parse.record import Record

# How the core words a call whose plugin went away, and whether nothing else can be meant.
LOST_CALLS = {
    "Plugin did not respond": True,
    "rpc error: code = Unavailable desc = transport is closing": True,
    "rpc error: code = Unavailable": False,
    "rpc error: code = Canceled": False,
    "Request cancelled": False,
    "unexpected EOF": False,
    "connection is shut down": False,
}
# An error that goes on to quote a script or a recovered panic, in which a trace means no crash.
_QUOTES_OUTPUT = re.compile(r"Output:|Error Message:|panic in function")
_NAMED_ERROR = re.compile(rf"({ADDRESS})(?: \([\w #]+\))?: ")
_BULLET = re.compile(r"^\s*[*-] (.+)", re.MULTILINE)
_ERROR_LIST = re.compile(
    r"\d+ (?:error(?:s|\(s\))? occurred|problems):|Error (?:applying plan|running plan|refreshing state)"
    r"|Error [a-z][\w .:]{1,80}: \d+ error\(s\) occurred:$"
)
_ONE_CAUSE = re.compile(r"Error refreshing state: (?!\d+ (?:error|problem))\S")  # and no list
# The core's complaints about a provider name their resource only in their detail.
_SUBJECT = re.compile(rf"(?:changes\s+to|plan\s+for|value\s+for|refreshing)\s+({ADDRESS})")
# An Azure resource's id has a line for each of its parts.
_REST_OF_PARENTHESIS = re.compile(r"\n(?:[^()\n]++\n){0,8}[^()\n]*+\).*")
_CODE_WITHIN_CHARS = 120
# Lines above a summary that tell no error from another: an empty one, a count of errors, the head of a YAML report,
# the places in Alibaba Cloud's provider through which it was passed.
_HEADING = re.compile(
    r"\n(?=\S)|\d+ errors? occurred:\n\s*\* |---\nid: \S+\nsummary: '?|(?:\[ERROR\] \S+\.go:\d+: ?\n)+"
)
_NO_ANSWER = "Plugin did not respond: The plugin encountered an error"
_CALL = re.compile(r"plugin6?\.\(\*GRPCProvider\)\.(\w+)")
_PROVIDER_SOURCE = re.compile(r'provider(?: |\[)\\?"([\w.:-]+/[\w.-]+/[\w-]+)\\?"')
_NOT_STARTED = re.compile(r'[Ff]ailed to instantiate provider "([\w.:-]+/[\w.-]+/[\w-]+)"')


def split_summary(text: str) -> tuple[str, str]:
    """Splits an error's text after its first telling line, or after the line that closes a parenthesis open in that.

    A summary that opens a JSON document gets that document's error code too.
    """
    if heading := _HEADING.match(text):
        text = text[heading.end() :]
    first, _, rest = text.partition("\n")
    if first.count("(") > first.count(")") and (more := _REST_OF_PARENTHESIS.match(text, len(first))):
        first, rest = " ".join(text[: more.end()].split()), text[more.end() + 1 :]
    if first.endswith("{") and (code := QUOTED_CODE.search(" ".join(rest[:2000].split()), 0, _CODE_WITHIN_CHARS)):
        first = f"{first} {code[0]}"
    return first, rest


def is_in_terraforms_words(summary: str, detail: str) -> bool:
    """Tells whether an error is about a plugin or a lock, or is told in a list or after its resource."""
    summary, detail = summary[:MAX_ERROR_CHARS], detail[:MAX_ERROR_CHARS]
    is_lost_call = summary.startswith(tuple(LOST_CALLS)) or _NO_ANSWER in " ".join(f"{summary} {detail}".split())
    has_terraforms_form = bool(_ERROR_LIST.match(summary) or _split_resource(summary, "")[0])
    return is_lost_call or has_terraforms_form or classify(summary, detail) in ("plugin_start", "state_lock")


def report_errors(run: Run, record: Record, text: str, modules: str = "") -> RunError | None:
    """Reports a 0.x error, which may be a list of errors that start with their resources. Returns the last."""
    is_list = _heads_a_list(text.partition("\n")[0])
    first, rest = text.partition("\n")[::2] if is_list else split_summary(text)
    error = owner_of_list = None
    for item in _BULLET.findall(rest) if is_list else [first]:
        resource, summary = _split_resource(item, modules)
        if resource:
            record.resource = record.resource or resource.address
        if not _heads_a_list(summary):
            error = report_error(run, record, summary, "" if is_list else rest, resource or owner_of_list)
            owner_of_list = None
        elif resource:
            owner_of_list = resource
            modules = modules or "".join(re.findall(r"module\.[\w-]+\.", resource.address))
    if _QUOTES_OUTPUT.search(text):
        run.quoting_seq = record.seq
    return error


def _heads_a_list(line: str) -> bool:
    return bool(_ERROR_LIST.match(line)) and not _ONE_CAUSE.match(line)


def _split_resource(item: str, modules: str) -> tuple[Resource | None, str]:
    """Returns the first of the resources with which an error begins, and the text after the last."""
    resource, start = None, 0
    while (named := _NAMED_ERROR.match(item, start)) and "_" in named[1] and (inner := resource_of(modules + named[1])):
        resource, start = resource or inner, named.end()
    return resource, item[start:]


def report_error(
    run: Run, record: Record, summary: str, detail: str, resource: Resource | None, node: str = ""
) -> RunError:
    """Adds one error to the run, and returns it. `node` is the graph node that it hit, if that is no resource."""
    if resource is None and summary.startswith("Provider ") and (subject := _SUBJECT.search(detail)):
        resource = resource_of(subject[1])
    error = run.errors.add(record, summary, detail, resource, run.phase, action_type=action_type_of(node.strip('"')))
    if record.error_class == "crash" and run.interrupt:
        record.error_class = "cancelled"
    quotes_output = _QUOTES_OUTPUT.search(summary) or _QUOTES_OUTPUT.search(detail)
    if quotes_output:
        run.quoting_seq = record.seq
    text = " ".join(f"{summary} {detail}"[:MAX_ERROR_CHARS].split())
    if named := _PROVIDER_SOURCE.search(text if summary.startswith("Provider produced") else node):
        error.provider_source = named[1].lower()
    elif len(not_started := set(_NOT_STARTED.findall(text))) == 1:
        error.provider_source = not_started.pop().lower()
    # An error of the core's own, as on loading a schema, can wrap that of a lost call.
    may_wrap = not quotes_output and not summary.startswith(tuple(LOST_CALLS))
    lost_from = text.find(_NO_ANSWER) if may_wrap else 0
    error.lost_call = lost_from >= 0 and text.startswith(tuple(LOST_CALLS), lost_from)
    if error.lost_call:
        call, sources = _CALL.search(text, lost_from), _PROVIDER_SOURCE.findall(f"{node} {text[:lost_from]}")
        source = sources[-1].lower() if sources else None
        note_if_lost(run, record, text[lost_from:], resource, rpc=call[1] if call else None, provider_source=source)
    return error


def note_if_lost(
    run: Run,
    record: Record,
    error: str,
    resource: Resource | None,
    *,
    rpc: str | None = None,
    by_adjacency: bool = False,
    provider_source: str | None = None,
) -> None:
    """Notes a lost call if the error begins as one of `LOST_CALLS`."""
    if wording := next((wording for wording in LOST_CALLS if error.startswith(wording)), None):
        # From 1.0 on, an error in gRPC's own words is from an API that the provider has called.
        may_be_the_cores = not wording.startswith("rpc error") or (run.tool_version or "0.").startswith("0.")
        proves_crash = LOST_CALLS[wording] and may_be_the_cores
        call = LostCall(record, run.phase, resource, rpc, proves_crash, by_adjacency, provider_source)
        run.lost_calls.append(call)
