"""Picks from a backlog what decides a run, so that a job can send that first.

A job has ten seconds for its backlog, and its spool often goes with the runner. The digest has the run's plugins,
resources, errors, crashes and exit status. The server uses it in place of the chunks that never come.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import msgspec

from tflogs.agent.spool import Spool
from tflogs.redact.console import GO_SIGNAL
from tflogs.redact.line_pattern import LinePattern
from tflogs.wire.protocol import DIGEST_NUMBER, MAX_DIGEST_PARTS, Chunk, pack, unpack

# A few chunks are sent as quickly as their digest.
_MIN_BACKLOG_CHUNKS = 4
_MAX_BYTES = 8 << 20
_STDERR_BYTES = 256 << 10

# The records that are kept, each with an example that a test runs.
DECISIVE = {
    r'\[ERROR\] |"@level":"error"': '[ERROR] vertex "random_id.a" error: Plugin did not respond',
    r"(?:Terraform|OpenTofu) version: |CLI (?:command )?args: ": "[INFO]  Terraform version: 1.9.8",
    r"Starting graph walk|backend/local: ": "[DEBUG] Starting graph walk: walkApply",
    r"starting plugin|plugin started|plugin process exited|failed to exit gracefully|automatic mTLS|provider logger": (
        "[DEBUG] provider: plugin started: path=terraform-provider-null_v3.2.4_x5 pid=41"
    ),
    r"Stop called, initiating|forcefully canceled": "[WARN]  terraform: Stop called, initiating interrupt sequence",
    r"Planning encountered errors|Errors while provisioning|apply errored, but": (
        "[WARN]  Planning encountered errors, so plan is not applyable"
    ),
    r": applying the planned |: starting visit|: visit complete|ing eval tree: |\.refresh for |readDataSource: ": (
        "[DEBUG] random_id.a: applying the planned Create change"
    ),
    r"writeChange: recorded |DiffTransformer: found ": "[TRACE] writeChange: recorded Create change for random_id.a",
}
# What follows one of these is kept, whoever wrote it.
_TRACE_START = rf"(?i:panic): |fatal error: |{GO_SIGNAL}: |goroutine \d+ [^\n]{{0,80}}\[running"
_TRACE = re.compile(rb"(?:.*\n){0,500}")
_RECORD = re.compile(rb'.*\n(?:(?!\d{4}[-/]\d\d[-/]\d\d[T ]|\{"@).*\n){0,100}')
_PREFILTER = LinePattern("|".join([*DECISIVE, _TRACE_START]))
_IS_TRACE_START = re.compile(_TRACE_START.encode())


def digests_of_backlog(spool: Spool, source_ids: Collection[str]) -> dict[str, bytes]:
    """Returns a packed digest for each of those logs that has ended and has many chunks in the spool."""
    backlog = defaultdict(list)
    for source_id, number in spool.waiting():
        backlog[source_id].append(number)
    digests = {}
    for source_id in source_ids:
        if len(numbers := backlog[source_id]) >= _MIN_BACKLOG_CHUNKS:
            bodies = (spool.body(source_id, number) for number in numbers)
            if digest := digest_of(unpack(body) for body in bodies if body):
                digests[source_id] = pack(digest)
    return digests


def digest_of(chunks: Iterable[Chunk]) -> Chunk | None:
    """Makes the digest of a log's chunks. None unless they reach to the log's end, and it is within the limits."""
    log: list[tuple[int, bytes]] = []
    stderr: list[tuple[int, bytes]] = []
    last, size, in_trace = None, 0, True  # a trace may have begun in a chunk that is sent
    for last in chunks:
        text, in_trace = _decisive_lines(_with_line_end(last.log + last.tail), in_trace)
        log.append((last.header.number, text))
        stderr += [(last.header.number, _with_line_end(last.stderr))] if last.stderr else []
        if (size := size + len(text)) > _MAX_BYTES:
            return None
    parts = [(number, text) for number, text in (*log, *reversed(list(_end_of(stderr)))) if text]
    if not last or not last.header.last or len(parts) > MAX_DIGEST_PARTS:
        return None
    counts = [(number, text.count(b"\n")) for number, text in parts]
    header = msgspec.structs.replace(last.header, number=DIGEST_NUMBER, digest=counts)
    return Chunk(header, b"".join(text for _number, text in parts))


def _decisive_lines(text: bytes, in_trace: bool) -> tuple[bytes, bool]:
    """Returns the lines that a digest keeps, and whether a trace may go on in the next text."""
    kept, end, trace_end = [], 0, 0
    hits = [(place, bool(_IS_TRACE_START.match(text, place))) for place, _end in _PREFILTER.spans(text)]
    for place, starts_trace in [(0, True), *hits] if in_trace and text else hits:
        start = text.rfind(b"\n", 0, place) + 1
        found = (_TRACE if starts_trace else _RECORD).match(text, start)
        assert found
        kept.append(text[max(start, end) : found.end()])
        end = max(end, found.end())
        trace_end = found.end() if starts_trace else trace_end
    return b"".join(kept), trace_end == len(text) if text else in_trace


def _end_of(parts: list[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Yields the last whole lines of stderr, from its end backwards."""
    room = _STDERR_BYTES
    for number, text in reversed(parts):
        if len(text) > room:
            yield number, text[-room - 1 :].partition(b"\n")[2]
            return
        yield number, text
        room -= len(text)


def _with_line_end(text: bytes) -> bytes:
    return text if not text or text.endswith(b"\n") else text + b"\n"
