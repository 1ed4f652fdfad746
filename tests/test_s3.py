"""The store on a real S3 server."""

import subprocess

import msgspec
import pytest

from tests.support import COMMAND, EXAMPLES, contents, example, rows, tflogs
from tflogs.store.folder import Folder
from tflogs.store.ledger import Ledger

LABELS = ["--label", "repository=examples", "--label", "team=platform"]


def test_writers_at_once_give_the_same_tables_as_on_disk(s3_store, example_store):
    logs = sorted(EXAMPLES.iterdir())
    processes = [
        subprocess.Popen([*COMMAND, "ingest", *share, "--store", s3_store, *LABELS]) for share in (logs[:14], logs[8:])
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert contents(s3_store, without=["seen_at"]) == contents(example_store, without=["seen_at"])
    assert rows("rates", "--store", s3_store) == rows("rates", "--store", example_store)


def test_a_log_that_grows_or_shrinks_counts_once(s3_store, store):
    log = example("crashed-random-3.7.2")
    for length in (9000, len(log), 20_000):
        tflogs("ingest", "-", "--store", s3_store, stdin=log[:length])
    tflogs("ingest", "-", "--store", store, stdin=log)
    assert contents(s3_store) == contents(store)


class Tally(msgspec.Struct):
    count: int = 0


@pytest.mark.parametrize("place", ["store", "s3_store"])
def test_a_ledger_loses_no_change_in_a_race(request, place):
    folder = Folder.existing_or_new(request.getfixturevalue(place))
    ours, theirs = Ledger(folder, "tally", Tally), Ledger(folder, "tally", Tally)

    def add_ten(tally):
        if tally.count == 0:
            theirs.update(lambda tally: Tally(tally.count + 1))
        return Tally(tally.count + 10)

    assert ours.update(add_ten) == theirs.read() == Tally(11)
