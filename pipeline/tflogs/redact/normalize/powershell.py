"""Undoes what Windows PowerShell does to a program's stderr when it saves it.

It names the program before the first line, and adds some notes after that line. It also breaks each line at the
console's width. A word that does not fit goes to the next line, and the space before it stays. Only a word that is
wider than the console is cut. The width is written nowhere, so the longest line of stderr stands for it.

A CI system then puts its prefix before each part of a line.
"""

import re
from typing import NamedTuple

from tflogs.redact.console import CONSOLE_LINE, RECORD_HEADER
from tflogs.redact.normalize.prefixes import BUILDKITE_TIME, match_prefix
from tflogs.redact.syntax import compiled

PROGRAM_NAME = r"(?:terraform|tofu)(?:\.exe)? : "
_PROGRAM = re.compile(rf"(?:[^ \n]*[\\/])?{PROGRAM_NAME}".encode())
# The notes give the place in the script, and then lines that begin with a plus or a space.
_FIRST_NOTE, _LATER_NOTE = "At ", ("+ ", " ")
# A note as it is known by itself, where the lines were not joined.
NOTE = r"At .+ char:\d+$|\+ (?:~+$|CategoryInfo |FullyQualifiedErrorId |.*(?:terraform|tofu))"
_MIN_WIDTH = 79
# A break before the header that a provider's own logger has written.
_INSIDE_RELAY = re.compile(r"terraform-provider-\S+: \n\d{4}/")
_WORD = re.compile(r"[^ \t]*+[ \t]?")


class Part(NamedTuple):
    """A line of the saved file, which may be only a part of the program's line."""

    text: bytes  # only a first part keeps its CI prefix
    continues: bool  # the line before it
    may_continue: bool  # in the line after it


class PowerShellLines:
    """Takes the lines of one log in order, with their colours, which count for the width."""

    def __init__(self) -> None:
        self._stream: bytes | None = None  # the one in which the program was named
        self._prefixes: list[re.Pattern[bytes]] = []  # before that name. What only looks like another is text
        self._width = self._longest = _MIN_WIDTH  # of the lines that are surely stderr's, and of all
        self._previous = ""
        self._after_name = self._in_notes = False

    @property
    def is_noticed(self) -> bool:
        return self._stream is not None

    def notices(self, text: bytes, stream: bytes) -> bool:
        """Tells whether this line or an earlier one shows that PowerShell wrote the stream."""
        if b" : " in text:
            start, prefixes = 0, []
            while prefix := BUILDKITE_TIME.match(text, start) or match_prefix(text, start):
                start = prefix.end()
                prefixes.append(prefix.re)
            if _PROGRAM.match(text, start):
                self._stream, self._prefixes = stream, prefixes
        return stream == self._stream

    def read(self, saved: bytes) -> Part | None:
        """Returns the part that a line holds, or None for a line of the notes."""
        prefix, text = self._split(saved)
        line = text.decode(errors="replace")
        is_record = bool(compiled(RECORD_HEADER).match(text))
        ends_in_space = line.endswith((" ", "\t"))
        if is_record or ends_in_space:  # a job log also has standard output, whose lines may be of any length
            self._width = max(self._width, len(line))
        self._longest = max(self._longest, len(line))
        continues = self._is_broken_before(line, is_record=is_record)
        self._previous = line
        if not continues:
            opens_notes = self._after_name and line.startswith(_FIRST_NOTE)
            self._in_notes = opens_notes or (self._in_notes and line.startswith(_LATER_NOTE))
            name = _PROGRAM.match(text)
            text, self._after_name = prefix + text[name.end() if name else 0 :], bool(name)
        return None if self._in_notes else Part(text, continues, ends_in_space or len(line) >= self._width)

    def _split(self, saved: bytes) -> tuple[bytes, bytes]:
        """Returns a line's CI prefix, and what PowerShell wrote."""
        start = 0
        for pattern in self._prefixes:
            if prefix := pattern.match(saved, start):
                start = prefix.end()
        return saved[:start], saved[start:]

    def _is_broken_before(self, line: str, *, is_record: bool) -> bool:
        if is_record and not _INSIDE_RELAY.search(f"{self._previous[-200:]}\n{line[:5]}"):
            return False
        first_word, length = next(_WORD.finditer(line)).end(), len(self._previous)
        if self._previous.endswith((" ", "\t")):
            return length + first_word > self._width
        last_word = len(self._previous.replace("\t", " ").rpartition(" ")[2])
        is_cut = length in (self._width, self._longest) and last_word + first_word > length
        # A line that is wider than any known to be stderr's may be a whole one of standard output.
        return is_cut and (length == self._width or not compiled(CONSOLE_LINE).match(line.encode()))
