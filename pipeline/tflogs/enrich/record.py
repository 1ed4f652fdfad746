"""One record, as the rules see it."""

from dataclasses import dataclass


@dataclass(slots=True)
class Record:
    seq: int
    line: int
    time: int | None  # microseconds since the epoch
    seen_at: int
    timed: bool  # whether `seen_at` is its own time, be its zone known or not
    console: bool
    logger: str | None
    message: str
    unterminated: bool  # the file ends in this line, which may therefore be cut

    # The tags that rules give to its event.
    resource: str | None = None
    rpc: str | None = None
    error_class: str | None = None
    binary: str | None = None
    pid: int | None = None

    @property
    def relayed_from(self) -> str | None:
        """The plugin binary that wrote it."""
        return binary_in_logger(self.logger)


def binary_in_logger(logger: str | None) -> str | None:
    binary = logger.partition(".")[2] if logger else ""
    return binary if binary.startswith("terraform") else None
