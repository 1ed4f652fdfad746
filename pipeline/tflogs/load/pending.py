"""One source's next step: the chunks that have come for it, joined to the text that it had."""

import uuid
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from tflogs.load.erased_runs import without_runs
from tflogs.store.delta import DeltaStore, now
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.raw import raw_writer, read_raw, same_place
from tflogs.store.sources import Shipment, StoredSource
from tflogs.wire.protocol import DIGEST_NUMBER, Chunk

# One source must not hold up the others, nor fill the memory.
_MOST_BYTES_A_STEP = 32 << 20


class Packed(NamedTuple):
    raw: Path
    stderr: Path | None
    whole_bytes: int
    lines: int

    def without(self, folder: DeltaStore, run_ids: list[str]) -> "Packed":
        if not run_ids:
            return self
        with raw_writer(copy := self.raw.with_suffix(".blanked")) as file:
            file.writelines(without_runs(folder, self.raw, run_ids))
        return self._replace(raw=copy, whole_bytes=same_place(folder, self.raw, self.whole_bytes, copy))


class Arrival:
    def __init__(
        self,
        folder: DeltaStore,
        inbox: Inbox,
        source_id: str,
        stored: StoredSource | None,
        numbers: range,
        with_digest: bool = False,
    ) -> None:
        """`with_digest` ends the text with the sender's digest of the chunks that have not come."""
        self.digest = inbox.read(source_id, DIGEST_NUMBER) if with_digest else None
        self._folder, self._inbox = folder, inbox
        self.source_id, self.stored = source_id, stored
        self.before = (stored and stored.shipment) or Shipment()
        self.chunks: list[Chunk] = []
        size = 0
        for number in numbers:
            self.chunks.append(chunk := self._inbox.read(source_id, number))
            size += len(chunk.log) + len(chunk.stderr)
            if size > _MOST_BYTES_A_STEP:
                break
        self.is_last = bool(self.chunks) and len(self.chunks) == len(numbers) and self.chunks[-1].header.last

    def source(self) -> StoredSource:
        """The source as its latest chunk describes it."""
        if not self.chunks:
            assert self.stored
            if not self.digest:
                return self.stored
            ended = msgspec.structs.replace(self.before, process=self.digest.header.process, from_digest=True)
            return msgspec.structs.replace(self.stored, shipment=ended)
        header = self.chunks[-1].header
        shipment = msgspec.structs.replace(
            self.before,
            chunks=header.number + 1,
            first_line=max(header.first_line, 1),
            process=header.process,
            finished=self.is_last,
            heard_at=now(),
            read_at=header.read_at,
            redactor_state=header.redactor_state,
            quiet=False,
            from_digest=False,
        )
        earlier = self.stored or StoredSource(
            source_id=self.source_id, source="", labels={}, size=0, marks=[], seen_at=now()
        )
        return msgspec.structs.replace(
            earlier,
            source=header.path,
            labels=header.labels,
            size=header.size,
            marks=header.marks,
            shipment=shipment,
            kept=sorted({*(earlier.kept or ()), *(header.kept or ())}),
        )

    def earlier_log(self) -> Iterator[bytes]:
        yield from self._packed_log()
        yield from (chunk.log for chunk in self._kept_chunks())

    def new_log(self) -> bytes:
        return b"".join(chunk.log for chunk in self.chunks)

    @property
    def tail(self) -> bytes:
        """The end of the text that stands only if no later chunk comes."""
        if self.digest:
            lines = iter(self.digest.log.split(b"\n"))
            stretches = [(number, list(islice(lines, count))) for number, count in self.digest.header.digest]
            return b"".join(line + b"\n" for number, its in stretches if number >= self.before.chunks for line in its)
        return self.chunks[-1].tail if self.is_last else b""

    def pack(self, scratch: Path) -> Packed:
        """All the source's text, as one file for each stream."""
        raw, stderr = (scratch / uuid.uuid4().hex for _stream in range(2))
        size = lines = stderr_size = 0
        with raw_writer(raw) as log_file, raw_writer(stderr) as stderr_file:
            for text in self._packed_log():
                size, lines = size + log_file.write(text), lines + text.count(b"\n")
            if self.stored and self.stored.stderr:
                stderr_size = sum(map(stderr_file.write, read_raw(self._folder, self.stored.stderr)))
            for chunks in (self._kept_chunks(), self.chunks):
                for chunk in chunks:
                    size, lines = size + log_file.write(chunk.log), lines + chunk.log.count(b"\n")
                    stderr_size += stderr_file.write(chunk.stderr)
            log_file.write(self.tail)
        return Packed(raw, stderr if stderr_size else None, size, lines + len(self.tail.splitlines()))

    def _packed_log(self) -> Iterator[bytes]:
        left = self.before.packed_bytes
        if left and self.stored and self.stored.raw:
            for text in read_raw(self._folder, self.stored.raw):
                yield text[:left]
                left = max(left - len(text), 0)

    def _kept_chunks(self) -> Iterator[Chunk]:
        return self._inbox.read_committed(self.source_id, range(self.before.packed_chunks, self.before.chunks))
