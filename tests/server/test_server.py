"""The server: what it takes, what it refuses, and how the tables follow."""

import errno
import itertools
import re
import subprocess
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import trustme
import urllib3
from cryptography.hazmat.primitives import serialization

from harness import chaos
from harness.chaos import comparable
from harness.servers import eventually
from harness.service import Service
from tests.analysis.support import put, regressed, runs_of
from tests.support import COMMAND, EXAMPLES, example, pick, query, stored_bytes, tflogs
from tests.support.chunks import chunks_of
from tests.support.servers import http_server
from tflogs.errors import UsageError
from tflogs.load.consumer import Backlog
from tflogs.load.intake import Intake
from tflogs.notify.state import SharedState
from tflogs.redact.policy import Policy
from tflogs.server import app
from tflogs.server.grouping import GroupWriter
from tflogs.server.http import listen_address
from tflogs.server.metrics import Metrics
from tflogs.store.delta import DeltaStore
from tflogs.wire import protocol
from tflogs.wire.protocol import pack
from tflogs.wire.zstd import zstd

LOG = example("crashed-random-3.7.2")


@pytest.fixture
def folder(store):
    return DeltaStore.existing_or_new(store)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    store = tmp_path_factory.mktemp("expected")
    tflogs("ingest", "-", "--store", store, stdin=LOG)
    return comparable(store)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    place = tmp_path_factory.mktemp("service")
    tokens = {"TFLOGS_TOKEN": "old new", "TFLOGS_CHECK_TOKEN": "ask"}
    put(place / "store", regressed())
    with Service(place, place / "store", "--redact", "ticket-[0-9]+", environment=tokens).running() as service:
        yield service


def post(service, body, token="new", media_type=protocol.MEDIA_TYPE, path=protocol.CHUNKS_PATH):
    headers = {"Content-Type": media_type, "Authorization": f"Bearer {token}"}
    return urllib3.request("POST", service.url + path, body=body, headers=headers, retries=False)


def with_header(**changes):
    header = msgspec.to_builtins(chunks_of(LOG)[0].header) | changes
    return zstd.compress(msgspec.json.encode(header) + b"\n")


REFUSED = {
    "no token": (401, with_header(), {"token": ""}),
    "a form from a browser": (415, with_header(), {"media_type": "text/plain"}),
    "not zstd": (400, b"hello", {}),
    "cut": (400, with_header()[:-5], {}),
    "a path as the id": (400, with_header(source_id="../../" + "a" * 16), {}),
    "a line break in the id": (400, with_header(source_id="a" * 16 + "\n"), {}),
    "too little text": (400, with_header(log_bytes=5), {}),
    "deep JSON": (400, zstd.compress(b'{"x":' + b"[" * 200_000), {}),
    "a bomb": (413, with_header() + zstd.compress(bytes(100 << 20)), {}),
    "an announced bomb": (413, with_header(log_bytes=1 << 40), {}),
    "a large body": (413, bytes(protocol.MAX_BODY_BYTES + 1), {}),
}


@pytest.mark.xdist_group("service")
@pytest.mark.parametrize("case", REFUSED)
def test_refusal(service, case):
    status, body, options = REFUSED[case]
    response = post(service, body, **options)
    assert (response.status, bool(response.json()["error"])) == (status, True)


@pytest.mark.xdist_group("service")
def test_each_token_writes_and_the_server_redacts_too(service):
    for chunk, token in zip(
        chunks_of(LOG + b"ticket-4711 password=hidden\n", redacted=False), itertools.cycle(["old", "new"])
    ):
        assert post(service, pack(chunk), token).status == 204
    eventually(lambda: query(service.store, "from runs where source = 'job.log' and uncounted_reason is null"))
    assert not any(secret in stored_bytes(service.store / "raw") for secret in (b"4711", b"hidden"))
    assert urllib3.request("GET", f"{service.url}/healthz").status == 200
    names = ("tflogs_chunks_received_total", "tflogs_out_of_order_chunks", 'tflogs_refusals_total{reason="disk_full"}')
    assert pick([service.metrics()], *names) == [(5, 0, 0)]
    eventually(lambda: pick([service.metrics()], "tflogs_lag_seconds", "tflogs_backlog_chunks") == [(0, 0)])


@pytest.mark.xdist_group("service")
def test_only_the_check_token_learns_of_regressions_and_it_can_do_nothing_else(service, tmp_path, monkeypatch):
    lock = tmp_path / ".terraform.lock.hcl"
    lock.write_text('provider "registry.terraform.io/corp/dns" {\n  version = "2.10.0"\n}\n')
    for token in ("new", ""):
        monkeypatch.setenv("TFLOGS_TOKEN", token)
        assert "answered 401" in tflogs("check", lock, "--server", service.url, status=1).stderr
    monkeypatch.setenv("TFLOGS_TOKEN", "ask")
    assert "Pin corp/dns to 2.9.0" in tflogs("check", lock, "--server", service.url).stdout
    for path in (protocol.CHUNKS_PATH, protocol.CAUSE_PATH):
        assert post(service, with_header(), "ask", path=path).status == 401


@pytest.mark.parametrize(("trouble", "status"), [("disk", 503), ("backlog", 503), ("busy", 429)])
def test_a_server_in_trouble_asks_for_another_try(folder, monkeypatch, trouble, status):
    def no_space(*_arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    if trouble == "disk":
        monkeypatch.setattr(DeltaStore, "write", no_space)
    elif trouble == "busy":
        monkeypatch.setattr(app, "MAX_BYTES_IN_FLIGHT", 10)
    backlog = Backlog(bytes=app.MAX_BACKLOG_BYTES + (trouble == "backlog"))
    receiver = app.Receiver(
        objects=folder,
        writer=GroupWriter(Intake(folder, Policy()).accept_all, 0),
        tokens=(),
        check_tokens=(),
        metrics=Metrics(Backlog),
        backlog=lambda: backlog,
        can_write=bool,
        explain=list,
        advice={},
    )
    sent, headers = [], [(b"content-type", protocol.MEDIA_TYPE.encode())]

    async def receive():
        return {"type": "http.request", "body": with_header()}

    async def send(message):
        sent.append(message)

    app.anyio.run(
        receiver.app(),
        {"type": "http", "method": "POST", "path": protocol.CHUNKS_PATH, "headers": headers},
        receive,
        send,
    )
    assert (sent[0]["status"], dict(sent[0]["headers"])[b"retry-after"]) == (status, b"5")
    assert folder.list("inbox") == []


@pytest.mark.parametrize("leaves_folder", [False, True])
def test_a_server_whose_store_is_gone_takes_nothing_until_it_is_back(tmp_path, store, expected, leaves_folder):
    def health():
        return urllib3.request("GET", f"{service.url}/healthz", retries=False).status

    first, *others = map(pack, chunks_of(LOG))
    with Service(tmp_path, store).running() as service:
        assert post(service, first).status == 204
        eventually(lambda: query(store, "from runs"))
        volume = store.rename(tmp_path / "volume")
        if leaves_folder:  # as a mount point stays
            store.mkdir()
        eventually(lambda: health() == 503)
        assert post(service, others[0]).status == 503
        assert (store.exists(), list(store.glob("*"))) == (leaves_folder, [])
        volume.replace(store)
        eventually(lambda: health() == 200)
        assert {post(service, body).status for body in others} == {204}
        service.stop()
    assert comparable(store) == expected


def test_another_address_than_loopback_needs_a_token():
    assert listen_address("127.0.0.1:80", has_token=False).socket_address == ("127.0.0.1", 80)
    assert listen_address("0.0.0.0:80", has_token=True).socket_address == ("0.0.0.0", 80)
    with pytest.raises(UsageError, match="needs a token"):
        listen_address("0.0.0.0:80", has_token=False)


def test_a_port_that_is_too_high_is_not_taken_for_another():
    with pytest.raises(UsageError, match="not a HOST:PORT"):
        listen_address("127.0.0.1:86420", has_token=False)


def test_tls_with_a_private_ca(tmp_path, store):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with Service(tmp_path, store, "--tls-cert", tmp_path / "server.pem").running() as service:
        collect = ["collect", EXAMPLES / "crashed-core.log", "--once", "--state", tmp_path / "state"]
        collect += ["--server", service.url.replace("http", "https")]
        assert "CERTIFICATE_VERIFY_FAILED" in tflogs(*collect, status=1).stderr
        tflogs(*collect, "--ca-file", tmp_path / "ca.pem")
        service.stop()
    assert pick(query(store, "from runs"), "outcome") == ["crashed"]


def test_a_certificate_without_its_key_gets_a_remedy(tmp_path, store):
    trustme.CA().issue_cert("127.0.0.1").cert_chain_pems[0].write_to_path(tmp_path / "server.pem")
    command = [*COMMAND, "serve", "--listen", "127.0.0.1:0", "--store", store, "--tls-cert", tmp_path / "server.pem"]
    failed = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert failed.returncode == 1
    assert "server.pem: cannot load" in failed.stderr
    assert "--tls-key" in failed.stderr


@pytest.mark.parametrize("form", ["PKCS8", "TraditionalOpenSSL"])
def test_an_encrypted_key_without_a_terminal_is_named(tmp_path, store, form):
    issued = trustme.CA().issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "server.pem")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    key_format, encryption = getattr(serialization.PrivateFormat, form), serialization.BestAvailableEncryption(b"words")
    (tmp_path / "key.pem").write_bytes(key.private_bytes(serialization.Encoding.PEM, key_format, encryption))
    command = [*COMMAND, "serve", "--listen", "127.0.0.1:0", "--store", store]
    command += ["--tls-cert", tmp_path / "server.pem", "--tls-key", tmp_path / "key.pem"]
    failed = subprocess.run(command, input="", capture_output=True, text=True, timeout=60, start_new_session=True)
    assert failed.returncode == 1
    assert "key.pem: the key is encrypted, and there is no terminal to ask for its passphrase" in failed.stderr


def test_a_stopping_server_commits_what_a_killed_one_acknowledged(tmp_path, store, expected):
    service = Service(tmp_path, store)
    with service.running():
        assert {post(service, pack(chunk)).status for chunk in chunks_of(LOG)} == {204}
    with service.running():
        service.stop()
    assert comparable(store) == expected


def test_two_replicas_on_s3_with_one_killed_lose_and_repeat_nothing_and_tell_each_thing_once(tmp_path, s3_store, store):
    today = f"{datetime.now(UTC):%Y-%m-%d}T".encode()  # an old log raises no alert
    logs = [
        re.sub(rb"\d{4}-\d\d-\d\dT", today, example(name))
        for name in ("crashed-random-3.7.2", "ok-plan-then-apply", "failed-random-3.6.3", "ok-trace-console")
    ]
    sources = [chunks_of(log, str(index) * 16, lines=log.count(b"\n") // 6) for index, log in enumerate(logs)]
    chunks = [chunk for turn in itertools.zip_longest(*sources) for chunk in turn if chunk]
    told, earlier = [], datetime.now(UTC) - timedelta(weeks=2)
    put(s3_store, runs_of("1.0.0", 1, start=earlier, hours=0))

    def webhook(_request, body):
        told.append(body.decode())
        return 200, b""

    with (
        http_server(webhook) as url,
        Service(tmp_path, s3_store, "--webhook", url, "--alert-seconds", "5").running() as first,
        Service(tmp_path, s3_store, "--webhook", url, "--alert-seconds", "5").running() as second,
    ):
        eventually(lambda: told and not SharedState(DeltaStore(s3_store)).read().outbox)
        for index, chunk in enumerate(chunks[:15]):
            assert post([first, second][index % 2], pack(chunk)).status == 204
        eventually(lambda: len(query(s3_store, "select distinct source_id from events")) == 4)
        assert post(first, pack(chunks[15])).status == 204
        first.process.kill()
        assert {post(second, pack(chunk)).status for chunk in chunks[16:] + chunks[:3]} == {204}
        eventually(lambda: not query(s3_store, "from sources where state = 'open'"), timeout=180)
        eventually(lambda: len(told) > 1)
        second.stop()
    assert [("Full report" in message, "idResource" in message) for message in told] == [(True, False), (False, True)]
    put(store, runs_of("1.0.0", 1, start=earlier, hours=0))
    for log in logs:
        tflogs("ingest", "-", "--store", store, stdin=log)
    assert comparable(s3_store) == comparable(store)


def test_kills_and_rotations_lose_repeat_and_leak_nothing(tmp_path):
    """`python -m harness.chaos` is the long form."""
    found, wanted, texts = chaos.run(tmp_path, seed=1, kills=5)
    assert found == wanted
    assert [place for place, text in texts.items() if chaos.SECRET in text] == []
    assert all(b"BEGIN PRIVATE KEY" in texts[place] for place in ("traffic", "store"))


def test_a_second_collector_on_one_state_folder_is_refused(tmp_path, store):
    arguments = ["collect", EXAMPLES / "crashed-core.log", "--state", tmp_path / "state", "--store", store]
    with subprocess.Popen([*COMMAND, *arguments]) as daemon:
        try:
            eventually(lambda: (store / "tflogs-store.json").exists() and query(store, "from crashes"))
            assert "another collector" in tflogs(*arguments, "--once", status=1).stderr
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
