"""A row of `sources`: the store's account of one log."""

from typing import Literal

import msgspec
import pyarrow as pa
import xxhash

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
    packed_chunks: int = 0  # so many of them are in `raw` and `stderr`; each of the others is still a file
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

    @property
    def is_ended(self) -> bool:
        """Whether the log's end is known."""
        return self.finished or self.from_digest


class StoredSource(msgspec.Struct, frozen=True, kw_only=True):
    """The columns are explained in `tables.SOURCES`."""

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
    def has_erasure(self) -> bool:
        return self.state == "erased" or bool(self.erased_runs)

    @property
    def is_sealed(self) -> bool:
        """Its text is pruned, so its rows could not be made again with more of it."""
        return bool(self.shipment and self.shipment.packed_bytes and not self.raw and self.state != "erased")

    def bars(self, first_line: int) -> bool:
        """Whether a copy from that line on must stay out altogether: only from the same line do runs count alike."""
        return self.state == "erased" or (self.has_erasure and self.first_line != first_line)

    def erased_runs_after(self, parts: "list[StoredSource]") -> list[str]:
        """Its erased runs once it stands for those sources too, whose runs are its own first ones."""
        inherited = (f"{self.source_id}-{run.rpartition('-')[2]}" for part in parts for run in part.erased_runs)
        return sorted({*self.erased_runs, *inherited})

    def as_duplicate(self) -> "StoredSource":
        return msgspec.structs.replace(self, state="duplicate", events=0, generation=self.generation + 1)

    def as_row(self) -> Row:
        shipment = self.shipment and msgspec.json.encode(self.shipment).decode()
        return msgspec.structs.asdict(self) | {"labels": sorted(self.labels.items()), "shipment": shipment}


def erased_name(name: str) -> str:
    """Stands for a path or label that is erased, so that it can be recognised and not read."""
    return name if name.startswith(_ERASED) else _ERASED + xxhash.xxh3_64_hexdigest(name.encode())


def as_sources(rows: pa.Table) -> list[StoredSource]:
    """`rows` has the schema of `sources`."""
    rows = rows.set_column(SOURCES.schema.get_field_index("seen_at"), "seen_at", rows["seen_at"].cast(pa.int64()))
    return [
        StoredSource(**row | {"shipment": row["shipment"] and msgspec.json.decode(row["shipment"], type=Shipment)})
        for row in rows.to_pylist(maps_as_pydicts="strict")
    ]
