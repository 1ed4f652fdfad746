"""Clients that hold a connection and send no request."""

import socket
import threading
from contextlib import ExitStack

import pytest
from starlette.responses import PlainTextResponse

from harness.servers import eventually
from tflogs.server import connections, http

REQUEST = b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"


@pytest.fixture
def connect():
    """Opens a connection to a server in this process."""
    server = http.http_server(PlainTextResponse("ok"), None)
    with http.listen(http.listen_address("127.0.0.1:0", has_token=False)) as listener, ExitStack() as clients:
        address, thread = listener.getsockname(), threading.Thread(target=server.run, args=([listener],))
        thread.start()
        eventually(lambda: server.started)
        yield lambda: clients.enter_context(socket.create_connection(address, timeout=15))
        server.should_exit = True
        thread.join()


def is_answered(client):
    client.sendall(REQUEST)
    answer = b""
    while not answer.endswith(b"ok") and (more := client.recv(1000)):
        answer += more
    return answer.endswith(b"ok")


def is_closed(client):
    try:
        return client.recv(1) == b""
    except ConnectionResetError:
        return True


def test_late_headers_end_a_connection_and_a_pause_between_requests_does_not(connect, monkeypatch):
    runner, stalled = connect(), connect()
    assert (is_answered(runner), is_answered(stalled)) == (True, True)
    monkeypatch.setattr(connections, "SECONDS_FOR_HEADERS", 0.2)
    silent = connect()
    stalled.sendall(REQUEST[:-2])
    assert (is_closed(silent), is_closed(stalled), is_answered(runner)) == (True, True, True)


def test_endless_headers_end_a_connection(connect):
    client = connect()
    client.sendall(REQUEST[:-2] + b"X: " + b"x" * 70_000)
    assert is_closed(client)


def test_the_longest_idle_connection_makes_room_for_a_new_one(connect, monkeypatch):
    monkeypatch.setattr(connections, "_max_connections", lambda: 2)
    first, second = connect(), connect()
    assert (is_answered(second), is_answered(first)) == (True, True)
    assert (is_answered(connect()), is_closed(second), is_answered(first)) == (True, True, True)
