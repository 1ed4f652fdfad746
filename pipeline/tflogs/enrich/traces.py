"""Gathers the text of stack traces, which arrive a line at a time and between other records."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from tflogs.enrich.stacks import HEAD, GoStack, read_stack
from tflogs.parse.record import Record

# The goroutine at fault comes first, and a dump of all the others can run to megabytes.
MAX_TRACE_CHARS = 64 << 10
# A trace has no end marker; it is written at once, so it is over after this many records without a line of it.
_MAX_GAP_RECORDS = 500
_MAX_TRACES = 1000
_STRUCTURED = re.compile(r'(?:^| )(?:timestamp="?\d{4}-|tf_req_id=)|^\d{4}/\d\d/\d\d |^\[[A-Z]{3,5}\] ')
TRACE_LINE = re.compile(
    r"\s*(?:$|goroutine \d+ |created by |\[signal |\.\.\.|\S.*\.(?:go|s):\d+|[A-Za-z][^\s(]*\(.*\)$|runtime stack:|"
    r"(?i:panic): |With go-routine)"
)


@dataclass
class Trace:
    """The lines of one stack trace, as a plugin's records relay it or as the console shows it."""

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
        """Tells whether the trace is full, or ended too long before this record to go on in it."""
        return self.size >= MAX_TRACE_CHARS or record.seq - self.last_seq > _MAX_GAP_RECORDS

    @cached_property
    def text(self) -> str:
        return "\n".join(self.lines).strip()

    @cached_property
    def stack(self) -> GoStack:
        return read_stack(self.text)


class Traces:
    """The traces of one run. One may be open on the console, and one for each plugin binary."""

    def __init__(self) -> None:
        self.all: list[Trace] = []
        self.on_console: Trace | None = None
        self._relaying: dict[str, Trace] = {}
        self._relayed_binaries: set[str] = set()
        self._loose_heads: list[tuple[Record, str]] = []

    @property
    def is_open(self) -> bool:
        """Whether a trace is open, so that any record may be part of it, not only one that a rule matches."""
        return bool(self._relaying or self.on_console)

    def _open(self, trace: Trace) -> Trace:
        trace.last_seq = trace.first.seq
        if len(self.all) < _MAX_TRACES:
            self.all.append(trace)
        return trace

    def open_on_console(self, record: Record, phase: str | None, binary: str | None, *, under_banner: bool) -> Trace:
        self.on_console = self._open(Trace(record, phase, binary, under_banner=under_banner))
        return self.on_console

    def note_loose_head(self, record: Record, head: str) -> None:
        """Notes a `panic:` line on the console. In 0.x, that line of a provider's trace has lost its header."""
        if len(self._loose_heads) < _MAX_TRACES:
            self._loose_heads.append((record, head))

    def join_loose_heads(self) -> None:
        """Gives each relayed trace that lacks its first line the nearest loose one, wherever in the run that is."""
        # A head that is followed by frames of its own is not loose.
        whole = {trace.first.seq for trace in self.all if not trace.binary and trace.has_goroutine}
        heads = [head for head in self._loose_heads if head[0].seq not in whole]
        for trace in self.all:
            if heads and trace.relayed and trace.lines and not HEAD.match(trace.lines[0]):
                heads.remove(head := min(heads, key=lambda head: abs(head[0].seq - trace.first.seq)))
                trace.lines.insert(0, head[1])
        self._loose_heads = heads

    def take_loose_head(self, binary: str, phase: str | None) -> Trace | None:
        """Returns a trace for a plugin that ended as Go's crashes do, if just one loose first line is left."""
        if len({text for _record, text in self._loose_heads}) != 1:
            return None
        (record, text), self._loose_heads = self._loose_heads[0], []
        return Trace(record, phase, binary, lines=[text])

    def open_relayed(self, record: Record, binary: str, phase: str | None) -> None:
        """Opens a trace at a plugin's record, unless that only continues one."""
        current = self._relaying.get(binary)
        has_head = bool(HEAD.match(record.message))
        if current and not current.is_over(record) and not (has_head and current.has_goroutine):
            return
        has_loose_head = bool(self._loose_heads) and record.seq - self._loose_heads[-1][0].seq < _MAX_GAP_RECORDS
        if not has_head and not has_loose_head and binary in self._relayed_binaries:
            return  # one more goroutine of a dump that was too long to keep
        self._relaying[binary] = self._open(Trace(record, phase, binary, relayed=True))
        self._relayed_binaries.add(binary)

    def feed(self, record: Record) -> None:
        """Adds a record's lines to the open trace that they belong to, and closes the traces that are over."""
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
