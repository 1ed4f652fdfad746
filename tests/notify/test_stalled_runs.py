"""A run that hangs, or whose runner vanishes, raises one alert."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from harness.synthetic import Run
from tests.analysis.support import put
from tests.maintenance.support import ship, tailed
from tests.notify.support import subjects
from tests.support import written as w
from tflogs.load import due_logs, intake
from tflogs.load.consumer import InboxConsumer
from tflogs.store.delta import DeltaStore
from tflogs.wire.protocol import Chunk, Process

STACK = {"repository": "acme/network", "stack": "prod"}
LABELS = {**STACK, "job_url": "https://ci.example/7", "runner": "linux-3"}
# Its clock is months behind, which must make no difference.
START = w.begin() + w.walk() + w.started() + w.record("acme_box.big: applying the planned Create change")


class Job:
    """A run under `tflogs run`, which has begun."""

    def __init__(self, chat, letter="a", command="apply", tool="terraform", end=""):
        self._chat = chat
        text = START.replace('"apply"', f'"{command}"') + end
        [first] = tailed(text, letter, labels=LABELS, process=Process(tool, command))
        self._header = replace(first.header, last=False)
        ship(chat.store, [replace(first, header=self._header)])

    def heartbeat(self, minutes, **changes):
        self._chat.now += timedelta(minutes=minutes)
        self._header = replace(self._header, number=self._header.number + 1, **changes)
        ship(self._chat.store, [Chunk(self._header)])


@pytest.fixture(autouse=True)
def server_clock(chat, monkeypatch):
    chat.now = datetime.now(UTC) - timedelta(days=1)
    for module in (intake, due_logs):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: chat.now.timestamp()))


def good_runs(chat, *minutes):
    put(chat.store, [Run(chat.now, {"acme": "1.2.3"}, labels=STACK, seconds=60 * one) for one in minutes])
    chat.after()


def time_out(chat):
    InboxConsumer(DeltaStore(chat.store), idle_seconds=-1).drain()


def test_a_run_far_beyond_its_stacks_usual_time_is_told_once(chat):
    chat.route("network", repository="acme/network")
    good_runs(chat, 5, 6, 6, 7, 10)
    job = Job(chat)
    job.heartbeat(29)
    assert chat.alerts(timedelta(0)) == []
    job.heartbeat(2)
    [post] = chat.alerts()
    assert [line.strip() for line in post.splitlines()[:-1]] == [
        "tflogs: 1 hanging run",
        "• Hanging run: apply in acme/network prod has been running for 31 min 0 s.",
        "It usually takes 6 min 0 s, by its last 5 good runs.",
        "Not finished: acme_box.big",
        "CI job: https://ci.example/7",
    ]
    assert chat.heard() == {"network": ["tflogs: 1 hanging run"]}
    job.heartbeat(60)
    assert (chat.alerts(), chat.heard()) == ([], {})


@pytest.mark.parametrize(
    ("usual", "command", "minutes"), [([1] * 4, "apply", 90), ([1] * 5, "plan", 90), ([1] * 5, "apply", 14)]
)
def test_without_a_usual_time_or_below_the_floor_nothing_hangs(chat, usual, command, minutes):
    good_runs(chat, *usual)
    Job(chat, command=command).heartbeat(minutes)
    assert chat.alerts() == []


def test_a_run_whose_end_has_come_neither_hangs_nor_has_vanished(chat):
    good_runs(chat, *[1] * 5)
    Job(chat).heartbeat(90, process=Process("terraform", "apply", exit_code=1))
    assert chat.alerts() == []
    time_out(chat)
    assert chat.alerts() == []


def test_a_vanished_runner_is_told_once_and_a_file_that_ends_is_not(chat):
    chat.after()
    Job(chat).heartbeat(3)
    [unfinished] = tailed(w.begin("plan") + w.walk("Plan"), "b", labels=LABELS)
    ship(chat.store, [replace(unfinished, header=replace(unfinished.header, last=False))])
    heard = chat.now
    assert chat.alerts() == []
    time_out(chat)
    [post] = chat.alerts()
    assert post.startswith("tflogs: 1 vanished runner\n• Vanished runner: apply in acme/network prod has no end.")
    assert f"linux-3 was last heard at {heard:%Y-%m-%d %H:%M} UTC, 3 min 0 s into the run." in post
    assert "CI job: https://ci.example/7" in post
    assert [chat.alerts(timedelta(days=days)) for days in (6, 1.5, 1, 1)] == [[]] * 4


def test_the_servers_own_outage_is_not_blamed_on_runners_that_come_back(chat):
    chat.after()
    returning, _gone = Job(chat, "a"), Job(chat, "b", "plan")
    chat.now += timedelta(hours=1)
    time_out(chat)
    schedule = chat.schedule(started_at=chat.now)
    schedule.all()
    returning.heartbeat(1, last=True, process=Process("terraform", "apply", exit_code=0))
    schedule.all()
    assert not any("vanished" in subject for subject in subjects(chat.posts))
    chat.now += timedelta(minutes=2)
    schedule.all()
    assert chat.posts[-1].startswith("tflogs: 1 vanished runner\n• Vanished runner: plan in")


@pytest.mark.parametrize(("end", "alerts"), [("", ["tflogs: 1 hanging run"]), (w.exited(), [])])
def test_a_script_that_goes_on_after_its_terraform_is_no_hanging_run(chat, end, alerts):
    good_runs(chat, 5, 6, 6, 7, 10)
    Job(chat, tool=None, end=end).heartbeat(60)
    assert subjects(chat.alerts()) == alerts
