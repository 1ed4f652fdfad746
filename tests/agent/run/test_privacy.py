"""The unredacted log of a job reaches no console, no other user and no file that outlives a kill."""

import fcntl
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from harness.servers import eventually
from tests.agent.run.support import HEALTHY
from tflogs.agent.run.log_drop import LogDrop
from tflogs.agent.run.memory import ProcessTree

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has leases and /proc")
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
COMMANDS = {
    "directly": ["terraform", "apply"],
    "by a shim": ["sh", "-c", "terraform apply; true"],
    "by its path": ["sh", "-c", "bin/terraform apply; true"],
}


def descendants(pid):
    tree = ProcessTree()
    tree.refresh()
    return list(tree.descendants(pid))


def files_of(job_folder):
    return b"".join(path.read_bytes() for path in job_folder.rglob("*") if path.is_file())


@needs_root
@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_another_user_can_write_a_log_but_read_none(job, command):
    job.terraform(f"""
        exec 3>> "$TF_LOG_PATH"; cat {HEALTHY} >&3
        {AS_NOBODY} sh -c 'cat "$TF_LOG_PATH"; ls "${{TF_LOG_PATH%/*/*}}" 2>/dev/null; cat /proc/$PPID/fd/3 2>/dev/null'
        {AS_NOBODY} sh -c 'echo "a line of nobody" 1<> "$TF_LOG_PATH"'
    """)
    job.folder.chmod(0o700)
    assert job.run(job.to_store, *command, TMPDIR=str(job.folder)) == (b"", b"", 0)
    assert job.count("events where message like '%a line of nobody%'") == 1


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_kill_of_every_process_leaves_no_secret_on_disk(job, command):
    job.terraform('echo "log $DB_PASSWORD" >> "$TF_LOG_PATH"; echo "$DB_PASSWORD" >&2; echo "$TF_LOG_PATH"; sleep 60')
    with job.start(job.to_spool, *command, DB_PASSWORD="hidden-one") as process:
        folder = Path(process.stdout.readline().decode()).parents[1]
        everyone = descendants(process.pid)
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in everyone:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
    assert b"hidden" not in files_of(folder)


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_job_that_outlives_the_wrapper_and_the_worker_goes_on_and_leaves_no_log(job, command):
    job.terraform('echo "$TF_LOG_PATH"; read -r go; echo hidden >> "$TF_LOG_PATH"; echo out; echo err >&2')
    with job.start(job.to_spool, *command) as process:
        drop = Path(process.stdout.readline().decode().strip())
        [worker] = [pid for pid in descendants(process.pid)[1:] if os.getsid(pid) == pid and _listens(pid)]
        os.kill(worker, signal.SIGKILL)
        process.kill()
        eventually(drop.is_symlink)
        assert process.communicate(b"\n") == (b"out\n", b"err\n")
    assert b"hidden" not in files_of(job.scratch)


def _listens(pid):
    with suppress(OSError):
        return any(str(path.readlink()).startswith("socket:") for path in Path(f"/proc/{pid}/fd").iterdir())


def test_the_worker_ships_what_a_job_logs_after_the_wrapper_was_killed(job):
    job.terraform(f'head -9 {HEALTHY} >> "$TF_LOG_PATH"; echo; read -r go; tail -n +10 {HEALTHY} >> "$TF_LOG_PATH"')
    with job.start(job.to_store, "terraform", "apply") as process:
        process.stdout.readline()
        process.kill()
        process.communicate(b"\n")
    eventually(lambda: (job.store / "tflogs-store.json").exists() and job.runs("outcome") == ["ok"])


def test_without_leases_a_log_loses_its_name_once_it_is_seen(tmp_path, monkeypatch):
    monkeypatch.delattr(fcntl, "F_SETLEASE")
    drop = LogDrop.create(tmp_path)
    assert drop.take() is None
    drop.path.write_text("hidden")
    with os.fdopen(drop.take(), "rb") as taken:
        assert (taken.read(), files_of(tmp_path)) == (b"hidden", b"")
    drop.close()
