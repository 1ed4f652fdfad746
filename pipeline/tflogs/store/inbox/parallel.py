"""Makes many small requests side by side, since each mostly waits for S3 or for a disk."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

REQUESTS_AT_ONCE = 8


def in_parallel(request: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Returns the result for each item, in order."""
    if len(items) < 2:
        return [request(item) for item in items]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(request, items))
