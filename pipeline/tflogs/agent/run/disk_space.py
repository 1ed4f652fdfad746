"""Tells whether a log has room on its disk. Terraform ignores a write to its log that fails."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tflogs.agent.run.channel import private_folder
from tflogs.agent.run.log_settings import writes_own_log

# With less than this, a write may have failed since the last look.
_NEARLY_NOTHING = 1 << 20
_ROOM_FOR_A_LOG = 256 << 20
_UNRECORDED = "unrecorded"


def is_disk_full(descriptor: int) -> bool:
    """Tells whether the disk of an open file is full, or nearly so."""
    return _free_bytes(descriptor) < _NEARLY_NOTHING


def endangers_own_log(job: Path, environment: Mapping[str, str]) -> bool:
    """Tells whether a call writes a log for its job that might fit its own disk, but not that of the job's folder."""
    if not writes_own_log(environment):
        return False
    try:
        return _free_bytes(job) < min(_ROOM_FOR_A_LOG, _free_bytes(Path(environment["TF_LOG_PATH"]).parent) / 2)
    except OSError:
        return False


def mark_unrecorded_call(job: Path) -> None:
    """Leaves a sign for `tflogs run` that a call went unrecorded for lack of room."""
    with suppress(OSError):
        (private_folder(job) / _UNRECORDED).touch()


def had_unrecorded_call(job: Path) -> bool:
    return os.access(private_folder(job) / _UNRECORDED, os.F_OK)


def _free_bytes(place: int | Path) -> float:
    disk = os.statvfs(place)
    if not disk.f_blocks:  # it tells no size, as ramfs does
        return float("inf")
    return (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize
