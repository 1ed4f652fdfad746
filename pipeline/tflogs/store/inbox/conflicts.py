"""Tells from sizes and prefix hashes whether a chunk can belong to a log."""

from collections.abc import Sequence

from tflogs.store.sources import StoredSource


def may_begin(size: int, marks: Sequence[int], whole_size: int, whole_marks: Sequence[int]) -> bool:
    """Whether the text with `size` and `marks` may be the beginning of the other text, or all of it."""
    if size >= whole_size:
        return size == whole_size and marks[-1] == whole_marks[-1]
    prefix_hashes = list(marks[:-1])
    return prefix_hashes == list(whole_marks[: len(prefix_hashes)])


def contradicts(source: StoredSource, number: int, size: int, marks: Sequence[int]) -> bool:
    """Whether a chunk differs from the one with its number that the source has committed."""
    if not source.shipment:  # `ingest` made it, and no collector may add to it
        return True
    if number >= source.shipment.chunks:
        return False
    if number == source.shipment.chunks - 1 and size != source.size:
        return True
    return not may_begin(size, marks, source.size, source.marks)
