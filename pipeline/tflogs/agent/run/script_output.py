"""Leaves a script's own lines out of its stderr, which is stored if it has called Terraform without a shim."""

from tflogs.redact.console import CONSOLE_LINE, PLAIN_REFUSAL, RECORD_HEADER
from tflogs.redact.normalize.line_tags import without_tags
from tflogs.redact.providers.safe import TRACE_HEADS
from tflogs.redact.syntax import SCRIPT_MASK, compiled

_TERRAFORMS_START = f"{CONSOLE_LINE}|{RECORD_HEADER}|{TRACE_HEADS['signal'].pattern}"
_SHELLS_TRACE = r"\++ "
_END_OF_A_BOX = "╵".encode()


class ScriptOutputFilter:
    """Keeps the lines from one that reads like Terraform's up to the end of its box, or to a line of `set -x`."""

    def __init__(self) -> None:
        self._is_terraforms = False

    def filter(self, lines: bytes) -> bytes:
        return b"\n".join(line if self._keeps(without_tags(line)) else SCRIPT_MASK for line in lines.split(b"\n"))

    def _keeps(self, line: bytes) -> bool:
        if compiled(PLAIN_REFUSAL).match(line):  # it has no box, so the next line may be the script's
            return True
        if compiled(_TERRAFORMS_START).match(line):
            self._is_terraforms = True
        elif compiled(_SHELLS_TRACE).match(line):
            self._is_terraforms = False
        elif self._is_terraforms and line.startswith(_END_OF_A_BOX):
            self._is_terraforms = False
            return True
        return self._is_terraforms or not line.strip()
