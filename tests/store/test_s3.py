"""The store on a real S3 server."""

import os
import subprocess
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

from tests.support import COMMAND, EXAMPLES, contents, example, rows, tflogs
from tflogs.store.delta import DeltaStore
from tflogs.store.state import StateDocument

LABELS = ["--label", "repository=examples", "--label", "team=platform"]


def test_writers_at_once_give_the_same_tables_as_on_disk(s3_store, example_store):
    logs = sorted(EXAMPLES.iterdir())
    processes = [
        subprocess.Popen([*COMMAND, "ingest", *share, "--store", s3_store, *LABELS]) for share in (logs[:14], logs[8:])
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert contents(s3_store, without=["seen_at"]) == contents(example_store, without=["seen_at"])
    assert rows("rates", "--store", s3_store) == rows("rates", "--store", example_store)


def test_a_log_that_grows_or_shrinks_counts_once(s3_store, store):
    log = example("crashed-random-3.7.2")
    for length in (9000, len(log), 20_000):
        tflogs("ingest", "-", "--store", s3_store, stdin=log[:length])
    tflogs("ingest", "-", "--store", store, stdin=log)
    assert contents(s3_store) == contents(store)


@pytest.mark.parametrize("name", ["a#1", "a?b", "feature%2Fa"])
def test_no_store_is_made_under_a_prefix_that_a_url_would_change(s3_store, name):
    refused = tflogs("ingest", "-", "--store", f"{s3_store}/{name}", stdin=example("ok-random-3.6.3-1"), status=2)
    assert "a store's prefix cannot hold" in refused.stderr


class Tally(msgspec.Struct):
    count: int = 0


@pytest.mark.parametrize("place", ["store", "s3_store"])
def test_a_state_document_loses_no_change_in_a_race(request, place):
    folder = DeltaStore.existing_or_new(request.getfixturevalue(place))
    ours, theirs = StateDocument(folder, "tally", Tally), StateDocument(folder, "tally", Tally)

    def add_ten(tally):
        if tally.count == 0:
            theirs.update(lambda tally: Tally(tally.count + 1))
        return Tally(tally.count + 10)

    assert ours.update(add_ten) == theirs.read() == Tally(11)


CONFLICT = b"<Error><Code>ConditionalRequestConflict</Code><Message>Try again.</Message></Error>"


@pytest.fixture
def fail_a_commit(s3_server, s3_store, monkeypatch):
    """A gateway that answers a commit as S3 may: with 500 after it has stored it, or with 409 and without."""
    doomed = []

    class Gateway(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            while "transfer-encoding" in self.headers:  # passed on with its framing
                size = self.rfile.readline()
                body += size + self.rfile.read(int(size, 16) + 2)
                if not int(size, 16):
                    break
            failure = doomed.pop(0)[1] if self.command == "PUT" and doomed and self.path.endswith(doomed[0][0]) else 0
            status, content, headers = 409, CONFLICT, [("content-length", len(CONFLICT))]
            if failure != 409:
                with closing(HTTPConnection(s3_server["AWS_ENDPOINT_URL"].removeprefix("http://"))) as server:
                    server.request(self.command, self.path, body or None, dict(self.headers))
                    answer = server.getresponse()
                    status, content, headers = failure or answer.status, answer.read(), answer.getheaders()
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("connection", "close")
            self.end_headers()
            with suppress(ConnectionError):  # a client does not wait for the text of an error
                self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{gateway.server_port}")
        yield lambda table, status, version=1: doomed.append((f"{table}/_delta_log/{version:020}.json", status))
        gateway.shutdown()
    assert not doomed


@pytest.mark.parametrize("status", [500, 409])
def test_a_commit_stands_after_a_lost_answer_or_a_conflict(s3_store, store, fail_a_commit, status):
    for table, version in (("events", 0), ("sources", 1), ("runs", 1)):
        fail_a_commit(table, status, version)
    for place in (s3_store, store):
        tflogs("ingest", "-", "--store", place, stdin=example("crashed-random-3.7.2"))
    assert contents(s3_store) == contents(store)


@pytest.mark.parametrize("status", [500, 409])
def test_a_change_to_a_state_document_is_made_once_after_such_an_answer(s3_store, fail_a_commit, status):
    fail_a_commit("tally", status)
    document = StateDocument(DeltaStore(s3_store), "tally", Tally)
    assert document.update(lambda tally: Tally(tally.count + 1)) == document.read() == Tally(1)


@pytest.mark.parametrize("endpoint_in_profile", [False, True])
def test_a_profile_leads_files_and_commits_to_the_same_place(s3_server, s3_store, tmp_path, endpoint_in_profile):
    endpoint = s3_server["AWS_ENDPOINT_URL"]
    (tmp_path / "config").write_text(f"[profile ci]\nregion = us-east-1\nendpoint_url = {endpoint}\n")
    keys = (f"{name.lower()} = {value}\n" for name, value in s3_server.items() if "KEY" in name)
    (tmp_path / "credentials").write_text("[ci]\n" + "".join(keys))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_PROFILE": "ci",
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": endpoint,  # where deltalake asks if it finds no keys, whatever the line above says
        **({} if endpoint_in_profile else {"AWS_ENDPOINT_URL_S3": endpoint}),
    }
    log = example("crashed-random-3.7.2")
    subprocess.run([*COMMAND, "ingest", "-", "--store", s3_store], input=log, env=environment, check=True)
    assert len(rows("crashes", "--store", s3_store)) == 1


@pytest.mark.parametrize("command", [["verify"], ["ingest", "-"]])
@pytest.mark.parametrize(
    ("bucket", "wrong", "said"),
    [
        ("missing", None, "the bucket does not exist"),
        ("tflogs", "AWS_ACCESS_KEY_ID", "does not know the access key"),
        ("tflogs", "AWS_SECRET_ACCESS_KEY", "the secret key is wrong"),
    ],
)
@pytest.mark.usefixtures("s3_store")
def test_a_wrong_bucket_or_key_is_named_in_one_line(monkeypatch, command, bucket, wrong, said):
    if wrong:
        monkeypatch.setenv(wrong, "s3cret")
    [line] = tflogs(*command, "--store", f"s3://{bucket}/logs", status=1).stderr.splitlines()
    assert said in line
    assert "s3cret" not in line


@pytest.mark.parametrize("address", ["s3://", "s3://a//b", "s3://key:s3cret/x@a/b", "https://key:s3cret@127.0.0.1/a"])
@pytest.mark.usefixtures("s3_store")
def test_a_malformed_address_is_refused_without_its_login(address):
    assert "s3cret" not in tflogs("verify", "--store", address, status=2).stderr


def test_an_upload_that_s3_refuses_is_an_error(s3_store, tmp_path):
    (finished := tmp_path / "finished").write_bytes(b"text")
    with pytest.raises(OSError, match="NO_SUCH_BUCKET"):
        DeltaStore(s3_store.replace("s3://", "s3://no-")).publish(finished, "raw/text")
