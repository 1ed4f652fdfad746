"""`tflogs run` leaves the job as it is. A script named `terraform` plays the job."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from harness.servers import eventually
from tests.agent.run.support import CRASHED, HEALTHY, PATIENT_COMMAND
from tests.support import COMMAND, pick, query, rows, stored_bytes, tflogs
from tests.support import written as w
from tflogs.agent.run.ci import SYSTEMS, job_identity
from tflogs.agent.run.script_output import ScriptOutputFilter
from tflogs.wire.protocol import unpack

OWN_LOG = {"TF_LOG": "DEBUG", "TF_LOG_PATH": "own.log"}
PRINTS_A_CONTAINERS_VARIABLES = """
import argparse, json, os
parser = argparse.ArgumentParser()
parser.add_argument("-e", "--env", action="append", default=[])
parser.add_argument("--env-file", type=open, default=[])
options = parser.parse_args()
pairs = [line.strip().partition("=") for line in [*options.env_file, *options.env]]
found = {name: value if is_set else os.environ.get(name) for name, is_set, value in pairs}
print(json.dumps({name: value for name, value in found.items() if value}))
"""


def test_a_shim_keeps_variables_that_a_shell_would_drop(job):
    job.terraform("import os; print(os.environ['TF_VAR_my-name'])", sys.executable)
    assert job.run(job.to_store, "env", "TF_VAR_my-name=kept", "terraform") == (b"kept\n", b"", 0)


@pytest.mark.parametrize(
    "command", [["terraform", "plan"], ["sh", "-c", "terraform plan"]], ids=["directly", "in a script"]
)
def test_streams_and_status_pass_through(job, command):
    job.terraform(r'cat; printf "\377$TF_LOG\r" >&2; exit 2')
    assert job.run(job.to_store, *command, stdin=b"\0in\n") == (b"\0in\n", b"\xffTRACE\r", 2)
    assert job.runs("tool", "command", "exit_code", "outcome") == [("terraform", "plan", 2, "ok")]
    assert list(job.scratch.iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process what its environment was")
@pytest.mark.parametrize("around", [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}], ids=str)
def test_the_job_keeps_its_locale(job, around):
    job.terraform('echo "${LC_CTYPE-unset}"')
    out, _, _ = job.run(job.to_spool, "sh", "-c", 'echo "${LC_CTYPE-unset}"; terraform', **around)
    assert out.decode().split() == [around.get("LC_CTYPE", "unset")] * 2


@pytest.mark.parametrize("inner", ["terraform apply", "sh -c 'terraform apply'", "bin/terraform apply"])
def test_a_run_inside_a_run_counts_once(job, inner):
    job.terraform(f'cat {CRASHED} >> "$TF_LOG_PATH"; exit 1')
    job.run(job.to_store, "sh", "-c", f"{shlex.join(map(str, COMMAND))} run --store {job.store} -- {inner}")
    assert job.runs("outcome", "exit_code") == [("crashed", 1)]


@pytest.mark.parametrize("around", [{}, {"TF_LOG": "WARN"}], ids=str)
@pytest.mark.parametrize(
    "passing",
    [
        "-e TF_LOG -e TF_LOG_PATH -e TF_VAR_x",
        "-e TF_LOG=$TF_LOG --env=TF_LOG_PATH=$TF_LOG_PATH -e TF_VAR_x",
        "--env-file <(env | grep ^TF_)",
        "--env-file=saved",
    ],
)
def test_a_container_gets_the_variables_that_it_would_get_without_tflogs(job, passing, around):
    docker = job.folder / "bin/docker"
    docker.write_text(f"#!{sys.executable}\n{PRINTS_A_CONTAINERS_VARIABLES}")
    docker.chmod(0o755)
    script = f"env | grep ^TF_ > saved; docker {passing}"
    out, err, status = job.run(job.to_store, "bash", "-c", script, TF_VAR_x="1", **around)
    assert (json.loads(out), err, status) == ({"TF_VAR_x": "1", **around}, b"", 0)


@pytest.mark.parametrize("command", [["terraform"], ["sh", "-c", "terraform"]], ids=["directly", "in a script"])
def test_a_stack_with_many_megabytes_of_variables_is_recorded(job, command):
    for name in "abcdef":
        (job.folder / f"{name}.auto.tfvars.json").write_text(json.dumps({"zones": " " * 3_000_000}))
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    assert job.run(job.to_store, *command) == (b"", b"", 0)
    assert job.runs("outcome", "exit_code") == [("ok", 0)]


def test_a_job_that_loads_its_own_log_does_not_wait_for_pandas(job):
    hook = "import sys; sys.addaudithook(lambda event, about: event == 'import' and print(about[0], file=imports))"
    (job.folder / "sitecustomize.py").write_text(f"imports = open('imports', 'a', buffering=1); {hook}")
    job.terraform(f'cat {CRASHED} >> "$TF_LOG_PATH"; exit 1')
    job.run(job.to_store, "terraform", "apply", PYTHONPATH=str(job.folder))
    imports = (job.folder / "imports").read_text()
    assert ("deltalake" in imports, "pandas.core" in imports) == (True, False)


def test_a_container_is_not_wrapped_from_outside(job):
    job.terraform('echo "${TF_LOG-unset}"')
    (job.folder / "bin/terraform").rename(job.folder / "bin/docker")
    out, err, _ = job.run(job.to_store, "docker", "run")
    assert (out, b"inside the container" in err) == (b"unset\n", True)


def test_a_log_file_that_cannot_be_made_does_not_send_the_log_to_the_console(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    assert job.run(job.to_store, "terraform", "apply", TF_LOG="DEBUG", TF_LOG_PATH="missing/own.log") == (b"", b"", 0)
    assert job.runs("outcome") == ["ok"]


@pytest.mark.parametrize(
    ("around", "levels"),
    [
        ({}, b"TRACE DEBUG"),
        ({"TF_LOG": "info"}, b"info "),
        ({"TF_LOG_CORE": "trace"}, b"TRACE "),
        ({"TF_LOG_CORE": "ERROR"}, b"TRACE DEBUG"),
        ({"TF_LOG_PROVIDER": "TRACE"}, b"DEBUG TRACE"),
        ({"TF_LOG_PATH": "own.log"}, b"TRACE DEBUG"),
        ({"TF_LOG_PATH": "own.log", "TF_LOG": "DEBUG"}, b"DEBUG "),
        ({"TF_LOG_PATH": "own.log", "TF_LOG_CORE": "TRACE"}, b" "),
    ],
    ids=str,
)
@pytest.mark.parametrize("command", [["terraform"], ["sh", "-c", "terraform"]], ids=["directly", "in a script"])
def test_what_is_set_around_run_only_picks_the_level(job, command, around, levels):
    job.terraform('printf "$TF_LOG $TF_LOG_PROVIDER"; test -w "$TF_LOG_PATH" -o "$TF_LOG_PATH" = own.log')
    assert job.run(job.to_spool, *command, **around)[::2] == (levels, 0)


@pytest.mark.parametrize(("name", "outcome"), [("KILL", "crashed"), ("TERM", "interrupted")])
def test_a_death_by_signal_passes_through_and_is_recorded(job, name, outcome):
    job.terraform(f'head -60 {HEALTHY} >> "$TF_LOG_PATH"; kill -{name} $$')
    assert job.run(job.to_store, "terraform", "apply")[2] == -signal.Signals[f"SIG{name}"]
    assert job.runs("signal", "exit_code", "outcome") == [(f"SIG{name}", None, outcome)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("target", ["process", "group"])
@pytest.mark.parametrize("command", [["terraform"], ["sh", "-c", "exec terraform"]], ids=["directly", "in a script"])
def test_terraform_gets_each_signal_once(job, command, target, number):
    script = f"""
        import signal, time
        signal.alarm(60)  # it must end, even if the test fails
        signal.pthread_sigmask(signal.SIG_BLOCK, [{number:d}])
        time.sleep(0.3)  # Terraform takes a moment to start, too
        print(flush=True)
        for _expected in range(2):
            signal.sigwait([{number:d}])
            print("again" if signal.sigtimedwait([{number:d}], 0.8) else "once", flush=True)
    """
    job.terraform(script, sys.executable)
    with job.start(job.to_spool, *command) as process:
        process.stdout.readline()
        for _signal in range(2):
            os.kill(process.pid if target == "process" else -process.pid, number)
            assert process.stdout.readline() == b"once\n"
        process.communicate()
    assert process.returncode == 0


COUNTS_SIGNALS = """
    import signal, time
    signal.alarm(60)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    time.sleep(0.3)
    print(flush=True)
    signal.sigwait([signal.SIGINT])
    print("again" if signal.sigtimedwait([signal.SIGINT], 0.8) else "once")
"""


@pytest.mark.parametrize(
    ("command", "file", "text"),
    [
        (["./job"], "comm", b"terraform"),
        (["./job"], "cmdline", b"terraform apply"),
        (["terraform", "apply"], "cmdline", b"terraform apply"),
    ],
    ids=["pkill in a script", "pkill -f in a script", "pkill -f"],
)
def test_an_interrupt_by_name_reaches_terraform_once(job, command, file, text):
    job.terraform(COUNTS_SIGNALS, sys.executable)
    job.program("../job", "terraform apply; true")
    with job.start(job.to_spool, *command) as process:
        process.stdout.readline()
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                pid, words = int(folder.name), (folder / file).read_bytes().replace(b"\0", b" ")
                if os.getpgid(pid) == process.pid and text in words:
                    os.kill(pid, signal.SIGINT)
        assert process.communicate()[0] == b"once\n"


def test_a_script_can_interrupt_its_own_child_by_name(job):
    job.terraform(COUNTS_SIGNALS.replace("print(flush=True)", "open('ready', 'w').close()"), sys.executable)
    script = """
        import os, pathlib, signal, subprocess, time
        child = subprocess.Popen(["terraform"])
        while not os.path.exists("ready"):
            time.sleep(0.05)
        if pathlib.Path(f"/proc/{child.pid}/comm").read_text() == "terraform\\n":
            child.send_signal(signal.SIGINT)
        child.wait(10)
    """
    job.program("job", script, sys.executable)
    assert job.run(job.to_spool, "job")[0] == b"once\n"


def test_a_signal_to_the_group_reaches_a_command_that_would_have_led_it(job):
    job.terraform(
        COUNTS_SIGNALS.replace("import signal, time", "import os, signal, time; os.setpgid(0, 0)"), sys.executable
    )
    with job.start(job.to_spool, "terraform") as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate()[0] == b"once\n"


@pytest.mark.parametrize(
    "prepare",
    [lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN), *(partial(os.close, stream) for stream in range(3))],
    ids=["SIGCHLD ignored", "no stdin", "no stdout", "no stderr"],
)
@pytest.mark.parametrize("command", [["terraform"], ["sh", "-c", "exec terraform"]], ids=["directly", "in a script"])
def test_an_odd_caller_changes_neither_the_status_nor_the_run(job, command, prepare):
    job.terraform(f'cat {CRASHED} >> "$TF_LOG_PATH"; echo Error: no >&2; exit 1')
    with job.start(job.to_store, *command, streams={"preexec_fn": prepare}) as process:
        assert b"Traceback" not in process.communicate()[1]
    assert (process.returncode, job.runs("exit_code", "outcome")) == (1, [(1, "crashed")])


def test_a_call_that_the_job_leaves_for_later_runs_and_its_folder_goes_afterwards(job):
    job.terraform('echo record >> "$TF_LOG_PATH" && echo ran')
    script = "terraform; (until [ -e go ]; do sleep 0.1; done; terraform; echo $?) > later 2>&1 &"
    try:
        assert job.run(job.to_spool, "bash", "-c", script)[2] == 0
    finally:
        (job.folder / "go").touch()
    eventually(lambda: not list(job.scratch.iterdir()))
    assert (job.folder / "later").read_text() == "ran\n0\n"


def test_a_user_without_a_home_folder_gets_a_spool_in_the_temporary_one(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    environment = job.environment | {"HOME": os.devnull}
    subprocess.run([*PATIENT_COMMAND, "run", *job.to_store, "terraform"], cwd=job.folder, env=environment, check=True)
    assert job.runs("outcome") == ["ok"]


@pytest.mark.parametrize("rescue", ["collect", "ingest", "ingest the log first"])
def test_with_its_token_refused_the_job_gets_one_warning_and_the_spool_is_delivered_later_once(job, rescue):
    job.terraform(f'cat {CRASHED} >> "$TF_LOG_PATH"; exit 1')
    _, stderr, status = job.run(job.to_spool, "terraform", "apply", **OWN_LOG)
    assert (status, stderr.count(b"answered 401"), stderr.count(b"warning")) == (1, 1, 1)
    assert f"`tflogs collect --once --state {job.state} {' '.join(job.to_spool)}`" in stderr.decode()
    if rescue == "ingest the log first":
        tflogs("ingest", job.folder / "own.log", *job.to_store)
    for _twice in range(2):
        if rescue == "collect":
            tflogs("collect", "--once", "--state", job.state, *job.to_store)
        tflogs("ingest", job.state, job.folder / "own.log", *job.to_store)
    assert job.runs("outcome", "exit_code") == [("crashed", 1)]
    assert query(job.store, "select count(*) n from events") == [{"n": CRASHED.read_text().count("Z [")}]


def test_the_summary_counts_a_spool_and_its_log_file_once(job):
    job.terraform(f'cat {CRASHED} >> "$TF_LOG_PATH"; exit 1')
    job.run(job.to_spool, "terraform", "apply", **OWN_LOG)
    summary = rows("ingest", job.state, job.folder / "own.log", *job.to_store)
    assert pick(summary, "new", "known", "bytes", "runs", "crashes") == [(1, 1, CRASHED.stat().st_size, 1, 1)]


@pytest.mark.parametrize("where", ["to_store", "to_spool"])
def test_without_a_server_to_ask_the_cause_of_a_crash_is_told_all_the_same(job, where):
    job.terraform(f'cat {CRASHED} >> "$TF_LOG_PATH"; exit 1')
    _, stderr, _ = job.run(getattr(job, where), "terraform", "apply", GITHUB_STEP_SUMMARY="summary.md")
    assert stderr.startswith(b"tflogs: Provider random 3.1.0 (pid ")
    assert "    Provider random 3.1.0 (pid " in (job.folder / "summary.md").read_text()


def test_the_cause_of_a_crash_is_told_for_a_call_that_passes_the_shims_by(job):
    job.terraform('cat "$1" >> "$TF_LOG_PATH"')
    _, stderr, _ = job.run(job.to_store, "sh", "-c", f"bin/terraform {HEALTHY}; bin/terraform {CRASHED}; exit 1")
    assert stderr.count(b"tflogs: Provider random 3.1.0 (pid ") == 1


def test_a_server_that_never_answers_holds_the_job_up_for_less_than_ten_seconds(job):
    job.terraform(f'cat {CRASHED} >> "$TF_LOG_PATH"; echo; exit 1')
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        job.start(["--server", f"http://127.0.0.1:{mute.getsockname()[1]}"], "terraform") as process,
    ):
        process.stdout.readline()
        _, stderr = process.communicate(timeout=10)
    assert (process.returncode, stderr.count(b"tflogs: warning:")) == (1, 1)
    assert unpack(job.spooled()[-1]).header.process.exit_code == 1


def test_a_log_file_that_the_job_began_without_tflogs_counts_each_run_once(job):
    (job.folder / "own.log").write_bytes(HEALTHY.read_bytes())
    job.terraform(f'cat {CRASHED} >> "$TF_LOG_PATH"; exit 1')
    job.run(job.to_store, "terraform", "apply", **OWN_LOG)
    for _twice in range(2):
        tflogs("ingest", job.folder / "own.log", *job.to_store)
    assert job.runs("first_line", "exit_code") == [(1, None), (HEALTHY.read_text().count("\n") + 1, 1)]


def test_a_script_that_passes_the_shims_by_is_still_recorded_and_one_without_terraform_is_not(job):
    assert job.run(job.to_store, "sh", "-c", "echo hello >&2; command -v tofu")[:2] == (b"", b"hello\n")
    job.run(job.to_store, "sh", "-c", f'cat {CRASHED} >> "$TF_LOG_PATH"; exit 3')
    assert job.runs("outcome", "exit_code") == [("crashed", 3)]


@pytest.mark.parametrize("fault", ["state", "settings", "deep settings", "variable", "pattern", "url", "spool limit"])
def test_a_fault_of_tflogs_costs_the_job_one_warning(job, fault):
    job.terraform('echo "$TF_LOG_PATH" >/dev/null; echo out; exit 7')
    where, environment = job.to_spool, {}
    if fault == "state":
        job.state.write_text("a file")
    elif fault == "settings":
        (job.folder / "tflogs.toml").write_text("nonsense")
    elif fault == "deep settings":
        (job.folder / "tflogs.toml").write_text("redact = " + "[" * 2000 + "]" * 2000)
    elif fault == "variable":
        environment = {"TFLOGS_SPOOL_SIZE": "much"}
    elif fault == "spool limit":
        job.run(where, "terraform")
        environment = {"TFLOGS_SPOOL_SIZE": "0.00001"}
    else:
        where = {"pattern": [*where, "--redact", "("], "url": ["--server", "nonsense"]}[fault]
    stdout, stderr, status = job.run(where, "terraform", **environment)
    assert (stdout, status, stderr.count(b"\n"), stderr[:16]) == (b"out\n", 7, 1, b"tflogs: warning:")
    assert list(job.scratch.iterdir()) == []


@pytest.mark.parametrize("arguments", [["--spool-size", "much", "--", "true"], ["--nonesuch", "--", "true"], []])
def test_a_wrong_flag_is_a_usage_error(job, arguments):
    environment = job.environment | {"TFLOGS_LABEL": "wrong too"}
    assert subprocess.run([*COMMAND, "run", *arguments], env=environment, capture_output=True).returncode == 2


def test_a_job_runs_from_a_folder_that_its_user_may_not_read(job):
    job.terraform("echo out; exit 7")
    (shut := job.folder / "shut").mkdir()
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    command = ["sh", "-c", 'chmod 0 .; exec "$@"', "sh", *as_a_user, *COMMAND, "run", *job.to_spool, "--", "terraform"]
    done = subprocess.run(command, cwd=shut, env=job.environment, capture_output=True)
    shut.chmod(0o700)
    assert (done.stdout, done.returncode) == (b"out\n", 7)


def test_a_spool_that_other_jobs_have_filled_costs_a_log_only_during_an_outage(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    job.run(job.to_spool, "terraform", "apply")
    left = job.spooled()
    assert b"part of the log is lost" in job.run(job.to_spool, "terraform", "apply", TFLOGS_SPOOL_SIZE="0.001")[1]
    assert job.run(job.to_store, "terraform", "apply", TFLOGS_SPOOL_SIZE="0.001")[1] == b""
    assert (job.runs("outcome"), job.spooled()) == (["ok"], left)


def test_a_full_disk_costs_the_job_one_warning(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH" 2>/dev/null; echo out; cat {HEALTHY} >&2; exit 7')
    no_room = ["sh", "-c", 'ulimit -f 8; exec "$@"', "sh", *COMMAND, "run", *job.to_spool, "--", "terraform"]
    done = subprocess.run(no_room, env=job.environment, capture_output=True)
    assert (done.stdout, done.returncode, done.stderr.count(b"tflogs: warning:")) == (b"out\n", 7, 1)
    assert HEALTHY.read_bytes() in done.stderr


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_script_without_a_first_line_for_its_shell_runs_as_in_bash(job, is_recorded):
    job.terraform(f'[ -z "$TF_LOG" ] || cat {HEALTHY} >> "$TF_LOG_PATH"; echo "$@"')
    (job.folder / "deploy").write_text('set -o pipefail; words=("$@"); terraform "${words[1]}"; exit 3')
    (job.folder / "deploy").chmod(0o755)
    settings = {} if is_recorded else {"TFLOGS_SPOOL_SIZE": "much"}
    out, err, status = job.run(job.to_store, "./deploy", "a b", "apply", **settings)
    assert (out, err == b"", status) == (b"apply\n", is_recorded, 3)
    if is_recorded:
        assert job.runs("outcome", "exit_code") == [("ok", 0)]


def test_a_command_that_does_not_exist_ends_as_in_a_shell(job):
    assert job.run(job.to_spool, "nonesuch")[1:] == (b"tflogs: nonesuch: No such file or directory\n", 127)


def test_after_a_kill_of_the_whole_job_its_log_is_shipped_and_removed(job):
    job.terraform(f'head -60 {HEALTHY} >> "$TF_LOG_PATH"; echo; sleep 60')
    with job.start(job.to_store, "terraform", "apply") as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGKILL)
    eventually(lambda: (job.store / "tflogs-store.json").exists() and job.runs("uncounted_reason") == ["no_run_end"])
    assert job.runs("outcome") == ["incomplete"]
    eventually(lambda: not list(job.scratch.iterdir()))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux frees the read part of a file")
def test_the_private_log_is_bounded_on_disk(job):
    script = f"""
        import os, time
        log = open(os.environ["TF_LOG_PATH"], "ab", buffering=0)
        log.write(open("{HEALTHY}", "rb").read() * 1500)
        for _wait in range(600):
            if os.fstat(log.fileno()).st_blocks * 512 < 5e6:
                raise SystemExit(0)
            time.sleep(0.1)
        raise SystemExit(1)
    """
    job.terraform(script, sys.executable)
    assert job.run(job.to_spool, "terraform")[2] == 0


def test_secret_variables_are_masked_in_the_spool_and_the_store(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"; echo "x $MY_TOKEN $LATER_PASSWORD" | tee -a "$TF_LOG_PATH" >&2')
    _, stderr, _ = job.run(job.to_spool, "sh", "-c", "LATER_PASSWORD=hidden.two terraform", MY_TOKEN="hidden(one")
    assert stderr.startswith(b"x hidden(one hidden.two\n")
    for number, body in enumerate(job.spooled()):
        (job.state / str(number)).write_bytes(body)
    tflogs("collect", "--once", "--state", job.state, *job.to_store)
    for stored in map(stored_bytes, (job.state, job.store)):
        assert (b"hidden" in stored, stored.count(b"x [REDACTED] [REDACTED]") >= 2) == (False, True)


def test_of_a_scripts_stderr_only_terraforms_lines_are_stored(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"; printf "╷\\n│ Error: no room\\n╵\\n" >&2; exit 1')
    script = "set -x; a=hidden; echo hidden >&2; bin/terraform apply || echo hidden >&2; exit 1"
    assert job.run(job.to_store, "sh", "-c", script)[1].count(b"hidden") == 5
    assert b"hidden" not in stored_bytes(job.store)
    assert job.count("errors where summary = 'no room'") == 1


@pytest.mark.parametrize("head", ["panic: no", "fatal error: no", "SIGSEGV: segmentation violation"])
def test_a_crash_on_a_scripts_stderr_stays_whole(head):
    crash = w.trace(message=head).encode()
    assert ScriptOutputFilter().filter(b"+ a=hidden\n" + crash) == b"[script omitted]\n" + crash


def test_a_refusal_on_a_scripts_stderr_keeps_no_later_line():
    refusal = b"Failed to write state: no room\n"
    assert ScriptOutputFilter().filter(refusal + b"hidden") == refusal + b"[script omitted]"


def test_no_line_of_a_providers_message_is_taken_for_the_console(job):
    message = "provider.terraform-provider-acme_v1.2.3_x5: Read the template:\nError: no\nlogin sunflower7\nend"
    (job.folder / "log").write_text(w.begin() + w.record(f"{message}: @module=acme timestamp=2026-03-02T10:00:00.000Z"))
    job.terraform('cat log >> "$TF_LOG_PATH"')
    assert job.run(job.to_store, "terraform", "apply") == (b"", b"", 0)
    assert b"sunflower7" not in stored_bytes(job.store)
    assert (job.runs("outcome"), job.count("errors")) == (["ok"], 0)


def test_a_secret_that_spells_a_part_of_the_jobs_name_leaves_that_name_whole(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    labels = ["--label", "team=payments", "--label", "note=Quartz81"]
    ci = {"GITLAB_CI": "true", "CI_PROJECT_PATH": "acme/payments"}
    job.run([*job.to_store, *labels], "terraform", "apply", DB_PASSWORD="payments", API_TOKEN="Quartz81", **ci)
    [(repository, stored)] = job.runs("repository", "labels")
    assert (repository, dict(stored)["team"], dict(stored)["note"]) == ("acme/payments", "payments", "[REDACTED]")


IDENTITIES = {
    "bitbucket": (
        "BITBUCKET_BUILD_NUMBER=7 BITBUCKET_REPO_FULL_NAME=acme/net BITBUCKET_BRANCH=main",
        "https://bitbucket.org/acme/net/pipelines/results/7",
    ),
    "github_actions": (
        "GITHUB_REPOSITORY=acme/net GITHUB_HEAD_REF= GITHUB_REF_NAME=main GITHUB_RUN_ID=7 GITHUB_RUN_ATTEMPT=2 GITHUB_SERVER_URL=https://ci",
        "https://ci/acme/net/actions/runs/7/attempts/2",
    ),
    "gitlab": (
        "CI_PROJECT_PATH=acme/net CI_COMMIT_REF_NAME=main CI_JOB_RETRY_COUNT=1 CI_JOB_URL=https://ci/7",
        "https://ci/7",
    ),
    "azure_pipelines": (
        "BUILD_REPOSITORY_URI=https://me@ci/acme/_git/net BUILD_SOURCEBRANCH=refs/heads/main SYSTEM_JOBATTEMPT=2 "
        "SYSTEM_TEAMFOUNDATIONSERVERURI=https://ci/ SYSTEM_TEAMPROJECTID=p BUILD_BUILDID=7 SYSTEM_JOBID=j",
        "https://ci/p/_build/results?buildId=7&view=logs&j=j",
    ),
    "circleci": (
        "CIRCLE_REPOSITORY_URL=git@host:acme/net.git CIRCLE_BRANCH=main CIRCLE_BUILD_URL=https://ci/7",
        "https://ci/7",
    ),
    "buildkite": (
        "BUILDKITE_REPO=ssh://git@host:22/acme/net.git BUILDKITE_BRANCH=main BUILDKITE_RETRY_COUNT=1 "
        "BUILDKITE_BUILD_URL=https://ci/7 BUILDKITE_JOB_ID=j",
        "https://ci/7#j",
    ),
    "atlantis": ("BASE_REPO_OWNER=acme BASE_REPO_NAME=net HEAD_BRANCH_NAME=main PULL_URL=https://ci/7", "https://ci/7"),
    "jenkins": (
        "GIT_URL=https://me:p@ss@host/acme/net.git GIT_BRANCH=origin/main BUILD_URL=https://ci/7",
        "https://ci/7",
    ),
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_ci_identity(name):
    variables, url = IDENTITIES[name]
    identity = job_identity({SYSTEMS[name].variable: "true", **dict(pair.split("=", 1) for pair in variables.split())})
    assert pick([identity], "ci_system", "repository", "branch", "job_url") == [(name, "acme/net", "main", url)]
    assert identity.get("attempt") == ("2" if "attempt" in SYSTEMS[name].columns else None)


@pytest.mark.parametrize("call", ["terraform", "GITLAB_CI=true terraform", 'TF_LOG_PATH="$TF_LOG_PATH" bin/terraform'])
def test_a_call_with_a_cleared_environment_belongs_to_its_job(job, call):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    ci = {"GITLAB_CI": "true", "CI_PROJECT_PATH": "acme/net", "CI_RUNNER_ID": "7"}
    job.run(job.to_store, "sh", "-c", f'env -i PATH="$PATH" {call}', **ci)
    assert job.runs("ci_system", "repository", "runner") == [("gitlab", "acme/net", "7")]


def test_a_forgotten_destination_and_a_glob_that_matches_nothing_are_told(job, monkeypatch):
    monkeypatch.chdir(job.folder)
    assert job.run([], "true")[1:] == (b"tflogs: no --server or --store is set, so logs go to ./tflogs-store\n", 0)
    told = tflogs("collect", "--once", "lgos/*.log", HEALTHY, "--state", job.state, *job.to_store).stderr
    assert told == "tflogs: no file matches lgos/*.log\n"
