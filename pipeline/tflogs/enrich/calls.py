"""Follows the plugin calls that a provider logs. They are too many for rules, and all they need is in their fields."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from itertools import repeat

import numpy as np

from tflogs.enrich.addresses import Provider
from tflogs.enrich.log_rules import CALL_ANSWERED, CALL_RECEIVED, HTTP_REQUEST_SENT, PLUGIN
from tflogs.enrich.plugins import find_speaker
from tflogs.enrich.rule_matches import may_have_voice, moments
from tflogs.enrich.run import Run
from tflogs.enrich.spans import Span
from tflogs.enrich.throttling import Retry
from tflogs.parse.arrays.dictionary import Coded
from tflogs.parse.arrays.text import Ints
from tflogs.parse.events import Scene
from tflogs.parse.record import Moment
from tflogs.parse.timeline import RunPart, Timed


class Calls:
    """Pairs the starts and ends of the plugin calls within one block, and finds the retries of throttled requests."""

    def __init__(self, block: Timed, fields: Mapping[str, Coded]) -> None:
        self._block, self._fields, records = block, fields, block.records
        maybe = may_have_voice(records, PLUGIN) & fields["tf_req_id"].is_valid
        self._has_request_id = maybe
        self._is_start = records.begin_with([CALL_RECEIVED], maybe & fields["rpc"].is_valid)
        self._rows = (self._is_start | records.begin_with(CALL_ANSWERED, maybe)).nonzero()[0]

    def follow(self, run: Run, part: RunPart, scenes: list[Scene]) -> None:
        if run.throttling.waits:
            run.throttling.resume(self._http_requests(part), run.spans)
        if not len(rows := self._rows[slice(*self._rows.searchsorted((part.start, part.end)))]):
            return
        records, spans = self._block.records, run.spans
        started = self._spans(rows[self._is_start[rows]], scenes)
        fields = (self._fields[name].at(rows) for name in ("tf_req_id", "tf_req_duration_ms"))
        panics = records.hits.panics
        in_panic = panics.searchsorted(records.starts[rows], "right") < panics.searchsorted(records.ends[rows], "right")
        others = (column.tolist() for column in (self._is_start[rows], self._block.seen_at[rows], in_panic))
        for request_id, duration_ms, is_start, seen_at, is_in_panic in zip(*fields, *others, strict=True):
            if is_start:
                spans.calls[request_id] = next(started)
            elif request_id not in spans.calls:
                continue
            elif is_in_panic:
                run.panicked_types.add(spans.calls[request_id].resource_type or "")
            else:
                spans.end_call(seen_at, request_id, duration_ms)

    @cached_property
    def _request_rows(self) -> Ints:
        return self._block.records.begin_with(HTTP_REQUEST_SENT, self._has_request_id).nonzero()[0]

    def _http_requests(self, part: RunPart) -> Iterator[Retry]:
        rows = self._request_rows[slice(*self._request_rows.searchsorted((part.start, part.end)))]
        seq, seen_at = rows + self._block.records.first_seq, self._block.seen_at[rows]
        return map(Retry, seq.tolist(), seen_at.tolist(), self._fields["tf_req_id"].at(rows))

    def _spans(self, rows: Ints, scenes: list[Scene]) -> Iterator[Span]:
        @cache
        def provider_of(scene: int, name: str | None) -> Provider | None:
            speaker = find_speaker(scenes[scene].speakers, name or "")
            return speaker and speaker.provider

        fields, block = self._fields, self._block
        in_scenes = (np.searchsorted([scene.row for scene in scenes], rows, side="right") - 1).tolist()
        speakers = _first_given(block.records.logger, fields["tf_provider_addr"], rows)
        return map(
            Span,
            repeat("rpc"),
            fields["rpc"].at(rows),
            map(Moment, *moments(block, rows)),
            [scenes[scene].phase for scene in in_scenes],
            map(provider_of, in_scenes, speakers),
            _first_given(fields["tf_resource_type"], fields["tf_data_source_type"], rows),
            fields["tf_req_id"].at(rows),
        )


def _first_given(column: Coded, other: Coded, rows: Ints) -> list[str | None]:
    return [value or fallback for value, fallback in zip(column.at(rows), other.at(rows), strict=True)]
