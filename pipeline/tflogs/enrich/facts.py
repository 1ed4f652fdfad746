"""What each rule's match means for a run. The wording itself is in `log_rules` and `console_rules`."""

import re
from collections.abc import Callable

from tflogs.enrich.addresses import ADDRESS, Resource, resource_of
from tflogs.enrich.changes import Counts
from tflogs.enrich.errors import Error
from tflogs.enrich.fields import parse_fields, unquote
from tflogs.enrich.plugins import STATUS_OF_A_GO_CRASH
from tflogs.enrich.record import Record
from tflogs.enrich.run import LostCall, Run, Sighting

Match = re.Match[str]
Fact = Callable[[Run, Record, Match], None]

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
# An error that goes on to quote a script or a recovered panic, in which a trace means no death.
_QUOTES_OUTPUT = re.compile(r"Output:|Error Message:|panic in function")
_NAMED_ERROR = re.compile(rf"({ADDRESS})(?: \([\w #]+\))?: (.*)")
_BULLET = re.compile(r"^\s*[*-] (.+)", re.MULTILINE)
_ERROR_LIST = re.compile(
    r"\d+ (?:error(?:s|\(s\))? occurred|problems):|Error (?:applying plan|running plan|refreshing state)"
)
_ACTIONS = {
    "creat": "create",
    "modif": "update",
    "updat": "update",
    "destr": "delete",
    "delet": "delete",
    "refre": "refresh",
}
_ONE_WALK_EACH = {"validate", "apply", "destroy"}


def tool_started(run: Run, record: Record, match: Match) -> None:
    run.tool, run.tool_version, run.start = match["tool"].lower(), match["version"], record


def tool_named(run: Run, _record: Record, match: Match) -> None:
    run.tool = run.tool or match["tool"].lower()
    run.tool_version = run.tool_version or match.groupdict().get("version")


def arguments(run: Run, _record: Record, match: Match) -> None:
    run.do_once(match["which"])
    words = re.findall(r'"((?:[^"\\]|\\.)*)"', match["words"])
    words = words if "command" in match["which"] else words[1:]
    named = (word if not word.startswith("-") else word.lstrip("-") for word in words if not word.startswith("-chdir"))
    command = next(named, None)
    run.command = "version" if command == "v" else command


def operation_started(run: Run, _record: Record, _match: Match) -> None:
    run.do_once("operation")


def walk_started(run: Run, record: Record, match: Match) -> None:
    phase = _phase(match["walk"])
    if phase in _ONE_WALK_EACH and run.command in ("plan", "apply", "destroy"):
        run.do_once(f"walk {phase}")
    run.shows_walks = True
    run.set_phase(phase)
    run.spans.start_walk(record, phase)


def walk_called(run: Run, record: Record, match: Match) -> None:
    run.spans.end_walk(record.seen_at)
    run.walks_reached.add(match["walk"].lower())


def plan_ended(run: Run, record: Record, _match: Match) -> None:
    run.spans.end_walk(record.seen_at)
    run.said_planned = True


def _phase(walk: str) -> str:
    return re.sub("(?<=.)([A-Z])", r"_\1", walk).lower()


def node_named(_run: Run, record: Record, match: Match) -> None:
    _tag_node(record, match)


def node_entered(run: Run, record: Record, match: Match) -> None:
    run.visits_nodes = True
    resource = _tag_node(record, match)
    if resource and resource.is_instance and "Instance" in match["node"]:
        run.spans.enter_node(record, resource, run.phase, run.plugins.owner(resource.type))


def node_left(run: Run, record: Record, match: Match) -> None:
    resource = _tag_node(record, match)
    if resource and resource.is_instance:
        run.spans.leave_node(record, resource)
    if run.failing:
        error, told_in = run.failing
        run.failing = None
        if resource and not error.resources:
            error.resources[resource] = None
        _note_if_lost(run, told_in, error.summary, resource, by_adjacency=True)


def evaluation(run: Run, record: Record, match: Match) -> None:
    """Up to 0.13 these lines name their walk, which a fragment may show nowhere else."""
    phase = _phase(match["walk"])
    if run.phase is None:
        run.phase_of_fragment = phase
    if run.phase != phase:
        run.set_phase(phase)
    resource = _tag_node(record, match)
    if match["step"] == "Exiting":
        node_left(run, record, match)
    elif resource and resource.is_instance and not run.visits_nodes and phase in ("apply", "destroy"):
        run.spans.enter_node(record, resource, phase, run.plugins.owner(resource.type))


def action_started(run: Run, record: Record, match: Match) -> None:
    if resource := _tag_node(record, match):
        action = _ACTIONS.get(match["action"][:5].lower(), "read")
        run.spans.start_action(record, resource, action, run.phase, run.plugins.owner(resource.type))
        run.changes.start(resource, action)


def change_started(run: Run, record: Record, match: Match) -> None:
    if resource := _tag_node(record, match):
        run.changes.start(resource, None)


def change_planned(run: Run, record: Record, match: Match) -> None:
    # An apply records each change once more, as it plans it again.
    if (resource := _tag_node(record, match)) and run.phase not in ("apply", "destroy"):
        run.changes.plan(resource, match["action"], match["key"] or "")


def provider_assigned(run: Run, record: Record, match: Match) -> None:
    if resource := _tag_node(record, match):
        run.changes.provider_sources[resource.address] = match["source"]


def nothing_planned(run: Run, _record: Record, _match: Match) -> None:
    run.changes.plan_summary = Counts()


def _counts(text: str, *words: str) -> Counts:
    """The number before each word of a summary such as `1 to add, 0 to change, 2 to destroy`."""
    numbers = {word: int(number) for number, word in re.findall(r"\b(\d{1,9}) (?:to )?([a-z]+)", text)}
    return Counts(*(numbers.get(word, 0) for word in words))


def action_ended(run: Run, record: Record, match: Match) -> None:
    if resource := _tag_node(record, match):
        hours, minutes, seconds = (int(match[unit] or 0) for unit in "hms")
        run.spans.end_action(resource, ((hours * 60 + minutes) * 60 + seconds) * 1000.0)
        if match["result"] == "complete":
            run.changes.complete(resource, _ACTIONS.get(match["action"][:5].lower(), "read"))


def _tag_node(record: Record, match: Match) -> Resource | None:
    node = match["address"]
    if node.startswith('"'):
        node = unquote(node) if "\\" in node else node[1:-1]
    resource = resource_of(node)
    if resource:
        record.resource = record.resource or resource.address
    return resource


def plugin_launched(run: Run, _record: Record, _match: Match) -> None:
    run.plugins.launches += 1


def plugin_launched_unheard(run: Run, _record: Record, _match: Match) -> None:
    run.plugins.unheard = True


def plugin_started(run: Run, record: Record, match: Match) -> None:
    path, pid, _error = _process_fields(match["fields"])
    if path and (pid or "args=" in match["fields"]):
        run.plugins.start(record, path, pid, run.phase)


def plugin_exited(run: Run, record: Record, match: Match) -> None:
    path, pid, error = _process_fields(match["fields"])
    run.plugins.shows_exits |= " id=" in f" {match['fields']}"
    if path:
        run.plugins.exit(record, path, pid, error, run.phase)
    if error == STATUS_OF_A_GO_CRASH:
        record.error_class = "crash"


def plugin_exited_long_ago(run: Run, record: Record, match: Match) -> None:
    run.plugins.exit(record, match["path"], None, None, run.phase)


def plugin_killed(run: Run, _record: Record, _match: Match) -> None:
    run.plugins.announce_kill()


def _process_fields(text: str) -> tuple[str | None, int | None, str | None]:
    fields = parse_fields(text)
    # Old versions do not quote a path with spaces.
    spaced = re.search(r'(?:path|plugin)=([^"].*?)(?= (?:args|pid|id|error)=|$)', text)
    path = spaced[1] if spaced else fields.get("path") or fields.get("plugin")
    pid = fields.get("pid") or fields.get("id") or ""
    error = fields.get("error")
    return (
        path,
        int(pid) if re.fullmatch(r"[0-9]{1,10}", pid) else None,
        None if not error or error[0] == '"' else error,
    )


def call_lost(run: Run, record: Record, match: Match) -> None:
    record.rpc = match["rpc"]
    run.lost_calls.append(LostCall(record, run.phase, None, match["rpc"], proves_death=False))


def trace_relayed(run: Run, record: Record, _match: Match) -> None:
    if binary := record.relayed_from:
        run.traces.open_relayed(record, binary, run.phase)


def node_panicked(run: Run, record: Record, match: Match) -> None:
    record.error_class = "crash"
    run.core_panic = run.core_panic or Sighting(record, run.phase, _tag_node(record, match))


def node_failed(run: Run, record: Record, match: Match) -> None:
    resource = _tag_node(record, match)
    summary, _, detail = match["error"].partition("\n")
    report_error(run, record, summary, detail, resource)


def apply_failed(run: Run, record: Record, match: Match) -> None:
    _note_if_lost(run, record, match["error"], _tag_node(record, match), rpc="ApplyResourceChange")


def evaluation_failed(run: Run, record: Record, match: Match) -> None:
    # 0.11 writes `root.a.b` for `module.a.module.b`, and leaves the module out of the addresses that follow.
    scope = match["scope"] or ""
    modules = "".join(f"module.{name}." for name in scope.split(".")[1:]) if scope.startswith("root") else ""
    error = report_errors(run, record, match["error"], modules)
    if error and not record.resource:
        run.failing = (error, record)


def provider_reported_error(run: Run, record: Record, _match: Match) -> None:
    fields = parse_fields(record.message)
    if summary := fields.get("diagnostic_summary"):
        summary, _, more = summary.partition("\n")
        report_error(run, record, summary, fields.get("diagnostic_detail") or more, None)


def report_errors(run: Run, record: Record, text: str, modules: str = "") -> Error | None:
    """Report a 0.x error, which may be a list of errors that start with their resources. Return the last."""
    first, _, rest = text.partition("\n")
    is_list = _ERROR_LIST.match(first)
    error = None
    for item in _BULLET.findall(rest) if is_list else [first]:
        resource = None
        while (named := _NAMED_ERROR.match(item)) and "_" in named[1] and (inner := resource_of(modules + named[1])):
            resource, item = resource or inner, named[2]
            record.resource = record.resource or inner.address
        if not _ERROR_LIST.match(item):
            error = report_error(run, record, item, "" if is_list else rest, resource)
        elif resource:
            modules = modules or "".join(re.findall(r"module\.[\w-]+\.", resource.address))
    run.said_failed = True
    if _QUOTES_OUTPUT.search(text):
        run.quoting_seq = record.seq
    return error


def report_error(run: Run, record: Record, summary: str, detail: str, resource: Resource | None) -> Error:
    error = run.errors.add(record, summary, detail, resource, run.phase)
    if record.error_class == "crash" and run.interrupt:
        record.error_class = "cancelled"
    if _QUOTES_OUTPUT.search(summary) or _QUOTES_OUTPUT.search(detail):
        run.quoting_seq = record.seq
    error.lost_call = summary.startswith(tuple(LOST_CALLS))
    _note_if_lost(run, record, summary, resource)
    return error


def _note_if_lost(
    run: Run, record: Record, error: str, resource: Resource | None, rpc: str | None = None, by_adjacency: bool = False
) -> None:
    if wording := next((wording for wording in LOST_CALLS if error.startswith(wording)), None):
        run.lost_calls.append(LostCall(record, run.phase, resource, rpc, LOST_CALLS[wording], by_adjacency))


def failed(run: Run, _record: Record, _match: Match) -> None:
    run.said_failed = True


def planned(run: Run, _record: Record, match: Match) -> None:
    run.said_planned = True
    if "to destroy" in match.string:
        run.changes.plan_summary = _counts(match.string, "add", "change", "destroy")
    elif not match.string.startswith("Plan:"):
        run.changes.plan_summary = run.changes.plan_summary or Counts()


def applied(run: Run, _record: Record, match: Match) -> None:
    run.said_complete = True
    if "destroyed" in match.string:
        run.changes.apply_summary = _counts(match.string, "added", "changed", "destroyed")


def completed(run: Run, _record: Record, _match: Match) -> None:
    run.said_complete = True


def exited(run: Run, _record: Record, match: Match) -> None:
    run.exit_code = int(match["code"])


def interrupted(run: Run, record: Record, _match: Match) -> None:
    if not run.interrupt or (record.timed and not run.interrupt.timed):
        run.interrupt = record


def nothing(_run: Run, _record: Record, _match: Match) -> None:
    """For a line that only marks console text as such."""
