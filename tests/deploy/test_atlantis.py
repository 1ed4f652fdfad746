"""The Atlantis workflow, with its steps run as Atlantis's source runs them. Atlantis itself is not started."""

import shutil

import pytest

from tests.deploy.support import DEPLOY, PLAIN, call, project, read_yaml, runs_of, together, with_path

pytestmark = together
SCRIPT = DEPLOY / "atlantis/tflogs-atlantis"
WORKFLOW = read_yaml("atlantis/repos.yaml")["workflows"]["tflogs"]
BUILT_IN = {
    "init": ["init -input=false"],
    "plan": ["workspace show", 'plan -input=false -refresh -out "the plan.tfplan"'],
    "apply": ['apply -input=false "the plan.tfplan"'],
}
# Only `run` and `env` steps get these.
PULL_REQUEST = {"BASE_REPO_OWNER": "corp", "BASE_REPO_NAME": "on-atlantis", "HEAD_BRANCH_NAME": "a,b $(c) *"}


def run_stage(stage, program, folder, environment):
    """Returns the output of each command. A built-in step calls the `program` by its full path."""
    outputs, added = [], {}
    for step in WORKFLOW[stage]["steps"]:
        if isinstance(step, str):
            for arguments in BUILT_IN[step]:
                done = call("sh", "-c", f"{program} {arguments} 2>&1", cwd=folder, env=environment | added)
                outputs.append(done.stdout)
            continue
        custom = environment | PULL_REQUEST | added | {"PATH": f"{environment['PATH']}:{program.parent}"}
        command = step["env"]["command"] if "env" in step else step["run"]
        output = call("sh", "-c", f"{command} 2>&1", cwd=folder, env=custom).stdout
        if "env" in step:
            added[step["env"]["name"]] = output.removesuffix("\n")
        else:
            outputs.append(output)
    return outputs


def test_the_built_in_steps_ship_their_logs_with_the_pull_request(collector, service, access, tmp_path):
    stack = project(tmp_path / "repository")
    (stack.folder / ".git").mkdir()
    (downloads := tmp_path / "bin").mkdir()
    program = downloads / "terraform1.9.8"
    shutil.copy(stack.binary, program)
    environment = stack.environment | PLAIN | access | {"ATLANTIS_TERRAFORM_VERSION": "1.9.8"}
    environment = with_path(environment, collector.parent, SCRIPT.parent)

    wrapping, _init, workspace, _plan = run_stage("plan", program, stack.folder, environment)
    assert (wrapping, workspace) == ("", "default\n")
    assert "2 added" in run_stage("apply", program, stack.folder, environment)[-1]
    columns = ("ci_system", "command", "outcome", "stack", "branch", "uncounted_reason")
    assert runs_of(service, "corp/on-atlantis", *columns, count=2) == [
        ("atlantis", command, "ok", ".", PULL_REQUEST["HEAD_BRANCH_NAME"], None) for command in ("plan", "apply")
    ]


@pytest.fixture
def installed(tmp_path):
    """Programs as an image has them: one that prints its arguments, a link to it, and another tool."""
    for name in ("tofu1.9.0", "terraform-docs"):
        shutil.copy(shutil.which("printf"), tmp_path / name)
    (tmp_path / "tofu").symlink_to("tofu1.9.0")
    return tmp_path


@pytest.mark.parametrize("variables", [{}, {"ATLANTIS_TFLOGS": "PULL_NUM=1"}], ids=["another workflow", "no tflogs"])
def test_a_program_that_is_wrapped_at_once_and_again_still_runs(installed, variables):
    call("sh", "-c", f"for n in 1 2 3 4; do {SCRIPT} wrap * & done; wait; {SCRIPT} wrap *", cwd=installed)
    assert call(installed / "tofu", "plan", env=PLAIN | variables).stdout == "plan"
    assert [path.name for path in installed.glob(".tflogs/*/*")] == ["tofu"]


def test_a_program_that_cannot_be_wrapped_fails_the_image_but_no_plan(tmp_path):
    (program := tmp_path / "terraform").write_text("#!/bin/sh\n")
    program.chmod(0o755)
    assert "cannot wrap" in call(SCRIPT, "wrap", program, status=1).stderr
    assert "ships no logs" in call(SCRIPT, "wrap", env=with_path(PLAIN, tmp_path)).stdout
    assert program.read_text() == "#!/bin/sh\n"
