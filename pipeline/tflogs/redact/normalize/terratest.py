"""Leaves out what Terratest repeats: a failed command's stderr comes again in its error, and then in the assertion."""

import re

from tflogs.redact.normalize.line_tags import Line

_FAILURE = re.compile(rb"error while running command: [^;]{1,80}; ")
_ASSERTION = re.compile(rb" *\tError: {6}\tReceived unexpected error:")
# Terratest puts its prefix only before the first line of an error, and words of its own after the last.
_AROUND_REPEAT = re.compile(rb"^ *\t {12}\t|(?:\}|\. Sleeping for \S{1,20} and will try again\.)$")
_MAX_LINES_OF_A_COMMAND, _MAX_TESTS = 200_000, 1000


class TerratestRepeats:
    """Follows one log. Only a line that its test has shown is left out, since a test may have turned its logger off."""

    def __init__(self) -> None:
        self.is_noticed = self._in_repeat = False
        self._shown: dict[bytes, set[int]] = {}  # for each test, the hashes of its latest command's lines
        self._of_failure: set[int] = set()

    def is_repeat(self, line: Line) -> bool:
        if line.unit.startswith(b"Test"):
            return self._is_tests_repeat(line)
        if line.unit or not self.is_noticed:
            return False
        if failure := _FAILURE.search(line.text):
            self._in_repeat = self._was_shown(line.text[failure.end() :])
        elif self._in_repeat:
            self._in_repeat = self._was_shown(line.text)
        return self._in_repeat or bool(_ASSERTION.match(line.text))

    def _is_tests_repeat(self, line: Line) -> bool:
        if failure := _FAILURE.search(line.text):
            self._of_failure = self._shown.get(line.unit, set())
            self._in_repeat = self._was_shown(line.text[failure.end() :])
            self.is_noticed |= self._in_repeat
            return self._in_repeat
        self._in_repeat = False
        if line.text.startswith(b"Running command ") or len(self._shown.get(line.unit, ())) > _MAX_LINES_OF_A_COMMAND:
            self._shown.pop(line.unit, None)
        if line.unit in self._shown or len(self._shown) < _MAX_TESTS:
            self._shown.setdefault(line.unit, set()).add(hash(line.text.strip()))
        return False

    def _was_shown(self, text: bytes) -> bool:
        return any(hash(one.strip()) in self._of_failure for one in (text, _AROUND_REPEAT.sub(b"", text)))
