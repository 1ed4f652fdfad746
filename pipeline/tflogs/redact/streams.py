"""Masks each stream of each unit by itself, so that another's lines never come between those of a secret."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import islice
from typing import Generic, TypeVar

import xxhash

from tflogs.redact.normalize.line_tags import MAX_UNIT_BYTES, SKIPPED, STDERR, Line
from tflogs.redact.normalize.normalizer import NormalizedLine, Normalizer

# The lines of any further streams are masked together.
MAX_STREAMS = 10_000
_PLAIN = ""
_ITEMS_AT_ONCE = 20_000

StreamState = TypeVar("StreamState")


class StreamRedactor(Generic[StreamState]):
    """Takes whole lines as they were saved, and returns the text to store, with as many lines."""

    def __init__(
        self,
        mask: Callable[[bytes, StreamState], bytes],
        new_state: Callable[[], StreamState],
        plain: StreamState,
        others: dict[str, StreamState],
    ) -> None:
        """`plain` is the state of lines that name no unit and no stream. `others` gains one for each other stream."""
        self._mask, self._new_state, self._plain, self._others = mask, new_state, plain, others
        self._normalizer = Normalizer()
        self._masked_units = {b"": b""}

    def feed(self, lines: bytes, *, last: bool = False) -> bytes:
        """Returns the stored form of the lines that are ready. Only the `last` lines may lack a line break."""
        ready, stored = self._normalizer.feed(lines, last=last), []
        while items := list(islice(ready, _ITEMS_AT_ONCE)):
            stored.append(self._masked(items))
        text = b"".join(stored)
        return text[:-1] if lines and not lines.endswith(b"\n") else text

    def _masked(self, items: list[NormalizedLine | bytes]) -> bytes:
        """Masks each stream's lines in one piece, and then puts all lines back into their order."""
        if len(items) == 1 and isinstance(items[0], bytes):
            return self._mask(items[0], self._plain)
        key_of = cache(self._key)
        texts: defaultdict[str, list[bytes]] = defaultdict(list)
        for item in items:
            if isinstance(item, bytes):
                texts[_PLAIN].append(item[:-1])
            else:
                for line in item.lines:
                    texts[key_of(line.unit, line.stream)].append(line.text)
        masked = {
            key: iter(self._mask(b"\n".join([*own, b""]), self._others.get(key, self._plain)).split(b"\n"))
            for key, own in texts.items()
        }

        def tagged(line: Line) -> bytes:
            text = next(masked[key_of(line.unit, line.stream)])
            return Line(text, line.time, line.stream, self._masked_unit(line.unit)).tagged()

        stored: list[bytes] = []
        for item in items:
            if isinstance(item, bytes):
                stored += islice(masked[_PLAIN], item.count(b"\n"))
            elif item.needs_tags:
                stored.append(b"".join(map(tagged, item.lines)) or SKIPPED)
            else:
                stored.append(next(masked[_PLAIN]))
        return b"\n".join([*stored, b""])

    def _key(self, unit: bytes, stream: bytes) -> str:
        """Returns the key of the stream's state, which it makes if need be. A state may be saved, so it is a hash."""
        if not unit and stream == STDERR:
            return _PLAIN
        key = xxhash.xxh3_64_hexdigest(stream + b";" + unit)
        if key not in self._others and len(self._others) < MAX_STREAMS:
            self._others[key] = self._new_state()
        return key if key in self._others else _PLAIN

    def _masked_unit(self, unit: bytes) -> bytes:
        """Returns a unit's name without secrets. A short hash keeps two names apart whose masks are alike."""
        if (name := self._masked_units.get(unit)) is None:
            name = self._mask(unit, self._new_state())
            if name != unit:
                name = name[: MAX_UNIT_BYTES - 5].decode(errors="ignore").encode()
                name += b"~" + xxhash.xxh32_hexdigest(unit)[:4].encode()
            if len(self._masked_units) < MAX_STREAMS:
                self._masked_units[unit] = name
        return name
