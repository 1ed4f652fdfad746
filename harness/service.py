"""A real `tflogs serve` on loopback."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import urllib3

from harness.servers import free_port, running
from tflogs.store.catalog import Catalog
from tflogs.store.delta import DeltaStore
from tflogs.store.inbox.inbox import Inbox
from tflogs.wire.protocol import DIGEST_NUMBER

COMMAND = [str(Path(sys.executable).with_name("tflogs"))]
# A server pauses for seconds between commits. Tests that are not about that pause need not wait for it.
_EAGER = """
from tflogs.load import consumer
consumer.SECONDS_BETWEEN_COMMITS = 1
import tflogs.__main__
"""
EAGER_COMMAND = [sys.executable, "-P", "-c", _EAGER]


class Service:
    """It can be started again after it was stopped or killed, on the same port."""

    def __init__(self, folder, store, *arguments, environment=None, command=COMMAND):
        self.store, self.port = store, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / f"serve-{self.port}.log"
        self.command = [*command, "serve", "--listen", f"127.0.0.1:{self.port}", "--store", store, *arguments]
        self.environment = environment or {}

    @contextmanager
    def running(self):
        self.log.touch()
        environment, starts = os.environ | self.environment, self._starts()
        with running(self.command, self.log, lambda: self._starts() > starts, env=environment) as process:
            self.process = process
            yield self

    def _starts(self):
        return self.log.read_text().count("listening on")

    def metrics(self):
        lines = urllib3.request("GET", f"{self.url}/metrics").data.decode().splitlines()
        return {name: float(value) for name, value in (line.split() for line in lines if not line.startswith("#"))}

    def is_in_sync(self):
        """Whether all that it has acknowledged is in the tables."""
        store = DeltaStore(self.store)
        inbox = Inbox(store)
        inbox.refresh()
        chunks = inbox.chunks()
        committed = {one.source_id: one.shipment.chunks for one in Catalog(store).by_id(chunks) if one.shipment}
        return all(n < committed.get(id, 0) or n == DIGEST_NUMBER for id, numbers in chunks.items() for n in numbers)

    def stop(self):
        """All that was acknowledged is in the tables when this returns."""
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()
