"""A script finds and runs the programs that it would without `tflogs run`, and each call counts once."""

import shutil
import subprocess
import sys

import pytest

from tests.agent.run.support import CRASHED, HEALTHY, PATIENT_COMMAND

LOGS = f'cat {HEALTHY} >> "$TF_LOG_PATH"; echo "$@"'
USES_OF_A_FOUND_PATH = {
    "with another PATH": "PATH=/usr/bin:/bin $found",
    "through a link in front": "ln -s $found new/$name; PATH=$PWD/new:$PATH; $name",
    "through a link on the PATH": "ln -s $found early/$name; $name",
    "through a wrapper": r"""printf '#!/bin/sh\n%s "$@"' $found > early/$name; chmod +x early/*; $name""",
}


@pytest.mark.parametrize("use", USES_OF_A_FOUND_PATH.values(), ids=USES_OF_A_FOUND_PATH)
@pytest.mark.parametrize("name", ["terraform", "terragrunt", "docker"])
def test_the_path_that_a_script_has_found_runs_the_program(job, name, use):
    job.terraform(LOGS)
    for other in ("terragrunt", "docker"):
        job.program(other, 'echo "$@"')
    script = f"mkdir new early; name={name}; found=$(command -v $name); {use} apply"
    path = f"{job.folder}/early:{job.environment['PATH']}"
    assert job.run(job.to_store, "timeout", "-s", "KILL", "10", "sh", "-c", script, PATH=path) == (b"apply\n", b"", 0)
    if name == "terraform":
        assert job.runs("outcome", "exit_code") == [("ok", 0)]


def test_a_script_may_clear_the_temporary_folder(job):
    job.terraform(LOGS)
    script = 'terraform plan; rm -rf "${TMPDIR:?}"/*; terraform apply; bin/terraform show'
    assert job.run(job.to_store, "bash", "-c", script) == (b"plan\napply\nshow\n", b"", 0)
    assert job.count("runs") == 3


def test_terragrunt_is_no_run_for_reading_the_cli_configuration(job):
    job.terraform(LOGS)
    reads = "2026-01-02T03:04:05.000Z [INFO]  Loading CLI configuration from /home/ci/.terraformrc"
    job.program("terragrunt", f'echo "{reads}" >> "$TF_LOG_PATH"; terraform "$@"')
    job.run(job.to_store, "terragrunt", "apply")
    assert job.runs("outcome") == ["ok"]


def test_a_version_that_the_script_installs_is_the_one_that_runs(job):
    job.terraform("echo old")
    script = "mkdir early; sed s/old/new/ bin/terraform > early/terraform; chmod +x early/*; terraform"
    assert (
        job.run(job.to_store, "sh", "-c", script, PATH=f"{job.folder}/early:{job.environment['PATH']}")[0] == b"new\n"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux signals a process when its parent dies")
def test_a_script_that_kills_its_call_kills_terraform(job):
    job.terraform("echo > started; sleep 2; echo survived")
    assert job.run(job.to_spool, "sh", "-c", "mkfifo started; terraform & read x < started; kill -9 $!")[0] == b""


def test_a_container_is_given_the_real_program_where_the_script_has_found_a_shim(job):
    job.terraform("")
    job.program("docker", 'echo "$@" "$MOUNTED"')
    (job.folder / "other").mkdir()
    (job.folder / "other/docker-compose").symlink_to(job.folder / "bin/docker")
    script = "MOUNTED=$(command -v terraform) docker -v $(command -v docker):/a -v $(command -v docker-compose):/b"
    out, _, _ = job.run(job.to_store, "sh", "-c", script, PATH=f"{job.folder}/other:{job.environment['PATH']}")
    assert out.decode().replace(str(job.folder), "") == "-v /bin/docker:/a -v /other/docker-compose:/b /bin/terraform\n"


def test_a_quoted_level_is_taken_out_of_a_containers_command(job):
    job.program("docker", 'echo "$@"')
    script = r"""docker "TF_LOG='$TF_LOG'" "TF_LOG_PROVIDER=\"$TF_LOG_PROVIDER\"" """
    assert job.run(job.to_store, "sh", "-c", script)[0] == b"""TF_LOG='' TF_LOG_PROVIDER=""\n"""


@pytest.mark.parametrize("around", [{}, {"TF_LOG": "WARN"}], ids=str)
@pytest.mark.parametrize("command", [["terraform"], ["sh", "-c", "terraform"]], ids=["directly", "in a script"])
def test_a_wrapper_named_terraform_gives_its_container_only_the_jobs_own_variables(job, command, around):
    job.terraform('docker "TF_LOG=$TF_LOG" "TF_LOG_PATH=$TF_LOG_PATH"; exit 3')
    job.program("docker", 'echo "$@"; env | grep ^TF_')
    out, err, status = job.run(job.to_store, *command, **around)
    expected = b"TF_LOG=WARN TF_LOG_PATH=\nTF_LOG=WARN\n" if around else b"TF_LOG= TF_LOG_PATH=\n"
    assert (out, err, status) == (expected, b"", 3)


def run_mounted(job, options, *command, **environment):
    """Runs the job with a temporary folder that is mounted with those options."""
    mounted = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o {options} none "$TMPDIR" && exec "$@"', "sh"]
    if subprocess.run(["env", *mounted, "true"], env=job.environment, capture_output=True).returncode:
        pytest.skip("this user cannot mount a folder")
    wrapped = [*mounted, *PATIENT_COMMAND, "run", *job.to_store, "--", *command]
    return subprocess.run(wrapped, env=job.environment | environment, capture_output=True)


def test_a_script_that_could_start_a_container_is_not_recorded_where_no_shim_runs(job):
    job.program("docker", 'echo "${TF_LOG-unset}"')
    done = run_mounted(job, "noexec", "sh", "-c", "docker")
    assert (done.stdout, done.returncode, done.stderr.count(b"\n")) == (b"unset\n", 0, 1)
    assert b"set TMPDIR" in done.stderr


@pytest.mark.parametrize(("command", "other"), [("terraform", "docker"), ("terragrunt", "terragrunt")])
def test_any_other_job_is_recorded_where_no_shim_runs(job, command, other):
    job.terraform(LOGS)
    job.program(other, '"$TG_TF_PATH" "$@"')
    tools = job.folder / "bin"
    for name in ("sh", "cat", "env", "unshare", "mount", "true"):  # and no container tool of this machine
        (tools / name).symlink_to(shutil.which(name))
    done = run_mounted(job, "noexec", command, "apply", TG_TF_PATH=f"{tools}/terraform", PATH=str(tools))
    assert (done.stdout, done.stderr, done.returncode) == (b"apply\n", b"", 0)
    assert job.runs("outcome") == ["ok"]


@pytest.mark.parametrize("command", [["terraform", "apply"], ["sh", "-c", "terraform apply"]])
def test_a_run_whose_log_met_a_full_disk_enters_no_rate(job, command):
    fill = 'cat /dev/zero > "$TMPDIR/filler" 2>/dev/null'
    job.terraform(f'head -60 {CRASHED} >> "$TF_LOG_PATH"; {fill}; cat {CRASHED} 2>/dev/null >> "$TF_LOG_PATH"; exit 1')
    done = run_mounted(job, "size=4m", *command)
    assert (done.returncode, done.stderr.count(b"tflogs: warning: part of the log is lost: the disk")) == (1, 1)
    assert job.count("runs where uncounted_reason is null") == 0
    assert job.count("runs") > 0


def test_a_small_temporary_folder_does_not_cut_the_jobs_own_log(job):
    job.terraform(f'for copy in $(seq 200); do cat {HEALTHY}; done >> "$TF_LOG_PATH"')
    own = job.folder / "own.log"
    done = run_mounted(job, "size=2m", "sh", "-c", "terraform apply", TF_LOG="DEBUG", TF_LOG_PATH=str(own))
    assert (done.returncode, done.stderr) == (0, b"")
    assert own.read_bytes() == HEALTHY.read_bytes() * 200
    assert own.stat().st_size > 2 << 20
    assert job.count("runs where uncounted_reason is null") == 200


def test_a_job_is_told_of_a_call_for_whose_log_the_temporary_folder_has_no_room(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    own = job.folder / "own.log"
    done = run_mounted(job, "size=2m", "sh", "-c", f"TF_LOG=DEBUG TF_LOG_PATH={own} terraform apply")
    assert (done.returncode, own.read_bytes()) == (0, HEALTHY.read_bytes())
    assert done.stderr.startswith(b"tflogs: warning: a call of Terraform is not recorded")
