"""Reads or copies everything that a store holds."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tflogs.store.objects import ObjectStore


def copy_store(source, target):
    """File by file, as `cp -a` or `aws s3 sync` does it."""
    source, target = ObjectStore(source), ObjectStore(target)
    for entry in source.list("", recursive=True):
        target.write(entry.name, source.read(entry.name))


def stored_bytes(folder):
    """Everything under a folder, decoded, to look for secrets in."""
    parts = []
    for path in filter(Path.is_file, folder.rglob("*")):
        data = path.read_bytes()
        if data.startswith(b"PAR1"):
            data = repr([_stored_values(column) for column in _with_dictionaries(data).columns]).encode()
        elif data.startswith(b"\x28\xb5\x2f\xfd"):
            data = pa.CompressedInputStream(pa.BufferReader(data), "zstd").read()
        parts.append(data)
    return b"\n".join(parts)


def _with_dictionaries(parquet):
    metadata = pq.read_metadata(pa.BufferReader(parquet))
    columns = range(metadata.num_columns)
    return pq.ParquetFile(pa.BufferReader(parquet), metadata=metadata, read_dictionary=columns).read(use_threads=False)


def _stored_values(column):
    """A dictionary may hold values that no row has."""
    return [getattr(chunk, "dictionary", chunk).to_pylist() for chunk in column.chunks]
