"""What `/metrics` shows."""

import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from tflogs.load.consumer import Backlog

REFUSALS = ("unauthorized", "malformed", "too_large", "busy", "backlog", "disk_full", "store_failed", "conflict")


class Metrics:
    """The counters and gauges of one server."""

    def __init__(self, backlog: Callable[[], Backlog]) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.chunks = self._counter("chunks_received", "Chunks acknowledged, repeats included.")
        self.bytes = self._counter("received_bytes", "Their text, in bytes.")
        self.refusals = self._counter("refusals", "Requests refused.", "reason")
        for reason in REFUSALS:
            self.refusals.labels(reason)
        self.failures = self._counter("enrich_failures", "Tries to commit a batch that failed.")
        self.gauge("lag_seconds", "The age of the oldest chunk that is not in the tables.", lambda: _age(backlog()))
        self.gauge("backlog_chunks", "Chunks that are not in the tables.", lambda: backlog().chunks)
        self.gauge("backlog_bytes", "Their compressed size.", lambda: backlog().bytes)
        self.gauge("out_of_order_chunks", "Chunks that wait for an earlier one.", lambda: backlog().out_of_order)
        self.gauge("open_sources", "Logs that are still arriving.", lambda: backlog().open_sources)

    def gauge(self, name: str, meaning: str, value: Callable[[], float]) -> None:
        Gauge(f"tflogs_{name}", meaning, registry=self.registry).set_function(value)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"tflogs_{name}", meaning, labels, registry=self.registry)


def _age(backlog: Backlog) -> float:
    return max(time.time() - backlog.oldest_at, 0) if backlog.oldest_at else 0
