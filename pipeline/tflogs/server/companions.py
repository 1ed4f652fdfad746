"""What `tflogs serve` runs beside the receiver. Each goes on from the store's state after a kill."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tflogs.search.settings import Cluster
from tflogs.server.metrics import Metrics
from tflogs.store.delta import DeltaStore


@contextmanager
def indexing(folder: DeltaStore, cluster: Cluster, metrics: Metrics) -> Iterator[None]:
    from tflogs.search.following import IndexFollower

    stop = threading.Event()
    follower = IndexFollower(folder, cluster, stop)

    def follow() -> None:
        while not stop.wait(1):
            follower.wake()
            follower.poll()

    metrics.gauge("index_batches_behind", "Commits that are not in OpenSearch.", lambda: follower.status.batches_behind)
    metrics.gauge("index_failing", "1 while OpenSearch cannot be written.", lambda: bool(follower.status.error))
    metrics.gauge(
        "index_rejected_documents", "Documents that it rejected, since the start.", lambda: follower.status.rejected
    )
    thread = threading.Thread(target=follow)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
