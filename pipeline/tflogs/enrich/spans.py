"""Times the walks, resource operations, plugin calls and throttled waits of one run."""

import msgspec

from tflogs.enrich.addresses import Provider, Resource
from tflogs.parse.record import Moment, Record
from tflogs.tables import Row


class Span(msgspec.Struct, gc=False):
    """Something that has begun, and has not yet been seen to end."""

    kind: str
    name: str
    start: Moment
    phase: str | None
    provider: Provider | None = None
    resource_type: str | None = None
    request_id: str | None = None
    action: str | None = None
    ends_in_log: bool = False  # at TRACE, where the node's own end is more exact than the console's
    may_be_queued: bool = False  # a node's visit begins before it waits for one of the slots of `-parallelism`

    def milliseconds_until(self, seen_at: int) -> float:
        return (seen_at - self.start.seen_at) / 1000


class Spans:
    """The open spans of one run. Each becomes a row as soon as it ends, so a long run keeps only what is in flight."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.resources: dict[str, Span] = {}
        self.calls: dict[str, Span] = {}
        self._walk: Span | None = None
        self._timed_by_log = False

    @property
    def has_open_node(self) -> bool:
        """Whether the log has shown the core begin to visit a resource, and has yet to show the end of that."""
        return any(span.ends_in_log for span in self.resources.values())

    def start_walk(self, record: Record, phase: str) -> None:
        self.end_walk(record.seen_at)
        self._walk = Span("walk", phase, record, phase)

    def end_walk(self, now: int | None) -> None:
        """Ends the walk, and gives its unfinished resources rows without a duration.

        Those that may only have waited for a slot are left out, unless none is known to have got one.
        """
        at_work = [span for span in self.resources.values() if not span.may_be_queued]
        for span in at_work or self.resources.values():
            self.add(span, None)
        self.resources.clear()
        if self._walk:
            self.add(self._walk, self._walk.milliseconds_until(now) if now else None)
            self._walk = None

    def enter_node(self, record: Record, resource: Resource, phase: str | None, provider: Provider | None) -> None:
        """Starts a resource's span where the core begins to visit its node."""
        self._timed_by_log = True
        span = Span("resource", resource.address, record, phase, provider, resource.type, ends_in_log=True)
        span.may_be_queued = True
        self.resources.setdefault(resource.address, span)

    def leave_node(self, record: Record, resource: Resource) -> None:
        if span := self.resources.pop(resource.address, None):
            self.add(span, span.milliseconds_until(record.seen_at) if span.start.timed else None)

    def start_action(
        self, record: Record, resource: Resource, action: str, phase: str | None, provider: Provider | None
    ) -> None:
        """Starts a resource's span where an action begins, or moves its start there from the node's visit."""
        span = self.resources.get(resource.address)
        if span is None and record.console and self._timed_by_log:
            return  # the console can lag behind the log
        if span and not span.ends_in_log and span.action != action:  # a replacement: two operations, one address
            self.add(self.resources.pop(resource.address), None)
            span = None
        if span is None:
            span = self.resources[resource.address] = Span(
                "resource", resource.address, record, phase, provider, resource.type
            )
        if record.timed and (span.may_be_queued or not span.start.timed):
            span.start, span.may_be_queued = record, False
        span.action = action

    def start_work(self, record: Record, resource: Resource, action: str | None) -> None:
        """Moves a span's start to where its node has stopped waiting for a slot."""
        if span := self.resources.get(resource.address):
            if span.may_be_queued:
                span.start = record
            span.action, span.may_be_queued = action, False

    def end_action(self, resource: Resource, duration_ms: float) -> None:
        """Ends a resource's span with the console's duration, unless the log will show its end."""
        span = self.resources.get(resource.address)
        if span and not span.ends_in_log:
            self.add(self.resources.pop(resource.address), duration_ms)

    def end_call(self, request_id: str, now: int, duration_ms: int | None) -> None:
        """Ends a plugin call, with the provider's own measure of it if there is one."""
        span = self.calls.pop(request_id)
        self.add(span, span.milliseconds_until(now) if duration_ms is None else float(duration_ms))

    def finish(self, now: int | None) -> None:
        """Ends all open spans. `now` is None if the log stops before the run does."""
        self.end_walk(now)
        for span in self.calls.values():
            self.add(span, None)

    def add(self, span: Span, duration_ms: float | None) -> None:
        """Adds the row of a span that is over."""
        start = span.start
        provider, version, source = span.provider or (None, None, None)
        self.rows.append(
            {
                "kind": span.kind,
                "name": span.name,
                "started_at": start.time,
                "duration_ms": 0 if duration_ms and duration_ms < 0 else duration_ms,  # timestamps are not monotonic
                "action": span.action,
                "phase": span.phase,
                "provider": provider,
                "provider_version": version,
                "provider_source": source,
                "resource_type": span.resource_type,
                "tf_req_id": span.request_id,
                "log_line": start.line,
                "seen_at": start.seen_at,
            }
        )
