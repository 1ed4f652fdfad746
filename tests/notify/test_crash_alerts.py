"""What the alert of a new crash says, whom it reaches, and what cannot silence it."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest

from tests.analysis.support import HOSTILE
from tests.maintenance.support import ingest, ship, tailed
from tests.notify.support import subjects
from tests.search.support import crashed
from tests.support import tflogs
from tests.support.servers import smtp_server
from tflogs.notify.channels import Mail
from tflogs.wire.protocol import Process

ONE = ["tflogs: 1 new crash"]


def test_it_has_the_message_the_repositories_and_the_latest_job(chat):
    chat.after()
    chat.crash("fresh", timedelta(minutes=9), labels={"repository": "acme/dns", "job_url": "https://ci.example/1"})
    chat.crash("fresh", labels={"repository": "acme/cdn", "job_url": "https://ci.example/2"})
    [post] = chat.after()
    assert [line.strip() for line in post.splitlines()[1:-1]] == [
        "• New crash: v1:dns:index:fresh",
        "Message: panic in fresh",
        "Seen in 2 runs with 1.0.0.",
        "Repositories hit: acme/cdn, acme/dns",
        "CI job: https://ci.example/2",
    ]
    assert "panic in fresh" in tflogs(*shlex.split(post.partition("Details: tflogs ")[2])).stdout


def test_a_namesake_is_silenced_neither_by_an_alert_nor_by_a_mute(chat):
    chat.after()
    chat.crash("told", registry="example.com/bpg")
    chat.crash("muted", registry="example.com/bpg")
    assert subjects(chat.after(muted=["v1:dns:index:muted"])) == ONE
    for function in ("told", "muted"):
        chat.crash(function, registry="example.com/telmate")
        [post] = chat.after(muted=["v1:dns:index:muted"])
        assert f"New crash: v1:telmate/dns:index:{function}\n" in post


def test_a_crash_is_not_told_again_when_its_namespace_shows_or_becomes_doubtful(chat):
    chat.after()
    chat.crash("a", registry=None)
    assert subjects(chat.after()) == ONE
    chat.crash("a", registry="example.com/bpg")
    chat.crash("b", registry=None)
    assert subjects(chat.after()) == ONE
    chat.crash(None, registry="example.com/telmate")
    assert chat.after() == []


def micros(moment):
    return int(moment.timestamp() * 1e6)


@pytest.mark.parametrize(
    ("road", "is_news"),
    [("run", True), ("collect on a slow runner", True), ("collect of old files", False), ("ingest", False)],
)
def test_a_slow_clock_is_told_from_a_backfill(chat, road, is_news):
    chat.now = datetime.now(UTC)
    chat.after()
    then = (chat.now - timedelta(days=5)).replace(hour=10)
    log = crashed(day=f"{then:%Y-%m-%d}")
    if road == "run":
        ship(chat.store, tailed(log, process=Process("terraform", "apply", exit_code=1)))
    elif road == "ingest":
        ingest(chat.store, log)
    else:
        ship(chat.store, tailed(log, read_at=micros(then if "slow" in road else chat.now)))
    assert subjects(chat.alerts()) == (ONE if is_news else [])


def test_a_slow_runner_that_ingests_its_own_log_is_heard(chat):
    chat.after()
    chat.crash("fresh", timedelta(days=2), received_at=chat.now - timedelta(days=2, minutes=-1))
    assert subjects(chat.alerts()) == ONE


def test_collect_sends_its_clock(tmp_path, store):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/tf.log").write_text(crashed())
    before = micros(datetime.now(UTC))
    tflogs("collect", tmp_path / "logs", "--once", "--store", store, "--state", tmp_path / "state")
    sent = tflogs("sql", "select shipment ->> 'read_at' from sources", "--store", store, "--format", "csv").stdout
    assert before < int(sent.split()[-1]) < micros(datetime.now(UTC))


def test_a_team_hears_once_when_the_crash_reaches_it(chat):
    chat.route("pay", repository="ACME/pay-*")
    chat.route("pay", stack="billing")
    chat.route("main", repository="acme/*", branch="main")
    chat.after()
    for labels, posts, rooms in [
        ({"repository": "acme/dns"}, ONE, {}),
        ({"repository": "acme/pay-eu", "stack": "billing", "branch": "fix"}, [], {"pay": ONE}),
        ({"repository": "acme/pay-us", "branch": "main"}, [], {"main": ONE}),
    ]:
        chat.crash("fresh", labels=labels)
        assert (subjects(chat.after()), chat.heard()) == (posts, rooms)
    assert subjects(chat.after(timedelta(weeks=1))) == ["2026-W11"]
    assert chat.heard() == {}


def test_routes_by_any_label_lead_to_webhooks_and_mail(chat):
    today = f"{datetime.now(UTC):%Y-%m-%d}"
    with smtp_server() as box:
        command = ["schedule", "--once", "--store", chat.store, "--smtp", f"smtp://127.0.0.1:{box.port}"]
        command += ["--mail-from", "t@example.com", "--route", "team=site reliability sre@example.com"]
        command += ["--route", f"team=site*, tier=1 {chat.url}/room/a", "--route", f"team=pay {chat.url}/room/b"]
        chat.crash(None)
        tflogs(*command)
        ingest(chat.store, crashed(day=today), "--label", "team=Site Reliability", "--label", "tier=1")
        tflogs(*command)
    assert [(mail["To"], mail["Subject"]) for mail in box.mails] == [("sre@example.com", ONE[0])]
    assert chat.heard() == {"a": ONE}


def test_log_text_and_labels_stay_text_in_a_post_and_a_mail(chat):
    hostile = f"{HOSTILE}\r\nBcc: b@example.com\n# a heading"
    with smtp_server() as box:
        mail = Mail(f"smtp://127.0.0.1:{box.port}", None, "t@example.com", "a@example.com")
        chat.route("a", repository="*")
        chat.after(channels=[mail])
        chat.crash(hostile, labels={"repository": hostile, "job_url": "javascript:alert(1)"})
        chat.after(channels=[mail])
    [sent], [post] = box.mails, chat.rooms["a"]
    assert (sent["Subject"], sent["Bcc"], sent.get_content_type()) == (ONE[0], None, "text/plain")
    assert post.count("&lt;!channel&gt;") == 3
    assert [sign for sign in ("<", "@here", "](", "\x1b", "\r", "javascript") if sign in post] == []
    assert all(line.startswith(("• ", "    ")) for line in post.splitlines()[1:] + sent.get_content().splitlines())
