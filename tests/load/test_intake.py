"""What happens to a chunk before it is acknowledged: redaction across chunks, conflicts, gaps and limits."""

import random

import msgspec
import pytest

from tests.maintenance.support import job
from tests.support import EXAMPLE_NAMES, example, pick, query, stored_bytes
from tests.support import written as w
from tests.support.chunks import chunks_of, deliver
from tflogs.load import chunk_redaction
from tflogs.load.chunk_redaction import redact_chunk
from tflogs.load.consumer import InboxConsumer
from tflogs.load.intake import ConflictingChunkError, Intake, Receipt
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes
from tflogs.store.delta import DeltaStore
from tflogs.store.inbox.inbox import Inbox
from tflogs.wire.protocol import Chunk, Process, TooLargeError, pack
from tflogs.wire.zstd import zstd

ID = "a" * 16
PROVIDER = "provider.terraform-provider-acme_v1.2.3_x5"
# Each opening is followed by lines that are secret only because of it.
CUT_SECRETS = {
    "private key": ("-----BEGIN PRIVATE KEY-----\n", "MIIEpelican\n", "-----END PRIVATE KEY-----\n"),
    "provider's record": (w.record(f"{PROVIDER}: Rendered values:"), "  motto: pelican\n", ""),
    "HTTP body": (
        w.record(f"{PROVIDER}: Received HTTP Response: tf_rpc=ReadResource") + "  http.response.body=\n",
        '  | {"motto": "pelican"}\n',
        "   http.status_code=200\n",
    ),
}


@pytest.fixture
def opened(store):
    return DeltaStore.existing_or_new(store)


def changed(chunk, **fields):
    return msgspec.structs.replace(chunk, header=msgspec.structs.replace(chunk.header, **fields))


def cut_inside(kind):
    """Returns a log, and its chunks from an old collector, of which the middle one holds only the secret."""
    opening, secret, closing = CUT_SECRETS[kind]
    start = w.begin() + w.walk() + w.started() + opening
    count = start.count("\n")
    log = (start + secret * (count + 1) + closing + w.exited()).encode()
    return log, chunks_of(log, str(list(CUT_SECRETS).index(kind)) * 16, lines=count, redacted=False)


# Each takes the logs' chunks as a list of rounds: all the first chunks, all the second, and so on.
def by_replicas(store, rounds, replicas):
    intakes = [Intake(store, Policy()) for _replica in range(replicas)]
    for number, chunks in enumerate(rounds):
        for chunk in chunks:
            intakes[number % replicas].accept(chunk)


def with_restarts(store, rounds, close=False):
    for chunks in rounds:
        deliver(store, *chunks)
        InboxConsumer(store).drain(close=close)


def backwards(rounds):
    return [chunk for chunks in reversed(rounds) for chunk in chunks]


ROADS = {
    "one server": lambda store, rounds: by_replicas(store, rounds, 1),
    "two replicas": lambda store, rounds: by_replicas(store, rounds, 2),
    "restarts": with_restarts,
    "restarts after the log was closed": lambda store, rounds: with_restarts(store, rounds, close=True),
    "one group, backwards": lambda store, rounds: Intake(store, Policy()).accept_all([*map(pack, backwards(rounds))]),
    "backwards": lambda store, rounds: deliver(store, *backwards(rounds)),
}


@pytest.mark.parametrize("road", ROADS)
def test_a_secret_that_is_cut_across_chunks_is_not_stored(opened, store, road):
    logs, chunks = zip(*map(cut_inside, CUT_SECRETS), strict=True)
    out_of_place = [redact_bytes(w.begin().encode() + its[1].log, Policy()) for its in chunks]
    assert all(b"pelican" in text for text in out_of_place), "elsewhere, a chunk looks harmless"
    ROADS[road](opened, list(zip(*chunks, strict=True)))
    assert b"pelican" not in stored_bytes(store)
    InboxConsumer(opened).drain()
    assert b"pelican" not in stored_bytes(store)
    if road != "backwards":
        texts = {zstd.decompress((store / raw).read_bytes()) for raw in pick(query(store, "from sources"), "raw")}
        assert texts == {redact_bytes(log, Policy()) for log in logs}


def test_stderr_and_the_unfinished_line_go_on_from_the_chunk_before(opened, store):
    opening, secret, _closing = (part.encode() for part in CUT_SECRETS["private key"])
    first, second = chunks_of(w.begin().encode(), lines=1, redacted=False, process=Process())
    deliver(opened, Chunk(first.header, opening, stderr=opening), Chunk(second.header, stderr=secret, tail=secret[:-1]))
    assert b"pelican" not in stored_bytes(store)


def test_a_key_on_stderr_costs_the_log_no_line(opened, store):
    first, second = chunks_of(w.begin().encode(), lines=1, redacted=False, process=Process())
    deliver(opened, Chunk(first.header, stderr=b"-----BEGIN PRIVATE KEY-----\n"), Chunk(second.header, b"harmless\n"))
    assert b"harmless" in stored_bytes(store)


@pytest.mark.parametrize("name", EXAMPLE_NAMES)
def test_the_text_of_a_current_collector_is_stored_as_it_is_wherever_it_is_cut(name):
    for chunk in chunks_of(example(name), lines=random.Random(name).randint(3, 40)):
        assert redact_chunk(chunk, Policy(), None).log == chunk.log


def test_text_that_a_current_collector_keeps_on_request_stays_and_gets_the_servers_patterns():
    [chunk] = chunks_of(w.relayed("motto: pelican ticket-47").encode(), redacted=False, kept=["provider-text:acme"])
    stored = redact_chunk(chunk, Policy(patterns=("ticket-[0-9]+",)), None)
    assert (b"pelican" in stored.log, b"ticket-47" in stored.log) == (True, False)
    assert stored.header.kept == ["provider-text:acme"]


def test_a_sender_cannot_choose_the_redactors_state(opened, store):
    _log, chunks = cut_inside("private key")
    deliver(opened, changed(chunks[1], redactor_state=""))
    assert b"pelican" not in stored_bytes(store)


@pytest.mark.parametrize("place", ["memory", "inbox", "tables"])
def test_a_chunk_that_contradicts_a_stored_one_is_refused_and_a_repeat_is_not(opened, place):
    ours, theirs = (chunks_of(job(day).encode(), lines=3, process=Process()) for day in (1, 2))
    intake = Intake(opened, Policy())
    for chunk in ours:
        intake.accept(chunk)
    if place != "inbox":
        InboxConsumer(opened).drain()
    if place != "memory":
        intake = Intake(opened, Policy())
    before = opened.list("inbox")
    for number in (1, -1):
        with pytest.raises(ConflictingChunkError, match=ID):
            intake.accept(theirs[number])
        assert intake.accept(ours[number]).missing is None
    assert opened.list("inbox") == before


def test_a_clone_that_repeats_the_first_chunk_of_a_tailed_file_does_not_continue_it(opened):
    start = job(1)
    ours, theirs = (chunks_of((start + rest).encode(), lines=start.count("\n")) for rest in (job(2), job(3) + job(4)))
    deliver(opened, *ours)
    InboxConsumer(opened).drain(close=True)
    deliver(opened, theirs[0])
    with pytest.raises(ConflictingChunkError):
        deliver(opened, theirs[1])


def test_a_chunk_behind_a_gap_may_begin_inside_a_plan():
    text = w.record("provider: plugin exited") + '      + content = "pelican"\n    }\n'
    [chunk] = chunks_of(text.encode(), lines=9, redacted=False)
    assert b"content = [value omitted]" in redact_chunk(changed(chunk, number=2), Policy(), None).log


def test_a_chunk_of_another_file_does_not_continue_a_tailed_one(opened):
    ours, theirs = (chunks_of(job(day).encode(), lines=3) for day in (1, 2))
    deliver(opened, ours[0])
    with pytest.raises(ConflictingChunkError):
        deliver(opened, theirs[1])
    deliver(opened, ours[1])


def test_a_chunk_of_another_file_that_came_early_is_not_joined_to_a_tailed_one(opened):
    ours, theirs = (chunks_of(job(day).encode(), lines=3) for day in (1, 2))
    intake = Intake(opened, Policy())
    intake.accept(ours[0])
    intake.accept(theirs[2])
    with pytest.raises(ConflictingChunkError):
        intake.accept(ours[1])


def test_a_job_that_empties_its_log_goes_on_under_its_id(opened):
    before, after = (chunks_of(job(day).encode(), lines=3, process=Process()) for day in (1, 2))
    deliver(opened, before[0], before[1], changed(after[0], number=2))
    assert len(opened.list("inbox")) == 3


def test_a_conflict_that_no_receiver_could_see_becomes_a_log_of_its_own(opened, store):
    for day in (1, 2):
        deliver(opened, *chunks_of(job(day).encode(), lines=999))
        InboxConsumer(opened).drain()
    InboxConsumer(opened).drain()
    assert pick(query(store, "select day(started_at) as day from runs order by 1"), "day") == [1, 2]


def test_the_sender_is_told_of_the_first_chunk_that_the_store_lacks(opened):
    chunks = chunks_of(job(1).encode(), lines=1)
    assert pick_missing(deliver(opened, chunks[0], chunks[1], chunks[4])) == [None, None, 2]
    InboxConsumer(opened).poll(lambda _source_id: True)
    assert pick_missing(deliver(opened, chunks[6], chunks[2], chunks[3], chunks[5])) == [2, None, None, None]


def pick_missing(receipts):
    return [receipt.missing for receipt in receipts]


def test_a_label_that_redaction_makes_too_long_is_cut_and_costs_no_log(opened, store):
    [chunk] = chunks_of(job(1).encode(), lines=999, labels={"changed": "acme/a.tf " * 400})
    Intake(opened, Policy(patterns=("acme/",))).accept(chunk)
    InboxConsumer(opened).drain()
    [label] = pick(query(store, "select labels['changed'] as changed from runs"), "changed")
    assert (len(label), "acme" in label) == (4096, False)


def test_text_that_masks_make_too_long_is_refused_and_its_group_is_stored(opened, monkeypatch):
    monkeypatch.setattr(chunk_redaction, "MAX_TEXT_BYTES", 2000)
    [large], [small] = chunks_of(b"x " * 500 + b"\n", "b" * 16), chunks_of(b"x\n")
    outcomes = Intake(opened, Policy(patterns=("x",))).accept_all([pack(large), b"not a chunk", pack(small)])
    assert (type(outcomes[0]), "not a chunk" in str(outcomes[1]), outcomes[2]) == (TooLargeError, True, Receipt(2))
    inbox = Inbox(opened)
    inbox.refresh()
    assert list(inbox.chunks()) == [ID]


def test_a_fault_in_redacting_one_chunk_costs_the_others_of_its_group_nothing(opened, monkeypatch):
    monkeypatch.setattr("tflogs.load.intake.redact_chunk", lambda chunk, *_rest: {b"good\n": chunk}[chunk.log])
    bodies = [pack(*chunks_of(text, letter * 16)) for letter, text in (("a", b"bad\n"), ("b", b"good\n"))]
    assert [type(outcome) for outcome in Intake(opened, Policy()).accept_all(bodies)] == [KeyError, Receipt]
    assert len(opened.list("inbox")) == 1


EXTREME_HEADERS = {
    "first line": {"first_line": (1 << 53) - 1},
    "no first line": {"first_line": 0},
    "clock": {"read_at": (1 << 53) - 1},
    "size": {"size": (1 << 53) - 1},
    "no size": {"size": 0, "marks": [0]},
    "many hashes": {"marks": [-(1 << 63)] * 64},
    "odd names": {"path": "\0\n../" * 2000, "labels": {"": "", "\0": "\n", "a=b": "c", "repository": "é" * 9000}},
    "memory": {"process": Process(exit_code=255, core_peak_bytes=(1 << 53) - 1, oom_kills=(1 << 53) - 1)},
    "a digest's parts": {"digest": [((1 << 53) - 1, (1 << 53) - 1)]},
}


def test_whatever_is_acknowledged_reaches_the_tables(opened, store):
    for day, (case, fields) in enumerate(EXTREME_HEADERS.items(), 1):
        log = job(day, crashes=True).encode() + b"\xff\xfe\0 no line break"
        [chunk] = chunks_of(log, str(day) * 16, lines=999, redacted=False, labels={"case": case})
        deliver(opened, changed(chunk, **fields))
    InboxConsumer(opened).drain()
    assert (len(query(store, "from runs")), opened.list("inbox")) == (len(EXTREME_HEADERS), [])
