"""Writes a source's raw text again, line for line."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import xxhash

from tflogs.load.erased_runs import without_runs
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import Redactor, redact_labels, redact_text
from tflogs.store.delta import DeltaStore
from tflogs.store.raw import new_raw_name, raw_writer, read_raw, same_place
from tflogs.store.sources import StoredSource
from tflogs.wire.zstd import zstd

# What reading raw text raises if it is lost or damaged.
UNREADABLE = (FileNotFoundError, EOFError, zstd.ZstdError)


def blanked(folder: DeltaStore, source: StoredSource) -> StoredSource:
    """The source with raw text that lacks its erased runs."""
    if not (source.raw and source.erased_runs):
        return source
    return _with_raw(folder, source, without_runs(folder, source.raw, source.erased_runs))


def redacted(folder: DeltaStore, source: StoredSource, policy: Policy) -> StoredSource:
    """Returns the source with its text redacted again. What was stored on request stays."""
    # A log that does not say what it keeps holds HTTP bodies only if they were asked for.
    policy = policy.keeping(Policy(keep_http_bodies=True).kept if source.kept is None else source.kept)
    if source.raw:
        source = _with_raw(folder, source, _redact(read_raw(folder, source.raw), policy))
    if source.stderr:
        text = _redact(read_raw(folder, source.stderr), policy)
        source = msgspec.structs.replace(source, stderr=_publish(folder, source.stderr, text, source.seen_at))
    path, labels = redact_text(source.source, policy), redact_labels(source.labels, policy)
    return msgspec.structs.replace(source, source=path, labels=labels)


def _redact(text: Iterable[bytes], policy: Policy) -> Iterator[bytes]:
    redactor = Redactor(policy)
    yield from map(redactor.feed, text)
    yield redactor.finish()


def _with_raw(folder: DeltaStore, source: StoredSource, text: Iterable[bytes]) -> StoredSource:
    assert source.raw
    raw, shipment = _publish(folder, source.raw, text, source.seen_at), source.shipment
    if shipment and raw != source.raw:
        packed = same_place(folder, source.raw, shipment.packed_bytes, raw)
        shipment = msgspec.structs.replace(shipment, packed_bytes=packed)
    return msgspec.structs.replace(source, raw=raw, shipment=shipment)


def _publish(folder: DeltaStore, name: str, text: Iterable[bytes], received_at: int) -> str:
    """The name of the new text, which is the old name if nothing differs."""
    old, new = xxhash.xxh3_128(), xxhash.xxh3_128()
    for chunk in read_raw(folder, name):
        old.update(chunk)
    with TemporaryDirectory(prefix="tflogs-") as scratch:
        with raw_writer(path := Path(scratch, "raw")) as file:
            for chunk in text:
                new.update(chunk)
                file.write(chunk)
        if new.digest() != old.digest():
            folder.publish(path, name := new_raw_name(received_at))
    return name
