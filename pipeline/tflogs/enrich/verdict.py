"""Turns a finished run into rows: how it ended, and whether it may enter a crash rate."""

import re
from copy import copy
from dataclasses import dataclass

from tflogs.enrich.addresses import by_release
from tflogs.enrich.changes import Counts, count, count_columns
from tflogs.enrich.crashes import Death, crash_row, find_deaths
from tflogs.enrich.headers import LEVELS
from tflogs.enrich.plugins import provider_columns
from tflogs.enrich.run import Run
from tflogs.tables import Row

_LAST_WALKS = {
    "plan": {"plan", "plan_destroy"},
    "apply": {"apply", "destroy"},
    "destroy": {"apply", "destroy"},
    "refresh": {"refresh", "plan"},
    "validate": {"validate"},
    "import": {"import"},
}
_APPLY_WALKS = {"apply", "destroy"}
_COMMANDS_THAT_CHANGE = ("apply", "destroy", "test")
_VERSIONS_THAT_LOG_NO_CHANGE = tuple(f"0.{minor}." for minor in range(12))
_CRASH_LOG = re.compile(r"(?:^|[\\/])crash(?:\.\d+)?\.log(?:\.gz|\.zst)?$")

UNCOUNTED_REASONS = {
    "open": "The run is still being received, and its rows are provisional: a cancellation first looks like a crash.",
    "no_run_start": "The log lacks the run's version line: a paste, console text, `TF_LOG=ERROR` or "
    "`TF_LOG_PROVIDER` alone. Healthy runs leave no such log, or cannot be told apart in it.",
    "log_level": "The level hides the starts and exits of plugins: `TF_LOG_CORE` alone, or `INFO` in versions that "
    "log no exit there.",
    "interleaved": "Several processes wrote to one file at once.",
    "crash_log": "The file is a `crash.log`, which only a crash leaves behind.",
    "unattributed_crash": "A provider died, and the log does not show which.",
    "over_limit": "The run has more plugins than the limit, and the later ones were not followed.",
}


@dataclass
class Extent:
    """What is measured over all records of a run."""

    run_id: str
    first_line: int
    seen_at: int
    started_at: int | None = None
    ended_at: int | None = None
    last_seen_at: int = 0
    level: int = len(LEVELS)


class Verdict:
    def __init__(self, run: Run, extent: Extent, above: Run | None) -> None:
        """`above` holds the console text above the version line, which counts only if the log shows no end."""
        self.run, self.extent = run, extent
        self._witness, self._deaths = run, find_deaths(run)
        self.outcome = _outcome(run, self._deaths)
        self.left_open = not run.plugins.all_exited or self.outcome == "incomplete"
        if self.outcome == "incomplete" and above and (deaths := find_deaths(above)):
            self._witness, self._deaths, self.outcome = above, deaths, "crashed"
        self.is_open = False
        crashed = {death.provider for death in self._deaths if death.provider}
        self._crashes = [crash_row(self._witness, death, crashed) for death in self._deaths]
        run.spans.finish(None if self.outcome == "incomplete" else extent.last_seen_at)

    @property
    def is_certain(self) -> bool:
        """Whether the log looks whole, and no interrupt that is still to come could take a crash back."""
        return not self.left_open and all(death.trace for death in self._deaths)

    def rows(self, path: str) -> dict[str, list[Row]]:
        run, extent = self.run, self.extent
        reason = self._uncounted_reason(path)
        crashed = {death.provider for death in self._deaths}
        releases = by_release([*run.plugins.providers(), *filter(None, (one.provider for one in self._deaths))])
        changed = run.changes.changed_by([alike[0] for alike in releases], shows_all=self._shows_all_changes)
        self._add_error_for_crash()
        return {
            "runs": [self._run_row(reason)],
            "provider_runs": [
                {
                    **provider_columns(alike[0]),
                    "crashed": int(not crashed.isdisjoint(alike)),
                    "counted": not reason,
                    "changed": changed[alike[0]],
                    "seen_at": extent.seen_at,
                }
                for alike in releases
            ],
            "crashes": self._crashes,
            "errors": run.errors.rows(run.plugins, crashed=bool(crashed), interrupted=bool(run.interrupt)),
            "plugins": run.plugins.rows(),
            "spans": run.spans.rows,
        }

    @property
    def _shows_all_changes(self) -> bool:
        """Whether a change that the log does not name was not begun either."""
        run, changes = self.run, self.run.changes
        if run.command and run.command not in _COMMANDS_THAT_CHANGE:
            return True
        if changes.apply_summary:
            return sum(changes.apply_summary) <= max(len(changes.started), len(changes.changed_types))
        if not run.start or run.interleaved or self.is_open or self.outcome == "incomplete":
            return False
        if (run.tool_version or "").startswith(_VERSIONS_THAT_LOG_NO_CHANGE):
            return False
        stopped_before_apply = bool(run.walks_reached) and run.walks_reached.isdisjoint(_APPLY_WALKS)
        return run.shows_walks or stopped_before_apply or bool(changes.changed_types)

    def _applied(self) -> Counts | None:
        run, changes = self.run, self.run.changes
        if run.command == "test":  # many plans and applies
            return None
        if changes.apply_summary:
            return changes.apply_summary
        if not self._shows_all_changes or (changes.changed_types and not changes.started):
            return None
        # Where the core died or was stopped, a change with no error may still not have ended.
        cut_short = self.outcome == "interrupted" or any(death.component == "core" for death in self._deaths)
        succeeded = changes.without_failed(run.errors.addresses)
        unexplained = self.outcome != "ok" and len(succeeded) == len(changes.started)
        if (cut_short or unexplained) and succeeded != changes.completed:
            return None
        return count(succeeded)

    def _planned(self, applied: Counts | None) -> Counts | None:
        run, changes = self.run, self.run.changes
        if run.command not in ("plan", "apply", "destroy", None):
            return None
        if changes.plan_summary:
            return changes.plan_summary
        reached_apply = not run.walks_reached.isdisjoint(_APPLY_WALKS)
        if run.start and run.visits_nodes and not run.interleaved and (reached_apply or self.outcome == "ok"):
            return count(changes.planned)
        # An apply that succeeds has made just the changes of its plan.
        return applied if self.outcome == "ok" and (reached_apply or changes.apply_summary) else None

    def _add_error_for_crash(self) -> None:
        """A crash that no error line reports is still the reason why its run failed."""
        if self._deaths and not self.run.lost_calls:
            first, crash = self._deaths[0], self._crashes[0]
            summary = f"The {crash.get('provider') or first.component or 'Terraform'} process crashed"
            # A copy, since its event may have been written already.
            self.run.errors.add(copy(first.first), summary, crash["message"] or "", None, crash["phase"])

    def _run_row(self, reason: str | None) -> Row:
        run, extent = self.run, self.extent
        core_stacks = (death.trace.stack for death in self._deaths if death.trace and death.component == "core")
        applied = self._applied()
        return {
            **count_columns("planned", self._planned(applied)),
            **count_columns("applied", applied),
            "first_line": extent.first_line,
            "started_at": run.start.time if run.start else extent.started_at,
            "ended_at": extent.ended_at,
            "tool": run.tool or next((stack.tool for stack in core_stacks), None),
            "tool_version": run.tool_version,
            "command": run.command,
            "outcome": self.outcome,
            "phases": run.phases,
            "exit_code": run.exit_code,
            "signal": run.signal,
            "log_level": LEVELS[extent.level] if extent.level < len(LEVELS) else None,
            "uncounted_reason": reason,
            "seen_at": extent.seen_at,
        }

    def _uncounted_reason(self, path: str) -> str | None:
        run, plugins = self.run, self.run.plugins
        if self.is_open:
            return "open"
        if run.interleaved:
            return "interleaved"
        if plugins.over_limit:
            return "over_limit"
        if not run.start or self._witness is not run:
            return "no_run_start"
        if (run.tool_version or "").startswith("0.") and self._deaths and _CRASH_LOG.search(path):
            return "crash_log"
        shows_plugins = any(process.start for process in plugins.processes) or (
            plugins.shows_exits and plugins.launches
        )
        had_plugins = plugins.speakers or plugins.launches or plugins.unheard or (self._deaths and not run.core_panic)
        if had_plugins and not shows_plugins:
            return "log_level"
        if any(death.component != "core" and not death.provider for death in self._deaths):
            return "unattributed_crash"
        return None


def _outcome(run: Run, deaths: list[Death]) -> str:
    if deaths:
        return "crashed"
    if run.interrupt:
        return "interrupted"
    # With `plan -detailed-exitcode`, 2 means that there are changes.
    succeeded = run.exit_code == 0 or (run.exit_code == 2 and run.command in ("plan", None))
    # A provider's error can be one that Terraform tolerates, as in a `check` block.
    if run.said_failed or (run.exit_code and not succeeded) or (run.errors and not (run.said_complete or succeeded)):
        return "failed"
    if run.said_complete or succeeded or (run.said_planned and run.command in ("plan", None)):
        return "ok"
    reached_last_walk = run.walks_reached & _LAST_WALKS.get(run.command or "", set())
    return "ok" if reached_last_walk and run.plugins.all_exited else "incomplete"
