"""A kill at any step leaves every query right, and a second run finishes the work.

A kill leaves the files as they are, so one run is copied before its steps. ALL_STEPS=1 tries each, not a sample.
"""

import os
import shutil
import threading

import pytest
from deltalake import DeltaTable

from harness.stored import copy_store
from tests.maintenance.support import SECRET, assert_sound, do, tables
from tests.store.test_commits import killed_at
from tests.support import stored_bytes, tflogs
from tflogs.store.objects import ObjectStore

STEPS = [
    *((DeltaTable, name) for name in ("create_write_transaction", "create_checkpoint")),
    *((ObjectStore, name) for name in ("publish", "delete", "delete_folder")),
]
ALL_STEPS = bool(os.environ.get("ALL_STEPS"))


def states_during(store, arguments):
    """Copies of the store, each with the name of the step that was next."""
    states, lock = [], threading.Lock()

    def copying(name, step):
        def wrapper(owner, *more, **options):
            if getattr(owner, "location", str(store)) == str(store):
                with lock:
                    copy = store.with_name(f"step-{len(states)}")
                    states.append((name, shutil.copytree(store, copy, copy_function=os.link)))
            return step(owner, *more, **options)

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in STEPS:
            patch.setattr(owner, name, copying(name, getattr(owner, name)))
        tflogs(*arguments, "--store", store)
    return states


def sample(states):
    """The first, middle and last of each kind of step."""
    for kind in dict(states):
        copies = [copy for name, copy in states if name == kind]
        yield from copies if ALL_STEPS else dict.fromkeys([copies[0], copies[len(copies) // 2], copies[-1]])


def arguments_of(job):
    return {
        "compact": ["compact", "--grace=0"],
        "prune": ["prune", "--keep-raw=0", "--keep-events=0", "--grace=0"],
        "erase": ["prune", "--erase-repository=acme/network", f"--erase-run={'b' * 16}-1"],
        "reprocess": ["reprocess", "--redact", SECRET],
    }[job]


@pytest.mark.parametrize("job", ["compact", "prune", "erase", "reprocess"])
def test_each_state_shows_the_old_or_the_new_tables_and_the_same_command_finishes(request, job):
    filled = request.getfixturevalue("settled" if job == "reprocess" else "filled")
    arguments, before = arguments_of(job), tables(filled)
    states = states_during(filled, arguments)
    after = tables(filled)
    assert len(states) > 10
    assert (after == before) == (job == "compact")
    for copy in sample(states):
        assert tables(copy) in (before, after), copy
        tflogs(*arguments, "--store", copy)
        assert tables(copy) == after, copy
        if job == "erase":
            assert SECRET.encode() not in stored_bytes(copy)
        if "--grace=0" in arguments:
            assert count_data(copy) == count_data(filled)
        if ALL_STEPS:
            assert_sound(copy)


def count_data(store):
    return len([*store.glob("*/day=*/*"), *store.glob("raw/*/*")])


def test_real_kills_on_s3_end_in_the_tables_of_a_disk(settled, s3_store):
    copy_store(settled, s3_store)
    for job, step in (("reprocess", 12), ("compact", 9), ("erase", 4), ("prune", 2)):
        arguments, before = arguments_of(job), tables(settled)
        assert killed_at(step, *arguments, "--store", s3_store) == -9
        assert tables(s3_store) == before
        for store in (s3_store, settled):
            tflogs(*arguments, "--store", store)
        assert tables(s3_store) == tables(settled)
    assert ObjectStore(s3_store).list("raw", recursive=True) == []
    do("compact", s3_store, "--grace=0")
    assert_sound(s3_store)
