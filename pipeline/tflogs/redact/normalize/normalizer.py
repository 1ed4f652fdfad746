"""Removes what terminals, CI systems and log shippers put around Terraform's lines, and joins split lines.

That framing is of three kinds: control characters such as colours, prefixes such as a timestamp, and JSON wrappers.
They nest. What they say about a line (its time, its stream and who wrote it) is kept in the `Line`.
"""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tflogs.redact.lines import MAX_LINE_BYTES, TRUNCATED, truncated
from tflogs.redact.normalize.double_spacing import DoubleSpacing
from tflogs.redact.normalize.learned_prefixes import LearnedPrefixes
from tflogs.redact.normalize.line_tags import MAX_UNIT_BYTES, STDERR, STDOUT, TAG, TAG_START, Line, read_tagged
from tflogs.redact.normalize.powershell import PROGRAM_NAME, PowerShellLines
from tflogs.redact.normalize.prefilter import MAYBE_CONTROL, may_have_framing, signs_of_framing
from tflogs.redact.normalize.prefixes import BUILDKITE_TIME, ECHOES, MASKED_RECORD, TIME, match_prefix, with_braces
from tflogs.redact.normalize.terragrunt import TerragruntConsole
from tflogs.redact.normalize.terratest import TerratestRepeats
from tflogs.redact.normalize.wrappers import iso_time, unwrap, unwrap_cut
from tflogs.redact.scan import Scanner

_ESCAPES = re.compile(
    rb"\x1b\[8mha:[^\x1b\n]*"  # a note that Jenkins hides in its console
    rb"|\x1b\[[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    rb"|\^\[\[[0-9;]*m"  # colours as `gh` spells them out
    rb"|\x1b[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # window titles, links, Buildkite's timestamps
    rb"|\xef\xbb\xbf"  # the BOM of a file that was appended
)
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_HAS_CONTROLS = re.compile(MAYBE_CONTROL.encode()).search

# Tags and Buildkite's times are escapes, and a line that was split may have been split inside one.
_NEEDS_ITS_CONTROLS = Scanner((r"\x1b_(?:tf|bk);", r" std(?:out|err) P ", r"\dZ [0-9a-f]{2}[OE]", PROGRAM_NAME))
_LAST_RETURNS = re.compile(rb"\r(?<!\r\r)\r*+\n")

_OWN_TIME = r'[12]\d\d\d[-/]\d\d[-/]\d\d[T ]\d\d:[\d:.Z+-]+ \[[A-Z]|\{"@(?:level|caller)'
_HAS_OWN_TIME = re.compile(_OWN_TIME.encode()).match
_TIME_BEFORE_RECORD = re.compile(rf"\n(?:{TIME}|\[{TIME}\]) (?={_OWN_TIME})".encode())
# A line is continued within moments. Each line that waits behind it counts for its text and its objects.
_MAX_HELD_BYTES, _BYTES_PER_LINE = 2 * MAX_LINE_BYTES, 200
# A shipper may wrap the file of a runtime, which wraps the console of a CI agent.
_MAX_WRAPPERS = 4


class NormalizedLine(NamedTuple):
    """The lines of the log that one line of the original held."""

    lines: list[Line]
    needs_tags: bool = True


@dataclass(slots=True)
class _HeldLine:
    """One line of the original without its outer framing, and the parts that later lines have added to it."""

    line: Line
    parts: list[bytes] = field(default_factory=list)  # none if it went into an earlier line
    waits_in: tuple[bytes, ...] | None = None  # the stream whose next part would continue it
    size: int = 0
    is_terragrunt_message: bool = False
    done: NormalizedLine | None = None  # an earlier pass, such as the collector's, has normalized it


class Normalizer:
    """Normalizes the whole lines of one log, in order.

    Container runtimes and PowerShell split long lines. A line is held back, with those after it, until no later part
    can continue it.
    """

    def __init__(self) -> None:
        self._held: deque[_HeldLine] = deque()
        self._held_bytes = 0
        self._waiting: dict[tuple[bytes, ...], _HeldLine] = {}
        self._last_wrapped: Line | None = None  # if the last line was a JSON object
        self._terragrunt = TerragruntConsole()
        self._terratest = TerratestRepeats()
        self._learned = LearnedPrefixes()
        self._powershell = PowerShellLines()
        self._spacing = DoubleSpacing()

    @property
    def _knows_framing(self) -> bool:
        """Whether lines above have shown a framing that the prefilter, or a second pass, cannot know of."""
        is_noticed = self._terragrunt.is_noticed or self._terratest.is_noticed or self._powershell.is_noticed
        return is_noticed or bool(self._learned.patterns)

    def feed(self, lines: bytes, *, last: bool = False) -> Iterator[NormalizedLine | bytes]:
        """Yields what is ready: an item for one line of the original, or the text of many that need no tags.

        Only the `last` lines may end without a line break. Every line that is yielded stands for one with a break.
        """
        if lines and not lines.endswith(b"\n"):
            lines += b"\n"
        lines = self._spacing.remove(lines)
        hits: Iterator[int] = iter(())  # where each match of the prefilter ends
        if lines and may_have_framing(lines):
            lines = self._in_bulk(lines)
            hits = iter(signs_of_framing(lines))
        start, hit_end = 0, 0
        while start < len(lines):
            if not (self._held or self._last_wrapped or self._knows_framing):
                # Nothing above affects the next lines, so all before the one with the next hit pass unchanged.
                while hit_end <= start:
                    hit_end = next(hits, len(lines) + 1)
                if (end := lines.rfind(b"\n", start, hit_end - 1) + 1) > start:
                    self._terragrunt.note_plain(plain := lines[start:end])
                    yield plain
                    start = end
                    continue
            end = lines.index(b"\n", start)
            self._held.append(held := self._open(lines[start:end]))
            held.size, start = end - start + _BYTES_PER_LINE, end + 1
            self._held_bytes += held.size
            while self._held and (not self._held[0].waits_in or self._held_bytes > _MAX_HELD_BYTES):
                yield self._release()
        while last and self._held:
            yield self._release()

    def _in_bulk(self, lines: bytes) -> bytes:
        """Removes the commonest framing from many lines at once, with the same result as line by line."""
        if not (self._held or self._powershell.is_noticed or _NEEDS_ITS_CONTROLS.finds(lines)):
            lines = _LAST_RETURNS.sub(b"\n", _without_escapes(lines).replace(b"\r\n", b"\n")).replace(b"\r", b" ")
        return _TIME_BEFORE_RECORD.sub(b"\n", b"\n" + lines)[1:]

    def _open(self, text: bytes) -> _HeldLine:
        """Removes the framing that can split a line: the outermost, and PowerShell's behind a CI prefix."""
        if text.startswith(TAG_START) and TAG.match(text):
            lines = [line._replace(text=_without_controls(line.text)) for line in read_tagged(text)]
            return _HeldLine(Line(text), done=NormalizedLine(lines))
        text = text.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r")
        wrapped = unwrap(text)
        above, self._last_wrapped = self._last_wrapped, wrapped and wrapped.line
        if wrapped:
            line = wrapped.line
            held = self._join(line, (line.unit, line.stream), continues=True, may_continue=wrapped.partial)
            held.is_terragrunt_message = wrapped.is_terragrunt_message
            return held
        if above and not text.endswith(b"}") and (content := unwrap_cut(text)) is not None:
            return self._join(
                above._replace(text=content), (above.unit, above.stream), continues=True, may_continue=False
            )
        if text[:1].isdigit() and (prefix := match_prefix(text)) and "stdout" in prefix.re.groupindex:
            line = Line(text[prefix.end() :], prefix["time"], STDOUT if prefix["stdout"] else STDERR)
            if "partial" in prefix.re.groupindex:
                return self._join(line, (line.stream,), continues=True, may_continue=bool(prefix["partial"]))
            # GitLab marks the later part, so the last line of each stream may yet go on.
            if not prefix["continued"] and self._powershell.notices(line.text, prefix["writer"]):
                return self._open_from_powershell(line, prefix["writer"], may_continue=True)
            return self._join(line, (prefix["writer"],), continues=bool(prefix["continued"]), may_continue=True)
        if self._powershell.notices(text, b"PowerShell"):
            return self._open_from_powershell(Line(text), b"PowerShell", may_continue=False)
        return _HeldLine(Line(text), [text])

    def _open_from_powershell(self, line: Line, stream: bytes, *, may_continue: bool) -> _HeldLine:
        if not (part := self._powershell.read(line.text)):
            return _HeldLine(Line(b""))
        may_continue |= part.may_continue
        return self._join(line._replace(text=part.text), (stream,), continues=part.continues, may_continue=may_continue)

    def _join(self, part: Line, stream: tuple[bytes, ...], *, continues: bool, may_continue: bool) -> _HeldLine:
        """Holds a part of a line. If it `continues` the line that waits in its stream, its text goes to that line."""
        held = whole = _HeldLine(part)
        if earlier := self._waiting.pop(stream, None):
            earlier.waits_in = None
            whole = earlier if continues else held
        whole.parts.append(part.text)
        if may_continue:
            whole.waits_in, self._waiting[stream] = stream, whole
        return held

    def _release(self) -> NormalizedLine:
        """Returns the oldest held line, with its parts joined and its inner framing removed."""
        held = self._held.popleft()
        self._held_bytes -= held.size
        if held.waits_in:
            del self._waiting[held.waits_in]
        if held.done or not held.parts:
            return held.done or NormalizedLine([])
        joined = truncated(b"".join(held.parts)) if len(held.parts) > 1 else held.parts[0]
        lines = [inner for text in joined.split(b"\n") for inner in _normalize(Line(text, *held.line[1:]))]
        lines = [line for line in lines if not self._terratest.is_repeat(line)]
        first = [self._terragrunt.read_message(lines.pop(0))] if held.is_terragrunt_message and lines else []
        lines = [line for line in (*first, *map(self._terragrunt.read, lines)) if line]
        if not self._terragrunt.is_noticed:
            lines = [self._learned.remove(line) for line in lines]
        # A tag also keeps a second pass, which may begin anywhere, from reading those lines anew.
        if len(lines) == 1 and not self._knows_framing and _is_plain(lines[0]):
            return NormalizedLine(lines, needs_tags=False)
        return NormalizedLine([line._replace(unit=_unit_name(line.unit)) if line.unit else line for line in lines])


def _is_plain(line: Line) -> bool:
    """Whether a tag would add nothing to the line."""
    return not line.unit and line.stream == STDERR and not line.time


def _normalize(line: Line, wrappers: int = 0) -> list[Line]:
    """Removes colours, prefixes and inner wrappers. Of several times, the innermost is kept: it is the earliest."""
    text, time, stream, unit = line
    if _HAS_CONTROLS(text):
        time = iso_time(buildkite[1].decode()) if (buildkite := BUILDKITE_TIME.match(text)) else time
        text = _without_controls(text)
    start = 0
    while prefix := match_prefix(text, start):
        groups, start = prefix.groupdict(), prefix.end()
        time, unit = groups.get("time") or time, groups.get("unit") or unit
        if groups.get("stdout"):
            stream = STDOUT
    text = text[start:]
    if text.startswith(ECHOES):
        return []
    if text.startswith(MASKED_RECORD):
        text = with_braces(text)
    if wrapped := unwrap(text):
        if wrappers == _MAX_WRAPPERS:
            return [Line(TRUNCATED.strip(), time, stream, unit)]
        inner = Line(b"", wrapped.line.time or time, wrapped.line.stream, wrapped.line.unit or unit)
        parts = (inner._replace(text=part) for part in wrapped.line.text.split(b"\n"))
        return [one for part in parts for one in _normalize(part, wrappers + 1)]
    return [Line(text, b"" if _HAS_OWN_TIME(text) else time, stream, unit)]


def _without_controls(text: bytes) -> bytes:
    return _without_escapes(text).rstrip(b"\r").replace(b"\r", b" ")


def _without_escapes(text: bytes) -> bytes:
    if b"\x1b" in text or b"^[[" in text or b"\xef\xbb\xbf" in text:
        text = _ESCAPES.sub(b"", text)
    return text.translate(None, _CONTROLS)


def _unit_name(unit: bytes) -> bytes:
    """Returns the name in a form that fits into a tag: short, and without control characters."""
    if not _HAS_CONTROLS(unit) and len(unit) <= MAX_UNIT_BYTES and b"\t" not in unit and b"\n" not in unit:
        return unit
    return b" ".join(_without_controls(unit).split())[:MAX_UNIT_BYTES].decode(errors="ignore").encode()
