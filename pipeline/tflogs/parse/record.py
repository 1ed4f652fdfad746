"""One record, as the rules see it."""

from functools import lru_cache

import msgspec


class Moment(msgspec.Struct, gc=False):
    """A record's place in the log, and in time."""

    seq: int
    line: int
    time: int | None  # microseconds since the epoch
    seen_at: int
    timed: bool  # whether `seen_at` is its own time, be its zone known or not


class Record(Moment):
    console: bool
    logger: str | None
    message: str
    unterminated: bool  # the file ends in this line, which may therefore be cut
    relayed_from: str | None = None  # the plugin binary that wrote it

    # The tags that rules give to its event.
    resource: str | None = None
    rpc: str | None = None
    error_class: str | None = None
    binary: str | None = None
    pid: int | None = None


@lru_cache(maxsize=1024)
def binary_in_logger(logger: str | None) -> str | None:
    binary = logger.partition(".")[2] if logger else ""
    return binary if binary.startswith("terraform") else None
