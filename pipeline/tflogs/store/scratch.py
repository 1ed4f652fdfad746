"""Temporary folders for a store's rows and text. One that a killed process leaves is deleted by a later process.

The owner locks its folder, and the system releases that lock however the owner ends. systemd's cleaning of old
temporary files spares a locked folder too. Windows has no such lock, so there a killed process's folder stays.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

_PREFIX = "tflogs-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Lends a new, empty folder."""
    with TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name, ExitStack() as lock:
        with suppress(OSError):  # a file system without locks
            lock.enter_context(_locked(Path(name)))
        yield Path(name)


def delete_abandoned_folders() -> None:
    """Deletes the scratch folders whose owner has died. An empty one stays, since its owner may be about to lock it."""
    try:
        parent = Path(gettempdir())
    except FileNotFoundError:  # no temporary folder can be written, as on a full disk
        return
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is locked, gone, or another user's
            if any(folder.iterdir()):
                with _locked(folder):
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Holds the folder's lock, or raises OSError at once."""
    if sys.platform == "win32":
        raise OSError("Windows cannot lock a folder")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
