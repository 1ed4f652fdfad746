"""`tflogs collect` gives the tables that `ingest` gives for the same files, whatever happens to them."""

import os
import shutil
import threading
from collections import Counter
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness.chaos import comparable
from tests.support import example, pick, query, tflogs
from tflogs.agent.spool import Spool
from tflogs.agent.tail import watcher as watching
from tflogs.agent.tail.tailed_file import Setup
from tflogs.agent.tail.watcher import Watcher
from tflogs.redact.policy import Policy
from tflogs.wire.protocol import unpack

ONE, TWO = example("crashed-random-3.7.2"), example("ok-plan-then-apply")


class Runner:
    """A collector that takes its turns when told to. `kill` drops all that it holds in memory."""

    def __init__(self, folder):
        self.folder, self.logs, self.state, self.store = folder, folder / "logs", folder / "state", folder / "store"
        self.logs.mkdir()
        self.log, self.pattern = self.logs / "tf.log", "*.log"
        self.spool, self.watcher = Spool(self.state), None

    def write(self, data, path=None):
        with (path or self.log).open("ab") as file:
            file.write(data)

    def turn(self):
        self.watcher = self.watcher or Watcher([f"{self.logs}/{self.pattern}"], Setup(self.spool, Policy(), {}), print)
        while self.watcher.turn():
            pass

    def kill(self):
        if self.watcher:
            self.watcher.close()
        self.watcher = None

    def once(self, *where, status=0):
        self.kill()
        where = where or ("--store", self.store)
        return tflogs("collect", f"{self.logs}/{self.pattern}", "--state", self.state, "--once", *where, status=status)

    def has_stored(self, *logs):
        for log in logs:
            tflogs("ingest", "-", "--store", self.folder / "expected", stdin=log)
        return comparable(self.store) == comparable(self.folder / "expected")


@pytest.fixture
def runner(tmp_path):
    runner = Runner(tmp_path)
    with closing(runner.spool):
        yield runner
        runner.kill()


def rename(runner):
    runner.log.rename(runner.logs / "tf.log.1")


def copy_and_truncate(runner):
    shutil.copy(runner.log, runner.logs / "tf.log.1")
    os.truncate(runner.log, 0)


def copy_look_and_truncate(runner):
    shutil.copy(runner.log, runner.logs / "tf.log.1")
    runner.turn()
    os.truncate(runner.log, 0)


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, copy_look_and_truncate])
@pytest.mark.parametrize("pattern", ["*.log", "*.log*"])
@pytest.mark.parametrize("killed", [False, True])
def test_rotation(runner, rotate, pattern, killed):
    runner.pattern = pattern
    runner.write(ONE[:9001])
    runner.turn()
    if killed:
        runner.kill()
    runner.write(ONE[9001:])
    rotate(runner)
    runner.write(TWO)
    runner.turn()
    assert len({source_id for source_id, _number in runner.spool.waiting()}) == 2
    runner.once()
    assert runner.has_stored(ONE, TWO)


def test_a_deleted_file_is_read_to_its_end_even_if_its_writer_goes_on(runner, monkeypatch):
    monkeypatch.setattr(watching, "_FINISH_GONE_SECONDS", -1)
    with runner.log.open("ab", buffering=0) as writer:
        writer.write(ONE[:9001])
        runner.turn()
        runner.log.unlink()
        for part in (ONE[9001:15_000], ONE[15_000:]):
            writer.write(part)
            runner.turn()
    runner.once()
    assert runner.has_stored(ONE)


@pytest.mark.parametrize("killed", [False, True])
def test_a_reused_inode_and_path_with_the_same_beginning_is_another_log(runner, killed):
    other = ONE[:9000] + ONE[9000:].replace(b"2026-", b"2027-") + b"more\n"
    runner.write(ONE)
    runner.turn()
    if killed:
        runner.kill()
    with runner.log.open("r+b") as file:
        file.write(other)
    runner.turn()
    runner.once()
    assert runner.has_stored(ONE, other)


def test_files_that_start_alike_are_two(runner):
    other, path = ONE[:9000] + ONE[9000:].replace(b"suffix", b"prefix"), runner.logs / "other.log"
    for start, end in ((0, 5000), (5000, 9000), (9000, None)):
        runner.write(ONE[start:end])
        runner.write(other[start:end], path)
        runner.turn()
    runner.once()
    assert runner.has_stored(ONE, other)


def test_a_file_that_grows_after_once_counts_once_and_its_cut_line_is_mended(runner):
    for part in (ONE[:30], ONE[30:9001], b"", ONE[9001:]):
        runner.write(part)
        runner.once(status=int(len(part) == 30))
    assert runner.has_stored(ONE)
    shutil.rmtree(runner.state)
    runner.write(TWO)
    runner.once()
    assert "Nothing new" in tflogs("ingest", runner.log, "--store", runner.store).stdout
    assert runner.has_stored(ONE + TWO)


def test_a_kill_anywhere_in_a_key_or_a_body_leaks_nothing(runner):
    secrets = (
        b"-----BEGIN PRIVATE KEY-----\nhidden\nhidden\n-----END PRIVATE KEY-----\nHTTP/1.1 200 OK\n\nhidden\nhidden\n"
    )
    runner.write(TWO)
    for start in range(0, len(secrets), 3):
        runner.write(secrets[start : start + 3])
        runner.turn()
        runner.kill()
    sent = b"".join(unpack(runner.spool.body(*key)).log for key in runner.spool.waiting())
    assert (b"hidden" in sent + runner.spool.path.read_bytes(), sent.count(b"\n")) == (
        False,
        (TWO + secrets).count(b"\n"),
    )


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("copied", [False, True])
def test_a_truncation_inside_a_key_leaks_nothing(runner, killed, copied):
    runner.write(TWO + b"-----BEGIN PRIVATE KEY-----\n")
    runner.turn()
    if copied:
        shutil.copy(runner.log, f"{runner.log}.1")
    os.truncate(runner.log, 0)
    if killed:
        runner.turn()
        runner.turn()
        runner.kill()
    runner.write(b"hidden\n-----END PRIVATE KEY-----\n" + ONE)
    runner.turn()
    sent = b"".join(unpack(runner.spool.body(*key)).log for key in runner.spool.waiting())
    assert (b"hidden" in sent, b"makeslice" in sent) == (False, True)


@pytest.mark.parametrize("killed", [False, True])
def test_the_end_of_the_copy_tells_whether_a_truncation_came_inside_a_key(runner, killed):
    begin, end = b"-----BEGIN PRIVATE KEY-----\n", b"-----END PRIVATE KEY-----\n"
    for number, (read, unread, following) in enumerate([(begin, end, b"shown\n"), (b"", begin, b"hidden\n" + end)]):
        log = runner.logs / f"{number}.log"
        runner.write(b"job %d\n" % number + TWO + read, log)
        runner.turn()
        if killed:
            runner.kill()
        runner.write(unread, log)
        shutil.copy(log, f"{log}.1")
        log.write_bytes(following + ONE)
        runner.turn()
    sent = b"".join(unpack(runner.spool.body(*key)).log for key in runner.spool.waiting())
    assert (b"hidden" in sent, b"\nshown\n" in sent, sent.count(b"\n" + ONE[:60])) == (False, True, 2)


def test_a_file_that_is_no_log_is_named_and_not_sent(runner):
    runner.write(b"hello\n", runner.logs / "notes.log")
    runner.write(b"preamble\n" * 400_000 + ONE)
    assert "notes.log: not a Terraform" in runner.once(status=1).stderr
    assert pick(query(runner.store, "select outcome from runs"), "outcome") == ["crashed"]


def test_a_full_spool_holds_the_reading_back_and_loses_nothing(runner, monkeypatch, nowhere):
    monkeypatch.setattr("tflogs.agent.reader.READ_BYTES", 4096)
    runner.write(ONE)
    runner.once("--server", nowhere, "--spool-size", 0.002, status=1)
    assert sum(len(runner.spool.body(*key)) for key in runner.spool.waiting()) < 4000
    runner.once("--store", runner.store, "--spool-size", 0.002)
    assert runner.has_stored(ONE)


@pytest.fixture
def server():
    """Answers with the statuses that `answer` gives for each chunk, and counts what it takes."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            chunk = unpack(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(status := server.answer(chunk))
            self.end_headers()
            server.taken[chunk.header.path.rpartition("/")[2]] += status == 204

        def log_message(self, *_arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.taken, server.url = Counter(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_refused_chunk_is_reported_and_blocks_no_other_file(runner, server):
    runner.write(ONE, runner.logs / "a.log")
    runner.write(TWO, runner.logs / "b.log")
    server.answer = lambda chunk: 413 if chunk.header.path.endswith("a.log") else 204
    assert "answered 413" in runner.once("--server", server.url, status=1).stderr
    assert +server.taken == {"b.log": 2}


def test_a_proxy_is_used_but_not_for_loopback(runner, server, nowhere, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server.answer = lambda _chunk: 204
    for name, proxy, url in (("a.log", server.url, "http://tflogs.invalid"), ("b.log", nowhere, server.url)):
        monkeypatch.setenv("http_proxy", proxy)
        runner.write(ONE + name.encode(), runner.logs / name)
        runner.once("--server", url)
    assert server.taken == {"a.log": 2, "b.log": 2}


@pytest.mark.parametrize("status", [401, 503, 200, 302])
def test_until_a_chunk_is_acknowledged_it_stays_in_the_spool(runner, server, status):
    runner.write(ONE)
    server.answer = lambda _chunk: status
    assert f"answered {status}" in runner.once("--server", server.url, status=1).stderr
    answers = iter([503, 204, 429, 204])
    server.answer = lambda _chunk: next(answers)
    runner.once("--server", server.url)
    assert (server.taken, runner.spool.waiting()) == ({"tf.log": 2}, [])
