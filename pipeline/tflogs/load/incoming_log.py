"""A log that is to be compared with the stored ones."""

from dataclasses import dataclass, field
from pathlib import Path

from tflogs.store.sources import StoredSource


@dataclass(kw_only=True)
class IncomingLog:
    """Its text, and the hashes of its original bytes."""

    path: str
    raw: str | Path  # its redacted text: a name in the store, or a scratch file
    size: int
    marks: list[int]
    kept: list[str] | None  # the text that was kept on request
    # The hash of its first n bytes, for each n that was the size of a candidate when it was read.
    prefixes: dict[int, int] = field(default_factory=dict)
    shipped: StoredSource | None = None  # its own row, if a collector sends it

    @classmethod
    def of(cls, source: StoredSource, raw: str | Path = "") -> "IncomingLog":
        """Describes a log that a collector sends. `has_candidates` needs no `raw`."""
        return cls(path=source.source, raw=raw, size=source.size, marks=source.marks, kept=source.kept, shipped=source)

    @property
    def first_line(self) -> int:
        """Where its text begins in the file that `size` and `marks` describe."""
        return self.shipped.first_line if self.shipped else 1

    @property
    def has_process(self) -> bool:
        return bool(self.shipped and self.shipped.has_process)

    @property
    def is_wrapped(self) -> bool:
        return bool(self.shipped and self.shipped.is_wrapped)
