"""The ledgers keep no word of a panic that was erased or redacted, and still know the crash."""

import pytest

from tests.maintenance.support import SECRET, do, job, run_of, ship, wrapped
from tests.notify.support import Chat
from tests.support import pick, rows, stored_bytes
from tests.support.servers import http_server
from tflogs.maintenance.renames import record_renames
from tflogs.store.delta import DeltaStore
from tflogs.store.signatures import read_renames


@pytest.fixture
def chat(store):
    chat = Chat(store)
    with http_server(chat.answer) as chat.url:
        yield chat


def crash_today(chat, letter):
    ship(chat.store, wrapped(job(1, letter).replace("2026-03-01", f"{chat.now:%Y-%m-%d}"), letter))
    return chat.alerts()


@pytest.mark.parametrize("way", ["erase", "redact"])
def test_the_words_go_and_the_crash_raises_no_second_alert(chat, store, way):
    chat.after()
    assert SECRET in crash_today(chat, "a")[0]
    [signature] = pick(rows("crashes", "--store", store), "signature")
    assert SECRET in signature
    if way == "erase":
        do("prune", store, "--erase-run", run_of(store, chat.now.day), "--grace=0")
    else:
        do("reprocess", store, f"--redact={SECRET}", "--grace=0")
        assert pick(rows("crashes", "--store", store, "--mute", signature), "muted") == [True]
    assert SECRET.encode() not in stored_bytes(store)
    assert chat.alerts() == []
    assert crash_today(chat, "b") == []


def test_a_rename_that_is_swept_before_its_commit_still_holds(store):
    ship(store, wrapped(job(1), "a"))
    [signature] = pick(rows("crashes", "--store", store), "signature")
    do("prune", store, "--erase-run", run_of(store, 1), "--grace=0")
    record_renames(DeltaStore(store), {("v1:first", "v1:second"), ("v1:second", signature)})
    do("compact", store, "--grace=0")
    assert SECRET.encode() not in stored_bytes(store)
    ship(store, wrapped(job(2), "b"))
    assert read_renames(DeltaStore(store)).names("v1:first") == {"v1:first", signature}
