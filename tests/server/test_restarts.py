"""A server's start and end, and what the next one makes of what it left."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import urllib3

from harness.service import Service
from tests.support import pick, query, stored_bytes
from tflogs.wire import protocol
from tflogs.wire.zstd import zstd

# The requests of `collect --keep-http-bodies` as of commit 61d23c2, for a log that grew in four steps. A provider's
# record, an HTTP body and a panic are each cut in two.
FIRST_COLLECTOR = [path.read_bytes() for path in sorted(Path(__file__).with_name("first_collector").iterdir())]


def post(service, body):
    headers = {"Content-Type": protocol.MEDIA_TYPE}
    return urllib3.request("POST", service.url + protocol.CHUNKS_PATH, body=body, headers=headers, retries=False)


def test_the_first_collector_ships_across_a_kill_and_its_secrets_are_not_stored(tmp_path, store):
    assert [b"pelican" in zstd.decompress(body) for body in FIRST_COLLECTOR] == [False, True, True, False]
    service = Service(tmp_path, store)
    for bodies in (FIRST_COLLECTOR[:2], FIRST_COLLECTOR[1:]):
        with service.running():
            answers = [post(service, body) for body in bodies]
            assert {(answer.status, answer.headers.get(protocol.MISSING_HEADER)) for answer in answers} == {(204, None)}
            if bodies[-1] is FIRST_COLLECTOR[-1]:
                service.stop()
        assert b"pelican" not in stored_bytes(store)
    assert pick(query(store, "from runs"), "outcome") == ["crashed"]
    assert pick(query(store, "from events where http_status is not null"), "http_status") == [200]


@pytest.mark.parametrize(("command", "inherited"), [("serve", "SIG_IGN"), ("schedule", "default_int_handler")])
def test_ctrl_c_during_the_start_ends_the_process_quietly(store, command, inherited):
    """The signal comes while a library is loaded that swallows KeyboardInterrupt. A shell's `&` makes it ignored."""
    program = f"""
import contextlib, signal, sys
from tflogs.cli.main import main

def interrupt(event, arguments):
    if event == "import" and arguments[0] == "pyarrow":
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.{inherited})
sys.addaudithook(interrupt)
main()
"""
    with socket.create_server(("127.0.0.1", 0)) as taken:  # a server that missed the signal fails, and does not run on
        listen = ["--listen", f"127.0.0.1:{taken.getsockname()[1]}"] if command == "serve" else []
        done = subprocess.run([sys.executable, "-c", program, command, "--store", store, *listen], capture_output=True)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")
