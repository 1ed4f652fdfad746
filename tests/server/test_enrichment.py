"""A crowded server parses in a second process, and loses nothing when that one dies."""

import multiprocessing

import pytest

from harness.servers import eventually
from tests.maintenance.support import job
from tests.support import pick, query
from tests.support.chunks import chunks_of, deliver
from tflogs.errors import TflogsError
from tflogs.server import enrichment
from tflogs.server.replicas import Replica
from tflogs.store.delta import DeltaStore
from tflogs.store.inbox.inbox import Inbox
from tflogs.wire.protocol import Process


@pytest.mark.parametrize("dies", [False, True])
def test_the_second_process_takes_open_logs_over(store, monkeypatch, dies):
    monkeypatch.setattr(enrichment, "MANY_LOGS", 1)
    monkeypatch.setattr(enrichment, "default_jobs", lambda: 2)
    opened, others = DeltaStore.existing_or_new(store), set(multiprocessing.active_children())
    one, two = (chunks_of(job(day).encode(), f"{day}" * 16, lines=3, process=Process()) for day in (1, 2))
    inbox = Inbox(opened)
    subject = enrichment.Enrichment(opened, inbox, Replica(opened), idle_seconds=900)
    deliver(opened, one[0])
    assert subject.poll()
    assert set(multiprocessing.active_children()) == others
    deliver(opened, one[1], two[0])
    inbox.refresh()
    eventually(subject.poll)
    assert subject.backlog.open_sources == 2
    [child] = set(multiprocessing.active_children()) - others
    if dies:
        child.kill()
        with pytest.raises(TflogsError, match="has died"):
            subject.poll()
    deliver(opened, *one[2:], *two[1:])
    subject.finish()
    assert pick(query(store, "from runs"), "outcome") == ["ok", "ok"]
    assert len(query(store, "from events")) == 2 * job(1).count("\n")
