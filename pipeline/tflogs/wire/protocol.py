"""A chunk of a log, in the one form that it has in the spool, on the wire and in the store. See docs/protocol.md."""

import io
from itertools import islice
from typing import Annotated, Literal

import msgspec

from tflogs.errors import BadInputError
from tflogs.wire.zstd import FAST_AND_CHECKED, zstd

VERSION = 1
CHUNKS_PATH = f"/v{VERSION}/chunks"
CAUSE_PATH = f"/v{VERSION}/cause"
BRIEF_ADVISORIES_PATH = f"/v{VERSION}/advisories/brief"
MEDIA_TYPE = "application/vnd.tflogs.chunk+zstd"
# In the answer to a chunk: the number of an earlier chunk of that log that the server lacks.
MISSING_HEADER = "Tflogs-Missing"
# The `reason` of a refusal, when the server has other content under the chunk's source and number.
CONFLICT_REASON = "conflict"
# A collector reads 1 MiB at a time, and may add a held line of 4 MiB; masks can be longer than what they hide.
MAX_BODY_BYTES = 16 << 20
MAX_TEXT_BYTES = 64 << 20
# The chunk of this number stands in for a backlog that may never come. A server that knows no digests refuses it.
DIGEST_NUMBER = 10**9
MAX_MEASURED_PLUGINS = 2000
MAX_DIGEST_PARTS = 10_000
# `pack` cuts labels and the path to these limits, which servers of any version accept.
MAX_LABELS, MAX_LABEL_CHARACTERS = 100, 4096
_MAX_SENT_HEADER_BYTES, _MIN_CUT_CHARACTERS = 255 << 10, 128
# `unpack` takes a longer header, so that labels which a sender did not cut cost no log.
_MAX_HEADER_BYTES = 2 << 20
_MAX_WINDOW_LOG = 24

_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]
_Name = Annotated[str, msgspec.Meta(max_length=100)]
_Hash = Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]


class TooLargeError(BadInputError):
    """A chunk is over a limit."""


class Process(msgspec.Struct, frozen=True, omit_defaults=True):
    """What `tflogs run` saw of the process that wrote a log."""

    tool: Literal["terraform", "opentofu"] | None = None
    command: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9.-]{1,40}\Z")] | None = None
    # These are set once it has ended.
    exit_code: Annotated[int, msgspec.Meta(ge=0, le=255)] | None = None
    signal: Annotated[str, msgspec.Meta(pattern=r"\ASIG[A-Z0-9+]{1,12}\Z")] | None = None
    interrupted: bool = False  # it was asked to stop
    # The log is at DEBUG, plus the few TRACE records of the core that time and count resources.
    trace_filtered: bool = False
    # Resident memory, on Linux. It is sampled, so a peak is a lower bound and a short-lived plugin may have none.
    core_peak_bytes: _Count | None = None
    plugin_peak_bytes: Annotated[dict[_Count, _Count], msgspec.Meta(max_length=MAX_MEASURED_PLUGINS)] = {}  # by pid
    memory_limit_bytes: _Count | None = None  # of its cgroup; None if there is no limit, or it cannot be read
    oom_kills: _Count | None = None  # processes of its cgroup that the kernel killed for memory while it ran


class Header(msgspec.Struct, frozen=True, omit_defaults=True):
    """Describes a chunk, and its log up to the chunk's end."""

    source_id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{16,32}\Z")]
    number: Annotated[int, msgspec.Meta(ge=0, le=DIGEST_NUMBER)]
    path: str
    # The size and the prefix hashes of the original file, up to the end of this chunk.
    size: _Count
    marks: Annotated[list[_Hash], msgspec.Meta(min_length=1, max_length=64)]
    labels: dict[str, str] = {}
    first_line: _Count = 1  # above 1 if the file held other logs before this one began
    # The text is three parts in a row. The first two are whole lines.
    log_bytes: _Count = 0
    stderr_bytes: _Count = 0
    # The rest is the log's unfinished end. It stands only if no later chunk comes.
    last: bool = False
    process: Process | None = None
    # The clock of a sender that tails a file, in microseconds. It tells an old log from a runner with a slow clock.
    read_at: _Count | None = None
    # The kinds of text that the sender keeps on request. None if it is too old to say.
    kept: Annotated[list[_Name], msgspec.Meta(max_length=1000)] | None = None
    # The state of the server's redactor after this chunk. Only the server sets it.
    redactor_state: str | None = None
    # Of a digest: for each part of its text, the number of the chunk that it is from, and how many lines it has.
    digest: Annotated[list[tuple[_Count, _Count]], msgspec.Meta(max_length=MAX_DIGEST_PARTS)] = []


class Chunk(msgspec.Struct, frozen=True):
    """A part of one log: whole lines of the log and of stderr, and perhaps the log's unfinished last line."""

    header: Header
    log: bytes = b""
    stderr: bytes = b""
    tail: bytes = b""


def pack(chunk: Chunk) -> bytes:
    """Encodes and compresses a chunk. Labels and a path that are over their limits are cut."""
    header = msgspec.structs.replace(chunk.header, log_bytes=len(chunk.log), stderr_bytes=len(chunk.stderr))
    text = b"".join([_header_line(header), b"\n", chunk.log, chunk.stderr, chunk.tail])
    return zstd.compress(text, options=FAST_AND_CHECKED)


def _header_line(header: Header) -> bytes:
    """Encodes a header. If many long labels make it too large, the longest are cut further until it fits."""
    length = MAX_LABEL_CHARACTERS
    while True:
        labels = {key[:length]: value[:length] for key, value in islice(header.labels.items(), MAX_LABELS)}
        path = header.path[:MAX_LABEL_CHARACTERS]
        line = msgspec.json.encode(msgspec.structs.replace(header, labels=labels, path=path))
        if len(line) <= _MAX_SENT_HEADER_BYTES or length <= _MIN_CUT_CHARACTERS:
            return line
        length //= 2


def unpack(body: bytes) -> Chunk:
    """Decodes what `pack` made. Raises BadInputError for anything else."""
    try:
        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _MAX_WINDOW_LOG}
        with zstd.ZstdFile(io.BytesIO(body), options=options) as file:
            if len(first_line := file.readline(_MAX_HEADER_BYTES + 1)) > _MAX_HEADER_BYTES:
                raise TooLargeError(f"a chunk's header is limited to {_MAX_HEADER_BYTES} bytes")
            header = msgspec.json.decode(first_line, type=Header)
            if header.log_bytes + header.stderr_bytes > MAX_TEXT_BYTES:
                raise TooLargeError(f"a chunk's text is limited to {MAX_TEXT_BYTES} bytes")
            log, stderr = file.read(header.log_bytes), file.read(header.stderr_bytes)
            tail = file.read(MAX_BODY_BYTES + 1)
    except (zstd.ZstdError, EOFError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInputError(f"not a chunk: {error}") from None
    if len(tail) > MAX_BODY_BYTES:
        raise TooLargeError(f"a log's unfinished end is limited to {MAX_BODY_BYTES} bytes")
    if (len(log), len(stderr)) != (header.log_bytes, header.stderr_bytes):
        raise BadInputError("not a chunk: its text is shorter than its header says")
    return Chunk(header, log, stderr, tail)
