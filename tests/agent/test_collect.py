"""`tflogs collect` gives the tables that `ingest` gives for the same files, whatever happens to them."""

import errno
import os
import shutil
import signal
import subprocess
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from harness.chaos import comparable
from harness.servers import eventually
from tests.support import COMMAND, example, pick, query, tflogs
from tests.support import written as w
from tflogs.agent.shipper import Shipper
from tflogs.agent.spool import Spool
from tflogs.agent.tail import daemon
from tflogs.agent.tail import watcher as watcher_module
from tflogs.agent.tail.files import absolute_patterns
from tflogs.agent.tail.tailed_file import TailedFile, TailSettings
from tflogs.agent.tail.watcher import FileWatcher
from tflogs.errors import TflogsError
from tflogs.redact.policy import Policy
from tflogs.wire.client import ServerClient
from tflogs.wire.protocol import MISSING_HEADER, unpack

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

    def poll(self):
        self.watcher = self.watcher or FileWatcher(
            [f"{self.logs}/{self.pattern}"], TailSettings(self.spool, Policy(), {}), print
        )
        while self.watcher.poll():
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
    runner.poll()
    os.truncate(runner.log, 0)


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, copy_look_and_truncate])
@pytest.mark.parametrize("pattern", ["*.log", "*.log*"])
@pytest.mark.parametrize("killed", [False, True])
def test_rotation(runner, rotate, pattern, killed):
    runner.pattern = pattern
    runner.write(ONE[:9001])
    runner.poll()
    if killed:
        runner.kill()
    runner.write(ONE[9001:])
    rotate(runner)
    runner.write(TWO)
    runner.poll()
    assert len({source_id for source_id, _number in runner.spool.waiting()}) == 2
    runner.once()
    assert runner.has_stored(ONE, TWO)


def test_a_deleted_file_is_read_to_its_end_even_if_its_writer_goes_on(runner, monkeypatch):
    monkeypatch.setattr(watcher_module, "_FINISH_GONE_SECONDS", -1)
    with runner.log.open("ab", buffering=0) as writer:
        writer.write(ONE[:9001])
        runner.poll()
        runner.log.unlink()
        for part in (ONE[9001:15_000], ONE[15_000:]):
            writer.write(part)
            runner.poll()
    runner.once()
    assert runner.has_stored(ONE)


@pytest.mark.parametrize("killed", [False, True])
def test_a_reused_inode_and_path_with_the_same_beginning_is_another_log(runner, killed):
    other = ONE[:9000] + ONE[9000:].replace(b"2026-", b"2027-") + b"more\n"
    runner.write(ONE)
    runner.poll()
    if killed:
        runner.kill()
    with runner.log.open("r+b") as file:
        file.write(other)
    runner.poll()
    runner.once()
    assert runner.has_stored(ONE, other)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("**/tf.log", [".terragrunt-cache/a [1]/tf.log", "unit/tf.log"]),
        ("**/*", ["unit/tf.log"]),
        ("**", ["unit/tf.log"]),
    ],
)
def test_any_folders_are_hidden_ones_too_and_links_that_loop_do_no_harm(runner, pattern, found):
    for folder, log in ((".terragrunt-cache/a [1]", ONE), ("unit", TWO), (".git", ONE + TWO)):
        (runner.logs / folder).mkdir(parents=True)
        runner.write(log, runner.logs / folder / "tf.log")
    for link, target in (("unit/up", ".."), ("unit/up-too", ".."), ("latest", "unit"), ("itself", "itself")):
        (runner.logs / link).symlink_to(target)
    runner.pattern = pattern
    runner.poll()
    assert sorted(one.header.path for one in runner.spool.checkpoints()) == [f"{runner.logs}/{name}" for name in found]


@pytest.mark.parametrize(
    ("inside", "given", "is_found"),
    [
        (".", "job[1]", True),
        (".", "job[1]/*/.cache/tf.log", True),
        (".", "job[0-9]", False),
        ("job[1]", "*.log", True),
        (".", "job*", False),
        (".", "job[1]/**/.cache/t?.log", True),
        (".", "**/none.log", False),
        (".", "~nonesuch/tf.log", False),
    ],
)
def test_a_glob_is_said_to_match_nothing_only_if_nothing_is_sent(runner, monkeypatch, inside, given, is_found):
    (runner.logs / "job[1]/unit/.cache").mkdir(parents=True)
    for name in ("tf.log", "unit/.cache/tf.log"):
        runner.write(ONE, runner.logs / "job[1]" / name)
    for link in ("up", "up-too"):
        (runner.logs / "job[1]/unit" / link).symlink_to("..")
    monkeypatch.chdir(runner.logs / inside)
    told = tflogs("collect", given, "--once", "--state", runner.state, "--store", runner.store).stderr
    assert (told, len(runner.spool.checkpoints())) == (
        ("", 1) if is_found else (f"tflogs: no file matches {given}\n", 0)
    )


@pytest.mark.parametrize("pattern", [".", "**", "logs/../**", "link/**", "*/*"])
def test_its_own_store_and_spool_are_no_logs_however_the_glob_spells_them(runner, monkeypatch, pattern):
    monkeypatch.chdir(runner.folder)
    (runner.folder / "link").symlink_to(runner.folder)
    runner.write(ONE, runner.state / "beside-the-spool.log")
    runner.write(TWO, runner.logs.rename("store-logs") / "tf.log")
    runner.logs.mkdir()
    for _twice in range(2):
        assert tflogs("collect", pattern, "--once", "--state", "state", "--store", "store").stderr == ""
    assert runner.has_stored(ONE, TWO)


def test_a_folder_that_comes_later_means_all_below_it(runner):
    runner.watcher = FileWatcher(
        absolute_patterns(f"{runner.logs}/builds"), TailSettings(runner.spool, Policy(), {}), print
    )
    (runner.logs / "builds/job").mkdir(parents=True)
    runner.write(ONE, runner.logs / "builds/job/tf.log")
    runner.poll()
    assert len(runner.spool.checkpoints()) == 1


@pytest.mark.parametrize("pattern", ["**", "*/*.log"])
def test_a_folder_that_may_not_be_read_is_named_and_the_others_are_sent(runner, monkeypatch, pattern):
    def scandir(folder, real=os.scandir):  # root may read any folder
        if str(folder).endswith("/shut"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(folder)

    for name in ("open", "shut"):
        (runner.logs / name).mkdir()
        runner.write(ONE, runner.logs / name / "tf.log")
    monkeypatch.setattr(os, "scandir", scandir)
    runner.pattern = pattern
    assert runner.once(status=1).stderr == f"tflogs: {runner.logs}/shut: Permission denied\n"
    assert runner.has_stored(ONE)


def test_a_log_that_is_gone_is_not_looked_for_in_every_new_file(runner, monkeypatch):
    def write_logs(year):
        for number in range(10, 30):
            runner.write(ONE.replace(b"2026-", b"%d%d-" % (year, number)), runner.logs / f"{year}{number}.log")

    write_logs(20)
    runner.poll()
    runner.kill()
    write_logs(21)
    for path in runner.logs.glob("20*"):
        path.unlink()
    compared = []
    monkeypatch.setattr(TailedFile, "resume", lambda path, *_rest: compared.append(path))
    runner.poll()
    assert compared == []
    assert len(runner.spool.checkpoints()) == 20


@pytest.mark.parametrize("before", ["stay", "are deleted", "see the clock set back"])
def test_quiet_files_make_room_for_all_that_wait_and_a_busy_one_stays_open(runner, monkeypatch, before):
    def write_logs(numbers):
        for number in numbers:
            runner.write(b"job %d\n" % number + ONE, path := runner.logs / f"{number}.log")
            os.utime(path, (time.time() - 3,) * 2)

    monkeypatch.setattr(watcher_module, "_MAX_OPEN_FILES", 5)
    runner.write(TWO)
    runner.poll()
    write_logs(range(4))
    runner.poll()
    if before == "are deleted":
        for path in runner.logs.glob("?.log"):
            path.unlink()
    elif before == "see the clock set back":
        monkeypatch.setattr(time, "time", lambda now=time.time: now() - 3600)
    write_logs(range(4, 8))
    for _poll in range(2):
        runner.watcher.poll()
    assert len({key.source_id for key in runner.spool.waiting()}) == 9
    assert [one.header.last for one in runner.spool.checkpoints() if one.header.path == str(runner.log)] == [False]


def test_files_that_start_alike_are_two(runner):
    other, path = ONE[:9000] + ONE[9000:].replace(b"suffix", b"prefix"), runner.logs / "other.log"
    for start, end in ((0, 5000), (5000, 9000), (9000, None)):
        runner.write(ONE[start:end])
        runner.write(other[start:end], path)
        runner.poll()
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
        runner.poll()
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
    runner.poll()
    if copied:
        shutil.copy(runner.log, f"{runner.log}.1")
    os.truncate(runner.log, 0)
    if killed:
        runner.poll()
        runner.poll()
        runner.kill()
    runner.write(b"hidden\n-----END PRIVATE KEY-----\n" + ONE)
    runner.poll()
    sent = b"".join(unpack(runner.spool.body(*key)).log for key in runner.spool.waiting())
    assert (b"hidden" in sent, b"makeslice" in sent) == (False, True)


@pytest.mark.parametrize("killed", [False, True])
def test_the_end_of_the_copy_tells_whether_a_truncation_came_inside_a_key(runner, killed):
    begin, end = b"-----BEGIN PRIVATE KEY-----\n", b"-----END PRIVATE KEY-----\n"
    for number, (read, unread, following) in enumerate([(begin, end, b"shown\n"), (b"", begin, b"hidden\n" + end)]):
        log = runner.logs / f"{number}.log"
        runner.write(b"job %d\n" % number + TWO + read, log)
        runner.poll()
        if killed:
            runner.kill()
        runner.write(unread, log)
        shutil.copy(log, f"{log}.1")
        log.write_bytes(following + ONE)
        runner.poll()
    sent = b"".join(unpack(runner.spool.body(*key)).log for key in runner.spool.waiting())
    assert (b"hidden" in sent, b"\nshown\n" in sent, sent.count(b"\n" + ONE[:60])) == (False, True, 2)


BODY = 'HTTP Response Received: http.response.body="{\\"Name\\":\\"db\\",\\"Value\\":\\"sunflower7\\"}"'
CUT_RECORDS = [
    w.record(f"provider.terraform-provider-aws_v5.0.0_x5: {BODY}"),
    w.record("provider.terraform-provider-aws_v5.0.0_x5: Creating DB:") + '{\n  Login: "sunflower7"\n}\n',
    '{"@level":"debug","@message":"Received","@module":"aws","http.response.body":"{\\"a\\":\\"sunflower7\\"}"}\n',
]


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("record", CUT_RECORDS)
def test_a_truncation_inside_a_line_leaks_nothing(runner, record, killed):
    cuts = range(1, record.index("sunflower7"), 9)
    for cut in cuts:
        runner.write(w.begin().encode() + b"job %d\n" % cut + record[:cut].encode(), runner.logs / f"{cut}.log")
    runner.poll()
    if killed:
        runner.kill()
    for cut in cuts:
        (runner.logs / f"{cut}.log").write_bytes(record[cut:].encode() + ONE)
    runner.poll()
    sent = b"".join(unpack(runner.spool.body(*key)).log for key in runner.spool.waiting())
    assert (b"sunflower7" in sent, sent.count(b"\n" + ONE[:60])) == (False, len(cuts))


def test_a_new_job_that_overwrites_an_unfinished_line_loses_nothing(runner):
    runner.write(TWO + b"half a li")
    runner.poll()
    runner.log.write_bytes(ONE)
    runner.poll()
    runner.once()
    assert runner.has_stored(TWO, ONE)


def test_a_console_that_ends_in_a_colour_code_does_not_end_inside_a_line(runner):
    runner.write(TWO + b"\x1b[0m\x1b[0m")
    runner.poll()
    runner.log.write_bytes(w.trace().encode())
    runner.poll()
    runner.once()
    assert query(runner.store, "select count(message) n from crashes") == [{"n": 1}]


def test_a_copy_is_held_open_while_the_spool_is_full(runner, monkeypatch):
    runner.write(ONE[:9001])
    runner.poll()
    with monkeypatch.context() as patch:
        patch.setattr(Spool, "is_full", lambda _spool: True)
        runner.write(ONE[9001:])
        copy_and_truncate(runner)
        runner.poll()
        (runner.logs / "tf.log.1").unlink()
    runner.poll()
    runner.once()
    assert runner.has_stored(ONE)


def test_without_a_glob_the_spool_is_sent_and_its_files_are_left_to_their_collector(runner):
    runner.write(TWO + b"-----BEGIN PRIVATE KEY-----\n")
    runner.poll()
    os.truncate(runner.log, 0)
    runner.write(ONE, runner.logs / "other.log")
    runner.poll()
    runner.kill()
    runner.write(b"hidden\n-----END PRIVATE KEY-----\n" + TWO)
    runner.write(b"2026-12-25T10:00:00.000Z [INFO]  hidden acme-123\n", runner.logs / "other.log")
    tflogs("collect", "--once", "--state", runner.state, "--store", runner.store)
    runner.once("--store", runner.store, "--redact", r"hidden acme-\d+")
    assert query(runner.store, "select message from events where message like '%hidden%'") == []
    assert len(query(runner.store, "select 1 from runs")) == 5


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


def test_a_spool_that_empties_just_after_a_poll_does_not_end_the_reading(runner, monkeypatch):
    answers = iter([True] * 3)
    monkeypatch.setattr(Spool, "is_full", lambda _spool: next(answers, False))
    runner.write(ONE)
    runner.once()
    assert runner.has_stored(ONE)


def test_a_spool_leaves_its_disk_the_room_that_it_needs_to_shrink(runner, monkeypatch):
    def free_bytes():
        return 300_000 - runner.spool.path.stat().st_size

    monkeypatch.setattr(shutil, "disk_usage", lambda _path: SimpleNamespace(free=free_bytes()))
    for number in range(60):
        runner.write(b"job %d\n" % number + ONE, runner.logs / f"{number}.log")
    runner.poll()
    assert runner.spool.waiting()
    assert free_bytes() > runner.spool.path.stat().st_size


@pytest.fixture
def server():
    """Gives each chunk the status, or the status, headers and body, that `answer` returns, and keeps those it takes."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            chunk = unpack(self.rfile.read(int(self.headers["Content-Length"])))
            answer = server.answer(chunk)
            status, headers, body = (answer, {}, b"") if isinstance(answer, int) else answer
            server.taken += [chunk] if status == 204 else []
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.taken, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def finished_files(server):
    return [chunk.header.path.rpartition("/")[2] for chunk in server.taken if chunk.header.last]


def test_a_refused_chunk_is_reported_and_blocks_no_other_file(runner, server):
    runner.write(ONE, runner.logs / "a.log")
    runner.write(TWO, runner.logs / "b.log")
    server.answer = lambda chunk: 413 if chunk.header.path.endswith("a.log") else 204
    assert "answered 413" in runner.once("--server", server.url, status=1).stderr
    assert finished_files(server) == ["b.log"]


def test_the_daemon_reads_on_after_a_refusal_and_tries_again(runner, server, monkeypatch):
    monkeypatch.setattr(daemon, "_POLL_SECONDS", 0.02)
    server.answer, stop, warnings = lambda _chunk: 413, threading.Event(), []
    settings, client = TailSettings(runner.spool, Policy(), {}), ServerClient(server.url, None, None)
    arguments = [str(runner.log)], settings, lambda: client, warnings.append, stop
    (thread := threading.Thread(target=daemon.collect, args=arguments)).start()
    try:
        runner.write(ONE[:9001])
        eventually(lambda: warnings)
        runner.write(ONE[9001:])
        eventually(lambda: [one for one in runner.spool.checkpoints() if one.header.size == len(ONE)])
        monkeypatch.setattr("tflogs.agent.shipper._SECONDS_BEFORE_RETRYING_REFUSED", 0)
        tries = []
        server.answer = lambda chunk: tries.append(chunk) or (413 if len(tries) < 3 else 204)
        eventually(lambda: not runner.spool.waiting())
        assert len(warnings) == 1
    finally:
        stop.set()
        thread.join()


def test_a_spool_that_cannot_shrink_is_told_of_once(runner, server, monkeypatch):
    def fail(_spool, _chunks):
        raise TflogsError("disk is full")

    runner.write(ONE)
    runner.poll()
    monkeypatch.setattr(Spool, "remove", fail)
    server.answer, warnings = lambda _chunk: 204, []
    shipper = Shipper(runner.spool, lambda: ServerClient(server.url, None, None), warnings.append)
    eventually(lambda: len(server.taken) > 1)
    assert (shipper.end(10), len(warnings)) == ("disk is full", 1)


def test_a_proxy_is_used_but_not_for_loopback(runner, server, nowhere, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server.answer = lambda _chunk: 204
    for name, proxy, url in (("a.log", server.url, "http://tflogs.invalid"), ("b.log", nowhere, server.url)):
        monkeypatch.setenv("http_proxy", proxy)
        runner.write(ONE + name.encode(), runner.logs / name)
        runner.once("--server", url)
    assert finished_files(server) == ["a.log", "b.log"]


@pytest.mark.parametrize("written", [" {}/ ", "{}\r\n"])
def test_white_space_is_no_part_of_the_servers_address(runner, server, written):
    runner.write(ONE)
    server.answer = lambda _chunk: 204
    runner.once("--server", written.format(server.url))
    assert finished_files(server) == ["tf.log"]


@pytest.mark.parametrize(
    ("name", "value", "status", "said"),
    [
        ("TFLOGS_SERVER", "http://[::1", 2, "TFLOGS_SERVER takes"),
        ("TFLOGS_SERVER", "http://127.0.0.1:99999", 2, "TFLOGS_SERVER takes"),
        ("TFLOGS_SERVER", "http://127.0.0.1:1?token=s3cret", 2, "TFLOGS_SERVER takes"),
        ("TFLOGS_STATE", "~nonesuch/state", 2, "no home folder"),
        ("https_proxy", "http://me:s3cret/@127.0.0.1:1", 1, "HTTPS_PROXY names no"),
        ("TFLOGS_CA_FILE", "none.pem", 1, "none.pem cannot be read"),
        ("TFLOGS_TOKEN", "\ufeffs3cret", 1, "the token cannot be sent"),
    ],
)
def test_a_wrong_setting_is_named(runner, server, monkeypatch, name, value, status, said):
    runner.write(ONE)
    for variable in ("no_proxy", "NO_PROXY", "https_proxy", "HTTPS_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    with_tls = server.url.replace("http://127.0.0.1", "https://127.1")  # loopback, but not exempt from the proxy
    monkeypatch.setenv("TFLOGS_SERVER", server.url if name == "TFLOGS_TOKEN" else with_tls)
    monkeypatch.setenv("TFLOGS_STATE", str(runner.state))
    monkeypatch.setenv(name, value)
    told = tflogs("collect", runner.log, "--once", status=status).stderr
    assert (said in told, "s3cret" in told) == (True, False)


@pytest.mark.parametrize("status", [401, 503, 200, 302])
def test_until_a_chunk_is_acknowledged_it_stays_in_the_spool(runner, server, status):
    runner.write(ONE)
    server.answer = lambda _chunk: status
    assert f"answered {status}" in runner.once("--server", server.url, status=1).stderr
    answers = iter([503, 429, 204, 204])
    server.answer = lambda _chunk: next(answers)
    runner.once("--server", server.url)
    assert (finished_files(server), runner.spool.waiting()) == (["tf.log"], [])


GAP = (204, {MISSING_HEADER: "0"}, b"")
CONFLICT = (422, {}, b'{"error": "another chunk has that number", "reason": "conflict"}')


@pytest.mark.parametrize("answer", [GAP, CONFLICT])
def test_a_file_of_which_the_server_has_lost_or_replaced_a_chunk_is_sent_again(runner, server, answer):
    runner.write(ONE)
    server.answer = lambda _chunk: 204
    runner.once("--server", server.url)
    first = server.taken[0].header.source_id
    runner.write(TWO)
    server.answer = lambda chunk: answer if chunk.header.source_id == first else 204
    assert "it is sent again" in runner.once("--server", server.url).stderr
    again = [chunk for chunk in server.taken if chunk.header.source_id != first]
    assert [chunk.header.number for chunk in again] == list(range(len(again)))
    assert (sum(chunk.log.count(b"\n") for chunk in again), runner.spool.waiting()) == ((ONE + TWO).count(b"\n"), [])


def test_without_a_glob_a_file_that_must_be_sent_again_is_named(runner, server):
    runner.write(ONE)
    server.answer = lambda _chunk: 401
    runner.once("--server", server.url, status=1)
    server.answer = lambda _chunk: GAP
    said = tflogs("collect", "--state", runner.state, "--once", "--server", server.url, status=1).stderr
    assert "tf.log: the server's copy is incomplete or differs; give `collect` this file" in said


def test_a_server_that_always_lacks_a_chunk_gets_a_file_only_twice(runner, server):
    runner.write(ONE)
    server.answer = lambda _chunk: GAP
    runner.once("--server", server.url)
    assert len({chunk.header.source_id for chunk in server.taken}) == 2


def test_an_open_file_is_sent_again_even_if_it_has_lost_its_name(runner):
    runner.write(ONE)
    runner.poll()
    runner.log.unlink()
    [key] = runner.spool.waiting()
    assert runner.watcher.send_again(key.source_id, discard_waiting=True)
    runner.poll()
    runner.once()
    assert runner.has_stored(ONE)


def test_a_backlog_is_merged_but_a_chunk_that_may_have_been_sent_never_changes(runner):
    lines = ONE.splitlines(keepends=True)
    runner.write(b"".join(lines[:100]))
    runner.poll()
    [first] = runner.spool.waiting()
    body = runner.spool.body(*first)
    for line in lines[100:]:
        runner.write(line)
        runner.poll()
        if b"panic" in line:
            runner.kill()
    assert ([key.number for key in runner.spool.waiting()], runner.spool.body(*first)) == ([0, 1], body)
    runner.once()
    assert runner.has_stored(ONE)


def test_ctrl_c_while_the_store_is_being_opened_ends_the_collector_cleanly(runner):
    runner.write(ONE)
    command = [*COMMAND, "collect", runner.log, "--state", runner.state, "--store", runner.store]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        eventually((runner.state / ".lock").exists)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 0)
    assert pick(query(runner.store, "select count(*) n from crashes"), "n") == [1]


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_collector_whose_spool_is_deleted_ends_so_that_it_can_be_started_again(runner, server, is_made_again):
    runner.write(ONE)
    server.answer = lambda _chunk: 204
    command = [*COMMAND, "collect", runner.log, "--state", runner.state, "--server", server.url]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            eventually(lambda: server.taken)
            runner.state.rename(runner.folder / "trash")
            if is_made_again:
                Spool(runner.state).close()
            assert (b"was deleted" in process.communicate(timeout=30)[1], process.returncode) == (True, 1)
        finally:
            process.kill()


def test_a_log_is_sent_that_overwrites_a_file_which_was_none(runner):
    runner.write(b"\1\0" * 1000)
    runner.poll()
    runner.log.write_bytes(ONE)
    runner.poll()
    assert runner.spool.checkpoints()
    runner.once()
    assert runner.has_stored(ONE)


def test_the_steps_of_a_job_are_not_sent_beside_its_whole_log(runner):
    (runner.logs / "deploy").mkdir()
    runner.write(b"Set up job\n" + ONE, runner.logs / "0_deploy.txt")
    runner.write(ONE, runner.logs / "deploy/2_Apply.txt")
    runner.pattern = "**"
    runner.once()
    assert len(query(runner.store, "from crashes")) == 1
