"""The keys under which the index lists a source: its id, and its prefix hashes.

A prefix key has two bytes for each of a log's prefix hashes, in order, after two more of the first hash. So the key of
a log's beginning is a beginning of the log's key, and in sorted order all logs that begin alike stand together.
Two bytes can collide, so whoever finds a row compares its full hashes.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

INDEXED_COLUMNS = ["source_id", "size", "marks", "state"]
# `row` is the source's place in its file. `size` and `hash` are those of the whole log.
ENTRY_SCHEMA = pa.schema([("key", pa.binary()), ("row", pa.int32()), ("size", pa.int64()), ("hash", pa.int64())])
_ID_TAG, _PREFIX_TAG = b"i", b"p"
_HASH_BITS = 16
_KEY_PART = np.dtype(">u2")


def id_key(source_id: str) -> bytes:
    return _ID_TAG + source_id.encode()


def prefix_key(prefix_hashes: Sequence[int]) -> bytes:
    """Returns the key of the logs with exactly those prefix hashes, without the hash of the whole."""
    parts = [prefix_hashes[0] >> _HASH_BITS, *prefix_hashes] if prefix_hashes else [0]
    return _PREFIX_TAG + np.array(parts, np.int64).astype(_KEY_PART).tobytes()


def after_all_longer(key: bytes) -> bytes:
    """Returns a key that sorts after all that begin with this one, and before the other keys that follow."""
    return key + b"\xff" * 256


def entries_of(sources: pa.Table) -> pa.Table:
    """Returns the index entries of rows of `sources`. A duplicate is found only by its id, since it has no rows."""
    count, marks = len(sources), sources["marks"].combine_chunks()
    row, unused = np.arange(count, dtype=np.int32), np.zeros(count, np.int64)
    ids = _tagged(_ID_TAG, sources["source_id"].cast(pa.binary()))
    by_id = pa.table([ids, row, unused, unused], schema=ENTRY_SCHEMA)
    is_listed = pc.and_(pc.not_equal(sources["state"], "duplicate"), pc.greater(pc.list_value_length(marks), 0))
    if not len(listed := np.flatnonzero(is_listed.to_numpy())):
        return by_id
    keys, whole_hashes = _prefix_keys(marks.take(listed))
    sizes = sources["size"].to_numpy()[listed]
    return pa.concat_tables([by_id, pa.table([keys, row[listed], sizes, whole_hashes], schema=ENTRY_SCHEMA)])


def _prefix_keys(marks: pa.ListArray) -> tuple[pa.Array, "np.ndarray"]:
    """Does `prefix_key` for each list at once. It also returns the last hash of each list, that of the whole log."""
    hashes, offsets = marks.values.to_numpy(), marks.offsets.to_numpy()
    starts, lengths = offsets[:-1], np.diff(offsets)
    # Moving each list one place to the right drops its last hash, and makes room for the first hash's further bytes.
    parts = np.roll(hashes.astype(_KEY_PART), 1)
    parts[starts] = np.where(lengths > 1, hashes[starts] >> _HASH_BITS, 0).astype(_KEY_PART)
    # Arrow's layout of a binary array: no nulls, where each value starts in the data, and the data.
    buffers = [None, pa.py_buffer(offsets * _KEY_PART.itemsize), pa.py_buffer(parts.tobytes())]
    return _tagged(_PREFIX_TAG, pa.Array.from_buffers(pa.binary(), len(marks), buffers)), hashes[offsets[1:] - 1]


def _tagged(tag: bytes, values: pa.Array | pa.ChunkedArray) -> pa.Array:
    return pc.binary_replace_slice(values, 0, 0, tag)
