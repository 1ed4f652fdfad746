"""What `reprocess --redact` has masked stays masked when a writer without the pattern gets the same lines again."""

import pytest

from tests.maintenance.support import SECRET, THREE_RUNS, assert_sound, do, ingest, job, jobs, ship, tailed, wrapped
from tests.support import query, stored_bytes
from tflogs.load.stored_masks import _masks_more

ROADS = {
    "ingested": lambda store, text, _letter: ingest(store, text),
    "tailed in one chunk": lambda store, text, letter: ship(store, tailed(text, letter)),
    "tailed line by line": lambda store, text, letter: ship(store, tailed(text, letter, lines=1)),
}


def assert_without_secret(store):
    assert not query(store, f"from events where message like '%{SECRET}%'")
    do("prune", store, "--keep-raw", "forever", "--grace", "0")
    do("compact", store, "--grace", "0")
    assert SECRET.encode() not in stored_bytes(store)
    assert_sound(store)


@pytest.mark.parametrize("more", ["", job(4)], ids=["same", "grown"])
@pytest.mark.parametrize("again", ROADS.values(), ids=ROADS)
@pytest.mark.parametrize("first", list(ROADS)[:2])
def test_a_masked_secret_does_not_come_back_with_a_copy_of_its_log(store, first, again, more):
    ROADS[first](store, THREE_RUNS, "a")
    do("reprocess", store, "--redact", SECRET)
    again(store, THREE_RUNS + more, "b")
    assert jobs(store) == ([1, 2, 3, 4] if more else [1, 2, 3])
    assert len(query(store, "from crashes")) == 1
    assert_without_secret(store)


def test_nor_with_a_run_of_the_file_that_is_delivered_late(store):
    ingest(store, job(2, SECRET) + job(3))
    do("reprocess", store, "--redact", SECRET)
    ship(store, wrapped(job(2, SECRET), stderr=""))
    assert jobs(store) == [2, 3]
    assert_without_secret(store)


@pytest.mark.parametrize(
    ("stored", "line", "expected"),
    [
        (b"[value omitted]\n", b"the rest of a value\n", True),
        (b"a [REDACTED] c\n", b"a b c\n", True),
        (b"[REDACTED] b [REDACTED]\n", b"[REDACTED] b c\n", True),
        (b"a [REDACTED] c\n", b"a b d\n", False),
        (b"a [REDACTED] c\n", b"a [REDACTED] [REDACTED]\n", False),
        (b"ab [REDACTED]b c\n", b"ab c\n", False),
        (b"a [REDACTED]", b"a b and the rest of the line\n", False),
        (b"a [body omitted]\n", b"a body that is kept on request now\n", False),
    ],
)
def test_a_stored_line_is_taken_only_if_it_shows_nothing_else(stored, line, expected):
    assert _masks_more(stored, line) is expected
