"""Gathers the text of stack traces, which arrive a line at a time and between other records."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from tflogs.enrich.stacks import HEAD, Stack, read_stack
from tflogs.parse.record import Record

# The goroutine at fault comes first, and a dump of all the others can run to megabytes.
MAX_TRACE_CHARS = 64 << 10
# A trace has no end marker; it is written at once, so it is over after this many records without a line of it.
_PATIENCE = 500
_MOST_TRACES = 1000
_STRUCTURED = re.compile(r'(?:^| )(?:timestamp="?\d{4}-|tf_req_id=)|^\d{4}/\d\d/\d\d |^\[[A-Z]{3,5}\] ')
TRACE_LINE = re.compile(
    r"\s*(?:$|goroutine \d+ |created by |\[signal |\.\.\.|\S.*\.(?:go|s):\d+|[A-Za-z]\S*\(.*\)$|runtime stack:|"
    r"(?i:panic): |With go-routine)"
)


@dataclass
class Trace:
    first: Record
    phase: str | None
    binary: str | None
    relayed: bool = False
    under_banner: bool = False
    lines: list[str] = field(default_factory=list)
    size: int = 0
    last_seq: int = 0
    has_goroutine: bool = False

    def add(self, record: Record, line: str) -> None:
        self.last_seq = record.seq
        self.has_goroutine |= "goroutine " in line and "goroutine stack" not in line
        if self.size < MAX_TRACE_CHARS:
            self.lines.append(line[: MAX_TRACE_CHARS // 2])
            self.size += len(self.lines[-1]) + 1

    def is_over(self, record: Record) -> bool:
        return self.size >= MAX_TRACE_CHARS or record.seq - self.last_seq > _PATIENCE

    @cached_property
    def text(self) -> str:
        return "\n".join(self.lines).strip()

    @cached_property
    def stack(self) -> Stack:
        return read_stack(self.text)


class Traces:
    def __init__(self) -> None:
        self.all: list[Trace] = []
        self.on_console: Trace | None = None
        self._relaying: dict[str, Trace] = {}
        self._relayed_binaries: set[str] = set()
        self._loose_heads: list[tuple[Record, str]] = []

    @property
    def listening(self) -> bool:
        """Whether any record, not only one that a rule matches, may be part of a trace."""
        return bool(self._relaying or self.on_console)

    def _open(self, trace: Trace) -> Trace:
        trace.last_seq = trace.first.seq
        if len(self.all) < _MOST_TRACES:
            self.all.append(trace)
        return trace

    def open_on_console(self, record: Record, phase: str | None, binary: str | None, *, under_banner: bool) -> Trace:
        self.on_console = self._open(Trace(record, phase, binary, under_banner=under_banner))
        return self.on_console

    def note_loose_head(self, record: Record, head: str) -> None:
        """On a 0.x console, the first line of a provider's trace has lost its header."""
        if len(self._loose_heads) < _MOST_TRACES:
            self._loose_heads.append((record, head))

    def join_loose_heads(self) -> None:
        """Give each relayed trace that lacks its first line the nearest loose one, wherever in the run that stands."""
        # A head that is followed by frames of its own is not loose.
        whole = {trace.first.seq for trace in self.all if not trace.binary and trace.has_goroutine}
        heads = [head for head in self._loose_heads if head[0].seq not in whole]
        for trace in self.all:
            if heads and trace.relayed and trace.lines and not HEAD.match(trace.lines[0]):
                heads.remove(head := min(heads, key=lambda head: abs(head[0].seq - trace.first.seq)))
                trace.lines.insert(0, head[1])
        self._loose_heads = heads

    def take_loose_head(self, binary: str, phase: str | None) -> Trace | None:
        """The trace of a plugin that ended as Go's crashes do, where only a loose first line is left of it."""
        if len({text for _record, text in self._loose_heads}) != 1:
            return None
        (record, text), self._loose_heads = self._loose_heads[0], []
        return Trace(record, phase, binary, lines=[text])

    def open_relayed(self, record: Record, binary: str, phase: str | None) -> None:
        current = self._relaying.get(binary)
        has_head = bool(HEAD.match(record.message))
        if current and not current.is_over(record) and not (has_head and current.has_goroutine):
            return
        has_loose_head = bool(self._loose_heads) and record.seq - self._loose_heads[-1][0].seq < _PATIENCE
        if not has_head and not has_loose_head and binary in self._relayed_binaries:
            return  # one more goroutine of a dump that was too long to keep
        self._relaying[binary] = self._open(Trace(record, phase, binary, relayed=True))
        self._relayed_binaries.add(binary)

    def overhear(self, record: Record) -> None:
        for binary in [binary for binary, trace in self._relaying.items() if trace.is_over(record)]:
            del self._relaying[binary]
        if self.on_console and self.on_console.is_over(record):
            self.on_console = None
        if record.console:
            return
        if (trace := self._relaying.get(record.relayed_from or "")) and not _STRUCTURED.search(record.message):
            trace.add(record, record.message.partition("\n")[0])
        if self.on_console:
            # The core's frames have no header, so after a log record they look like its continuation.
            for line in record.message.split("\n")[1:]:
                if TRACE_LINE.match(line):
                    self.on_console.add(record, line)
