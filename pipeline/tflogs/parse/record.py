"""One record as a Python object, which is how the rules see it."""

from functools import lru_cache

import msgspec

# From the most verbose.
LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR")


class Moment(msgspec.Struct, gc=False):
    """A record's place in the log, and in time. Times are microseconds since the epoch."""

    seq: int
    line: int
    time: int | None  # None if it has none, or its zone is unknown
    seen_at: int  # its time with an unknown zone read as UTC, else the start of its run
    timed: bool  # whether `seen_at` is its own time


class Record(Moment):
    """A log record with its continuation lines, or a block of console text."""

    console: bool
    logger: str | None
    message: str
    unterminated: bool  # the file ends in this record's last line, which may therefore be cut
    relayed_from: str | None = None  # the plugin binary that wrote it

    # The tags that rules give to its event.
    resource: str | None = None
    rpc: str | None = None
    error_class: str | None = None
    binary: str | None = None
    pid: int | None = None


@lru_cache(maxsize=1024)
def binary_in_logger(logger: str | None) -> str | None:
    """Returns the binary in a logger such as `provider.terraform-provider-aws`, and None for any other logger."""
    binary = logger.partition(".")[2] if logger else ""
    return binary if binary.startswith("terraform") else None
