"""Real HTTP and SMTP servers on loopback."""

import email
import email.policy
import gc
import threading
import warnings
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller

from harness.servers import free_port


@contextmanager
def http_server(answer, context=None, *, keep_alive=False):
    """`answer(request, body)` gives the status and the body of the reply. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1" if keep_alive else "HTTP/1.0"

        def do_GET(self):
            status, body = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Mailbox:
    def __init__(self):
        self.port, self.mails, self.refused = free_port(), [], set()

    async def handle_DATA(self, _server, _session, envelope):
        if self.refused & set(envelope.rcpt_tos):
            return "451 try later"
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def smtp_server(**options):
    box = Mailbox()
    server = Controller(box, hostname="127.0.0.1", port=box.port, ready_timeout=60, server_hostname="test", **options)
    server.start()
    try:
        yield box
    finally:
        # aiosmtpd leaves the socket of a late connection open. Its warning would fail whichever test collects it.
        with warnings.catch_warnings(action="ignore", category=ResourceWarning):
            server.stop()
            del server
            gc.collect()
