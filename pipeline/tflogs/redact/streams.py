"""Masks each stream of each unit by itself, so that another's lines never come between those of a secret."""

from collections import defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar

import xxhash

from tflogs.line_tags import MAX_UNIT_BYTES, SKIPPED, STDERR, Line
from tflogs.redact.dressing import Undressed, Undresser

# The lines of any further ones are masked together.
MAX_STREAMS = 10_000
_PLAIN = ""

State = TypeVar("State")


class Streams(Generic[State]):
    """Takes whole lines as they were saved, and returns the text to store, with as many lines."""

    def __init__(
        self,
        mask: Callable[[bytes, State], bytes],
        new_state: Callable[[], State],
        plain: State,
        others: dict[str, State],
    ) -> None:
        """`plain` is the state of lines that name no unit and no stream. `others` gains one for each other stream."""
        self._mask, self._new_state, self._plain, self._others = mask, new_state, plain, others
        self._undresser = Undresser()
        self._masked_units = {b"": b""}

    def feed(self, lines: bytes, *, last: bool = False) -> bytes:
        """Only the `last` lines may end without a line break."""
        if self._undresser.lets_pass(lines):
            return lines and self._mask(lines, self._plain)
        stored = self._masked(self._undresser.feed(lines, last=last))
        return b"\n".join(stored if lines and not lines.endswith(b"\n") else [*stored, b""])

    def _masked(self, undressed: list[Undressed]) -> list[bytes]:
        keys: dict[tuple[bytes, bytes], str] = {}
        by_key: defaultdict[str, list[bytes]] = defaultdict(list)
        for item in undressed:
            for line in item.lines:
                if (writer := (line.unit, line.stream)) not in keys:
                    keys[writer] = self._key(*writer)
                by_key[keys[writer]].append(line.text)
        masked = {
            key: iter(self._mask(b"\n".join([*texts, b""]), self._others.get(key, self._plain)).split(b"\n"))
            for key, texts in by_key.items()
        }

        def tagged(line: Line) -> bytes:
            text = next(masked[keys[line.unit, line.stream]])
            return Line(text, line.time, line.stream, self._masked_unit(line.unit)).tagged()

        return [
            (b"".join(map(tagged, lines)) or SKIPPED) if needs_tags else next(masked[_PLAIN])
            for lines, needs_tags in undressed
        ]

    def _key(self, unit: bytes, stream: bytes) -> str:
        """Returns the key of the stream's state, which it makes if need be. A state may be saved, so it is a hash."""
        if not unit and stream == STDERR:
            return _PLAIN
        key = xxhash.xxh3_64_hexdigest(stream + b";" + unit)
        if key not in self._others and len(self._others) < MAX_STREAMS:
            self._others[key] = self._new_state()
        return key if key in self._others else _PLAIN

    def _masked_unit(self, unit: bytes) -> bytes:
        """A short hash keeps two names apart whose masks are alike."""
        if (name := self._masked_units.get(unit)) is None:
            name = self._mask(unit, self._new_state())
            if name != unit:
                name = name[: MAX_UNIT_BYTES - 5].decode(errors="ignore").encode()
                name += b"~" + xxhash.xxh32_hexdigest(unit)[:4].encode()
            if len(self._masked_units) < MAX_STREAMS:
                self._masked_units[unit] = name
        return name
