"""Mail and webhooks follow the proxy variables."""

import base64
import json
import select
import socket
import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from tests.support.servers import http_server, smtp_server
from tflogs.notify.channels import DeliveryError, Mail, Webhook
from tflogs.notify.state import Message

HOST = "127.1"  # loopback, in a form that is not exempt from the proxy
NOW = datetime(2026, 3, 2, tzinfo=UTC)
MESSAGE = Message("1", "", "A subject", ["a line"], NOW, NOW)


class Tunnel(BaseHTTPRequestHandler):
    """Sends its answer in one piece with a mail server's greeting, as a real proxy may."""

    def do_CONNECT(self):
        self.server.asked.append((self.path, self.headers["Proxy-Authorization"]))
        if self.server.refuses:
            self.send_error(403)
            return
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as target:
            greeting = target.recv(4096) if select.select([target], [], [], 0.3)[0] else b""
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + greeting)
            other = {target: self.connection, self.connection: target}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_inherited_proxy(monkeypatch):
    for name in ("no_proxy", "http_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def proxy(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as server:
        server.asked, server.refuses = [], False
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:s3cret@127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context


@contextmanager
def chat(context=None):
    """Yields the URL, and the path and text of each post."""
    posts = []

    def answer(request, body):
        posts.append((request.path, json.loads(body)["text"]))
        return 200, b"ok"

    with http_server(answer, context) as url:
        yield url, posts


def mail(box, scheme="smtp"):
    return Mail(f"{scheme}://{HOST}:{box.port}", None, "t@example.com", "a@example.com")


def test_a_plain_webhook_is_posted_to_the_proxy(monkeypatch, nowhere):
    hook = nowhere.replace("127.0.0.1", HOST) + "/hook"
    with chat() as (url, posts):
        monkeypatch.setenv("HTTP_PROXY", url)
        Webhook(hook).send(MESSAGE, None)
    assert posts == [(hook, "A subject\na line")]


def test_a_webhook_over_tls_goes_through_a_tunnel(proxy, trusted):
    with chat(trusted) as (url, posts):
        Webhook(url.replace("127.0.0.1", HOST) + "/hook").send(MESSAGE, None)
    assert (posts, len(proxy.asked)) == ([("/hook", "A subject\na line")], 1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:aiosmtpd")
@pytest.mark.parametrize(
    ("scheme", "security"), [("smtp", None), ("smtp+starttls", "tls_context"), ("smtps", "ssl_context")]
)
def test_mail_goes_through_a_tunnel_with_the_proxys_login(proxy, trusted, scheme, security):
    with smtp_server(**({security: trusted} if security else {})) as box:
        mail(box, scheme).send(MESSAGE, None)
    assert [sent["Subject"] for sent in box.mails] == ["A subject"]
    assert proxy.asked == [(f"{HOST}:{box.port}", "Basic " + base64.b64encode(b"me:s3cret").decode())]


def test_a_refusal_names_the_way_out_and_no_proxy_is_that_way(proxy, monkeypatch):
    proxy.refuses = True
    with smtp_server() as box:
        with pytest.raises(DeliveryError, match=f"403.*add {HOST} to NO_PROXY") as refusal:
            mail(box).send(MESSAGE, None)
        monkeypatch.setenv("NO_PROXY", HOST)
        mail(box).send(MESSAGE, None)
    assert "s3cret" not in str(refusal.value)
    assert (len(box.mails), len(proxy.asked)) == (1, 1)


@pytest.mark.parametrize("address", ["http://me:s3cret@127.0.0.1:port", "socks5://me:s3cret@127.0.0.1:1"])
def test_an_unusable_proxy_delays_the_message_and_shows_no_password(monkeypatch, nowhere, address):
    monkeypatch.setenv("HTTPS_PROXY", address)
    place = nowhere.replace("http://127.0.0.1", HOST)
    for channel in (Webhook(f"https://{place}"), Mail(f"smtp://{place}", None, "t@example.com", "a@example.com")):
        with pytest.raises(DeliveryError) as failure:
            channel.send(MESSAGE, None)
        assert "s3cret" not in str(failure.value)
