"""Handlers for the course of a run: its start, its command, its walks and its end."""

import re

from tflogs.enrich.changes import ChangeCounts
from tflogs.enrich.crashes import SIGNALS_TO_STOP
from tflogs.enrich.handlers import Match
from tflogs.enrich.handlers.matches import phase_of
from tflogs.enrich.outcome import APPLY_WALKS, PLAN_WALKS
from tflogs.enrich.run import Run
from tflogs.parse.record import Record
from tflogs.text.versions import from_logged, sort_key

# By Go's or a shell's word for each, and by the exit code that a shell gives for it.
_SIGNALS: dict[str | int, str] = {
    "killed": "SIGKILL",
    137: "SIGKILL",
    "terminated": "SIGTERM",
    143: "SIGTERM",
    "interrupt": "SIGINT",
    130: "SIGINT",
}
_ONE_WALK_EACH = {"validate", "apply", "destroy"}
# From the first to before the second, each plan without errors logs a check of its apply graph. A later version may
# word that otherwise, and its plans must not all pass for failed.
_VERSIONS_THAT_CHECK_A_PLAN = {"terraform": ((1, 3, 9), (1, 16, 0)), "opentofu": ((1, 6, 0), (1, 12, 0))}
_DESTROY_FLAG = re.compile(r"--?destroy(?:=true)?")
_TARGETING_FLAG = re.compile(r"--?(?:target|exclude)\b")


def tool_started(run: Run, record: Record, match: Match) -> None:
    run.tool, run.tool_version, run.start = match["tool"].lower(), from_logged(match["version"]), record


def tool_named(run: Run, record: Record, match: Match) -> None:
    """Notes the tool that a console line names. Its version is all that `terraform version` has to say."""
    if run.command == "version":
        completed(run, record, match)
    run.tool = run.tool or match["tool"].lower()
    run.tool_version = run.tool_version or match.groupdict().get("version")


def arguments(run: Run, _record: Record, match: Match) -> None:
    """Reads the command from the arguments, which are logged twice: with the binary, and without it."""
    run.do_once(match["which"])
    words = re.findall(r'"((?:[^"\\]|\\.)*)"', match["words"])
    if "command" not in match["which"]:
        words = words[1:]  # the first is the binary
    # `-version` and `-help` are commands too.
    command = next((word.lstrip("-") for word in words if not word.startswith("-chdir")), None)
    run.command = "version" if command == "v" else command
    destroys = command == "destroy" or (command in ("apply", "plan") and any(map(_DESTROY_FLAG.fullmatch, words)))
    run.destroys_stack = destroys and not any(map(_TARGETING_FLAG.match, words))


def operation_started(run: Run, _record: Record, _match: Match) -> None:
    run.do_once("operation")


def walk_started(run: Run, record: Record, match: Match) -> None:
    phase = phase_of(match["walk"])
    if phase in _ONE_WALK_EACH and run.command in ("plan", "apply", "destroy"):
        run.do_once(f"walk {phase}")
    if phase == "plan_destroy":  # the plan walk before it only refreshes
        run.changes.planned.clear()
    run.shows_walks = True
    run.set_phase(phase)
    run.spans.start_walk(record, phase)


def walk_called(run: Run, record: Record, match: Match) -> None:
    """Notes that the backend moves on to a plan, an apply or a refresh. INFO shows this, and no walk."""
    run.spans.end_walk(record.seen_at)
    run.walks_reached.add(match["walk"].lower())
    run.shows_backend_calls = True


def plan_graph_built(run: Run, _record: Record, _match: Match) -> None:
    if versions := _VERSIONS_THAT_CHECK_A_PLAN.get(run.tool or ""):
        run.awaits_plan_check = versions[0] <= sort_key(run.tool_version).release < versions[1]


def plan_checked(run: Run, _record: Record, _match: Match) -> None:
    run.awaits_plan_check = False


def plan_ended(run: Run, record: Record, _match: Match) -> None:
    """Notes the end of a plan, which is logged also if it has failed: before its walk, or before its check."""
    run.spans.end_walk(record.seen_at)
    run.said_planned = True
    run.logged_failure |= run.shows_walks and PLAN_WALKS.isdisjoint(run.phases)
    run.logged_failure |= run.awaits_plan_check and run.command == "plan"


def went_on(run: Run, _record: Record, _match: Match) -> None:
    """Notes that another command has followed an `init` or a `validate` on the console."""
    run.said_prepared = False
    run.note_next_command()


def init_begun(run: Run, _record: Record, _match: Match) -> None:
    run.note_next_command()


def plan_begun(run: Run, record: Record, match: Match) -> None:
    tool_named(run, record, match)
    went_on(run, record, match)


def planned(run: Run, _record: Record, match: Match) -> None:
    """Reads a plan's summary. `No changes.` and `Changes to Outputs:` stand for counts of zero."""
    run.said_planned, run.said_prepared, run.shows_stdout = True, False, True
    run.shows_plan_in_order |= run.phase not in APPLY_WALKS
    run.note_next_command()
    if "to destroy" in match.string:
        run.changes.plan_summary = _counts(match.string, "add", "change", "destroy")
    elif not match.string.startswith("Plan:"):
        run.changes.plan_summary = run.changes.plan_summary or ChangeCounts()


def nothing_planned(run: Run, record: Record, match: Match) -> None:
    plan_checked(run, record, match)
    run.changes.plan_summary = ChangeCounts()


def approval_asked(run: Run, _record: Record, _match: Match) -> None:
    run.asked_for_approval, run.said_prepared = True, False
    run.errors.forget_doubtful()


def applied(run: Run, record: Record, match: Match) -> None:
    """Reads the summary of an apply or a destroy that has succeeded."""
    completed(run, record, match)
    run.note_success()
    if "destroyed" in match.string:
        run.changes.apply_summary = _counts(match.string, "added", "changed", "destroyed")


def completed(run: Run, _record: Record, _match: Match) -> None:
    run.said_complete = run.said_end = True
    run.errors.forget_doubtful()


def tests_passed(run: Run, record: Record, match: Match) -> None:
    """Notes that all tests have passed. `-verbose` prints the failures that they expected as errors."""
    completed(run, record, match)
    run.errors.forget_failed_conditions()
    run.said_failed &= bool(run.errors)


def prepared(run: Run, record: Record, match: Match) -> None:
    """Notes that an `init` or a `validate` has succeeded, which says nothing of the command after it."""
    if run.command in ("init", "validate"):
        completed(run, record, match)
    elif not run.command:
        run.said_prepared = True
        if run.said_planned or run.changes.started:
            run.note_next_command()
        run.errors.forget_doubtful()


def failed(run: Run, _record: Record, _match: Match) -> None:
    run.said_failed = run.said_end = True


def refused(run: Run, record: Record, match: Match) -> None:
    """Notes a failure of a command that only its log can name.

    On a console alone the line fails nothing, since scripts go on from it, as `workspace select || workspace new` does.
    """
    if run.command in ("workspace", "force-unlock", "state"):
        failed(run, record, match)


def ended(run: Run, record: Record, match: Match) -> None:
    """Reads how Terraform's process ended, as a shell or a CI tool tells it. `tflogs run` overrules this."""
    if run.said_complete and run.start:  # a later step of the job
        return
    groups = match.groupdict()
    code = int(groups["code"]) if groups.get("code") else None
    signal = _SIGNALS.get(groups["signal"].lower() if code is None else code)
    run.exit_code = None if signal else code
    run.signal, run.last = signal, record
    if signal in SIGNALS_TO_STOP:
        interrupted(run, record, match)


def interrupted(run: Run, record: Record, _match: Match) -> None:
    """Notes the first evidence of an interrupt, and prefers a record that has a time."""
    if not run.interrupt or (record.timed and not run.interrupt.timed):
        run.interrupt = record


def nothing(_run: Run, _record: Record, _match: Match) -> None:
    """Does nothing, for a line that only marks console text as such."""


def _counts(text: str, *words: str) -> ChangeCounts:
    """Reads the number before each of the words in a summary such as `1 to add, 0 to change, 2 to destroy`."""
    numbers = {word: int(number) for number, word in re.findall(r"\b(\d{1,9}) (?:to )?([a-z]+)", text)}
    return ChangeCounts(*(numbers.get(word, 0) for word in words))
