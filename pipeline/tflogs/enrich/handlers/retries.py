"""Handlers for the requests that an API throttles, and for their retries."""

import re

from tflogs.enrich.handlers import Match
from tflogs.enrich.handlers.matches import milliseconds
from tflogs.enrich.plugins import find_origin
from tflogs.enrich.run import Run
from tflogs.enrich.spans import Span
from tflogs.enrich.throttling import Retry
from tflogs.parse.record import Moment, Record

_REQUEST_FIELD = re.compile(
    r' (tf_req_id|tf_provider_addr|tf_resource_type|tf_data_source_type|rpc\.method)="?([\w./-]{1,127})'
)
_OPERATION = re.compile(r"(?:Response|[Rr]equest) (\w{1,40}/\w{1,80})\b")
_ANNOUNCED_PAUSE = re.compile(
    r"(?:(?:retrying|API request) in|sleeping for) "
    r"(?:(?P<h>\d{1,4})h)?(?:(?P<m>\d{1,4})m)?(?P<s>\d{1,6}(?:\.\d{1,9})?)(?P<milli>m?)s\b"
)


def throttled(run: Run, record: Record, _match: Match) -> None:
    """Starts a wait. It lasts as long as the record announces, or else until the retry."""
    record.error_class = "throttling"
    key, operation, fields = _request(record)
    origin = find_origin(run.plugins.origins, record.relayed_from or fields.get("tf_provider_addr", ""))
    resource_type = fields.get("tf_resource_type") or fields.get("tf_data_source_type")
    start = Moment(record.seq, record.line, record.time, record.seen_at, record.timed)  # without its long message
    provider, request_id = origin and origin.provider, fields.get("tf_req_id")
    span = Span("throttle", operation or "HTTP request", start, run.phase, provider, resource_type, request_id)
    if pause := _ANNOUNCED_PAUSE.search(record.message):
        run.spans.add(span, milliseconds(pause))
    else:
        run.throttling.wait(key, span, run.spans)


def throttled_as_dumped(run: Run, record: Record, match: Match) -> None:
    """Starts a wait in place of those that the dump of the same answer has started, which name no operation."""
    run.throttling.waits.pop(_key(record, operation=None), None)
    throttled(run, record, match)


def retried(run: Run, record: Record, _match: Match) -> None:
    """Notes a retry that the provider announces."""
    if run.throttling.waits:
        run.throttling.announced.append(Retry(record.seq, record.seen_at, _request(record)[0]))


def _request(record: Record) -> tuple[str, str | None, dict[str, str]]:
    """Returns the key that an answer shares with its retry, its API operation, and the record's fields."""
    fields = dict(_REQUEST_FIELD.findall(record.message))
    named = _OPERATION.search(record.message, 0, 200)
    operation = fields.get("rpc.method") or (named[1] if named else None)
    return fields.get("tf_req_id") or _key(record, operation), operation, fields


def _key(record: Record, operation: str | None) -> str:
    return f"{record.relayed_from} {operation}"
