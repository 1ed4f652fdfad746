"""Two runs of one stack get one name, and two stacks two."""

import subprocess

import pytest

from tests.agent.run.support import HEALTHY
from tflogs.agent.run import stacks
from tflogs.agent.run.terragrunt_units import named_by_unit


def stack(arguments, folder, environment):
    return named_by_unit(stacks.stack(arguments, folder, environment).name, environment)


def clone(folder, url):
    subprocess.run(["git", "init", "-q", folder], check=True)
    subprocess.run(["git", "-C", folder, "remote", "add", "origin", url], check=True)


def test_stack(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "prod/.terraform").mkdir(parents=True)
    (tmp_path / "prod/.terraform/environment").write_text("eu")
    assert stack(["terraform", "-chdir=prod", "plan"], tmp_path, {}) == "prod:eu"
    assert stack(["tofu"], tmp_path / "net/.terragrunt-cache/a/b", {"TF_WORKSPACE": "default"}) == "net"


@pytest.mark.parametrize(
    ("git", "name"), [("../../.git/modules/stacks/dns", "stacks/dns"), ("/modules/a/.git/worktrees/dns", ".")]
)
def test_a_submodule_keeps_its_path_and_a_worktree_is_a_checkout(tmp_path, git, name):
    (tmp_path / ".git").mkdir()
    (folder := tmp_path / "stacks/dns").mkdir(parents=True)
    (folder / ".git").write_text(f"gitdir: {git}\n")
    assert stack(["terraform"], folder, {}) == name


def test_an_artifact_is_named_within_its_jobs_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert stack(["terraform"], tmp_path / "3/drop/prod", {"PIPELINE_WORKSPACE": f"{tmp_path}/3"}) == "drop/prod"
    assert stack(["terraform"], tmp_path / "project/prod", {"CIRCLE_WORKING_DIRECTORY": "~/project"}) == "prod"


def test_a_job_in_an_unknown_ci_keeps_its_names_and_a_clean_checkout(job):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=job.folder, text=True)

    git("init", "-q")
    git("remote", "add", "origin", "https://ci:sunflower@git.example/acme/net.git")
    (job.folder / "secrets").mkdir()
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    job.run(job.to_store, "terraform", "-chdir=secrets", "plan", TF_WORKSPACE="prod")
    assert job.runs("repository", "stack") == [("acme/net", "secrets:prod")]
    assert git("status", "--porcelain", job.state) == ""


def test_a_stack_without_git_is_named_within_the_workspace_of_jenkins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert stack(["terraform"], tmp_path / "infra@2/prod", {"WORKSPACE": f"{tmp_path}/infra@2"}) == "prod"
    assert stack(["terraform"], tmp_path / "prod", {"WORKSPACE": "prod", "CI_PROJECT_DIR": str(tmp_path)}) == "prod"


def test_circleci_may_work_in_the_stacks_own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "project/.git").mkdir(parents=True)
    environment = {"CIRCLE_WORKING_DIRECTORY": "~/project/envs/prod"}
    assert stack(["terraform"], tmp_path / "project/envs/prod", environment) == "envs/prod"


@pytest.mark.parametrize("name", ["terraform-aws-landing-zones", "Terraform-AWS-Landing-Zones"])
def test_a_repository_with_a_name_as_long_as_a_hash_is_no_copy_of_terragrunts(tmp_path, name):
    (tmp_path / name / name / ".git").mkdir(parents=True)
    assert stack(["terraform"], tmp_path / name / name / "prod", {}) == "prod"


@pytest.mark.parametrize("entry", ["repo", "link"])
@pytest.mark.parametrize("downloads", ["repo/live/prod", "repo", "elsewhere"])
def test_a_unit_keeps_its_name_wherever_its_cache_is(tmp_path, monkeypatch, downloads, entry):
    for folder in (".git", "live/prod"):
        (tmp_path / "repo" / folder).mkdir(parents=True)
    (tmp_path / "link").symlink_to("repo")
    monkeypatch.chdir(tmp_path / entry)
    unit, source = stacks.unit_hash(f"{tmp_path}/{entry}/live/prod"), stacks.unit_hash("source")
    copy = tmp_path / downloads / ".terragrunt-cache" / unit / source / "module"
    assert stack(["terraform"], copy, {"PWD": f"{tmp_path}/{entry}", "TF_WORKSPACE": "eu"}) == "live/prod:eu"


def test_a_unit_that_cannot_be_found_is_the_folder_of_its_cache(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    copy = tmp_path / "live/prod/.terragrunt-cache" / stacks.unit_hash("/mounted/prod") / stacks.unit_hash("source")
    assert stack(["terraform"], copy, {}) == "live/prod"


def test_the_stacks_of_several_checkouts_in_one_job_stay_apart(job):
    for folder, name in (("own", "Deploy"), ("a", "network"), ("b", "database")):
        clone(job.folder / folder, f"https://ci:sunflower@git.example/acme/{name}.git")
    (job.folder / "b/prod").mkdir()
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    script = "for folder in own a b/prod; do terraform -chdir=$folder plan; done"
    job.run(job.to_store, "sh", "-c", script, GITHUB_ACTIONS="true", GITHUB_REPOSITORY="acme/deploy")
    assert sorted(job.runs("repository", "stack")) == [
        ("acme/deploy", one) for one in (".", "acme/database/prod", "acme/network")
    ]


def test_a_worktree_has_the_repository_of_its_clone_also_from_outside(job):
    clone(job.folder / "main", "https://git.example/acme/net/")
    subprocess.run(
        "git -c user.name=ci -c user.email=ci@example.test commit -q --allow-empty -m start".split(),
        cwd=job.folder / "main",
        check=True,
    )
    subprocess.run(["git", "worktree", "add", "-q", "../tree"], cwd=job.folder / "main", check=True)
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    job.run(job.to_store, "terraform", "-chdir=tree", "plan")
    assert job.runs("repository", "stack") == [("acme/net", ".")]


@pytest.mark.parametrize("variable", ["GITHUB_WORKSPACE", "ATLANTIS_TERRAFORM_VERSION"])
def test_the_jobs_own_checkout_may_be_a_fork(tmp_path, variable):
    clone(tmp_path, "https://git.example/team/net-fork.git")
    found = stacks.stack(["terraform"], tmp_path / "prod", {variable: str(tmp_path)})
    assert stacks.within_repository(found, "acme/net") == "prod"
