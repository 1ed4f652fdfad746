"""Leaves out what Terratest repeats: a failed command's stderr comes again in its error, and then in the assertion."""

import re

from tflogs.redact.normalize.line_tags import Line

_ANNOUNCEMENT = re.compile(rb"(?:terraform|tofu|terragrunt) \[")
_FAILURE = re.compile(
    rb"(?:Returning due to fatal error|.{1,2000}? returned an error): .{0,40}error while running command"
)
_GO_TESTS_OWN = re.compile(rb" *(?:--- |=== )|(?:FAIL|PASS|ok)\b")
_ASSERTION = re.compile(rb" *\t(?:Error: {6}| {12})\t")


class TerratestRepeats:
    """Follows one log. Terratest puts its prefix only before the first line of an error."""

    def __init__(self) -> None:
        self.is_noticed = self._in_repeat = False
        self._with_output: set[bytes] = set()  # the other tests have turned their logger off, and repeat nothing

    def is_repeat(self, line: Line) -> bool:
        if not line.unit.startswith(b"Test"):
            self._in_repeat = self._in_repeat and not (line.unit or _GO_TESTS_OWN.match(line.text))
            return self._in_repeat or (self.is_noticed and bool(_ASSERTION.match(line.text)))
        self._in_repeat = line.unit in self._with_output and bool(_FAILURE.match(line.text))
        self.is_noticed |= self._in_repeat
        if _ANNOUNCEMENT.match(line.text):
            self._with_output.discard(line.unit)
        else:
            self._with_output.add(line.unit)
        return self._in_repeat
