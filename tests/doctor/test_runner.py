"""`tflogs doctor` in a CI job, against servers on loopback."""

import json
import os
import re
import socket
import ssl
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import trustme
import urllib3
from click.testing import CliRunner

from tests.doctor.support import doctor, fault, results
from tests.support import EXAMPLES, tflogs
from tests.support.servers import http_server
from tflogs.cli.main import main
from tflogs.doctor import connection
from tflogs.wire.status import installed_package

pytestmark = pytest.mark.xdist_group("doctor")
ELSEWHERE = "127.1"  # loopback, in a form that is not exempt from the proxy
NAMED = ("--label", "repository=acme/network")


def like_a_server(ahead=timedelta(), version=None, health=(200, b"ok\n")):
    def answer(request, _body):
        time = (datetime.now(UTC) + ahead).isoformat()
        status = {"time": time, "allows": ["send"], "version": version or installed_package()[1]}
        return health if request.path.endswith("/healthz") else (200, json.dumps(status).encode())

    return answer


def test_a_job_that_is_set_up_right_passes_and_leaves_nothing(service, tmp_path):
    rows = doctor("--server", service.url, *NAMED, TFLOGS_TOKEN="s3cret-send\n", TFLOGS_CHECK_TOKEN="s3cret-ask")
    passing = ["proxy", "server", "token", "upload", "check token", "clock", "versions"]
    passing += ["repository", "spool", "log level"]
    assert results(rows) == dict.fromkeys(passing, "ok") | {"tls": "skipped"}
    assert (service.metrics()["tflogs_chunks_received_total"], list(tmp_path.iterdir())) == (0, [])


@pytest.mark.parametrize(
    ("tokens", "said"),
    [
        ({}, "token: .*none is set"),
        ({"TFLOGS_TOKEN": "s3cret-old"}, "token: .*does not know"),
        ({"TFLOGS_TOKEN": "s3cret-ask"}, "token: .*holds a check token"),
        ({"TFLOGS_TOKEN": "s3cret-old,s3cret-send"}, "token: .*several"),
        ({"TFLOGS_TOKEN": "s3cret\n-send"}, "token: .*line break"),
        ({"TFLOGS_TOKEN": "s3cret-ключ"}, "token: .*cannot be sent"),
        ({"TFLOGS_CHECK_TOKEN": "s3cret-clé"}, "check token: .*only ASCII"),
        ({"TFLOGS_CHECK_TOKEN": "s3cret-send"}, "check token: .*Set TFLOGS_CHECK_TOKEN"),
    ],
)
def test_a_wrong_token(service, tokens, said):
    assert re.match(said, fault(doctor("--server", service.url, **tokens)))


def test_a_token_with_an_accent_passes_as_it_does_for_a_collector(service):
    rows = doctor("--server", service.url, TFLOGS_TOKEN="s3cret-clé")
    assert results(rows)["token"] == "ok"


def test_the_table_puts_the_remedy_under_the_fault(nowhere):
    printed = tflogs("doctor", "--server", nowhere, status=1).stdout
    assert re.search(r"^failed +server +http.* does not answer.*\n +remedy: +Start `tflogs serve`", printed, re.M)


def test_without_a_destination_it_says_what_to_set():
    assert "set TFLOGS_SERVER" in fault(doctor())


@pytest.mark.parametrize("url", ["tflogs.example:8642", "https://me:s3cret@127.0.0.1", "http://127.0.0.1:port"])
def test_an_address_that_is_no_url(url):
    assert "Write TFLOGS_SERVER like" in fault(doctor("--server", url))


def test_a_server_that_stays_silent(monkeypatch):
    monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "firewall" in fault(doctor("--server", f"http://127.0.0.1:{silent.getsockname()[1]}"))


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((200, b"<html>Sign in</html>"), "not as a tflogs server does"),
        ((404, b""), "not as a tflogs server does"),
        ((302, b""), "without a sign-in or a redirect"),
        ((403, b""), "did not pass the request on"),
        ((502, b""), "behind the proxy or load balancer"),
    ],
)
def test_something_else_answers(answer, said):
    with http_server(lambda *_: answer) as url:
        assert said in fault(doctor("--server", url))


@pytest.mark.parametrize("answer", [(200, b"<html>Sign in</html>"), (502, b"")])
def test_a_gateway_that_passes_on_only_the_health_check(answer):
    with http_server(lambda request, _: (200, b"ok\n") if request.path == "/healthz" else answer) as url:
        assert fault(doctor("--server", url)).startswith("server: ")


def test_a_proxy_that_refuses_large_bodies():
    with http_server(lambda request, body: (413, b"") if len(body) > 8192 else like_a_server()(request, body)) as url:
        assert re.match("upload: .*413.*16 MiB", fault(doctor("--server", url)))


def test_plain_http_to_a_proxy_with_tls():
    with http_server(lambda *_: (400, b"Client sent an HTTP request to an HTTPS server.")) as url:
        assert "Write https://" in fault(doctor("--server", url))


def test_a_proxy_that_drops_the_token(service):
    with http_server(lambda request, _: (200, urllib3.request("GET", service.url + request.path).data)) as url:
        assert "pass the Authorization header on" in fault(doctor("--server", url, TFLOGS_TOKEN="s3cret-send"))


def test_a_job_with_only_a_check_token_is_warned(service):
    rows = doctor("--server", service.url, *NAMED, TFLOGS_CHECK_TOKEN="s3cret-ask")
    assert "cannot send logs" in fault(rows, "warning")


def test_a_server_that_cannot_store():
    with http_server(like_a_server(health=(503, b"the disk is full\x1b[2J\n"))) as url:
        assert "takes no logs: the disk is full" in fault(doctor("--server", url))


def test_a_server_of_another_release():
    with http_server(like_a_server(version="99.0")) as url:
        assert "the server has 99.0" in fault(doctor("--server", url, *NAMED), "warning")
    with http_server(lambda request, _: (200, b"ok\n") if request.path == "/healthz" else (404, b"")) as url:
        assert "Upgrade the server" in fault(doctor("--server", url, *NAMED), "warning")


@pytest.mark.parametrize(("minutes", "result", "said"), [(3, "warning", "behind"), (-60, "failed", "ahead of")])
def test_a_wrong_clock(minutes, result, said):
    with http_server(like_a_server(timedelta(minutes=minutes))) as url:
        assert re.match(f"clock: .* s {said} .*NTP", fault(doctor("--server", url, *NAMED), result))


def test_a_private_authority(tls, tmp_path):
    context, authority = tls
    with http_server(like_a_server(), context) as url:
        assert re.match("tls: .*Set TFLOGS_CA_FILE", fault(doctor("--server", url)))
        assert "cannot be read" in fault(doctor("--server", url, "--ca-file", tmp_path / "none.pem"))
        assert results(doctor("--server", url, "--ca-file", authority))["tls"] == "ok"
        assert "write https://" in fault(doctor("--server", url.replace("https", "http")))


@pytest.mark.parametrize(
    ("name", "days", "result", "said"),
    [
        ("other.example", 90, "failed", "a name that"),
        ("127.0.0.1", -1, "failed", "Renew"),
        ("127.0.0.1", 3, "warning", "expires on"),
    ],
)
def test_a_certificate_at_fault(tmp_path, name, days, result, said):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name, not_after=datetime.now(UTC) + timedelta(days)).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with http_server(like_a_server(), context, keep_alive=True) as url:
        assert said in fault(doctor("--server", url, "--ca-file", tmp_path / "ca.pem", *NAMED), result)


def test_tls_to_a_server_without_it(service):
    assert "write http://" in fault(doctor("--server", service.url.replace("http", "https")))


def test_a_proxy_is_named_without_its_login(nowhere):
    server = nowhere.replace("127.0.0.1", ELSEWHERE)
    with http_server(like_a_server()) as proxy:
        rows = doctor("--server", server, *NAMED, HTTP_PROXY=proxy.replace("//", "//me:s3cret@"))
    assert proxy.removeprefix("http://") in rows[0]["detail"]
    assert "unencrypted" in fault(rows, "warning")


@pytest.mark.parametrize("login", ["me:s3cret/a", "s3cret:12/a", "me:s3cret#a"])
def test_a_proxys_login_that_is_not_encoded_is_never_printed(nowhere, tmp_path, monkeypatch, login):
    server = nowhere.replace("127.0.0.1", ELSEWHERE)
    monkeypatch.setenv("HTTP_PROXY", nowhere.replace("//", f"//{login}@"))
    assert "%-encoded" in fault(doctor("--server", server))
    (tmp_path / ".terraform.lock.hcl").write_text("# none\n")
    for command in (["check", tmp_path], ["collect", EXAMPLES / "crashed-core.log", "--once"]):
        said = CliRunner().invoke(main, [*map(str, command), "--server", server]).output
        assert ("%-encoded" in said, "s3cret" in said) == (True, False)
    rows = doctor("--server", server.replace("//", f"//{login}@"))
    assert results(rows)["spool"] == "warning"


def test_a_host_with_its_port_is_exempt_from_the_proxy(nowhere):
    with http_server(like_a_server()) as url:
        server = url.replace("127.0.0.1", ELSEWHERE)
        rows = doctor("--server", server, HTTP_PROXY=nowhere, NO_PROXY=server.removeprefix("http://"))
    assert results(rows)["server"] == "ok"


def test_a_proxy_at_fault(nowhere):
    server = nowhere.replace("http://127.0.0.1", f"https://{ELSEWHERE}")
    with http_server(lambda *_: (407, b"")) as refusing:
        for proxy in (refusing, nowhere, "socks5://127.0.0.1:1", "http://127.0.0.1:port"):
            rows = doctor("--server", server, HTTPS_PROXY=proxy.replace("//", "//me:s3cret@"))
            assert re.match(f"proxy: .*add {ELSEWHERE} to NO_PROXY", fault(rows))
        assert "asks for a login" in fault(doctor("--server", server.replace("https", "http"), HTTP_PROXY=refusing))


@pytest.mark.parametrize(
    ("variables", "result"),
    [
        ({"TF_LOG": "warn"}, "failed"),
        ({"TF_LOG_PROVIDER": "OFF"}, "failed"),
        ({"TF_LOG": "INFO"}, "warning"),
        ({"TF_LOG": "JSON"}, "ok"),
        ({"TF_LOG_CORE": "ERROR"}, "ok"),
        ({"TF_LOG_PATH": "own.log"}, "ok"),
        ({"TF_LOG_PATH": "own.log", "TF_LOG_CORE": "DEBUG"}, "warning"),
    ],
)
def test_the_log_level(nowhere, variables, result):
    assert results(doctor("--server", nowhere, **variables))["log level"] == result


def test_a_spool_that_waits(nowhere, tmp_path):
    tflogs("collect", EXAMPLES / "crashed-core.log", "--once", "--server", nowhere, status=1)
    said = fault(doctor("--server", nowhere, *NAMED), "warning")
    assert f"parts of 1 log. Send them with `tflogs collect --once --state {tmp_path}/state/tflogs --server" in said


def test_a_spool_that_cannot_be_made(nowhere, tmp_path):
    (tmp_path / "state").touch()
    assert results(doctor("--server", nowhere, "--state", tmp_path / "state/tflogs"))["spool"] == "failed"


def test_a_spool_of_another_user(nowhere, tmp_path, monkeypatch):
    tflogs("collect", "--once", "--server", nowhere)
    monkeypatch.setattr(os, "access", lambda path, _mode: path.is_dir())  # root may write any file
    assert results(doctor("--server", nowhere))["spool"] == "failed"


def test_the_settings_of_a_collector_are_checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with http_server(like_a_server()) as url:
        (tmp_path / "tflogs.toml").write_text(f"[collect]\nserver = '{url}'")
        rows = doctor(*NAMED)
    assert results(rows)["server"] == "ok"
    assert "does not give `tflogs run` the server" in fault(rows, "warning")


def test_a_spool_whose_disk_is_full(nowhere, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _folder: SimpleNamespace(free=0))
    assert results(doctor("--server", nowhere))["spool"] == "failed"
