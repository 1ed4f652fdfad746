"""Turns a finished run into rows: how it ended, and whether it may enter a crash rate."""

import re
from copy import copy
from dataclasses import dataclass

from tflogs.enrich.addresses import by_release
from tflogs.enrich.change_counts import count_columns, shows_all_changes
from tflogs.enrich.crash_rows import crash_row
from tflogs.enrich.crashes import Crash, find_crashes
from tflogs.enrich.outcome import outcome, settle_doubtful_errors, shows_end
from tflogs.enrich.plugins import provider_columns
from tflogs.enrich.rule_errors import note_rule_error
from tflogs.enrich.run import Run
from tflogs.parse.block import PartStats
from tflogs.parse.record import LEVELS
from tflogs.tables import Row
from tflogs.wire.protocol import Process

_CRASH_LOG = re.compile(r"(?:^|[\\/])crash(?:\.\d+)?\.log(?:\.gz|\.zst)?$")

UNCOUNTED_REASONS = {
    "open": "The run is still being received, and its rows are provisional: a cancellation first looks like a crash.",
    "no_run_start": "The log lacks the run's version line: a paste, console text, `TF_LOG=ERROR` or "
    "`TF_LOG_PROVIDER` alone. Healthy runs leave no such log, or cannot be told apart in it.",
    "no_run_end": "The run's end is unknown: its log is cut, its job was killed, or its last chunk never arrived. "
    "A crash stands at a log's end, so this log could have lost one.",
    "log_level": "The level hides the starts and exits of plugins: `TF_LOG_CORE` alone, or `INFO` in versions that "
    "log no exit there.",
    "interleaved": "Several processes wrote to one file at once.",
    "crash_log": "The file is a `crash.log`, which only a crash leaves behind.",
    "reprinted": "The console shows the run only in Terragrunt's report of its failure, which a healthy run lacks.",
    "repeated": "An earlier file begins with the same run, as when a log is restored twice and appended to.",
    "unattributed_crash": "A provider died, and the log does not show which.",
    "maybe_cancelled": "A provider got SIGTERM, and the log has neither the console nor the exit status. Only those "
    "are sure to show that the whole job was cancelled.",
    "over_limit": "The run has more plugins than the limit, and the later ones were not followed.",
    "rule_error": "A rule of tflogs failed on the run's text, so its rows may lack something. Please report it.",
    "lost_rows": "The store has lost a file with rows of the run's day, and has no raw text to rebuild them from; or "
    "it lost the run's text while that was arriving. Healthy and crashed runs are left out alike.",
}


@dataclass
class RunStats:
    """What is measured over all records of a run."""

    run_id: str
    first_line: int
    seen_at: int
    first_seq: int = 0
    started_at: int | None = None
    ended_at: int | None = None
    last_seen_at: int = 0
    level: int = len(LEVELS)  # the most verbose, as an index into LEVELS
    unit: bytes = b""  # the container or Terragrunt unit

    def add(self, part: PartStats, unit: bytes) -> None:
        """Takes in the run's rows of one more block."""
        self.started_at = self.started_at or part.first_time
        if part.latest_time is not None:
            self.ended_at = max(self.ended_at or 0, part.latest_time)
        self.last_seen_at = max(self.last_seen_at, part.latest_seen_at)
        self.level = min(self.level, part.level)
        self.unit = unit


class RunResult:
    """The conclusions about a run that is over: its crashes, its outcome, and its rows."""

    def __init__(self, run: Run, stats: RunStats, above: Run | None, *, is_followed: bool) -> None:
        """Concludes a run. `above` is the console text above its version line, which counts if the log shows no end."""
        self.run, self.stats = run, stats
        self.is_open = False
        self._crashed_run = run  # or `above`, if only that shows a crash
        self._crashes: list[Crash] = []
        self._crash_rows: list[Row] = []
        try:
            settle_doubtful_errors(run)
            self._find_crashes(above, is_followed=is_followed)
        except Exception as error:
            note_rule_error(run, error)
            self._crashed_run, self._crashes, self._crash_rows = run, [], []
        self.outcome = outcome(run, self._crashes, is_followed=is_followed)
        if run.command == "test" and self.outcome == "ok":  # `tflogs run` sees the errors, but not `Success!`
            run.errors.forget_failed_conditions()
        # The log may go on with more of this run, after the version line of another.
        self.left_open = not run.plugins.all_exited or self.outcome == "incomplete" or self._crashed_run is not run
        self._shows_end = shows_end(run, self._crashes, self.outcome, is_followed=is_followed)
        run.throttling.finish(run.spans)
        run.spans.finish(None if self.outcome == "incomplete" else stats.last_seen_at)

    def _find_crashes(self, above: Run | None, *, is_followed: bool) -> None:
        self._crashes = find_crashes(self.run)
        lacks_an_end = above and outcome(self.run, self._crashes, is_followed=is_followed) == "incomplete"
        if above and lacks_an_end and (crashes := find_crashes(above)):
            self._crashed_run, self._crashes = above, crashes
        crashed = [crash.provider for crash in self._crashes if crash.provider]
        self._crash_rows = [crash_row(self._crashed_run, crash, crashed) for crash in self._crashes]

    @property
    def is_certain(self) -> bool:
        """Whether the log looks whole, and no interrupt that is still to come could take a crash back."""
        return not self.left_open and all(crash.trace for crash in self._crashes)

    def rows(self, path: str) -> dict[str, list[Row]]:
        """Returns the run's rows, by table, without the ids and labels. `path` is its log's."""
        run, stats = self.run, self.stats
        errors = self._error_rows()
        reason = self._uncounted_reason(path)
        crashed = {crash.provider for crash in self._crashes}
        releases = by_release([*run.plugins.providers(), *filter(None, (one.provider for one in self._crashes))])
        shows_all = shows_all_changes(run, shows_end=self._shows_end and not self.is_open)
        changed = run.changes.changed_by([alike[0] for alike in releases], shows_all=shows_all)
        if run.command == "test":  # the core logs the changes of a mock as it does those of its provider
            changed = {provider: None if did else did for provider, did in changed.items()}
        core_died = any(crash.component == "core" for crash in self._crashes)
        counts = count_columns(run, self.outcome, shows_all=shows_all, core_died=core_died)
        return {
            "runs": [self._run_row(reason) | counts],
            "provider_runs": [
                {
                    **provider_columns(alike[0]),
                    "crashed": int(not crashed.isdisjoint(alike)),
                    "counted": not reason,
                    "changed": changed[alike[0]],
                    "seen_at": stats.seen_at,
                }
                for alike in releases
            ],
            "crashes": self._crash_rows,
            "errors": errors,
            "plugins": run.plugins.rows(run.process.plugin_peak_bytes if run.process else {}),
            "spans": run.spans.rows,
        }

    def _error_rows(self) -> list[Row]:
        run = self.run
        try:
            self._add_error_for_crash()
            self._add_error_for_tests()
            run.errors.name_providers(run.changes.provider_sources, run.plugins)
            return run.errors.rows(run.plugins, crashed=bool(self._crashes), interrupted=bool(run.interrupt))
        except Exception as error:
            note_rule_error(run, error)
            return []

    def _add_error_for_crash(self) -> None:
        """Adds an error for a crash that no error line reports, since that is why its run failed."""
        if self._crashes and not self.run.lost_calls:
            crash, row = self._crashes[0], self._crash_rows[0]
            summary = f"The {row.get('provider') or crash.component or 'Terraform'} process crashed"
            # A copy, since its event may have been written already.
            self.run.errors.add(copy(crash.first), summary, row["message"] or "", None, row["phase"])

    def _add_error_for_tests(self) -> None:
        """Adds an error for tests that failed without one. With `-json` it goes to stdout, which `run` leaves alone."""
        run = self.run
        if run.command == "test" and self.outcome == "failed" and run.last and not run.errors:
            run.errors.add(copy(run.last), "Tests failed", "", None, None)

    def _run_row(self, reason: str | None) -> Row:
        run, stats = self.run, self.stats
        core_stacks = (crash.trace.stack for crash in self._crashes if crash.trace and crash.component == "core")
        process = run.process or Process()
        level = max(stats.level, LEVELS.index("DEBUG")) if process.trace_filtered else stats.level
        return {
            "first_line": stats.first_line,
            "started_at": run.start.time if run.start else stats.started_at,
            "ended_at": stats.ended_at,
            "tool": run.tool or next((stack.tool for stack in core_stacks), None),
            "tool_version": run.tool_version,
            "command": run.command,
            "destroys_stack": run.destroys_stack,
            "outcome": self.outcome,
            "phases": run.phases,
            "exit_code": self._exit_code(process),
            "signal": run.signal,
            "log_level": LEVELS[level] if level < len(LEVELS) else None,
            "peak_memory_bytes": process.core_peak_bytes,
            "memory_limit_bytes": process.memory_limit_bytes,
            "oom_killed": None if process.oom_kills is None else process.oom_kills > 0,
            "uncounted_reason": reason,
            "seen_at": stats.seen_at,
        }

    def _exit_code(self, process: Process) -> int | None:
        """Returns the tool's exit code. That of a script stands in for it, unless the log shows another ending."""
        if self.run.exit_code or not self.run.exit_is_a_scripts:
            return self.run.exit_code
        return process.exit_code if (process.exit_code == 0) == (self.outcome == "ok") else None

    def _uncounted_reason(self, path: str) -> str | None:
        """Returns the first of `UNCOUNTED_REASONS` that holds."""
        run, plugins = self.run, self.run.plugins
        if self.is_open:
            return "open"
        if run.has_rule_error:
            return "rule_error"
        if run.interleaved:
            return "interleaved"
        if plugins.over_limit:
            return "over_limit"
        if not run.start or self._crashed_run is not run:
            return "no_run_start"
        if run.is_reprinted:
            return "reprinted"
        if run.is_repeated:
            return "repeated"
        if (run.tool_version or "").startswith("0.") and self._crashes and _CRASH_LOG.search(path):
            return "crash_log"
        if self._level_hides_plugins():
            return "log_level"
        if not self._shows_end:
            return "no_run_end"
        if any(crash.component != "core" and not crash.provider for crash in self._crashes):
            return "unattributed_crash"
        terminated = (crash.process and crash.process.exit_error == "signal: terminated" for crash in self._crashes)
        if any(terminated) and not (run.last or run.shows_stdout):
            return "maybe_cancelled"
        return None

    def _level_hides_plugins(self) -> bool:
        """Tells whether the run had plugins, and its log shows neither their starts nor their exits."""
        plugins = self.run.plugins
        if any(process.start for process in plugins.processes) or (plugins.shows_exits and plugins.launches):
            return False
        may_be_a_plugins_crash = self._crashes and not self.run.core_panic
        return bool(plugins.origins or plugins.launches or plugins.has_silent_launch or may_be_a_plugins_crash)
