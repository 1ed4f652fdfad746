"""Decides how a run ended, and whether its log shows that end at all."""

from tflogs.enrich.crashes import Crash
from tflogs.enrich.run import Run

PLAN_WALKS = {"plan", "plan_destroy"}
APPLY_WALKS = {"apply", "destroy"}
_LAST_WALKS = {
    "plan": PLAN_WALKS,
    "query": {"plan"},
    "apply": APPLY_WALKS,
    "destroy": APPLY_WALKS,
    "refresh": {"refresh", "plan"},
    "validate": {"validate"},
    "import": {"import"},
}
WALKING_COMMANDS = (*_LAST_WALKS, None)
_SILENT_AT_INFO = ("validate", "import")


def settle_doubtful_errors(run: Run) -> None:
    """Decides on the errors that may be paragraphs of a warning. They stand unless the run is seen to succeed."""
    if not run.errors.has_doubtful:
        return
    if run.exit_code is not None and not run.exit_is_a_scripts:
        succeeded = _exited_with_success(run)
    else:
        # A plan that fails can show its summary too, but then its log tells of the failure.
        is_plan_shown = run.command == "plan" and run.shows_stdout
        succeeded = is_plan_shown and run.errors.all_are_doubtful and not run.logged_failure
    if succeeded:
        run.errors.forget_doubtful()
    else:
        run.said_failed = run.said_end = True


def outcome(run: Run, crashes: list[Crash], *, is_followed: bool) -> str:
    """Returns the first that holds of `crashed`, `interrupted`, `failed`, `ok` and `incomplete`."""
    if crashes:
        return "crashed"
    if run.exit_code == 0 and not run.exit_is_a_scripts:
        return "ok"
    if run.interrupt:
        return "interrupted"
    succeeded = _exited_with_success(run)
    if run.said_failed or (run.exit_code and not succeeded):
        return "failed"
    # An error in a log record can be one that Terraform tolerates, as in a `check` block or a test.
    if run.said_complete:
        return "ok"
    if (run.errors or run.logged_failure) and (run.exit_is_a_scripts or not succeeded):
        return "failed"
    if succeeded or run.said_prepared or _plan_is_over(run) or _last_walk_is_over(run, is_followed=is_followed):
        return "ok"
    return "incomplete"


def shows_end(run: Run, crashes: list[Crash], outcome: str, *, is_followed: bool) -> bool:
    """Tells whether the log goes on to where a crash would have stood. `is_followed`: another run comes after it."""
    if run.end_is_lost:
        return False
    if run.last or run.exit_code is not None or run.said_end:
        return True
    core_died = any(one.component == "core" for one in crashes)
    if not _has_a_last_record(run):  # what a healthy run needs, a crashed one needs too
        return (is_followed and (core_died or run.plugins.all_exited)) or bool(core_died and run.banner)
    return core_died or outcome == "ok" or (outcome != "incomplete" and run.plugins.all_exited)


def _has_a_last_record(run: Run) -> bool:
    """Tells whether the log alone would show a healthy run to be over. That of `test` or `show` never does."""
    return run.command in WALKING_COMMANDS and (run.shows_walks or run.command not in _SILENT_AT_INFO)


def _exited_with_success(run: Run) -> bool:
    # With `plan -detailed-exitcode`, 2 means that there are changes.
    return run.exit_code == 0 or (run.exit_code == 2 and run.command in ("plan", None))


def _plan_is_over(run: Run) -> bool:
    """Tells whether the console has shown a plan that no apply was to follow."""
    if run.command is None:
        return run.said_planned and not run.changes.changed_types and not run.asked_for_approval
    return run.said_planned and run.command == "plan"


def _last_walk_is_over(run: Run, *, is_followed: bool) -> bool:
    """Tells whether the command's last walk has started its plugins, and all have exited.

    No log record says that a run has succeeded, so this stands in for one.
    """
    if run.command == "plan" and run.shows_backend_calls and not (run.tool_version or "0.").startswith("0."):
        return False  # the backend would log the end of that call too
    last_walks = _LAST_WALKS.get(run.command or "", set())
    reached = run.phases if run.shows_walks else run.walks_reached
    if last_walks.isdisjoint(reached) or not run.plugins.all_exited:
        return False
    if run.spans.has_open_node:  # the built-in provider is no plugin, so a script may go on when all have exited
        return False
    processes = run.plugins.processes
    in_last_walk = [process for process in processes if process.exit_phase in last_walks]
    if last_walks is not APPLY_WALKS:
        return bool(in_last_walk or not processes or not run.shows_walks)
    if run.changes.plan_summary and (run.shows_plan_in_order if is_followed else run.shows_stdout):
        return False  # `Apply complete!` would stand where the plan does
    # An apply starts only the providers that have something to do.
    if not run.shows_walks or run.plugins.has_silent_launch or not any(process.start for process in processes):
        return True
    return run.changes.needed_providers <= {process.provider.name for process in in_last_walk if process.provider}
