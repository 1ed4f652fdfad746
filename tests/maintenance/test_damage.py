"""What the commands do with a store that has lost files, or whose files are damaged."""

import os

import pytest
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from tests.maintenance.support import job
from tests.support import tflogs


def spoil_pages(path):
    """Overwrites the rows of a Parquet file, and leaves its footer whole."""
    data = path.read_bytes()
    footer = int.from_bytes(data[-8:-4], "little") + 8
    path.write_bytes(data[:4] + b"\xff" * (len(data) - footer - 4) + data[-footer:])


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 500), spoil_pages])
@pytest.mark.parametrize(
    ("table", "command"),
    [
        ("sources", ["ingest", "-"]),
        ("sources", ["compact"]),
        ("runs", ["reprocess"]),
        ("runs", ["prune", "--erase-repository=acme/network"]),
    ],
)
def test_a_command_names_the_file_that_it_cannot_read(filled, table, command, harm):
    for path in filled.glob(f"{table}/day=*/*.parquet"):
        harm(path)
    [line] = tflogs(*command, "--store", filled, stdin=job(9), status=1).stderr.splitlines()
    assert f"{filled}/{table}/day=" in line
    assert "run `tflogs verify`" in line


@pytest.mark.parametrize("write", ["create_checkpoint", "create_write_transaction"])
def test_compact_on_a_full_disk_says_so(filled, monkeypatch, write):
    def full(*_arguments, **_options):
        raise DeltaError("Kernel error: Unable to copy data to file: No space left on device (os error 28)")

    monkeypatch.setattr(DeltaTable, write, full)
    [line] = tflogs("compact", "--grace=0", "--store", filled, status=1).stderr.splitlines()
    assert line.startswith(f"tflogs: {filled}/sources/_delta_log")
    assert line.endswith("No space left on device; make room on the disk, and run the command again")
