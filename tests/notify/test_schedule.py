"""Reports and alerts reach real servers, once each."""

import dataclasses
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest
from aiosmtpd.smtp import AuthResult

from harness.servers import eventually
from tests.analysis.support import MONDAY, NEW_BUG, put, regressed, runs_of
from tests.notify.support import subjects
from tests.support import COMMAND, EXAMPLES, tflogs
from tests.support.servers import http_server, smtp_server
from tflogs.notify import outbox
from tflogs.notify.channels import DeliveryError, Mail, Webhook
from tflogs.notify.schedule import Schedule
from tflogs.notify.state import Message
from tflogs.store.delta import DeltaStore
from tflogs.store.signatures import DOCUMENT, Renames
from tflogs.store.state import StateDocument

LONG_AGO = timedelta(weeks=4)


def test_each_week_is_reported_once_at_local_time_and_missed_ones_are_made_up(chat):
    put(chat.store, regressed())
    assert subjects(chat.after()) == ["2026-W10"]
    chat.now = datetime(2026, 3, 16, 6, 58, tzinfo=UTC)
    assert chat.after() == []
    [post] = chat.after(report_url="https://example.com/r/")
    assert "• Pin corp/dns to 2.9.0." in post
    assert post.endswith("https://example.com/r/2026-W11/index.html")
    assert "Pin corp/dns" in (chat.store / "reports/2026-W11/index.html").read_text()
    assert subjects(chat.after(timedelta(weeks=2))) == ["2026-W12", "2026-W13"]
    assert chat.after() == []


def test_the_reports_go_on_after_a_check_by_a_clock_that_was_far_ahead(chat):
    put(chat.store, regressed())
    assert subjects(chat.after()) == ["2026-W10"]
    right = chat.now
    chat.after(timedelta(weeks=52))
    chat.now = right
    assert chat.after() == []
    assert subjects(chat.after(timedelta(weeks=1))) == ["2026-W11"]
    assert chat.after() == []


def test_a_check_by_a_clock_that_is_far_behind_repeats_no_report(chat):
    put(chat.store, regressed())
    assert subjects(chat.after()) == ["2026-W10"]
    assert chat.after(timedelta(weeks=-52)) == chat.after(timedelta(weeks=52)) == []


def test_a_new_store_reports_no_week_before_its_first_run(chat):
    chat.crash(None)
    assert chat.after() == []
    assert subjects(chat.after(timedelta(weeks=1))) == ["2026-W11"]


def test_a_new_signature_is_told_once(chat):
    chat.crash("there before the start")
    chat.after()
    chat.crash("fresh")
    [post] = chat.after()
    assert post.startswith("tflogs: 1 new crash\n• New crash: v1:dns:index:fresh\n")
    chat.crash("fresh")
    chat.crash("there before the start")
    assert chat.after() == []


def test_history_open_runs_mutes_and_new_names_are_no_news(chat):
    chat.crash("known")
    chat.after()
    backfill = regressed(start=MONDAY - timedelta(weeks=1))  # it reaches up to half a day ago
    put(chat.store, [dataclasses.replace(run, received_at=chat.now) for run in backfill])
    chat.crash("backfilled", age=timedelta(days=3))
    chat.crash("open", uncounted_reason="open")
    chat.crash("muted")
    renames = Renames(renamed={"v1:dns:index:known": ["v1:dns:index:renamed"]})
    StateDocument(DeltaStore(chat.store), DOCUMENT, Renames).update(lambda _: renames)
    chat.crash("renamed")
    tflogs("ingest", EXAMPLES / "crashed-random-3.7.2-no-log.log", "--store", chat.store)  # it has no times
    assert chat.after(muted=["v1:dns:index:muted"]) == []
    chat.crash("open")
    assert subjects(chat.after()) == ["tflogs: 1 new crash"]


def test_a_regression_that_arose_while_the_service_was_down_is_told_once(chat):
    put(chat.store, runs_of("2.9.0", 200))
    chat.after()
    put(chat.store, runs_of("2.10.0", 100, ["newBug"] * 20, start=chat.now, hours=24))
    [post] = chat.after(timedelta(days=4), tickets={NEW_BUG: "https://example.com/7"})
    assert post.startswith("tflogs: 1 confirmed advisory and 1 new crash\n")
    assert "Pin corp/dns to 2.9.0." in post
    assert "Ticket: https://example.com/7" in post
    put(chat.store, runs_of("2.10.0", 10, ["newBug"] * 5, start=chat.now, hours=1))
    assert chat.after() == []


def test_a_failed_delivery_is_retried_and_the_others_are_not_repeated(chat, caplog):
    chat.crash(None, age=LONG_AGO)
    with smtp_server() as box:
        mails = [Mail(f"smtp://127.0.0.1:{box.port}", None, "t@example.com", f"{one}@example.com") for one in "ab"]
        channels = [Webhook(f"{chat.url}/s3cret"), *mails]
        chat.status, box.refused = 500, {"a@example.com"}
        assert (chat.after(channels=channels), [mail["To"] for mail in box.mails]) == ([], ["b@example.com"])
        chat.status, box.refused = 200, set()
        assert chat.after(timedelta(seconds=5), channels=channels) == []
        assert subjects(chat.after(channels=channels) + chat.after(channels=channels)) == ["2026-W10"]
    assert [mail["To"] for mail in box.mails] == ["b@example.com", "a@example.com"]
    assert "answered 500" in caplog.text
    assert "s3cret" not in caplog.text + "".join(path.read_text() for path in chat.store.glob("ledgers/**/*.json"))


def test_a_message_outlives_the_replica_that_died_sending_it(chat):
    chat.crash(None, age=LONG_AGO)
    dying = Webhook(f"{chat.url}/s3cret")
    dying.send = lambda *_: exit()
    with pytest.raises(SystemExit):
        chat.after(channels=[dying])
    assert chat.after() == []
    assert subjects(chat.after(timedelta(minutes=5))) == ["2026-W10"]


def test_a_message_is_not_sent_again_because_the_store_failed_as_it_arrived(chat, monkeypatch):
    chat.crash(None, age=LONG_AGO)
    schedule = chat.schedule()
    with monkeypatch.context() as outage:
        outage.setattr(outbox, "_delivered", Mock(side_effect=OSError("503")))
        with pytest.raises(OSError, match="503"):
            schedule.all()
    chat.now += timedelta(minutes=6)
    schedule.all()
    assert subjects(chat.posts) == ["2026-W10"]


def test_replicas_on_s3_send_everything_once(chat, s3_store):
    chat.store = s3_store
    chat.crash(None, age=LONG_AGO)
    chat.schedule().alert()
    chat.crash("fresh")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(Schedule.all, [chat.schedule() for _ in range(3)]))
    assert sorted(subjects(chat.posts)) == ["2026-W10", "tflogs: 1 new crash"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:aiosmtpd")
@pytest.mark.parametrize("scheme", ["smtp+starttls", "smtps"])
def test_the_report_is_mailed_over_tls_with_a_login(store, tls, monkeypatch, scheme):
    def login(_server, _session, _envelope, _mechanism, given):
        return AuthResult(success=(given.login, given.password) == (b"me@example.com", b"s3cret"), handled=False)

    security = (
        {"ssl_context": tls[0], "auth_require_tls": False}
        if scheme == "smtps"
        else {"tls_context": tls[0], "auth_required": True}
    )
    monkeypatch.setenv("TFLOGS_SMTP_PASSWORD", "s3cret")
    with smtp_server(authenticator=login, **security) as box:
        mail = [
            "--smtp",
            f"{scheme}://me%40example.com@127.0.0.1:{box.port}",
            "--mail-from",
            "t@example.com",
            "--mail-to",
            "a@example.com",
        ]
        untrusting = tflogs("schedule", "--once", "--store", put(store / "a", runs_of("1.0.0", 1)), *mail, status=1)
        assert ("1 message not sent" in untrusting.stderr, box.mails) == (True, [])
        monkeypatch.setenv("SSL_CERT_FILE", str(tls[1]))
        tflogs("schedule", "--once", "--store", put(store / "b", runs_of("1.0.0", 1)), *mail)
    [sent] = box.mails
    assert "No runs were recorded" in sent.get_body(["plain"]).get_content()
    assert next(sent.iter_attachments()).get_content().startswith("<!doctype html>")


@pytest.mark.parametrize(
    "wrong",
    [
        ["--report-at", "someday"],
        ["--webhook", "ftp://127.0.0.1/s3cret"],
        ["--mail-to", "a@example.com"],
        ["--route", "https://127.0.0.1/s3cret"],
        ["--route", "team https://127.0.0.1/s3cret"],
        ["--route", "team=a,team=b https://127.0.0.1/s3cret"],
        ["--route", "team=a 127.0.0.1/s3cret"],
        ["--route", "team=a a@example.com"],
        ["--route", "team=a https://127.0.0.1/s3cret https://127.0.0.1/other"],
        ["--route", "team=a a@example.com https://127.0.0.1/s3cret"],
        ["--webhook", "https://127.0.0.1/other https://127.0.0.1/s3cret"],
        ["--smtp", "smtp://me:s3cret@127.0.0.1", "--mail-from", "t@example.com", "--mail-to", "a@example.com"],
        ["--smtp", "smtp://127.0.0.1", "--mail-from", "t@example.com\nBcc: b", "--mail-to", "a@example.com"],
    ],
)
def test_wrong_settings_are_refused_at_the_start(store, wrong):
    assert "s3cret" not in tflogs("schedule", "--store", store, *wrong, status=2).stderr


def test_the_service_alerts_by_itself_and_stops_when_asked(chat):
    chat.now = datetime.now(UTC)
    chat.crash(None, age=LONG_AGO)
    command = [*COMMAND, "schedule", "--store", chat.store, "--webhook", chat.url, "--alert-seconds", "0.2"]
    with subprocess.Popen(command) as service:
        try:
            eventually(lambda: chat.posts)
            chat.crash("fresh")
            eventually(lambda: "tflogs: 1 new crash" in subjects(chat.posts))
        finally:
            service.terminate()
        assert service.wait(60) == 0


class Filtering(Webhook):
    def send(self, message, page):
        if "blocked" in message.lines[0]:
            raise DeliveryError("the server answered 403")
        super().send(message, page)


@pytest.mark.parametrize("waiting", [["first"], ["blocked", "first"]])
def test_after_an_outage_messages_arrive_in_their_order(chat, waiting):
    """A withdrawal that overtook its advisory would leave "pin this" as the last word."""
    channels = [Filtering(chat.url)]
    chat.after(channels=channels)
    chat.status = 503
    for function in waiting:
        chat.crash(function)
        chat.after(channels=channels)
    for _ in range(4):
        chat.after(timedelta(minutes=10), channels=channels)
    chat.status = 200
    chat.crash("second")
    assert [post.split("\n")[1].rpartition(":")[2] for post in chat.after(channels=channels)] == ["first", "second"]


@pytest.mark.parametrize("wait", [timedelta(minutes=1), timedelta(hours=2)])
def test_a_message_that_is_always_refused_holds_up_no_other(chat, wait):
    channels = [Filtering(chat.url)]
    chat.after(channels=channels)
    chat.crash("blocked")
    assert chat.after(wait, channels=channels) == []
    chat.crash("fresh")
    [post] = chat.after(wait, channels=channels)
    assert "fresh" in post


def test_messages_that_fail_slowly_hold_up_no_later_one(chat, monkeypatch):
    monkeypatch.setattr(outbox, "_SECONDS_FOR_FAILURES", 0)
    channels = [Filtering(chat.url)]
    chat.after(channels=channels)
    for function in ("blocked", "blockedToo"):
        chat.crash(function)
        for _ in range(4):
            chat.after(timedelta(minutes=10), channels=channels)
    chat.crash("fresh")
    [post] = chat.after(channels=channels)
    assert "fresh" in post


def test_what_waits_for_a_replaced_destination_goes_to_the_new_one(chat):
    kept, revoked, new = (Webhook(f"{chat.url}/room/{name}") for name in ("kept", "revoked", "new"))
    revoked.send = Mock(side_effect=DeliveryError("the server answered 404"))
    chat.after(channels=[kept, revoked])
    chat.crash("fresh")
    chat.after(channels=[kept, revoked])
    assert chat.heard() == {"kept": ["tflogs: 1 new crash"]}
    for _ in range(2):
        chat.after(channels=[kept, new])
    assert chat.heard() == {"new": ["tflogs: 1 new crash"]}
    del revoked.send
    chat.after(timedelta(hours=1), channels=[kept, revoked])
    assert chat.heard() == {"revoked": ["tflogs: 1 new crash"]}


def test_what_waits_is_handed_over_only_once(chat):
    revoked, second, third = (Webhook(f"{chat.url}/room/{name}") for name in ("revoked", "second", "third"))
    revoked.send = Mock(side_effect=DeliveryError("the server answered 404"))
    chat.after(channels=[revoked])
    chat.crash("fresh")
    for channel in (revoked, second, third):
        chat.after(channels=[channel])
    assert chat.heard() == {"second": ["tflogs: 1 new crash"]}


def test_a_process_without_channels_leaves_the_alerts_to_one_that_has_them(chat, caplog):
    chat.after()
    chat.crash("fresh")
    assert chat.after(channels=[]) == []
    assert subjects(chat.after()) == ["tflogs: 1 new crash"]
    chat.now += timedelta(days=7)
    chat.crash("unheard")
    chat.after(channels=[])
    assert "unheard" in caplog.text


def test_a_silent_channel_holds_up_no_other(chat):
    silent, healthy = Webhook(f"{chat.url}/room/silent"), Webhook(chat.url)
    chat.after(channels=[silent, healthy])
    both_are_sending = threading.Barrier(2, timeout=60)
    silent.send = healthy.send = lambda *_: both_are_sending.wait()
    chat.crash("fresh")
    assert chat.schedule([silent, healthy]).all() == 0


def test_a_malformed_answer_does_not_put_a_webhooks_url_into_the_log(chat, caplog):
    def answer(request, _body):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nno header\r\n\r\n")
        return 200, b""

    with http_server(answer) as url:
        Webhook(f"{url}/s3cret").send(Message("1", "", "A week", [], chat.now, chat.now), None)
    assert "s3cret" not in caplog.text


def test_a_report_that_is_too_long_for_a_chat_keeps_its_link(chat):
    lines = [*["Pin corp/dns to 2.10.11."] * 1000, "Full report: https://example.com/r"]
    Webhook(chat.url).send(Message("1", "", "A week", lines, chat.now, chat.now), None)
    assert chat.posts[0].splitlines()[-3:] == [lines[0], "…", lines[-1]]
    assert len(chat.posts[0]) < 12_100
