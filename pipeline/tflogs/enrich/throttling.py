"""Times how long a provider waits between an answer that throttles a request and its next try."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tflogs.enrich.spans import Span, Spans

_MAX_OPEN_WAITS = 10_000


class Retry(NamedTuple):
    """A record that shows a request being sent, perhaps again."""

    seq: int
    seen_at: int
    key: str


class Throttling:
    """The waits that are open in one run.

    A wait and its retry share a key: the plugin call's id or, where the provider logs none, the API operation.
    """

    def __init__(self) -> None:
        self.waits: defaultdict[str, list[Span]] = defaultdict(list)
        self.announced: list[Retry] = []  # by the provider's own words, since the last `resume`

    def wait(self, key: str, span: Span, spans: Spans) -> None:
        """Opens a wait. Past the limit, it becomes a row without a duration at once."""
        if key in self.waits or len(self.waits) < _MAX_OPEN_WAITS:
            self.waits[key].append(span)
        else:
            spans.add(span, None)

    def resume(self, requests: Iterable[Retry], spans: Spans) -> None:
        """Ends each wait at the first retry or request after it that has its key."""
        for retry in sorted([*self.announced, *requests]):
            if (waits := self.waits.get(retry.key)) is None:
                continue
            while waits and waits[0].start.seq < retry.seq:
                wait = waits.pop(0)
                spans.add(wait, wait.milliseconds_until(retry.seen_at))
            if not waits:
                del self.waits[retry.key]
        self.announced.clear()

    def finish(self, spans: Spans) -> None:
        """Gives the waits that no retry has ended rows without a duration."""
        for waits in self.waits.values():
            for wait in waits:
                spans.add(wait, None)
        self.waits.clear()
