"""A real `tflogs serve` on loopback."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import urllib3

from harness.servers import free_port, running
from tflogs.load.inbox import Inbox
from tflogs.store.objects import ObjectStore

COMMAND = [str(Path(sys.executable).with_name("tflogs"))]


class Service:
    """It can be started again after it was stopped or killed, on the same port."""

    def __init__(self, folder, store, *arguments, environment=None):
        self.store, self.port = store, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / f"serve-{self.port}.log"
        self.command = [*COMMAND, "serve", "--listen", f"127.0.0.1:{self.port}", "--store", store, *arguments]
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

    def is_level(self):
        """Whether all that it has acknowledged is in the tables."""
        return not Inbox(ObjectStore(self.store)).waiting()

    def stop(self):
        """All that was acknowledged is in the tables when this returns."""
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()
