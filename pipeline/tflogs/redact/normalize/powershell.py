"""Undoes what Windows PowerShell does to a program's stderr when it saves it.

It names the program before the first line, and adds some notes after that line. It also breaks each line at the
console's width. A word that does not fit goes to the next line, and the space before it stays. Only a word that is
wider than the console is cut. The width is written nowhere, so the longest line stands for it.
"""

import re
from typing import NamedTuple

from tflogs.redact.console import RECORD_HEADER
from tflogs.redact.syntax import compiled

PROGRAM_NAME = r"^(?:[^ \n]*[\\/])?(?:terraform|tofu)(?:\.exe)? : "
# The notes give the place in the script, and then lines that begin with a plus or a space.
_FIRST_NOTE, _LATER_NOTE = "At ", ("+ ", " ")
_MIN_WIDTH = 79
# A break before the header that a provider's own logger has written.
_INSIDE_RELAY = re.compile(r"terraform-provider-\S+: \n\d{4}/")
_WORD = re.compile(r"[^ \t]*+[ \t]?")


class Part(NamedTuple):
    """A line of the saved file, which may be only a part of the program's line."""

    text: bytes
    continues: bool  # the line before it
    may_continue: bool  # in the line after it


class PowerShellLines:
    """Takes the lines of one log in order, with their colours, which count for the width."""

    def __init__(self) -> None:
        self.is_noticed = False
        self._width, self._previous = _MIN_WIDTH, ""
        self._after_name = self._in_notes = False

    def notices(self, text: bytes) -> bool:
        """Tells whether this line or an earlier one shows that PowerShell saved the log."""
        self.is_noticed = self.is_noticed or bool(compiled(PROGRAM_NAME).match(text))
        return self.is_noticed

    def read(self, text: bytes) -> Part | None:
        """Returns None for a line of the notes."""
        line = text.decode(errors="replace")
        self._width = max(self._width, len(line))
        continues = self._is_broken_before(line)
        self._previous = line
        if not continues:
            opens_notes = self._after_name and line.startswith(_FIRST_NOTE)
            self._in_notes = opens_notes or (self._in_notes and line.startswith(_LATER_NOTE))
            name = compiled(PROGRAM_NAME).match(text)
            text, self._after_name = text[name.end() if name else 0 :], bool(name)
        may_continue = len(line) == self._width or line.endswith((" ", "\t"))
        return None if self._in_notes else Part(text, continues, may_continue)

    def _is_broken_before(self, line: str) -> bool:
        around_break = f"{self._previous[-200:]}\n{line[:5]}"
        if compiled(RECORD_HEADER).match(line.encode()) and not _INSIDE_RELAY.search(around_break):
            return False
        first_word = next(_WORD.finditer(line)).end()
        if self._previous.endswith((" ", "\t")):
            return len(self._previous) + first_word > self._width
        last_word = len(self._previous.replace("\t", " ").rpartition(" ")[2])
        return len(self._previous) == self._width and last_word + first_word > self._width
