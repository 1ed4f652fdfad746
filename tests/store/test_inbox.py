"""The inbox: groups, archives, and what a store of format 1 has left in their place."""

import msgspec
import pytest

from tests.maintenance.support import SECRET, job
from tests.support import pick, query, stored_bytes, tflogs
from tests.support.chunks import chunks_of, deliver
from tflogs.load.consumer import InboxConsumer
from tflogs.load.intake import Intake
from tflogs.redact.policy import Policy
from tflogs.store.delta import DeltaStore
from tflogs.store.inbox import tidying
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.objects import ObjectStore
from tflogs.store.sources import Shipment, StoredSource
from tflogs.wire.protocol import pack

A, B, C = (letter * 16 for letter in "abc")
LOGS = {source_id: chunks_of(job(day).encode(), source_id, lines=2) for day, source_id in enumerate((A, B, C), 1)}


@pytest.fixture(params=["disk", "s3"])
def opened(request, store):
    return DeltaStore.existing_or_new(store if request.param == "disk" else request.getfixturevalue("s3_store"))


def put_together(store, *chunks):
    Intake(store, Policy()).accept_all([pack(chunk) for chunk in chunks])


def fresh(store):
    inbox = Inbox(store)
    inbox.refresh()
    return inbox


def progress(source_id, committed, packed=0):
    """A log's row in `sources` after so many chunks."""
    header = LOGS[source_id][committed - 1].header
    shipment = Shipment(chunks=committed, packed_chunks=packed, heard_at=1 << 62)
    fields = {"source": "", "labels": {}, "seen_at": 0, "size": header.size, "marks": header.marks}
    return {source_id: StoredSource(source_id=source_id, shipment=shipment, **fields)}


def texts(inbox, source_id, count):
    return [chunk.log for chunk in inbox.read_committed(source_id, range(count))]


def sent(source_id, count):
    return [chunk.log for chunk in LOGS[source_id][:count]]


def test_tidying_drops_packed_chunks_archives_committed_ones_and_keeps_the_rest(opened):
    for number in range(3):
        put_together(opened, *(chunks[number] for chunks in LOGS.values()))
    assert len(opened.list("inbox")) == 3
    unaware = fresh(opened)
    fresh(opened).tidy(progress(A, 3, packed=3) | progress(B, 2), force=True)
    assert {source_id: sorted(its) for source_id, its in fresh(opened).chunks().items()} == {B: [2], C: [0, 1, 2]}
    assert [entry.name.split("/")[1] for entry in opened.list("chunks", recursive=True)] == [B]
    for inbox in (fresh(opened), unaware):
        assert (texts(inbox, B, 3), texts(inbox, C, 3)) == (sent(B, 3), sent(C, 3))
    fresh(opened).drop_committed(progress(B, 2, packed=2)[B])
    assert opened.list("chunks", recursive=True) == []
    with pytest.raises(FileNotFoundError, match=f"chunk 0 of log {B} is missing"):
        texts(fresh(opened), B, 3)


def test_committed_chunks_wait_for_a_minute_and_then_cost_one_write_for_each_log(store, monkeypatch):
    opened = DeltaStore.existing_or_new(store)
    for number in range(3):
        put_together(opened, LOGS[A][number], LOGS[B][number])
    inbox, stored = fresh(opened), progress(A, 3) | progress(B, 3)
    inbox.tidy(stored)
    assert (len(opened.list("inbox")), opened.list("chunks", recursive=True)) == (3, [])
    monkeypatch.setattr(tidying, "SECONDS_BEFORE_ARCHIVING", 0)
    inbox.tidy(stored)
    assert (opened.list("inbox"), len(opened.list("chunks", recursive=True))) == ([], 2)


@pytest.mark.parametrize("fatal_request", range(6))
def test_a_kill_while_tidying_loses_no_chunk(store, monkeypatch, fatal_request):
    opened = DeltaStore.existing_or_new(store)
    for number in range(2):
        put_together(opened, *(chunks[number] for chunks in LOGS.values()))
    stored, requests = progress(A, 2) | progress(B, 1), iter(range(99))

    def mortal(request):
        def call(*arguments):
            if next(requests) >= fatal_request:
                raise InterruptedError
            return request(*arguments)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(ObjectStore, "write", mortal(ObjectStore.write))
        patch.setattr(ObjectStore, "delete", mortal(ObjectStore.delete))
        with pytest.raises(InterruptedError):
            fresh(opened).tidy(stored, force=True)
    for _before_and_after_the_next_tidying in range(2):
        assert [texts(fresh(opened), one, 2) for one in LOGS] == [sent(one, 2) for one in LOGS]
        fresh(opened).tidy(stored, force=True)
    assert set(fresh(opened).chunks()) == {B, C}


def test_single_chunks_of_format_1_are_read_beside_groups(opened):
    first, second, third, *rest = (
        msgspec.structs.replace(chunk, header=msgspec.structs.replace(chunk.header, kept=None)) for chunk in LOGS[A]
    )
    opened.write(f"chunks/{A}/000000000.zst", pack(first))
    opened.write(f"inbox/{A}-000000001.zst", pack(second))
    opened.write(f"inbox/{A}-000000002.zst", pack(third))
    deliver(opened, third, *rest)
    count = len(LOGS[A])
    assert texts(fresh(opened), A, count) == sent(A, count)
    fresh(opened).tidy(progress(A, 3), force=True)
    assert texts(fresh(opened), A, count) == sent(A, count)
    assert min(fresh(opened).chunks()[A]) == 3


def test_a_damaged_group_is_named_once_and_kept_and_delays_no_other(store, caplog):
    opened = DeltaStore.existing_or_new(store)
    opened.write("inbox/1_damaged.group.zst", b"damaged")
    deliver(opened, *LOGS[A])
    caplog.clear()
    InboxConsumer(opened).drain()
    assert len(query(store, "from runs")) == 1
    assert [entry.name for entry in opened.list("inbox")] == ["inbox/1_damaged.group.zst"]
    assert caplog.text.count("1_damaged.group.zst is damaged") == 1


@pytest.mark.parametrize("state", ["pending", "committed"])
def test_erasure_takes_a_logs_text_out_of_a_group_and_leaves_its_neighbours(store, state):
    opened = DeltaStore.existing_or_new(store)
    doomed = chunks_of(job(4, SECRET).encode(), "d" * 16, lines=2, labels={"repository": "acme/gone"})[:-1]
    if state == "behind a gap":
        assert SECRET.encode() in (doomed[0].log + doomed[1].log)
        doomed = [
            msgspec.structs.replace(chunk, header=msgspec.structs.replace(chunk.header, number=number))
            for number, chunk in enumerate(doomed, 7)
        ]
    put_together(opened, *doomed, *LOGS[A][:2])
    if state == "committed":
        InboxConsumer(opened).poll(lambda _source_id: True)
    assert SECRET.encode() in stored_bytes(store / "inbox")
    tflogs("prune", "--erase-repository", "acme/gone", "--grace", "0", "--store", store)
    assert SECRET.encode() not in stored_bytes(store)
    deliver(opened, *LOGS[A][2:])
    InboxConsumer(opened).drain()
    assert pick(query(store, "from runs"), "source_id", "uncounted_reason") == [(A, None)]
