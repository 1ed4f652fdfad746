"""Logs by each road into a store, and ways to look at it."""

import tempfile
from collections import Counter
from pathlib import Path

import msgspec

from tests.search.support import crashed, healthy
from tests.support import pick, query, rows, tflogs
from tests.support import written as w
from tests.support.chunks import chunks_of
from tflogs.load.consumer import InboxConsumer
from tflogs.load.intake import Intake
from tflogs.redact.policy import Policy
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.tables import ENRICHED
from tflogs.wire.protocol import Process

# No rule knows it.
SECRET = "pelican-orchard"
CORE_PANIC = w.trace("github.com/hashicorp/terraform/internal/terraform.walk", message=f"panic: no {SECRET} here")


def job(number, note="", crashes=False):
    """A run on a day of its own."""
    return (crashed if crashes else healthy)(f"{number} {note}", day=f"2026-03-{number:02}")


THREE_RUNS = job(1) + job(2, SECRET, crashes=True) + job(3)


def ingest(store, text, *options, name="job.log"):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(text)
        return tflogs("ingest", folder, "--store", store, *options)


def ship(store, chunks):
    """As the server does it, with a commit after each chunk."""
    folder = DeltaStore.existing_or_new(store)
    follower = InboxConsumer(folder)
    for chunk in chunks:
        Intake(folder, Policy()).accept(chunk)
        follower.drain()


def tailed(text, letter="a", lines=99, **header):
    return chunks_of(text.encode(), letter * 16, lines, **header)


def wrapped(text, letter="b", stderr=CORE_PANIC, **header):
    *earlier, last = tailed(text, letter, process=Process("terraform", "apply", exit_code=11), **header)
    return [*earlier, msgspec.structs.replace(last, stderr=stderr.encode())]


def tables(store, without=()):
    database = Database(DeltaStore.existing(store))
    found = {table.name: database.read(f"from {table.name}") for table in ENRICHED}
    return {
        name: Counter(map(repr, one.select([c for c in one.schema.names if c not in without]).to_pylist()))
        for name, one in found.items()
    }


def jobs(store):
    """The numbers of the jobs that have a run, with repeats."""
    return pick(query(store, "select day(started_at) d from runs order by 1"), "d")


def run_of(store, number):
    [run_id] = pick(query(store, f"select run_id from runs where day(started_at) = {number}"), "run_id")
    return run_id


def do(command, store, *options):
    [result] = rows(command, "--store", store, *options)
    return result


def assert_sound(store):
    assert rows("verify", "--store", store) == []
