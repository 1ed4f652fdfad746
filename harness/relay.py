"""Stands between collectors and a server on loopback: it sees the traffic, and can cut connections."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import urllib3


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        relay, size = self.server, int(self.headers["Content-Length"])
        body = self.rfile.read(size)
        if len(body) < size:
            return
        relay.bodies.append(body)
        with suppress(urllib3.exceptions.HTTPError, OSError):
            url = relay.target + urlsplit(self.path).path
            answer = urllib3.request("POST", url, body=body, headers=dict(self.headers), retries=False, timeout=60)
            relay.answered.append((self.path, answer.status))
            if not relay.cuts():  # the worst moment: the server has the chunk, and the collector does not know
                self.send_response(answer.status)
                self.send_header("Content-Length", str(len(answer.data)))
                self.end_headers()
                self.wfile.write(answer.data)

    def log_message(self, *_arguments):
        pass


@contextmanager
def relay(target, cuts=lambda: False):
    """Yields an object with its `url`, the `bodies` that it has seen, and each path and status `answered`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.target, server.cuts, server.bodies, server.answered = target, cuts, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
