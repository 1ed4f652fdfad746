"""Each CI file passes its linter, and its commands run real Terraform with that system's variables."""

import json
import os
import re
import shutil
import string
import sys

import click

from harness import conda
from harness.servers import free_port
from tests.deploy.support import DEPLOY, TOKEN, call, program, project, read_yaml, runs_of, together, with_path
from tests.support import pick, query, tflogs
from tflogs.cli.runner import run

pytestmark = together


def check_schema(schema, name):
    call(sys.executable, "-m", "check_jsonschema", "--builtin-schema", f"vendor.{schema}", DEPLOY / name)


def test_the_scripts_pass_shellcheck():
    call(program("shellcheck==0.11.0"), *DEPLOY.rglob("*.sh"), DEPLOY / "atlantis/tflogs-atlantis")


def test_the_action_and_its_workflow_pass_their_linters(tmp_path):
    check_schema("github-actions", "github/action.yml")
    # As a local action, so that actionlint compares the inputs too.
    shutil.copytree(DEPLOY / "github", tmp_path / "action")
    workflow = (DEPLOY / "github/workflow.yml").read_text().replace("OWNER/tflogs/deploy/github@COMMIT", "./action")
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/terraform.yml").write_text(workflow)
    call("git", "init", tmp_path)
    call(program("actionlint==1.7.12"), "-shellcheck", program("shellcheck==0.11.0"), cwd=tmp_path)


def after_the_action(folder, environment, **inputs):
    """The environment of the steps that follow it, and what it printed."""
    [step] = read_yaml("github/action.yml")["runs"]["steps"]
    given = {name: inputs[re.fullmatch(r"\$\{\{ inputs\.(\w+) }}", value)[1]] for name, value in step["env"].items()}
    files = {name: folder / name for name in ("GITHUB_ENV", "GITHUB_PATH")}
    runner = {"RUNNER_TEMP": folder, "GITHUB_ACTION_PATH": DEPLOY / "github", **files}
    said = call(step["shell"], "-eo", "pipefail", "-c", step["run"], env=os.environ | runner | given).stdout
    variables = dict(line.split("=", 1) for line in files["GITHUB_ENV"].read_text().splitlines())
    return with_path(environment | variables, *files["GITHUB_PATH"].read_text().splitlines()), said


def test_the_github_workflow_ships_its_plan(service, tmp_path):
    github = project(tmp_path).environment | {"GITHUB_ACTIONS": "true", "GITHUB_REPOSITORY": "corp/on-github"}
    environment, said = after_the_action(
        tmp_path, github, server=service.url, token=f"{TOKEN}\n", python=sys.executable
    )
    assert "::warning" not in said
    for step in read_yaml("github/workflow.yml")["jobs"]["plan"]["steps"]:
        call("bash", "-ec", step.get("run", ""), cwd=tmp_path, env=environment)
    assert runs_of(service, "corp/on-github", "ci_system", "command", "outcome") == [("github_actions", "plan", "ok")]


def test_a_github_job_runs_on_if_the_install_fails(tmp_path):
    environment, said = after_the_action(tmp_path, {"PATH": os.defpath}, server="", token="", python="no-such-python")
    assert said.startswith("::warning")
    for options in ([], ["--"], ["--label", "a=b", "--"]):
        job = call("tflogs", "run", *options, "sh", "-c", 'echo "$1"; exit 3', "--", "--", env=environment, status=3)
        assert job.stdout == "--\n"
    options = [
        word for one in run.params if isinstance(one, click.Option) for word in one.opts + ["x"] * (not one.is_flag)
    ]
    for words in (["run", *options], ["--config", "ci.toml", "run", "--"], ["--config=ci.toml", "run", "--label=a=b"]):
        call("tflogs", *words, "sh", "-c", "exit 3", env=environment, status=3)
    call("tflogs", "run", "--label", env=environment, status=2)
    assert "skipped" in call("tflogs", "collect", "--once", env=environment).stderr


def test_the_gitlab_job_leaves_an_artifact_if_the_server_is_down(collector, tmp_path, store):
    check_schema("gitlab-ci", "gitlab/gitlab-ci.yml")
    jobs, folder = read_yaml("gitlab/gitlab-ci.yml"), tmp_path / "project"
    job = jobs[jobs["plan"]["extends"]] | jobs["plan"]
    gitlab = {"GITLAB_CI": "true", "CI_PROJECT_DIR": str(folder), "TFLOGS_SERVER": f"http://127.0.0.1:{free_port()}"}
    variables = {name: string.Template(value).substitute(gitlab) for name, value in job["variables"].items()}
    environment = with_path(project(folder).environment | gitlab | variables, collector.parent)
    call("sh", "-ec", "\n".join(job["script"] + job["after_script"]), cwd=folder, env=environment)
    [kept] = job["artifacts"]["paths"]
    tflogs("ingest", shutil.make_archive(tmp_path / "artifacts", "zip", folder, kept), "--store", store)
    assert pick(query(store, "select * from runs"), "ci_system", "command", "outcome") == [("gitlab", "plan", "ok")]


# Groovy reads the file, and this stands in for Jenkins: it lists the variables and the `sh` steps.
JENKINS = """
abstract class Jenkins extends Script {
    def methodMissing(String name, arguments) {
        if (name == 'sh') binding.commands << arguments[0]
        else if (name == 'credentials') return "credential ${arguments[0]}"
        else if (arguments[-1] instanceof Closure) arguments[-1]()
    }
}
def settings = new org.codehaus.groovy.control.CompilerConfiguration(scriptBaseClass: 'Jenkins')
def seen = [any: null, commands: []]
new GroovyShell(Jenkins.classLoader, new Binding(seen), settings).evaluate(new File(args[0]).text)
print groovy.json.JsonOutput.toJson(seen)
"""


def test_the_jenkins_pipeline_ships_its_plan(collector, service, access, tmp_path):
    prefix = conda.install("groovy==5_0_4", "openjdk=21", dependencies=True)
    (tmp_path / "read.groovy").write_text(JENKINS)
    java = {"PATH": os.defpath, "JAVA_HOME": f"{prefix}/lib/jvm", "JAVA_OPTS": "-XX:TieredStopAtLevel=1"}
    seen = json.loads(
        call(
            prefix / "libexec/groovy/bin/groovy", tmp_path / "read.groovy", DEPLOY / "jenkins/Jenkinsfile", env=java
        ).stdout
    )
    assert seen.keys() - {"any", "commands"} == access.keys()
    jenkins = {"JENKINS_URL": "https://jenkins.example", "GIT_URL": "https://git.example/corp/on-jenkins.git"}
    environment = with_path(project(tmp_path).environment | jenkins | access, collector.parent)
    call("sh", "-ec", "\n".join(seen["commands"]), cwd=tmp_path, env=environment)
    assert runs_of(service, "corp/on-jenkins", "ci_system", "command", "outcome") == [("jenkins", "plan", "ok")]
