"""A row of `sources`: the store's account of one log."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec
import pyarrow as pa
import xxhash
from msgspec.structs import replace

from tflogs.tables import SOURCES, Row
from tflogs.wire.protocol import Process

# open: more is expected, and some of its rows are provisional.
# duplicate: another source holds all of its text, so it has no rows.
# erased: it has neither rows nor text, and is remembered so that it stays out.
State = Literal["open", "closed", "duplicate", "erased"]
_ERASED = "erased:"


class Shipment(msgspec.Struct, frozen=True):
    """What has arrived of a log that a collector sends."""

    chunks: int = 0
    packed_chunks: int = 0  # so many of them are in `raw` and `stderr`; the others are in the inbox
    packed_bytes: int = 0  # how much of `raw` they fill; an unfinished end follows
    first_line: int = 1
    lines: int = 0
    process: Process | None = None
    finished: bool = False  # the collector has said so
    from_digest: bool = False  # its last chunks never came, and its text ends with the collector's digest of them
    heard_at: int = 0
    read_at: int | None = None  # by the collector's clock, when it read the latest chunk
    redactor_state: str | None = None  # of the server's redactor, after the latest chunk
    quiet: bool = False  # its provisional rows were made after a pause
    is_appendable: bool = False  # `raw` has no unfinished end, and `lines` counts the chunks that are not packed too
    # The chunks from this number on belong to another source, since the one before them never came.
    continues_at: int | None = None
    begins_erased: bool = False  # it goes on behind a gap, and its first run is the rest of an erased one
    # When each erased run began, if the log begins in the middle of a file. That finds them in the whole file.
    erased_starts: tuple[int | None, ...] = ()
    # It is a part of a file, and went only because another log of that file had an erasure. That log keeps the erased
    # text out, and this one must not keep out the file's other runs.
    is_erased_excerpt: bool = False
    # For a tailed file, the number, first line and first `seq` of the first run that more text could still change,
    restart_point: tuple[int, int, int] | None = None
    # and the same of the next run, if text that opens one changes no earlier run.
    next_start: tuple[int, int, int] | None = None
    # The lines of a tailed file that are empty in its text, since `tflogs run` has sent them too: starts and stops.
    wrapped_lines: tuple[tuple[int, int], ...] = ()

    @property
    def is_ended(self) -> bool:
        """Whether the log's end is known."""
        return self.finished or self.from_digest


class StoredSource(msgspec.Struct, frozen=True, kw_only=True):
    """A row of `sources`. The columns are explained in `tables.SOURCES`."""

    source_id: str
    source: str
    labels: dict[str, str]
    size: int
    marks: list[int]
    seen_at: int
    state: State = "closed"
    raw: str | None = None
    stderr: str | None = None
    shipment: Shipment | None = None
    days: list[str] = []
    events: int = 0
    erased_runs: list[str] = []
    kept: list[str] | None = None
    repeated_lines: int | None = None
    generation: int = 1
    batch: int = 0

    @property
    def has_rows(self) -> bool:
        return self.state in ("open", "closed")

    @property
    def first_line(self) -> int:
        return self.shipment.first_line if self.shipment else 1

    @property
    def lines(self) -> range:
        """The lines of the original file that a collector sent."""
        return range(self.first_line, self.first_line + (self.shipment.lines if self.shipment else 0))

    @property
    def has_process(self) -> bool:
        return bool(self.shipment and self.shipment.process)

    @property
    def is_wrapped(self) -> bool:
        """Whether it is the whole log of one process under `tflogs run`."""
        return bool(self.shipment and self.shipment.process and self.shipment.finished)

    @property
    def own_erased_runs(self) -> list[int]:
        """The numbers of its erased runs, in order, without the rest of a run that was erased before a gap."""
        numbers = sorted(map(run_number, self.erased_runs))
        return numbers[1:] if self.shipment and self.shipment.begins_erased else numbers

    @property
    def erased_starts(self) -> tuple[int | None, ...]:
        return self.shipment.erased_starts if self.shipment else ()

    @property
    def is_sealed(self) -> bool:
        """Whether its text is pruned, so that its rows could not be made again with more of it."""
        return bool(self.shipment and self.shipment.packed_bytes and not self.raw and self.state != "erased")

    @property
    def has_unpacked_chunks(self) -> bool:
        """Whether some of its text is still in the inbox, and not in `raw`."""
        return bool(self.shipment and self.shipment.packed_chunks < self.shipment.chunks)

    @property
    def text_files(self) -> list[str]:
        return [name for name in (self.raw, self.stderr) if name]

    def run_id(self, number: int) -> str:
        return f"{self.source_id}-{number}"

    def with_shipment(self, **changes: Any) -> "StoredSource":
        assert self.shipment
        return replace(self, shipment=replace(self.shipment, **changes))

    def with_erased_runs(self, numbers: Iterable[int]) -> "StoredSource":
        """Returns it with those runs erased too."""
        return replace(self, erased_runs=sorted({*self.erased_runs, *map(self.run_id, numbers)}))

    def with_wrapped_lines(self, spans: Iterable[range]) -> "StoredSource":
        """Returns it with those lines noted as left out too. Neighbouring spans become one."""
        assert self.shipment
        joined: list[tuple[int, int]] = []
        for start, stop in sorted([*self.shipment.wrapped_lines, *((one.start, one.stop) for one in spans if one)]):
            if joined and start <= joined[-1][1]:
                joined[-1] = joined[-1][0], max(stop, joined[-1][1])
            else:
                joined.append((start, stop))
        return self.with_shipment(wrapped_lines=tuple(joined))

    def leaves_out(self, lines: range) -> bool:
        """Tells whether all those lines are noted as left out."""
        spans = self.shipment.wrapped_lines if self.shipment else ()
        return any(start <= lines.start and lines.stop <= stop for start, stop in spans)

    def without_text(self) -> "StoredSource":
        """Returns it without raw text, and without any need for the chunks that it has committed."""
        source = replace(self, raw=None, stderr=None)
        if not (self.shipment and self.has_unpacked_chunks):
            return source
        return source.with_shipment(packed_chunks=self.shipment.chunks, packed_bytes=self.size)

    def without_names(self) -> "StoredSource":
        """Returns it with hashes for its path and repository, and without its other labels."""
        labels = {key: erased_name(value) for key, value in self.labels.items() if key == "repository"}
        return replace(self, source=erased_name(self.source), labels=labels)

    def as_duplicate(self) -> "StoredSource":
        duplicate = replace(self, state="duplicate", events=0, generation=self.generation + 1)
        return duplicate.with_shipment(restart_point=None, next_start=None) if self.shipment else duplicate

    def as_erased(self) -> "StoredSource":
        return replace(self.as_duplicate().without_text(), state="erased")

    def as_row(self) -> Row:
        shipment = self.shipment and msgspec.json.encode(self.shipment).decode()
        return msgspec.structs.asdict(self) | {"labels": sorted(self.labels.items()), "shipment": shipment}


def run_number(run_id: str) -> int:
    """Returns a run's place among the runs of its source, from 1."""
    return int(run_id.rpartition("-")[2])


def erased_name(name: str) -> str:
    """Returns what stands for an erased path or label, so that it can be recognised and not read."""
    return name if name.startswith(_ERASED) else _ERASED + xxhash.xxh3_64_hexdigest(name.encode())


def as_sources(rows: pa.Table) -> list[StoredSource]:
    """Converts a table with the schema of `sources`."""
    rows = rows.set_column(SOURCES.schema.get_field_index("seen_at"), "seen_at", rows["seen_at"].cast(pa.int64()))
    return [
        StoredSource(**row | {"shipment": row["shipment"] and msgspec.json.decode(row["shipment"], type=Shipment)})
        for row in rows.to_pylist(maps_as_pydicts="strict")
    ]
