"""What each rule's match means for a run. The wording itself is in `log_rules` and `console_rules`."""

import re
from collections.abc import Callable

from tflogs.enrich.addresses import Resource, resource_of
from tflogs.enrich.changes import Counts
from tflogs.enrich.crashes import SIGNALS_TO_STOP
from tflogs.enrich.error_reports import note_if_lost, report_error, report_errors, split_summary
from tflogs.enrich.plugins import STATUS_OF_A_GO_CRASH, find_speaker
from tflogs.enrich.run import LostCall, Run, Sighting
from tflogs.enrich.spans import Span
from tflogs.enrich.throttling import Retry
from tflogs.parse.fields import parse_fields, unquote
from tflogs.parse.record import Moment, Record

Match = re.Match[str]
Fact = Callable[[Run, Record, Match], None]

_ACTIONS = {
    "creat": "create",
    "modif": "update",
    "updat": "update",
    "destr": "delete",
    "delet": "delete",
    "refre": "refresh",
}
_VERSIONS_THAT_LOG_NO_ERROR = ("0.14.", "0.15.", "1.0.")
# By Go's or a shell's word for each, and by the exit code that a shell gives for it.
_SIGNALS: dict[str | int, str] = {
    "killed": "SIGKILL",
    137: "SIGKILL",
    "terminated": "SIGTERM",
    143: "SIGTERM",
    "interrupt": "SIGINT",
    130: "SIGINT",
}
_REQUEST_FIELD = re.compile(
    r' (tf_req_id|tf_provider_addr|tf_resource_type|tf_data_source_type|rpc\.method)="?([\w./-]{1,127})'
)
_OPERATION = re.compile(r"(?:Response|[Rr]equest) (\w{1,40}/\w{1,80})\b")
_ANNOUNCED_PAUSE = re.compile(
    r"(?:retrying in|sleeping for) (?:(?P<h>\d{1,4})h)?(?:(?P<m>\d{1,4})m)?(?P<s>\d{1,6}(?:\.\d{1,9})?)(?P<milli>m?)s\b"
)
_ONE_WALK_EACH = {"validate", "apply", "destroy"}


def tool_started(run: Run, record: Record, match: Match) -> None:
    run.tool, run.tool_version, run.start = match["tool"].lower(), match["version"], record


def tool_named(run: Run, record: Record, match: Match) -> None:
    if run.command == "version":
        completed(run, record, match)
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
        note_if_lost(run, told_in, error.summary, resource, by_adjacency=True)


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
    run.said_prepared = False
    if resource := _tag_node(record, match):
        action = _ACTIONS.get(match["action"][:5].lower(), "read")
        run.spans.start_action(record, resource, action, run.phase, run.plugins.owner(resource.type))
        run.changes.start(resource, action)


def work_started(run: Run, record: Record, match: Match) -> None:
    """A node of a plan has got one of the slots of `-parallelism`."""
    if resource := _tag_node(record, match):
        run.spans.start_work(record, resource, "refresh" if resource.is_managed else "read")


def nothing_to_refresh(run: Run, record: Record, match: Match) -> None:
    if resource := _tag_node(record, match):
        run.spans.start_work(record, resource, None)


def change_started(run: Run, record: Record, match: Match) -> None:
    if resource := _tag_node(record, match):
        run.changes.start(resource, None)


def change_planned(run: Run, record: Record, match: Match) -> None:
    # An apply records each change once more, as it plans it again.
    if (resource := _tag_node(record, match)) and run.phase not in ("apply", "destroy"):
        run.changes.plan(resource, match["action"], match["key"] or "")


def provider_assigned(run: Run, record: Record, match: Match) -> None:
    if resource := _tag_node(record, match):
        run.changes.provider_sources[resource.address] = match["source"].lower()


def nothing_planned(run: Run, _record: Record, _match: Match) -> None:
    run.changes.plan_summary = Counts()


def _counts(text: str, *words: str) -> Counts:
    """The number before each word of a summary such as `1 to add, 0 to change, 2 to destroy`."""
    numbers = {word: int(number) for number, word in re.findall(r"\b(\d{1,9}) (?:to )?([a-z]+)", text)}
    return Counts(*(numbers.get(word, 0) for word in words))


def action_ended(run: Run, record: Record, match: Match) -> None:
    if resource := _tag_node(record, match):
        run.spans.end_action(resource, _milliseconds(match))
        if match["result"] == "complete":
            run.changes.complete(resource, _ACTIONS.get(match["action"][:5].lower(), "read"))


def _milliseconds(duration: Match) -> float:
    """Reads a duration as Go prints it, from the groups `h`, `m`, `s` and perhaps `milli`."""
    hours, minutes, seconds = (float(duration[unit] or 0) for unit in "hms")
    return seconds if duration.groupdict().get("milli") else ((hours * 60 + minutes) * 60 + seconds) * 1000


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


def throttled(run: Run, record: Record, _match: Match) -> None:
    record.error_class = "throttling"
    key, operation, fields = _request(record)
    speaker = find_speaker(run.plugins.speakers, record.relayed_from or fields.get("tf_provider_addr", ""))
    resource_type = fields.get("tf_resource_type") or fields.get("tf_data_source_type")
    start = Moment(record.seq, record.line, record.time, record.seen_at, record.timed)  # without its long message
    provider, request_id = speaker and speaker.provider, fields.get("tf_req_id")
    span = Span("throttle", operation or "HTTP request", start, run.phase, provider, resource_type, request_id)
    if pause := _ANNOUNCED_PAUSE.search(record.message):
        run.spans.add(span, _milliseconds(pause))
    else:
        run.throttling.wait(key, span, run.spans)


def retried(run: Run, record: Record, _match: Match) -> None:
    if run.throttling.waits:
        run.throttling.announced.append(Retry(record.seq, record.seen_at, _request(record)[0]))


def _request(record: Record) -> tuple[str, str | None, dict[str, str]]:
    """The key that an answer shares with its retry, its API operation, and the record's fields."""
    fields = dict(_REQUEST_FIELD.findall(record.message))
    named = _OPERATION.search(record.message, 0, 200)
    operation = fields.get("rpc.method") or (named[1] if named else None)
    return fields.get("tf_req_id") or f"{record.relayed_from} {operation}", operation, fields


def node_panicked(run: Run, record: Record, match: Match) -> None:
    record.error_class = "crash"
    run.core_panic = run.core_panic or Sighting(record, run.phase, _tag_node(record, match))


def node_failed(run: Run, record: Record, match: Match) -> None:
    resource = _tag_node(record, match)
    summary, detail = split_summary(match["error"])
    report_error(run, record, summary, detail, resource, node=match["address"].replace("\\", ""))


def apply_failed(run: Run, record: Record, match: Match) -> None:
    resource, run.logged_failure = _tag_node(record, match), True
    note_if_lost(run, record, match["error"], resource, rpc="ApplyResourceChange")
    if (run.tool_version or "").startswith(_VERSIONS_THAT_LOG_NO_ERROR):
        report_error(run, record, match["error"], "", resource)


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
        summary, more = split_summary(summary)
        report_error(run, record, summary, fields.get("diagnostic_detail") or more, None)


def failure_logged(run: Run, _record: Record, _match: Match) -> None:
    run.logged_failure = True


def failed(run: Run, _record: Record, _match: Match) -> None:
    run.said_failed = run.said_end = True


def went_on(run: Run, _record: Record, _match: Match) -> None:
    run.said_prepared = False


def plan_begun(run: Run, record: Record, match: Match) -> None:
    tool_named(run, record, match)
    went_on(run, record, match)


def planned(run: Run, _record: Record, match: Match) -> None:
    run.said_planned, run.said_prepared, run.shows_stdout = True, False, True
    if "to destroy" in match.string:
        run.changes.plan_summary = _counts(match.string, "add", "change", "destroy")
    elif not match.string.startswith("Plan:"):
        run.changes.plan_summary = run.changes.plan_summary or Counts()


def approval_asked(run: Run, _record: Record, _match: Match) -> None:
    run.asked_for_approval, run.said_prepared = True, False


def applied(run: Run, record: Record, match: Match) -> None:
    completed(run, record, match)
    if "destroyed" in match.string:
        run.changes.apply_summary = _counts(match.string, "added", "changed", "destroyed")


def completed(run: Run, _record: Record, _match: Match) -> None:
    run.said_complete = run.said_end = True


def prepared(run: Run, record: Record, match: Match) -> None:
    """The success of an `init` or a `validate` says nothing of the command after it."""
    if run.command in ("init", "validate"):
        completed(run, record, match)
    elif not run.command:
        run.said_prepared = True


def ended(run: Run, record: Record, match: Match) -> None:
    """A shell or a CI tool tells how Terraform's process ended. `tflogs run` knows better, and overrules it."""
    told = match.groupdict()
    code = int(told["code"]) if told.get("code") else None
    name = _SIGNALS.get(told.get("signal", "").lower() if code is None else code)
    if run.said_complete and run.start:  # a later step of the job
        return
    run.exit_code, run.signal, run.last = None if name else code, name, record
    if name in SIGNALS_TO_STOP:
        interrupted(run, record, match)


def interrupted(run: Run, record: Record, _match: Match) -> None:
    if not run.interrupt or (record.timed and not run.interrupt.timed):
        run.interrupt = record


def nothing(_run: Run, _record: Record, _match: Match) -> None:
    """For a line that only marks console text as such."""
