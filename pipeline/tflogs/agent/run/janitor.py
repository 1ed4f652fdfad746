"""Clears a job's folder away, once no process of the job can need it.

A process that the job has left in the background still has the paths of the shims and of the log drop. Without those
files, its Terraform would not be found, or would print its log on the console.
"""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from tflogs.agent.run.channel import socket_of
from tflogs.agent.run.log_drop import ALL_DROPS

# Its arguments are the job's folder and the worker's socket, which is still there only after a kill.
_SCRIPT = f"""
read -r nothing
for drop in "$1"/{ALL_DROPS}; do [ -L "$drop" ] || ln -sf /dev/null "$drop"; done
if [ -d "$1" ] && [ ! -e "$2" ]; then
  while cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep -qF "$1/"; do sleep 5; done
  rm -rf "$1"
fi
"""


def start_janitor(job: Path) -> None:
    """Starts a shell that takes the folder over when this process and the worker are both gone.

    It points the log drops at /dev/null, in case the two were killed, and deletes what `clear_away` had to leave.
    """
    both_are_gone, _held_until_exit = os.pipe()
    with suppress(OSError):
        subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "sh", job, socket_of(job)],
            cwd="/",
            env={"PATH": os.defpath},
            stdin=both_are_gone,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    os.close(both_are_gone)


def clear_away(job: Path) -> None:
    """Deletes the folder of a job that has ended. If a process may still use it, only the worker's socket goes."""
    if job.exists() and _is_in_an_environment(job):
        with suppress(OSError):
            socket_of(job).unlink()
    else:
        shutil.rmtree(job, ignore_errors=True)


def _is_in_an_environment(job: Path) -> bool:
    """Whether a running process was given a path in the folder. Only Linux tells, and only of this user's."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if bytes(job) + b"/" in (process / "environ").read_bytes():
                return True
    return False
