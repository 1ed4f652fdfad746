"""Follows the plugin calls that a provider logs. They are too many for rules, and all they need is in their fields."""

from bisect import bisect_right
from functools import cache, cached_property
from itertools import repeat
from operator import itemgetter

from tflogs.enrich.addresses import Provider
from tflogs.enrich.context import Context
from tflogs.enrich.log_rules import CALL_ANSWERED, CALL_RECEIVED, HTTP_REQUEST_SENT, PLUGIN
from tflogs.enrich.plugins import find_origin
from tflogs.enrich.run import Run
from tflogs.enrich.spans import Span
from tflogs.enrich.throttling import Retry
from tflogs.parse.block import RecordBlock, RowSelection, RunPart


class Calls:
    """Pairs the starts and ends of the plugin calls within one block, and finds the retries of throttled requests."""

    def __init__(self, block: RecordBlock) -> None:
        self._block = block
        self._starts = block.select([CALL_RECEIVED], PLUGIN.value, with_fields=("tf_req_id", "rpc"))
        self._answers = block.select(CALL_ANSWERED, PLUGIN.value, with_fields=("tf_req_id",))

    def follow(self, run: Run, part: RunPart, contexts: list[Context]) -> None:
        """Adds the calls of one run's rows to its spans. The rules must have seen those rows."""
        if run.throttling.waits:
            requests = self._http_requests.within(part)
            retries = map(Retry, requests.seq(), requests.seen_at(), requests.field("tf_req_id"))
            run.throttling.resume(retries, run.spans)
        starts, answers = self._starts.within(part), self._answers.within(part)
        if not (starts or answers):
            return
        # A step is a start with its span, or an answer with its time and the call's duration.
        answered = zip(answers.seen_at(), answers.field("tf_req_duration_ms"), strict=True)
        steps: list[tuple[int, str, Span | tuple[int, int | None]]] = [
            *zip(starts.seq(), starts.field("tf_req_id"), _spans(starts, contexts), strict=True),
            *zip(answers.seq(), answers.field("tf_req_id"), answered, strict=True),
        ]
        open_calls = run.spans.calls
        for seq, request_id, step in sorted(steps, key=itemgetter(0)):
            if isinstance(step, Span):
                open_calls[request_id] = step
            elif request_id not in open_calls:
                continue
            elif seq in run.answers_in_panic:
                run.panicked_types.add(open_calls[request_id].resource_type or "")
            else:
                run.spans.end_call(request_id, *step)

    @cached_property
    def _http_requests(self) -> RowSelection:
        return self._block.select(HTTP_REQUEST_SENT, PLUGIN.value, with_fields=("tf_req_id",))


def _spans(starts: RowSelection, contexts: list[Context]) -> list[Span]:
    """Returns a span for each record that starts a call."""

    @cache
    def provider_of(context_index: int, name: str | None) -> Provider | None:
        origin = find_origin(contexts[context_index].origins, name or "")
        return origin and origin.provider

    first_rows = [context.row for context in contexts]
    context_indices = [bisect_right(first_rows, row) - 1 for row in starts.rows()]
    phases = [contexts[index].phase for index in context_indices]
    providers = map(provider_of, context_indices, _coalesce(starts.loggers(), starts.field("tf_provider_addr")))
    types = _coalesce(starts.field("tf_resource_type"), starts.field("tf_data_source_type"))
    names, request_ids = starts.field("rpc"), starts.field("tf_req_id")
    return list(map(Span, repeat("rpc"), names, starts.moments(), phases, providers, types, request_ids))


def _coalesce(values: list[str | None], fallbacks: list[str | None]) -> list[str | None]:
    return [value or fallback for value, fallback in zip(values, fallbacks, strict=True)]
