"""The logs of one watched command: its own, and one for each other Terraform that has opened its log drop.

Such a Terraform was started by a provisioner, or by a script in a way that passes the shims by.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tflogs.agent.run.jobs_log import append_to
from tflogs.agent.run.log_drop import LogFile, is_closed
from tflogs.agent.run.log_summary import VERSION_LINE
from tflogs.agent.run.process_log import ProcessLog
from tflogs.agent.run.recording import OpenedLog, Recording
from tflogs.redact.policy import Policy

# Only a few notices can stand above a run's version line.
_HEAD_BYTES, _HEAD_LINES = 4096, 10


class CommandLogs:
    """Shares the files from a command's log drop out among its own log and those of other Terraforms."""

    def __init__(self, recording: Recording, policy: Policy, labels: Mapping[str, str]) -> None:
        self.recording, self._labels = recording, labels
        self.own = ProcessLog(recording.start, recording.stderr, recording.memory, policy, labels)
        self.others: list[ProcessLog] = []
        self.had_others = False
        self._own_has_run = False
        self._undecided: list[OpenedLog] = []
        self._first_files: dict[ProcessLog, int] = {}
        # The logs are to be appended to the job's own file. That falls to the worker if their shim is killed.
        self.appends = bool(recording.start["jobs_log"]) and not self.own.in_place
        self._to_append: list[LogFile] = []

    def assign_files(self, *, is_over: bool) -> None:
        """Gives each file that has been opened to its log, as soon as its first lines tell which that is."""
        while self.recording.opened:
            self._undecided.append(self.recording.opened.popleft())
        for opened in list(self._undecided):
            is_complete = is_over or is_closed(opened.file.descriptor)
            head = os.pread(opened.file.descriptor, _HEAD_BYTES, 0)
            starts_run = any(map(VERSION_LINE.search, head.split(b"\n")[:_HEAD_LINES]))
            if starts_run or is_complete or len(head) == _HEAD_BYTES or head.count(b"\n") >= _HEAD_LINES:
                self._undecided.remove(opened)
                self._add(self._log_of_run(opened) if starts_run else self._latest_log(), opened.file)

    def offsets_in_jobs_log(self) -> dict[ProcessLog, int]:
        """Returns where each log begins in the job's own file. Call it once, when the command is over."""
        offsets = self.recording.end["offsets"] if self.recording.end else {}
        if self.appends and not self.recording.end:
            with suppress(OSError):
                offsets = append_to(
                    Path(self.recording.start["job"]), self.recording.start["jobs_log"], self._to_append
                )
        for file in self._to_append:
            os.close(file.descriptor)
        return {log: offsets[str(first)] for log, first in self._first_files.items() if str(first) in offsets}

    def _add(self, log: ProcessLog, file: LogFile) -> None:
        log.private_log.add(file.descriptor, is_from_drop=True)
        self._first_files.setdefault(log, file.number)
        if self.appends:
            self._to_append.append(file._replace(descriptor=os.dup(file.descriptor)))

    def _latest_log(self) -> ProcessLog:
        """Returns the log that gets a file which starts no run."""
        return self.others[-1] if self.others and self.own.is_script else self.own

    def _log_of_run(self, opened: OpenedLog) -> ProcessLog:
        """Returns the log that gets a file which starts a run: the command's own, or a new one."""
        own, is_first = self.own, not self._own_has_run
        self._own_has_run = True
        # Runs in a row within one call are a wrapper's, which may ask for the version before it does its work.
        if not own.is_script and (is_first or not opened.file.overlaps):
            if opened.opener:  # a wrapper may have added variables or arguments
                own.add_secrets(opened.opener)
            return own
        if is_first and not own.header.number:
            if opened.opener:
                own.describe(opened.opener, opened.memory)
            return own
        start = self.recording.start
        start = {**start, **(opened.opener or {"tool": None, "command": None, "stack": None}), "is_script": False}
        self.others.append(ProcessLog(start, None, opened.memory, own.policy, self._labels))
        self.had_others = True
        return self.others[-1]
