"""The scheduler's promises to its jobs."""

import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from harness.servers import eventually
from tflogs.server.scheduler import Scheduler


def test_a_job_that_fails_is_logged_and_runs_again(caplog):
    def job():
        raise OSError("no store")

    scheduler = Scheduler()
    scheduler.every(0.01, job, "work")
    with scheduler:
        eventually(lambda: caplog.messages.count("cannot work: no store") > 1)


def test_a_slow_job_delays_no_other_and_finishes_after_its_last_round():
    scheduler, calls, has_started = Scheduler(), [], threading.Event()

    def slow():
        has_started.set()
        scheduler.stopping.wait(30)
        time.sleep(0.1)
        calls.append("slow")

    scheduler.every(0.01, slow, "wait", finish=lambda: calls.append("finish"))
    scheduler.every(0.01, lambda: calls.append("quick"), "hurry", finish=lambda: None)
    with scheduler:
        eventually(lambda: has_started.is_set() and len(calls) > 2)
    assert (calls.count("slow"), calls[-2:]) == (1, ["slow", "finish"])


def test_jobs_keep_their_pace_when_summer_time_begins(monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    scheduler = Scheduler()
    scheduler.every(60, print, "work")
    [job] = scheduler._scheduler.get_jobs()
    before = datetime(2026, 3, 29, 0, 59, 30, tzinfo=UTC).astimezone(scheduler._scheduler.timezone)
    assert job.trigger.get_next_fire_time(before, before).timestamp() - before.timestamp() == 60


@pytest.mark.parametrize("step", [timedelta(hours=-2), timedelta(days=20_000)], ids=["back", "ahead"])
def test_jobs_go_on_when_the_clock_is_set(monkeypatch, step):
    class SetClock(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + step

    scheduler, rounds = Scheduler(), []
    scheduler.every(0.01, lambda: rounds.append(1), "work")
    with scheduler:
        eventually(lambda: rounds)
        for module in ("apscheduler.schedulers.base", "tflogs.server.scheduler"):
            monkeypatch.setattr(f"{module}.datetime", SetClock)
        rounds.clear()
        eventually(lambda: len(rounds) > 5)
