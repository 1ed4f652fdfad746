"""Decides how a run ended, and whether its log shows that end at all."""

from tflogs.enrich.crashes import Crash
from tflogs.enrich.run import Run

APPLY_WALKS = {"apply", "destroy"}
_LAST_WALKS = {
    "plan": {"plan", "plan_destroy"},
    "query": {"plan"},
    "apply": APPLY_WALKS,
    "destroy": APPLY_WALKS,
    "refresh": {"refresh", "plan"},
    "validate": {"validate"},
    "import": {"import"},
}
WALKING_COMMANDS = (*_LAST_WALKS, None)


def outcome(run: Run, crashes: list[Crash]) -> str:
    """Returns the first that holds of `crashed`, `interrupted`, `failed`, `ok` and `incomplete`."""
    if crashes:
        return "crashed"
    if run.exit_code == 0 and not run.exit_is_a_scripts:
        return "ok"
    if run.interrupt:
        return "interrupted"
    # With `plan -detailed-exitcode`, 2 means that there are changes.
    succeeded = run.exit_code == 0 or (run.exit_code == 2 and run.command in ("plan", None))
    if run.said_failed or (run.exit_code and not succeeded):
        return "failed"
    # An error in a log record can be one that Terraform tolerates, as in a `check` block or a test.
    if run.said_complete:
        return "ok"
    if (run.errors or run.logged_failure) and (run.exit_is_a_scripts or not succeeded):
        return "failed"
    if succeeded or run.said_prepared or _plan_is_over(run) or _last_walk_is_over(run):
        return "ok"
    return "incomplete"


def shows_end(run: Run, crashes: list[Crash], outcome: str, *, is_followed: bool) -> bool:
    """Tells whether the log goes on to where a crash would have stood. `is_followed`: another run comes after it."""
    if run.end_is_lost:
        return False
    if run.last or run.exit_code is not None or run.said_end or any(one.component == "core" for one in crashes):
        return True
    if run.command not in WALKING_COMMANDS:
        # Commands such as `test` and `show` have no last record. What a healthy one needs, a crashed one needs too.
        return is_followed and run.plugins.all_exited
    return outcome == "ok" or (outcome != "incomplete" and run.plugins.all_exited)


def _plan_is_over(run: Run) -> bool:
    """Tells whether the console has shown a plan that no apply was to follow."""
    if run.command is None:
        return run.said_planned and not run.changes.changed_types and not run.asked_for_approval
    return run.said_planned and run.command == "plan"


def _last_walk_is_over(run: Run) -> bool:
    """Tells whether the command's last walk has started its plugins, and all have exited.

    No log record says that a run has succeeded, so this stands in for one.
    """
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
    if run.changes.plan_summary and run.shows_stdout:
        return False  # `Apply complete!` would stand where the plan does
    # An apply starts only the providers that have something to do.
    if not run.shows_walks or run.plugins.has_silent_launch or not any(process.start for process in processes):
        return True
    return run.changes.needed_providers <= {process.provider.name for process in in_last_walk if process.provider}
