"""Hashes of a log's beginnings, taken while it is read.

They are of the original bytes, so they stay valid when redaction rules or settings change.
"""

from collections.abc import Callable, Iterable

import xxhash

FIRST_PREFIX_BYTES = 32


def hash_of(data: bytes) -> int:
    return _signed(xxhash.xxh3_64_intdigest(data))


def prefix_length(index: int) -> int:
    return FIRST_PREFIX_BYTES << index


class PrefixHasher:
    """Hashes a log's first 32, 64, 128, … bytes, and up to wherever a stored log that starts like it ends."""

    def __init__(self, stored_sizes: Callable[[int, range], Iterable[int]] = lambda _mark, _within: ()) -> None:
        self._stored_sizes = stored_sizes
        self._hash = xxhash.xxh3_64()
        self._prefix_hashes: list[int] = []
        self._stops = [FIRST_PREFIX_BYTES]  # descending; the first is the next doubling
        self.size = 0
        self.prefixes: dict[int, int] = {}

    @property
    def marks(self) -> list[int]:
        return [*self._prefix_hashes, _signed(self._hash.intdigest())]

    def update(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            count = self._stops[-1] - self.size
            self._hash.update(rest[:count])
            self.size += min(count, len(rest))
            rest = rest[count:]
            if self.size == self._stops[-1]:
                self._stop()

    def _stop(self) -> None:
        mark = self.prefixes[self._stops.pop()] = _signed(self._hash.intdigest())
        if not self._stops:
            self._prefix_hashes.append(mark)
            ends = self._stored_sizes(mark, range(self.size + 1, 2 * self.size))
            self._stops = [2 * self.size, *sorted(ends, reverse=True)]


def _signed(unsigned: int) -> int:
    return unsigned - (1 << 63)
