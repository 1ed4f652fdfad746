"""A chunk of a log, in the one form that it has in the spool, on the wire and in the store. See docs/protocol.md."""

import io
from typing import Annotated, Literal

import msgspec

from tflogs.errors import BadInputError
from tflogs.wire.zstd import zstd

VERSION = 1
CHUNKS_PATH = f"/v{VERSION}/chunks"
CAUSE_PATH = f"/v{VERSION}/cause"
BRIEF_ADVISORIES_PATH = f"/v{VERSION}/advisories/brief"
MEDIA_TYPE = "application/vnd.tflogs.chunk+zstd"
# A collector reads 1 MiB at a time, and may add a held line of 4 MiB; masks can be longer than what they hide.
MAX_BODY_BYTES = 16 << 20
MAX_TEXT_BYTES = 64 << 20
# The chunk of this number stands in for a backlog that may never come. A server that knows no digests refuses it.
DIGEST_NUMBER = 10**9
MAX_MEASURED_PLUGINS = 2000
_MAX_HEADER_BYTES = 256 << 10
_MAX_WINDOW_LOG = 24

_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]
_Text = Annotated[str, msgspec.Meta(max_length=4096)]
_Mark = Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]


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
    source_id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{16,32}\Z")]
    number: Annotated[int, msgspec.Meta(ge=0, le=DIGEST_NUMBER)]
    path: _Text
    # The original file up to the end of this chunk.
    size: _Count
    marks: Annotated[list[_Mark], msgspec.Meta(min_length=1, max_length=64)]
    labels: Annotated[dict[_Text, _Text], msgspec.Meta(max_length=100)] = {}
    first_line: _Count = 1  # above 1 if the file held other logs before this one began
    # The text is three parts in a row. The first two are whole lines.
    log_bytes: _Count = 0
    stderr_bytes: _Count = 0
    # The rest is the log's unfinished end. It stands only if no later chunk comes.
    last: bool = False
    process: Process | None = None
    # The clock of a sender that tails a file, in microseconds. It tells an old log from a runner with a slow clock.
    read_at: _Count | None = None
    kept: Annotated[list[_Text], msgspec.Meta(max_length=1000)] = []  # the text that its sender keeps on request
    # Of a digest: for each stretch of its text, the number of the chunk that it is from, and how many lines it has.
    digest: list[tuple[_Count, _Count]] = []


class Chunk(msgspec.Struct, frozen=True):
    header: Header
    log: bytes = b""
    stderr: bytes = b""
    tail: bytes = b""


def pack(chunk: Chunk) -> bytes:
    header = msgspec.structs.replace(chunk.header, log_bytes=len(chunk.log), stderr_bytes=len(chunk.stderr))
    return zstd.compress(b"".join([msgspec.json.encode(header), b"\n", chunk.log, chunk.stderr, chunk.tail]), level=1)


def unpack(body: bytes) -> Chunk:
    try:
        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _MAX_WINDOW_LOG}
        with zstd.ZstdFile(io.BytesIO(body), options=options) as file:
            header = msgspec.json.decode(file.readline(_MAX_HEADER_BYTES), type=Header)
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
