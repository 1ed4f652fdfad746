"""What `tflogs serve` runs beside the receiver. Each goes on from the store's state after a kill."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tflogs.search.settings import Cluster
from tflogs.server.metrics import Metrics
from tflogs.store.delta import DeltaStore


@contextmanager
def indexing(folder: DeltaStore, cluster: Cluster, metrics: Metrics) -> Iterator[None]:
    from tflogs.search.following import Status, follow

    status, stop = Status(), threading.Event()

    def remember(latest: Status) -> None:
        nonlocal status
        status = latest

    metrics.gauge("index_batches_behind", "Commits that are not in OpenSearch.", lambda: status.batches_behind)
    metrics.gauge("index_failing", "1 while OpenSearch cannot be written.", lambda: bool(status.error))
    metrics.gauge("index_rejected_documents", "Documents that it rejected, since the start.", lambda: status.rejected)
    thread = threading.Thread(target=follow, args=(folder, cluster, stop, remember))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
