"""Takes in a runner's spool, which a job has kept as an artifact."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from tflogs.agent.spool import FILE_NAME, Spool
from tflogs.errors import TflogsError
from tflogs.load.inputs import Input, read_chunks
from tflogs.load.local import LocalReceiver
from tflogs.load.summary import IngestSummary, StoredLog
from tflogs.redact.policy import Policy
from tflogs.store.catalog import Catalog
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.store.scratch import scratch_folder
from tflogs.wire.protocol import unpack


def ingest_spools(
    spools: Sequence[Input], store: DeltaStore, policy: Policy, labels: Mapping[str, str]
) -> IngestSummary:
    summary = IngestSummary(archives_with_logs={spool.archive for spool in spools if spool.archive})
    receiver, catalog = LocalReceiver(store.location, policy), Catalog(store)
    for spool in (spool for spool in spools if spool.name.endswith(FILE_NAME)):
        try:
            numbers = _receive(spool, receiver, labels)
        except TflogsError as error:
            summary.failures.append((spool.name, str(error).rpartition(f"{FILE_NAME}: ")[2]))
            continue
        before = {source.source_id: source for source in catalog.by_id(numbers)}
        receiver.flush(close=True)
        catalog.refresh()
        after = {source.source_id: source for source in catalog.by_id(numbers)}
        if any(
            id not in after or ((shipment := after[id].shipment) and shipment.chunks <= last)
            for id, last in numbers.items()
        ):
            summary.failures.append(
                (spool.name, "it lacks the chunks that were sent; ingest it into the server's store")
            )
        stored = [source for id, source in after.items() if source.has_rows and source != before.get(id)]
        summary.skipped["known"] += len(after) - len(stored)
        for log in _count_rows(store, [source.source_id for source in stored]):
            summary.add(log)
    return summary


def _receive(source: Input, receiver: LocalReceiver, labels: Mapping[str, str]) -> dict[str, int]:
    """Passes a copy of a spool's chunks to the receiver, and returns the number of each source's last one."""
    with scratch_folder() as scratch:
        with Path(scratch, FILE_NAME).open("wb") as copy:
            copy.writelines(data for data, _fraction in read_chunks(source))
        with suppress(OSError):  # only a collector that was killed in a write leaves one
            shutil.copy(f"{source.name}-journal", Path(scratch, f"{FILE_NAME}-journal"))
        with closing(Spool(scratch)) as spool:
            for source_id, number in (waiting := spool.waiting()):
                chunk = unpack(spool.body(source_id, number) or b"")
                header = msgspec.structs.replace(chunk.header, labels={**chunk.header.labels, **labels})
                receiver.accept(msgspec.structs.replace(chunk, header=header))
    return dict(waiting)


def _count_rows(store: DeltaStore, source_ids: list[str]) -> list[StoredLog]:
    query = """
        select source_id, size as bytes,
            (select count(*) from runs where source_id = log.source_id) as runs,
            (select count(uncounted_reason) from runs where source_id = log.source_id) as uncounted,
            (select count(*) from crashes where source_id = log.source_id) as crashes
        from sources as log where source_id in $ids
    """
    return [StoredLog(**row) for row in Database(store).read(query, {"ids": source_ids or [""]}).to_pylist()]
