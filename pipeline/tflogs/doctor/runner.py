"""Checks what `tflogs run` would find in this job: the log level, the repository's name and the spool."""

import os
import shutil
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from tflogs.agent.run.ci import identity_with_origin
from tflogs.agent.run.log_settings import levels_for
from tflogs.agent.spool import FILE_NAME, Spool
from tflogs.agent.state_folder import can_be_written, nearest_folder
from tflogs.doctor.diagnosis import Diagnosis, failed, passed, warning
from tflogs.errors import TflogsError
from tflogs.text import counted, one_line

_SILENT_LEVELS = ("WARN", "ERROR", "OFF")
_MIN_FREE_BYTES = 1 << 20


def check_log_level(environment: Mapping[str, str]) -> Diagnosis:
    """A run counts only if the core logs its version, and the providers' logger their starts and exits."""
    given = {**environment, **levels_for(environment).variables}
    if not given.get("TF_LOG"):
        detail = "The job's own log file has only some records, and `run` adds none to it, so runs may enter no rate."
        return warning("log level", detail, "Set TF_LOG=DEBUG, or unset TF_LOG_PATH.")
    levels = {name: given.get(name, "").upper() for name in ("TF_LOG", "TF_LOG_PROVIDER")}
    for name, level in levels.items():
        if level in _SILENT_LEVELS:
            return failed(
                "log level", f"With {name}={level}, no run enters a rate.", f"Unset {name}, or set it to DEBUG."
            )
    for name, level in levels.items():
        if level == "INFO":
            detail = f"With {name}=INFO, the runs of some Terraform versions enter no rate."
            return warning("log level", detail, f"Unset {name}, or set it to DEBUG.")
    return passed("log level", "Runs under `tflogs run` will count.")


def check_repository(environment: Mapping[str, str], labels: Mapping[str, str]) -> Diagnosis:
    if repository := {**identity_with_origin(environment), **labels}.get("repository"):
        return passed("repository", f"Runs belong to {one_line(repository.rpartition('@')[2], 200)}.")
    detail = "Neither CI nor Git names the repository, so advisories cannot say that it is affected."
    return warning("repository", detail, "Set TFLOGS_LABEL=repository=OWNER/NAME.")


def check_spool(folder: Path, delivery_command: str) -> Diagnosis:
    """It makes no folder, which would belong to the wrong user if the jobs run as another."""
    remedy = "Set TFLOGS_STATE to a folder that the job's user may write."
    if not can_be_written(folder):
        return failed("spool", f"{folder} cannot be written.", remedy)
    if shutil.disk_usage(nearest_folder(folder)).free < _MIN_FREE_BYTES:
        return failed("spool", f"The disk of {folder} is full.", "Make room, or set TFLOGS_STATE to another disk.")
    waiting = []
    if (file := folder / FILE_NAME).exists():
        if not os.access(file, os.W_OK):
            return failed("spool", f"{file} cannot be written.", "Give it to the job's user with `chown`.")
        try:
            with closing(Spool(folder)) as spool:
                waiting = spool.waiting()
        except TflogsError as error:
            return failed("spool", f"{error}.", f"Move that file away. {remedy}")
    if not waiting:
        return passed("spool", f"Nothing waits in {folder}.")
    logs = counted(len({source_id for source_id, _number in waiting}), "log")
    remedy = f"Send them with `{delivery_command}`, or restart `collect` if that runs here."
    return warning("spool", f"{folder} holds unsent parts of {logs}.", remedy)
