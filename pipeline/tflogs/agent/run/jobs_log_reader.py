"""Reads a job's own log file in place, without the parts that other calls have recorded and appended."""

import os

from tflogs.agent.reader import LogFileReader, RewrittenError
from tflogs.agent.run.jobs_log import AppendedPart, AppendList
from tflogs.redact.normalize.line_tags import SKIPPED
from tflogs.redact.policy import Policy


class JobsLogReader(LogFileReader):
    """Gives up if the job rewrites a file that holds such parts, since nothing then tells whose text is whose."""

    def __init__(self, descriptor: int, policy: Policy, appends: AppendList) -> None:
        super().__init__(descriptor, policy)
        self._appends = appends
        self.has_lost_track = False

    def read_own(self, *, is_last: bool) -> bytes | None:
        """Returns the next redacted lines, or None if there are none now. An appended line is given as skipped."""
        size = os.fstat(self.descriptor).st_size  # first, so that the list has all appends below it
        appended, is_appending = self._appends.read()
        if self.has_lost_track or (is_appending and not is_last):
            return None
        try:
            return self._read_around(appended, size)
        except RewrittenError:  # the job has emptied the file; what it writes next is more of the same job
            self.has_lost_track = bool(appended)  # or moved those parts, which must not be read as new
            self.start_over()
            return self.read_own(is_last=is_last)

    def _read_around(self, appended: list[AppendedPart], size: int) -> bytes | None:
        part = min((one for one in appended if one.stop > self.offset), default=None)
        if part and not part.stands_in(self.descriptor):
            raise RewrittenError
        if not part or self.offset < part.start:
            return self.read(max(min(part.start, size) if part else size, self.offset))
        skipped = self.read_bytes(part.stop)
        return (SKIPPED + b"\n") * skipped.count(b"\n") if skipped else None
