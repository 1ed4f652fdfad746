"""The chunks that have come for one log, joined to the text that it had."""

import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from math import ceil
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tflogs.load.erased_runs import without_runs
from tflogs.load.stored_masks import write_masked
from tflogs.load.wrapped_runs import leave_out
from tflogs.parse.arrays.text import count_lines
from tflogs.store.inbox.groups import InboxEntry
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import raw_writer, read_raw, same_place
from tflogs.store.sources import Shipment, StoredSource
from tflogs.wire.protocol import DIGEST_NUMBER, Chunk, Header

# One log must not hold up the others, nor fill the memory.
_MAX_BYTES_AT_ONCE = 32 << 20


class PackedText(NamedTuple):
    """All the text of a log, in scratch files."""

    raw: Path
    stderr: Path | None
    whole_bytes: int  # of `raw`, without an unfinished end
    lines: int

    @classmethod
    def of_closed(cls, objects: ObjectStore, source: StoredSource, scratch: Path) -> "PackedText":
        """Returns a copy of the text of a closed file."""
        _copy(objects, source.raw, raw := scratch / uuid.uuid4().hex)
        return cls(raw, None, source.shipment.packed_bytes if source.shipment else 0, len(source.lines))

    def without(self, objects: ObjectStore, run_ids: list[str]) -> "PackedText":
        """Returns a copy without the text of those runs."""
        with raw_writer(copy := self.raw.with_suffix(".erased")) as file:
            file.writelines(without_runs(objects, self.raw, run_ids))
        return self._rewritten(objects, copy)

    def without_lines(self, objects: ObjectStore, spans: Sequence[range]) -> "PackedText":
        """Returns a copy without the lines with those numbers."""
        leave_out(objects, self.raw, copy := self.raw.with_name(uuid.uuid4().hex), spans)
        return self._rewritten(objects, copy)

    def with_masks_of(self, objects: ObjectStore, sources: Sequence[StoredSource], first_line: int) -> "PackedText":
        """Returns a copy in which all is masked that those sources mask."""
        write_masked(objects, sources, self.raw, first_line, copy := self.raw.with_name(uuid.uuid4().hex))
        return self._rewritten(objects, copy)

    def _rewritten(self, objects: ObjectStore, copy: Path) -> "PackedText":
        return self._replace(raw=copy, whole_bytes=same_place(objects, self.raw, self.whole_bytes, copy))


class PendingChunks:
    """The next chunks of a log. There may be none, if the log is only to be closed or found quiet."""

    def __init__(
        self,
        objects: ObjectStore,
        inbox: Inbox,
        source_id: str,
        stored: StoredSource | None,
        entries: Sequence[InboxEntry],
        digest: InboxEntry | None = None,
    ) -> None:
        """With `digest`, the text ends with the sender's digest of the chunks that have not come."""
        self._objects, self._inbox = objects, inbox
        self.source_id, self.stored = source_id, stored
        self.before = (stored and stored.shipment) or Shipment(is_appendable=True)
        self._digest = inbox.read(source_id, DIGEST_NUMBER) if digest else None
        self._chunks: list[Chunk] = []
        size = 0
        for chunk in inbox.read_committed(source_id, range(self.before.chunks, self.before.chunks + len(entries))):
            self._chunks.append(chunk)
            size += len(chunk.log) + len(chunk.stderr) + len(chunk.tail)
            if size > _MAX_BYTES_AT_ONCE:
                break
        self._times = [ceil(one.received_at * 1e6) for one in ([digest] if digest else entries[: len(self._chunks)])]
        self.is_all = len(self._chunks) == len(entries)  # none is left for the next micro-batch
        self.is_last = self.is_all and bool(self._chunks) and self._chunks[-1].header.last
        self.tail = self._read_tail()  # the end of the text, which stands only if no later chunk comes

    def source(self) -> StoredSource:
        """Returns the source as its latest chunk describes it."""
        if self._digest:
            source = self.stored or self._described_by(self._digest.header, self.before)
            assert source.shipment
            shipment = replace(source.shipment, process=self._digest.header.process, from_digest=True)
            return replace(source, shipment=shipment)
        if not self._chunks:
            assert self.stored
            return self.stored
        header = self._chunks[-1].header
        shipment = replace(
            self.before,
            chunks=header.number + 1,
            lines=self.before.lines + sum(map(count_lines, self.new_text())),
            finished=self.is_last,
            from_digest=False,
            quiet=False,
        )
        return self._described_by(header, shipment)

    def new_text(self) -> list[bytes]:
        """Returns the whole lines that are new."""
        return [chunk.log for chunk in self._chunks if chunk.log]

    def earlier_text(self, skipped_lines: int = 0) -> Iterator[bytes]:
        """Yields the whole lines that were committed before, after the first few."""
        return after_lines(chain(self._packed_text(), (chunk.log for chunk in self._unpacked_chunks())), skipped_lines)

    def pack(self, scratch: Path) -> PackedText:
        """Joins all the text, old and new, in one file for each stream."""
        raw, stderr = (scratch / uuid.uuid4().hex for _stream in range(2))
        # zstd frames can follow each other, so stored text is copied as it is, unless its end must go.
        is_copied = self.before.is_appendable
        _copy(self._objects, self.stored.raw if self.stored and is_copied else None, raw)
        _copy(self._objects, self.stored.stderr if self.stored else None, stderr)
        has_stderr = bool(self.stored and self.stored.stderr)
        size, lines = (self.before.packed_bytes, self.before.lines) if is_copied else (0, 0)
        with raw_writer(raw, append=True) as log_file, raw_writer(stderr, append=True) as stderr_file:

            def append(chunks: Iterable[Chunk], *, are_counted: bool) -> None:
                nonlocal size, lines, has_stderr
                for chunk in chunks:
                    size += log_file.write(chunk.log)
                    lines += 0 if are_counted else count_lines(chunk.log)
                    has_stderr = bool(stderr_file.write(chunk.stderr)) or has_stderr

            for text in () if is_copied else self._packed_text():
                size, lines = size + log_file.write(text), lines + count_lines(text)
            append(self._unpacked_chunks(), are_counted=is_copied)
            append(self._chunks, are_counted=False)
            log_file.write(self.tail)
        return PackedText(raw, stderr if has_stderr else None, size, lines + len(self.tail.splitlines()))

    def _described_by(self, header: Header, shipment: Shipment) -> StoredSource:
        earlier = self.stored or StoredSource(
            source_id=self.source_id, source="", labels={}, size=0, marks=[], seen_at=min(self._times), kept=[]
        )
        shipment = replace(
            shipment,
            first_line=max(header.first_line, 1),
            process=header.process,
            heard_at=max(self._times),
            read_at=header.read_at,
            redactor_state=header.redactor_state,
        )
        # Null stands for text from before the default of today, which only `reprocess` cleans.
        asked = [chunk.header.kept for chunk in self._chunks] or [header.kept]
        kept = None if None in (earlier.kept, *asked) else sorted({*(earlier.kept or ()), *(header.kept or ())})
        return replace(
            earlier,
            source=header.path,
            labels=header.labels,
            size=header.size,
            marks=header.marks,
            shipment=shipment,
            kept=kept,
        )

    def _read_tail(self) -> bytes:
        if not self._digest:
            return self._chunks[-1].tail if self.is_last else b""
        lines = iter(self._digest.log.split(b"\n"))
        excerpts = [(number, list(islice(lines, count))) for number, count in self._digest.header.digest]
        return b"".join(line + b"\n" for number, its in excerpts if number >= self.before.chunks for line in its)

    def _packed_text(self) -> Iterator[bytes]:
        left = self.before.packed_bytes
        if left and self.stored and self.stored.raw:
            for text in read_raw(self._objects, self.stored.raw):
                yield text[:left]
                left = max(left - len(text), 0)

    def _unpacked_chunks(self) -> Iterator[Chunk]:
        return self._inbox.read_committed(self.source_id, range(self.before.packed_chunks, self.before.chunks))


def after_lines(parts: Iterable[bytes], skipped_lines: int) -> Iterator[bytes]:
    """Yields a text without its first few lines."""
    for text in parts:
        if skipped_lines and (lines := count_lines(text)) < skipped_lines:
            skipped_lines -= lines
            continue
        yield text.split(b"\n", skipped_lines)[-1] if skipped_lines else text
        skipped_lines = 0


def _copy(objects: ObjectStore, name: str | None, target: Path) -> None:
    if name:
        with objects.reading(name) as stored, target.open("wb") as copy:
            shutil.copyfileobj(stored, copy, 8 << 20)
