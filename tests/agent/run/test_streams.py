"""A job's stdout and stderr are what they are without `tflogs run`."""

import os
import pty
import re
import signal
import subprocess
import sys

import pytest

from harness.servers import eventually
from tests.agent.run.support import CRASHED, HEALTHY
from tests.support import stored_bytes
from tflogs.agent.run.memory import ProcessTree
from tflogs.agent.run.own_defaults import DEFAULTS, has_own_defaults

MERGED = {"stderr": subprocess.STDOUT}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has pipes for one write, and /proc")


@on_linux
@pytest.mark.parametrize("command", [["terraform"], ["sh", "-c", "echo a; echo b >&2; terraform; echo c; echo d >&2"]])
def test_merged_streams_keep_their_order_and_only_stderr_is_stored(job, command):
    script = """
        import os, random
        dice = random.Random(1)
        for number in range(3000):
            name, descriptor = dice.choice([("planned", 1), ("complaint", 2)])
            os.write(descriptor, f"{name} {number} {'x' * dice.choice([0, 0, 0, 9000])}\\n".encode())
    """
    job.terraform(script, sys.executable)
    plain = subprocess.run(command, env=job.environment, stdout=subprocess.PIPE, **MERGED).stdout
    assert job.run(job.to_store, *command, streams=MERGED)[0] == plain
    stored = stored_bytes(job.store)
    assert (b"complaint" in stored, b"planned " in stored.replace(b"planned_", b"")) == (True, False)


@pytest.mark.parametrize("command", [["terraform"], ["sh", "-c", "terraform"]], ids=["directly", "in a script"])
def test_stdout_stays_a_terminal(job, command):
    job.terraform("test -t 1")
    ours, terminal = pty.openpty()
    assert job.run(job.to_spool, *command, streams={"stdout": terminal, "stderr": terminal})[2] == 0
    os.close(ours)
    os.close(terminal)


def test_a_command_finds_its_output_closed(job):
    job.terraform("exec yes")
    with job.start(job.to_store, "terraform", streams=MERGED) as process:
        process.stdout.readline()
        process.stdout.close()
    assert process.returncode == -signal.SIGPIPE


@on_linux
def test_the_output_outlives_a_kill_of_all_that_tflogs_has_started(job):
    job.terraform("echo one; read -r go; echo two >&2; echo three; exit 7")
    with job.start(job.to_spool, "terraform", streams=MERGED) as process:
        process.stdout.readline()
        tree = ProcessTree()
        tree.refresh()
        for pid in (pid for pid in tree.children[process.pid] if os.getsid(pid) == pid):
            os.kill(pid, signal.SIGKILL)
        output = process.communicate(b"\n")[0]
    assert (output.splitlines()[:2], process.returncode) == ([b"two", b"three"], 7)


def test_a_process_that_is_left_behind_holds_nothing_up_and_is_still_heard(job):
    job.terraform("(while [ ! -e go ]; do sleep 0.1; done; echo late >&2) &")
    with job.start(job.to_store, "terraform") as process:
        eventually(lambda: process.poll() == 0)
        (job.folder / "go").touch()
        assert process.communicate() == (b"", b"late\n")


# Like Terraform: without a level no log, and without a file the log on stderr.
LOGGING = f'[ -z "$TF_LOG" ] || cat {CRASHED} >> "${{TF_LOG_PATH:-/dev/stderr}}"; exit 1'


@pytest.mark.parametrize("around", [{}, {"TF_LOG": "DEBUG"}, {"TF_LOG": "TRACE"}], ids=str)
def test_a_level_set_for_one_call_gives_that_calls_log_on_its_stderr(job, around):
    job.terraform(LOGGING)
    script = "TF_LOG=DEBUG terraform apply 2> 1; TF_LOG=TRACE terraform apply 2> 2; terraform apply 2> 3"
    job.run(job.to_store, "sh", "-c", f"{script}; TF_LOG= terraform apply 2> 4", **around)
    assert [(job.folder / name).read_bytes() for name in "1234"] == [CRASHED.read_bytes()] * 2 + [b""] * 2
    assert job.runs("outcome", "exit_code", "uncounted_reason") == [("crashed", 1, None)] * 4


def test_a_file_named_for_one_call_gets_the_level_that_was_asked_for(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"; printf "$TF_LOG,$TF_LOG_PROVIDER "')
    script = "TF_LOG_PATH=1 terraform; TF_LOG=TRACE TF_LOG_PATH=2 terraform"
    assert job.run(job.to_store, "sh", "-c", script) == (b"TRACE,DEBUG TRACE, ", b"", 0)
    assert [(job.folder / name).read_bytes() for name in "12"] == [b"", HEALTHY.read_bytes()]


@pytest.mark.parametrize("level", [{}, {"TF_LOG": ""}, {"TF_LOG_CORE": "off"}], ids=str)
@pytest.mark.parametrize("command", [["terraform"], ["sh", "-c", "terraform"]], ids=["directly", "in a script"])
def test_a_file_that_the_job_names_without_a_level_stays_empty(job, command, level):
    job.terraform(LOGGING)
    job.run(job.to_store, *command, TF_LOG_PATH="own.log", **level)
    assert (job.folder / "own.log").read_bytes() == b""
    assert job.runs("outcome", "exit_code", "uncounted_reason") == [("crashed", 1, None)]


@pytest.mark.parametrize("command", [["sh", "plan.sh"], ["bin/plan"], ["make", "-s"]], ids=" ".join)
def test_a_scripts_own_defaults_apply_and_its_calls_are_recorded(job, command):
    job.terraform(LOGGING)
    script = "export TF_LOG=${TF_LOG:-DEBUG} TF_LOG_PATH=${TF_LOG_PATH:-own.log}; terraform; cat own.log"
    job.program("plan", script)
    (job.folder / "plan.sh").write_text(script)
    if "make" in command:
        makefile = "export TF_LOG ?= DEBUG\nexport TF_LOG_PATH ?= own.log\nplan:\n\tterraform; cat own.log\n"
        (job.folder / "Makefile").write_text(makefile)
    output, _errors, status = job.run(job.to_store, *command)
    assert (output, status) == (CRASHED.read_bytes(), 0)
    assert job.runs("outcome", "exit_code") == [("crashed", 1)]


@pytest.mark.parametrize(("pattern", "example"), DEFAULTS.items())
def test_a_default_for_a_log_variable(pattern, example):
    assert re.search(pattern, example)


@pytest.mark.parametrize(
    ("files", "has_one"),
    [
        ({"Taskfile.yml": "env: {TF_LOG: DEBUG}"}, True),
        ({"justfile": "set dotenv-load", ".env": "A=1\nTF_LOG_PATH=own.log\n"}, True),
        ({"turbo.json": '{"globalEnv": ["TF_*"]}'}, True),
        ({"justfile": "set dotenv-load", ".env": "# TF_LOG=DEBUG\nTF_LOG=\n"}, False),
        ({".env": "TF_LOG=DEBUG\n"}, False),
        ({"Taskfile.yml": "cmds: [TF_LOG=DEBUG terraform plan]"}, False),
        ({"turbo.json": '{"globalEnv": ["TF_VAR_*"]}'}, False),
        ({"plan": 'echo "TF_LOG=${TF_LOG:-off}"; [ -z "$TF_LOG" ] || echo "TF_LOG=$TF_LOG"'}, False),
        ({"plan": '# export TF_LOG=${TF_LOG:-DEBUG}\necho "${TF_LOG:-off}"\n[ -z "$TF_LOGIN" ] && TF_LOGIN=1'}, False),
    ],
)
def test_what_counts_as_a_default(tmp_path, monkeypatch, files, has_one):
    monkeypatch.chdir(tmp_path)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert has_own_defaults(["runner", "plan"], []) == has_one


def test_a_script_with_a_default_is_told_if_no_call_came_through_a_shim(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    script = "export TF_LOG=${TF_LOG:-DEBUG} TF_LOG_PATH=own.log; "
    assert b"no call of Terraform was recorded" in job.run(job.to_store, "sh", "-c", script + "bin/terraform")[1]
    assert job.run(job.to_store, "sh", "-c", script + "terraform") == (b"", b"", 0)


def test_a_script_can_turn_the_jobs_file_on_and_read_it(job):
    job.terraform(LOGGING)
    script = 'terraform; bin/terraform; TF_LOG=DEBUG terraform; cat "$TF_LOG_PATH"'
    assert job.run(job.to_store, "sh", "-c", script, TF_LOG_PATH="own.log")[0] == CRASHED.read_bytes()
    assert job.runs("outcome", "exit_code") == [("crashed", 1)] * 2


@pytest.mark.parametrize("setting", ["export TF_LOG=INFO", "TF_LOG=${TF_LOG:-INFO}", ': "${TF_LOG:=INFO}"'])
@pytest.mark.parametrize("command", [["terraform"], ["sh", "-c", "terraform"]], ids=["directly", "in a script"])
def test_a_wrapper_can_turn_the_jobs_file_on(job, command, setting):
    job.terraform(f'{setting}; printf "$TF_LOG,$TF_LOG_PROVIDER"; {LOGGING}')
    assert job.run(job.to_store, *command, TF_LOG_PATH="own.log")[0] == b"INFO,"
    assert (job.folder / "own.log").read_bytes() == CRASHED.read_bytes()
    assert job.runs("outcome", "exit_code") == [("crashed", 1)]
