"""The timed jobs, and how often each runs."""

from collections.abc import Callable
from datetime import UTC, datetime

from tflogs.maintenance.jobs import JobRunner, JobSettings
from tflogs.notify.schedule import Schedule
from tflogs.notify.settings import NotifySettings
from tflogs.search.settings import Cluster
from tflogs.server.enrichment import Enrichment
from tflogs.server.metrics import Metrics
from tflogs.server.replicas import Replica
from tflogs.server.scheduler import Scheduler
from tflogs.store.delta import DeltaStore
from tflogs.store.heartbeats import HEARTBEAT_SECONDS

# Each poll lists the inbox, which S3 charges for.
_INBOX_POLL_SECONDS_ON_DISK, _INBOX_POLL_SECONDS_ON_S3 = 0.5, 3


def add_enrichment(
    scheduler: Scheduler,
    store: DeltaStore,
    enrichment: Enrichment,
    replica: Replica,
    metrics: Metrics,
    on_commit: Callable[[], None] | None,
) -> None:
    """Commits this replica's part of the inbox. At the end it commits all of it, whoever acknowledged it."""

    def poll() -> None:
        with metrics.failures.count_exceptions():
            if enrichment.poll() and on_commit:
                on_commit()

    seconds = _INBOX_POLL_SECONDS_ON_DISK if store.is_local else _INBOX_POLL_SECONDS_ON_S3
    scheduler.every(seconds, poll, "commit chunks", finish=enrichment.finish)
    scheduler.every(HEARTBEAT_SECONDS, replica.beat, "write to the store", at_once=False, finish=replica.leave)


def add_indexing(scheduler: Scheduler, store: DeltaStore, cluster: Cluster, metrics: Metrics) -> Callable[[], None]:
    """Keeps OpenSearch in sync with the store. Returns what to call after a commit, so that it is indexed at once."""
    from tflogs.search.following import IndexFollower  # late, since the client is slow to load

    index = IndexFollower(store, cluster, scheduler.stopping)
    metrics.gauge("index_batches_behind", "Commits that are not in OpenSearch.", lambda: index.status.batches_behind)
    metrics.gauge("index_failing", "1 while OpenSearch cannot be written.", lambda: bool(index.status.error))
    metrics.gauge("index_rejected_documents", "Documents rejected since the start.", lambda: index.status.rejected)
    scheduler.every(1, index.poll, "index")
    return index.wake


def add_notifications(scheduler: Scheduler, store: DeltaStore, plan: NotifySettings) -> None:
    """Makes and sends the alerts and the weekly report."""
    schedule = Schedule(store, plan, started_at=datetime.now(UTC))
    scheduler.every(plan.seconds_between_checks, schedule.all, "make the alerts and reports")


def add_maintenance(
    scheduler: Scheduler, store: DeltaStore, settings: JobSettings, metrics: Metrics | None = None
) -> None:
    """Starts each job of maintenance when it is due, in a process of its own."""
    runner = JobRunner(store, settings)
    scheduler.every(runner.seconds_between_calls, runner.start_due, "start upkeep", at_once=False, finish=runner.close)
    if metrics:
        meaning = "How long ago a job of upkeep should have succeeded."
        metrics.gauge("upkeep_overdue_seconds", meaning, runner.overdue_seconds)
