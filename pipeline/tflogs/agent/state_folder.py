"""Picks the folder that holds a collector's spool."""

import os
import tempfile
from pathlib import Path

from tflogs.errors import UsageError


def state_folder(given: Path | None) -> Path:
    """Returns the given folder, or else the user's own.

    A container often runs as a user without a home folder to write in. That user gets one in the temporary folder.
    """
    folder = given or Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "tflogs")
    try:
        folder = folder.expanduser().absolute()
    except RuntimeError:
        if given:
            raise UsageError(f"{folder}: that user has no home folder; set TFLOGS_STATE") from None
        return _temporary_folder()
    return folder if given or os.path.exists(folder) or can_be_written(folder) else _temporary_folder()  # noqa: PTH110


def can_be_written(folder: Path) -> bool:
    """Tells whether this user may write in a folder, or make it."""
    nearest = nearest_folder(folder)
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def nearest_folder(folder: Path) -> Path:
    """Returns the folder if it exists, and else what it would be made in."""
    return next(one for one in (folder, *folder.parents) if os.path.exists(one))  # noqa: PTH110 (never raises)


def _temporary_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f".tflogs.{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise UsageError(f"{folder} belongs to another user, and the home folder cannot be written; set TFLOGS_STATE")
    return folder
