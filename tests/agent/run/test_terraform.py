"""Real Terraform under `tflogs run`, through a real `tflogs serve`."""

import os
import signal
import subprocess

import pytest

from harness import conda
from harness import terraform as tf
from harness.relay import relay
from harness.servers import eventually
from harness.service import EAGER_COMMAND, Service
from tests.support import COMMAND, pick, query, rows, tflogs
from tflogs.wire.protocol import CAUSE_PATH

pytestmark = pytest.mark.xdist_group("run_terraform")
APPLY = ["terraform", "apply", "-auto-approve"]
RANDOM = {"random": "3.7.2"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    tokens = {"TFLOGS_TOKEN": "old,new"}
    with Service(folder, folder / "store", environment=tokens, command=EAGER_COMMAND).running() as service:
        yield service


def project(folder, configuration, providers=RANDOM):
    return tf.Project(folder, "terraform==1.9.8", providers, configuration)


def start(service, project, command, url=None, **environment):
    wrapper = [*COMMAND, "run", "--server", url or service.url, "--label", f"repository={project.folder}", "--"]
    environment = project.environment | {"TFLOGS_TOKEN": "new"} | environment
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, "process_group": 0}
    return subprocess.Popen([*wrapper, *command], cwd=project.folder, env=environment, **options)


def finished(service, project, count=1):
    sql = f"""
        select outcome, exit_code, stack, component, kind, c.provider, function, resource, crashed, counted
        from runs left join crashes c using (run_id) left join provider_runs using (run_id)
        where repository = '{project.folder}' and uncounted_reason is distinct from 'open' order by stack, outcome
    """
    return eventually(lambda: len(found := query(service.store, sql)) >= count and found)


@pytest.mark.parametrize(
    ("configuration", "expected"),
    [
        (tf.HEALTHY, ("ok", 0, None, None, 0, True)),
        (tf.FAILING, ("failed", 1, None, None, 0, True)),
        (tf.PANICKING, ("crashed", 1, "provider", "(*idResource).Create", 1, True)),
        (tf.CORE_PANICKING, ("crashed", 11, "core", "getBackend", None, None)),
    ],
    ids=["healthy", "failed", "provider panic", "core panic"],
)
def test_a_run_gives_its_rows(service, tmp_path, configuration, expected):
    stack = project(tmp_path, configuration)
    summary = tmp_path / "summary.md"
    summary.touch()
    with relay(service.url) as tap:
        with start(service, stack, APPLY, url=tap.url, GITHUB_STEP_SUMMARY=str(summary)) as job:
            stderr = job.stderr.read()
        asked = tap.answered.count((CAUSE_PATH, 200))
    told = [line for line in stderr.splitlines() if line.startswith("tflogs:")]
    if function := expected[3]:
        assert (asked, function in told[-1], function in summary.read_text()) == (1, True, True)
    else:
        assert (asked, told, summary.read_text()) == (0, [], "")
    assert job.returncode == expected[1]
    assert "tflogs: warning" not in stderr
    assert pick(finished(service, stack), "outcome", "exit_code", "component", "function", "crashed", "counted") == [
        expected
    ]


@pytest.mark.parametrize("victim", ["provider", "job"])
def test_a_killed_provider_is_a_crash_and_a_cancelled_job_is_none(service, tmp_path, victim):
    stack, log = project(tmp_path, tf.BLOCKING, {"local": "2.5.3"}), tmp_path / "own.log"
    log.touch()
    with start(service, stack, APPLY, TF_LOG="DEBUG", TF_LOG_PATH="own.log") as job:
        provider = tf.wait_for_blocked_provider(log.read_text)
        live = f"""
            select counted from events join runs using (run_id) join provider_runs using (run_id)
            where repository = '{tmp_path}' and message like '%applying the planned%'
        """
        assert eventually(lambda: query(service.store, live)) == [{"counted": False}]
        os.kill(*((provider, signal.SIGKILL) if victim == "provider" else (-job.pid, signal.SIGTERM)))
        assert "Two interrupts" not in job.stderr.read()
    expected = ("crashed", "killed", "local_file.out", 1) if victim == "provider" else ("interrupted", None, None, 0)
    assert pick(finished(service, stack), "outcome", "kind", "resource", "crashed") == [expected]
    assert pick(rows("ingest", log, "--store", service.store), "new", "known") == [(0, 1)]


def test_terragrunt_over_opentofu_gives_a_run_for_each_call_with_its_unit_as_the_stack(service, tmp_path):
    root = tf.Project(tmp_path / "root", "opentofu==1.11.5", RANDOM, "")
    (tmp_path / ".git").mkdir()
    for name, configuration in {"good": tf.HEALTHY, "bad": tf.PANICKING}.items():
        (root.folder / name).mkdir()
        (root.folder / name / "main.tf").write_text(configuration)
        (root.folder / name / "terragrunt.hcl").touch()
    terragrunt = conda.install("terragrunt==1.0.6") / "bin" / "terragrunt"
    # OpenTofu can panic when two `init`s fill one provider cache at once.
    command = [terragrunt, "run", "--all", "--non-interactive", "--no-auto-provider-cache-dir", "--", "apply"]
    with start(service, root, command) as job:
        stderr = job.stderr.read()
    sql = f"""
        select stack, tool, outcome from runs
        where repository = '{root.folder}' and command = 'apply' and exit_code is not null order by stack
    """
    assert (job.returncode, "tflogs: warning" in stderr) == (1, False), stderr
    found = eventually(lambda: len(runs := query(service.store, sql)) >= 2 and runs)
    assert pick(found, "stack", "tool", "outcome") == [
        ("root/bad", "opentofu", "crashed"),
        ("root/good", "opentofu", "ok"),
    ]


@pytest.mark.parametrize("downloads", ["outside", "checkout/inside"])
def test_a_unit_is_the_stack_wherever_terragrunt_downloads_it(service, tmp_path, downloads):
    root = project(tmp_path / "checkout", "", {})
    for folder in (".git", "live/eu", "modules/net"):
        (root.folder / folder).mkdir(parents=True)
    (root.folder / "modules/net/main.tf").write_text('resource "terraform_data" "a" {}')
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a"
    subprocess.run(commit, shell=True, cwd=root.folder / "modules", env=root.environment, check=True)
    source = f"git::file://{root.folder}/modules//net"
    (root.folder / "live/eu/terragrunt.hcl").write_text(f'terraform {{ source = "{source}" }}')
    terragrunt = conda.install("terragrunt==1.0.6") / "bin" / "terragrunt"
    settings = {"TG_DOWNLOAD_DIR": str(tmp_path / downloads), "TG_TF_PATH": str(root.binary), "TF_WORKSPACE": "blue"}
    start(service, root, [terragrunt, "plan", "--working-dir", "live/eu"], **settings).communicate()
    sql = f"select stack from runs where repository = '{root.folder}' and command = 'plan'"
    assert eventually(lambda: query(service.store, sql)) == [{"stack": "live/eu:blue"}]


@pytest.mark.parametrize("own_log", [False, True])
def test_three_processes_at_once_are_three_runs(service, tmp_path, own_log):
    stacks = [
        project(tmp_path / name, one) for name, one in {"a": tf.HEALTHY, "b": tf.PANICKING, "c": tf.FAILING}.items()
    ]
    script = "for stack in a b c; do terraform -chdir=../$stack apply -auto-approve & done; wait"
    log = tmp_path / "own.log"
    around = {"TF_LOG": "DEBUG", "TF_LOG_PATH": str(log)} if own_log else {}
    with start(service, stacks[0], ["sh", "-c", script], **around) as job:
        job.stderr.read()
    expected = [(f"{tmp_path}/a", "ok", 0, 0), (f"{tmp_path}/b", "crashed", 1, 1), (f"{tmp_path}/c", "failed", 1, 0)]
    assert pick(finished(service, stacks[0], 3), "stack", "outcome", "exit_code", "crashed") == expected
    if own_log:
        assert log.read_text().count("Terraform version: ") == 3
        assert "Nothing new" in tflogs("ingest", log, "--store", service.store).stdout


@pytest.mark.parametrize("tool", ["terraform==1.9.8", "terraform==1.15.5", "opentofu==1.11.5"])
def test_the_apply_of_a_saved_plan_knows_the_plans_secrets(service, tmp_path, tool):
    configuration = """
        variable "login" { sensitive = true }
        variable "folder" {}
        resource "local_file" "a" {
          filename = "/proc/${var.folder}-${var.login}/a"
          content  = "a"
        }
    """
    stack = tf.Project(tmp_path, tool, {"local": "2.5.3"}, configuration)
    plan = [stack.binary, "plan", "-var", "login=sunflower7", "-var", "folder=visible8", "-out", "saved"]
    subprocess.run(plan, cwd=tmp_path, env=stack.environment, check=True, capture_output=True)
    assert "sunflower7" in start(service, stack, [stack.binary, "apply", "saved"]).communicate()[1]
    finished(service, stack)
    of_the_run = f"run_id in (select run_id from runs where repository = '{tmp_path}')"
    [error] = query(service.store, f"select detail from errors where {of_the_run}")
    assert "/proc/visible8-[REDACTED]" in error["detail"]


def test_the_secrets_that_a_wrapper_adds_are_known(service, tmp_path):
    configuration = """
        variable "a" { sensitive = true }
        variable "b" { sensitive = true }
        resource "local_file" "a" {
          filename = "/proc/visible8-${var.a}-${var.b}/a"
          content  = "a"
        }
    """
    stack, wrapper = project(tmp_path, configuration, {"local": "2.5.3"}), tmp_path / "terraform"
    wrapper.write_text(f'#!/bin/sh\nTF_VAR_a=sunflower7 exec {stack.binary} "$@" -var b=marigold9\n')
    wrapper.chmod(0o755)
    assert "sunflower7-marigold9" in start(service, stack, [wrapper, *APPLY[1:]]).communicate()[1]
    assert pick(finished(service, stack), "outcome", "exit_code") == [("failed", 1)]
    of_the_run = f"run_id in (select run_id from runs where repository = '{tmp_path}')"
    [error] = query(service.store, f"select detail from errors where {of_the_run}")
    assert "/proc/visible8-[REDACTED]-[REDACTED]" in error["detail"]


@pytest.mark.parametrize(
    ("configuration", "script", "expected"),
    [
        (tf.HEALTHY, "{} apply -auto-approve; exit 11", ("ok", None)),
        (tf.FAILING, "{} apply -auto-approve; true", ("failed", None)),
        (tf.HEALTHY, "exec {} apply -auto-approve", ("ok", 0)),
    ],
    ids=["the script fails", "the script hides a failure", "exec"],
)
def test_a_script_that_passes_the_shims_by_does_not_lend_its_status(service, tmp_path, configuration, script, expected):
    stack = project(tmp_path, configuration)
    start(service, stack, ["sh", "-c", script.format(stack.binary)]).communicate()
    assert pick(finished(service, stack), "outcome", "exit_code") == [expected]


def test_a_destroy_plans_no_create_for_what_was_never_made(service, tmp_path):
    stack = project(tmp_path, 'resource "random_pet" "a" {}\nresource "random_pet" "b" {}\n')
    subprocess.run([*APPLY, "-target=random_pet.a"], cwd=tmp_path, env=stack.environment, check=True)
    start(service, stack, ["terraform", "destroy", "-auto-approve"]).communicate()
    finished(service, stack)
    runs = query(service.store, f"from runs where repository = '{tmp_path}'")
    assert pick(runs, "planned_creates", "planned_deletes") == [(0, 1)]
