"""Starts and stops a server process on loopback."""

import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, timeout=60, what="the condition"):
    """The first true result of `check`."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"{what} did not hold within {timeout} s"
        time.sleep(0.1)
    return result


def answers(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except OSError as error:
        getattr(error, "close", bool)()
        return False


@contextmanager
def running(command, log, ready, timeout=120, **options):
    """Runs a server, with its output in the file `log`, from when `ready()` is true until the block ends."""
    with log.open("ab") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
        try:
            eventually(lambda: process.poll() is not None or ready(), timeout, f"the start of {command[0]}")
            assert process.poll() is None, log.read_text()[-3000:]
            yield process
        finally:
            process.kill()
