"""Who can read the pages."""

import os
import re
import signal
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from harness.servers import eventually, free_port, running
from harness.service import COMMAND, Service
from tests.support import example, tflogs
from tests.support.chunks import chunks_of
from tests.web.support import client, serving
from tflogs.text.links import Links
from tflogs.web.app import ROUTES
from tflogs.wire import protocol

pytestmark = pytest.mark.xdist_group("pages")
TOKENS = {"TFLOGS_TOKEN": "write-s3cret", "TFLOGS_CHECK_TOKEN": "check-s3cret", "TFLOGS_READ_TOKEN": "read-s3cret"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def sign_in(pages, token, path="/", **headers):
    return pages.request(path, "POST", fields={"token": token}, encode_multipart=False, headers=headers)


def cookie_of(reply):
    return {"Cookie": reply.headers["set-cookie"].partition(";")[0]}


def test_no_page_opens_without_the_token(fleet):
    with serving(fleet, read_tokens=["one"]) as pages:
        for path in (re.sub("{.*}", "x", path) for path in ROUTES.values()):
            for headers in ({}, bearer("other"), bearer(""), {"Cookie": "tflogs_session=reader.a.é"}):
                reply = pages.request(f"{path}?token=one", headers=headers)
                assert (reply.status, b"Sign in" in reply.data, b"Overview" in reply.data) == (401, True, False)
        assert pages.request("/crashes", headers=bearer("one")).status == 200


def test_a_session_lasts_as_long_as_its_token(fleet, monkeypatch):
    with serving(fleet, read_tokens=["old-token", "new-token"]) as pages:
        old, new = (sign_in(pages, token, "/crashes?provider=dns") for token in ("old-token", "new-token"))
        assert (old.status, old.headers["location"]) == (303, "/crashes?provider=dns")
        assert "HttpOnly" in old.headers["set-cookie"]
        assert "old-token" not in str(old.headers)
        assert "Secure" in sign_in(pages, "old-token", Origin="https://tflogs.example").headers["set-cookie"]
        assert pages.request("/crashes", headers=cookie_of(old)).status == 200
    with serving(fleet, read_tokens=["new-token"]) as pages:
        assert [pages.request("/crashes", headers=cookie_of(one)).status for one in (old, new)] == [401, 200]
        monkeypatch.setattr("tflogs.web.sessions.MAX_AGE_SECONDS", -1)
        assert pages.request("/crashes", headers=cookie_of(new)).status == 401


def test_a_wrong_an_overlong_or_a_foreign_form_starts_no_session(fleet):
    with serving(fleet, read_tokens=["one"]) as pages:
        replies = [
            sign_in(pages, ""),
            sign_in(pages, "öne"),
            sign_in(pages, "one" + " " * 10_000),
            sign_in(pages, "one", **{"Sec-Fetch-Site": "cross-site"}),
            sign_in(pages, "one", "//elsewhere.example/"),
        ]
    assert [(one.status, one.headers.get("set-cookie")) for one in replies] == [
        (status, None) for status in (401, 401, 401, 403, 404)
    ]


@pytest.mark.parametrize("path", ["/", "/nothing", "/?since=x", "/static/pages.js"])
def test_every_answer_has_the_policy(pages, path):
    headers = pages.request(path).headers
    assert headers["content-security-policy"].startswith("default-src 'none'; style-src 'self'; script-src 'self';")
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"


def test_the_pages_work_under_a_path_whether_or_not_a_proxy_takes_it_off(fleet):
    with serving(fleet, public=Links.of("https://tools.example/tf/logs"), read_tokens=["one"]) as pages:
        for path in ("/tf/logs/crashes", "/crashes", "/crashes/"):
            reply = sign_in(pages, "one", path)
            assert reply.headers["location"] == "/tf/logs/crashes"
            targets = re.findall(
                r'(?:href|src|action)="(/[^"]*)', pages.request(path, headers=cookie_of(reply)).data.decode()
            )
            assert len(targets) > 10
            assert all(target.startswith("/tf/logs/") for target in targets)


def test_ui_reads_only_and_refuses_other_hosts(fleet, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in fleet.rglob("*")}

    before, log, port = files(), tmp_path / "ui.log", free_port()
    log.touch()
    command = [*COMMAND, "ui", "--store", fleet, "--listen", f"127.0.0.1:{port}", "--public-url", "https://a.example"]
    url = f"http://127.0.0.1:{port}"
    with running(command, log, lambda: url in log.read_text()) as process, client(url) as pages:
        hosts = {f"localhost:{port}": 200, f"[::1]:{port}": 200, "a.example": 400, "localhost.a.example": 400}
        assert {host: pages.request("/", headers={"Host": host}).status for host in hosts} == hosts
        process.send_signal(signal.SIGINT)
        process.wait(60)
    assert "Traceback" not in log.read_text()
    assert files() == before


def test_settings_that_would_open_the_store_are_refused(fleet, store):
    assert "set TFLOGS_READ_TOKEN" in tflogs("ui", "--store", fleet, "--listen", "0.0.0.0:0", status=2).output
    same = ["--token", "same", "--read-token", "same", "--listen", "127.0.0.1:0"]
    done = subprocess.run([*COMMAND, "serve", "--store", store, *same], capture_output=True, text=True, timeout=120)
    assert (done.returncode, "must differ" in done.stderr) == (2, True)


def test_serve_has_no_pages_without_a_read_token(tmp_path, store):
    with Service(tmp_path, store).running() as service, client(service.url) as pages:
        reply = pages.request("/")
        assert (reply.status, b"TFLOGS_READ_TOKEN" in reply.data) == (404, True)


def renderer_of(service):
    children = (path.read_text().split() for path in Path(f"/proc/{service.process.pid}/task").glob("*/children"))
    [pid] = (pid for pids in children for pid in pids if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes())
    return int(pid)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError:
        return False


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="it finds the renderer through /proc")
def test_serve_shows_pages_to_readers_alone_and_a_stuck_page_delays_no_runner(tmp_path, store):
    reader, writer = bearer("read-s3cret"), bearer("write-s3cret") | {"Content-Type": protocol.MEDIA_TYPE}
    [chunk] = chunks_of(example("crashed-random-3.7.2"), lines=1000)
    with Service(tmp_path, store, environment=TOKENS).running() as service, client(service.url) as pages:
        assert [pages.request("/", headers=bearer(token)).status for token in TOKENS.values()] == [401, 401, 200]
        assert sign_in(pages, "write-s3cret").status == 401
        assert pages.request(protocol.CHUNKS_PATH, "POST", headers=writer | reader).status == 401

        os.kill(stuck := renderer_of(service), signal.SIGSTOP)
        try:
            waiting = [HTTPConnection("127.0.0.1", service.port, timeout=120) for _ in range(60)]
            for connection in waiting:
                connection.request("GET", "/reports", headers=reader)
            sent = pages.request(protocol.CHUNKS_PATH, "POST", body=protocol.pack(chunk), headers=writer, timeout=60)
        finally:
            os.kill(stuck, signal.SIGKILL)
        assert sent.status == 204
        for connection in waiting:
            with closing(connection):
                assert connection.getresponse().status == 200  # from a new renderer

        eventually(lambda: pages.request(f"/sources/{chunk.header.source_id}", headers=reader).status == 302)
        renderer = renderer_of(service)
        assert os.getpriority(os.PRIO_PROCESS, renderer) > os.getpriority(os.PRIO_PROCESS, service.process.pid)
    eventually(lambda: not is_running(renderer), what="the renderer's end after its server was killed")
    assert "s3cret" not in service.log.read_text()
