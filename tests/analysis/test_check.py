"""`tflogs check`, against a store and against a server."""

import json
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from harness.servers import free_port
from tests.analysis.stories import NEW, NEW_CORE, OLD, Fleet
from tests.analysis.support import NEW_BUG, put
from tests.support import pick, rows, tflogs
from tests.support.servers import http_server
from tflogs.analysis.advisories import feed as feed_module
from tflogs.analysis.advisories.feed import AdvisoryFeed
from tflogs.analysis.check.client import ADVISORIES_PATH
from tflogs.analysis.check.core_pins import VERSION_FILES
from tflogs.store.delta import DeltaStore
from tflogs.text.links import Links

LOCK = """# This file is maintained automatically by "terraform init".
/* provider "registry.terraform.io/corp/dns" { version = "2.10.0" } */

provider "registry.opentofu.org/corp/dns" {
  # version = "2.9.0"
  version     = "2.10.0"
  constraints = "~> 2.9"
  hashes = [
    "h1:a//b/*c=",
  ]
}

provider "registry.terraform.io/fork/dns" {
  version = "2.10.0"
}
"""


@pytest.fixture
def lock(tmp_path, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    path = tmp_path / ".terraform.lock.hcl"
    path.write_text(LOCK, encoding="utf-8-sig", newline="\r\n")
    return path


@pytest.fixture(scope="module")
def answer(fleet):
    feed = AdvisoryFeed(DeltaStore(fleet)).answers()["advisories"]

    def answer(request, _body):
        if request.headers["Authorization"] != "Bearer s3cret":
            return 401, b""
        return (200, feed()) if request.path == ADVISORIES_PATH else (200, b"<html>")

    assert b"team-" not in feed()
    return answer


def test_a_pinned_regression_is_a_warning_unless_strict(fleet, lock):
    [line] = tflogs("check", lock, "--store", fleet).stdout.splitlines()
    assert line.startswith(f"{lock}:6: warning: corp/dns 2.10.0 crashes when it changes acme_box (confirmed advisory).")
    assert "Pin corp/dns to 2.9.0. It crashed this way in 28 of 200 runs that changed resources (14.0%)" in line
    tflogs("check", lock, "--store", fleet, "--strict", status=1)
    for key in (NEW_BUG, "dns@2.10.0"):
        assert rows("check", lock, "--store", fleet, "--strict", "--mute", key) == []
    lock.write_text(LOCK.replace("2.10.0", "2.9.0"))
    assert "No advisory for 2" in tflogs("check", lock, "--store", fleet, "--strict").stdout


def test_on_github_it_is_an_annotation(fleet, lock, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    output = tflogs("check", lock, "--store", fleet).stdout
    assert output.startswith(f"::warning file={lock},line=6,")
    assert "(14.0%25)" in output


def test_an_annotation_names_the_file_from_the_root_of_the_repository(fleet, tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (folder := tmp_path / "envs/prod").mkdir(parents=True)
    (folder / ".terraform.lock.hcl").write_text(LOCK, encoding="utf-8")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert tflogs("check", "--store", fleet).stdout.startswith("::warning file=envs/prod/.terraform.lock.hcl,line=6,")


@pytest.mark.parametrize("text", ['provider "aws" {\n}', LOCK[:-4], 'resource "a" "b" {}', "\0\1", ""])
def test_another_kind_of_file_never_passes(fleet, lock, text):
    lock.write_text(text)
    assert f"{lock}:" in tflogs("check", lock, "--store", fleet, status=1).stderr


def test_a_light_install_asks_the_server_over_tls(answer, lock, tls):
    light = "import sys; sys.modules.update(dict.fromkeys(sys.argv.pop(1).split())); import tflogs.__main__"
    absent = "pyarrow pandas duckdb deltalake numpy scipy jinja2 apscheduler tabulate"
    with http_server(answer, tls[0]) as url:
        arguments = ["check", lock, "--server", url, "--format", "json"]
        command = [sys.executable, "-c", light, absent, *arguments, "--ca-file", tls[1]]
        output = subprocess.check_output(command, env={**os.environ, "TFLOGS_TOKEN": "s3cret"})
        assert pick(json.loads(output), "line", "recommended_version") == [(6, "2.9.0")]
        assert "CERTIFICATE_VERIFY_FAILED" in tflogs(*arguments, status=1).stderr


def test_a_server_that_cannot_answer_is_no_all_clear(answer, lock, monkeypatch):
    with http_server(answer) as url:
        assert "401; set TFLOGS_CHECK_TOKEN" in tflogs("check", lock, "--server", url, status=1).stderr
        monkeypatch.setenv("TFLOGS_TOKEN", "s3cret")
        assert "not the answer of" in tflogs("check", lock, "--server", f"{url}/wiki", status=1).stderr
    assert "refused" in tflogs("check", lock, "--server", f"http://127.0.0.1:{free_port()}", status=1).stderr


def test_a_folder_stands_for_its_lock_file_and_the_store_flag_beats_the_server_variable(
    fleet, lock, monkeypatch, nowhere
):
    monkeypatch.chdir(lock.parent)
    monkeypatch.setenv("TFLOGS_SERVER", nowhere)
    assert pick(rows("check", "--store", fleet), "file") == [lock.name]
    assert pick(rows("check", lock.parent, "--store", fleet), "file") == [str(lock)]


def test_it_says_so_if_it_asks_only_the_default_store(fleet, lock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tflogs-store").symlink_to(fleet)
    assert "only ./tflogs-store is asked" in tflogs("check", lock).stderr
    assert not tflogs("check", lock, "--store", fleet).stderr


def test_a_job_has_one_token_to_ship_and_one_to_check(answer, lock, monkeypatch):
    monkeypatch.setenv("TFLOGS_TOKEN", "ships")
    monkeypatch.setenv("TFLOGS_CHECK_TOKEN", "s3cret")
    with http_server(answer) as url:
        assert pick(rows("check", lock, "--server", url), "line") == [6]


@pytest.mark.parametrize(
    ("key", "is_known"),
    [
        (NEW_BUG, True),
        (NEW_BUG.replace("dns", "Corp/dns"), True),
        (NEW_BUG.replace("dns", "fork/dns"), False),
        (NEW_BUG.replace("newBug", "newbug"), False),
        ("dns@2.10.0", True),
        ("corp/dns@2.10.0", True),
        ("fork/dns@2.10.0", False),
        ("dns@v2.10.0", True),
    ],
)
def test_a_runners_mutes_and_tickets_hold_with_a_server_as_with_a_store(
    fleet, answer, lock, monkeypatch, key, is_known
):
    monkeypatch.setenv("TFLOGS_CHECK_TOKEN", "s3cret")
    ticket = "https://tickets.example/7"
    with http_server(answer) as url:
        for source in (("--store", fleet), ("--server", url)):
            assert pick(rows("check", lock, *source, "--mute", key), "line") == ([] if is_known else [6])
            assert pick(rows("check", lock, *source, "--ticket", f"{key}={ticket}"), "tickets") == [[ticket] * is_known]


def test_it_asks_through_the_runners_proxy(lock, monkeypatch, nowhere):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server = nowhere.replace("127.0.0.1", "127.1")  # the same address, in a form that is not exempt
    with http_server(lambda request, _: (200 if request.path == server + ADVISORIES_PATH else 404, b"[]")) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        assert rows("check", lock, "--server", server) == []


def test_a_warning_links_to_the_releases_page(fleet, lock):
    base, page = "https://tflogs.example.com", "https://tflogs.example.com/providers/corp/dns#v2.10.0"
    assert tflogs("check", lock, "--store", fleet, "--public-url", base).stdout.endswith(f" {page}\n")
    answer = AdvisoryFeed(DeltaStore(fleet), links=Links(base)).answers()["advisories"]()
    with http_server(lambda *_: (200, answer)) as url:
        assert pick(rows("check", lock, "--server", url), "url") == [page]


def test_the_route_of_regressions_agrees_with_the_command(fleet):
    [served] = json.loads(AdvisoryFeed(DeltaStore(fleet)).answers()["regressions"]())
    [printed] = rows("regressions", "--store", fleet)
    assert served.items() <= printed.items()


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Advisories for an early crash, a confirmed error, a confirmed slowdown, and a crash of the core."""
    early, failing, slow, other = fleets = [Fleet(1, provider=name) for name in ("early", "failing", "slow", "other")]
    for fleet in fleets:
        fleet.past()
    early.retry(early.stacks[0], NEW, "crash", 50, 3)
    failing.spread(failing.stacks, NEW, (40, 56), apply=24, error=24)
    slow.spread(slow.stacks, NEW, (40, 56), plan=96, slower=3)
    other.spread(other.stacks, OLD, (40, 56), apply=24, core_crash=24, core=NEW_CORE)
    store = put(tmp_path_factory.mktemp("mixed") / "store", [run for one in fleets for run in one.runs])
    answers = AdvisoryFeed(DeltaStore(store)).answers()
    with http_server(lambda *_: (200, answers["advisories"]())) as url:
        yield url


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a root module's lock file within a repository, on a machine that has no Terraform."""
    folder = tmp_path / "repository" / "network"
    folder.mkdir(parents=True)
    (folder.parent / ".git").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def pinning(provider, registry="registry.terraform.io"):
        (folder / ".terraform.lock.hcl").write_text(
            f'provider "{registry}/corp/{provider}" {{\n  version = "{NEW}"\n}}\n'
        )
        return folder

    return pinning


@pytest.mark.parametrize(
    ("provider", "advisory", "status"),
    [("early", ("crash", "early"), 0), ("failing", ("error", "confirmed"), 1), ("slow", ("slowdown", "confirmed"), 0)],
)
def test_every_advisory_warns_and_strict_fails_on_confirmed_crashes_and_errors(
    mixed, module, provider, advisory, status
):
    done = tflogs("check", module(provider), "--server", mixed, "--strict", "--format", "json", status=status)
    assert pick(json.loads(done.stdout), "symptom", "confidence") == [advisory]


@pytest.mark.parametrize("file", VERSION_FILES, ids=lambda file: file.name)
def test_the_cores_version_is_read_from_a_version_managers_file(mixed, module, file):
    folder = module("other")
    path = folder.parent / file.name.format(tool="terraform")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(file.example.format(tool="terraform"), newline="\r\n")
    found = rows("check", folder, "--server", mixed)
    assert pick(found, "file", "component", "provider_version") == [(str(path), "core", NEW_CORE)]
    assert rows("check", module("other", "registry.opentofu.org"), "--server", mixed) == []
    path.rename(folder.parents[1] / path.name)
    assert rows("check", module("other"), "--server", mixed) == []


@pytest.mark.parametrize(
    ("line", "is_pin"),
    [
        ('required_version = "= 1.10.0"', True),
        ('required_version = ">= 1.10.0"', False),
        ('# required_version = "1.10.0"', False),
    ],
)
def test_only_an_exact_required_version_is_a_pin(mixed, module, line, is_pin):
    folder = module("other")
    (folder / "versions.tf").write_text(f"terraform {{\n  {line}\n}}\n")
    assert pick(rows("check", folder, "--server", mixed), "line") == ([2] if is_pin else [])


@pytest.mark.parametrize(
    ("name", "text", "is_pin"),
    [
        ("cdk.tf.json", '{"terraform": {"required_version": "1.9.0"}}', False),
        (".terraform-version", "latest:^1.9\n", False),
        ("mise.toml", '[tools]\nterraform = "1.9"\n', False),
        (".terraform-version", f"# why\n{NEW_CORE}\n", True),
        (".tool-versions", "nodejs 24.1.0\n", True),
    ],
)
def test_the_nearest_file_that_names_the_tool_decides(mixed, module, name, text, is_pin):
    folder = module("other")
    (folder.parent / ".terraform-version").write_text(NEW_CORE)
    (folder / name).write_text(text)
    assert pick(rows("check", folder, "--server", mixed), "provider_version") == [NEW_CORE] * is_pin


def requiring(version):
    return f'terraform {{\n  required_version = "{version}"\n}}\n'


BAD, GOOD = requiring(NEW_CORE), requiring("1.9.8")


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"main.tf": f"locals {{\n  a = <<EOT\nrm -rf build/*\nEOT\n}}\n{BAD}"}, ("main.tf", 7)),
        ({"main.tf": f'locals {{\n  a = "${{join("/*", provider::b::c())}}"\n}}\n{BAD}'}, ("main.tf", 5)),
        ({"main.tf": f"locals {{\n  a = <<EOT\n{BAD}EOT\n}}\n", "versions.tf": GOOD}, None),
        ({"main.tf": f'{BAD}terraform {{\n  backend "local" {{}}\n}}\n'}, ("main.tf", 2)),
        ({"main.tf": BAD + requiring(">= 1.0")}, ("main.tf", 2)),
        ({"main.tf": f"locals {{\n  a = 1e3\n}}\n{BAD}"}, ("main.tf", 5)),
        ({"a.tf.json": f'{{"terraform": {{"required_version": "{NEW_CORE}"}}, "terraform": {{}}}}'}, ("a.tf.json", 1)),
        ({"mise.toml": f'[tools]\n"npm:@a/terraform" = "1.9.8"\nterraform = "{NEW_CORE}"\n'}, ("mise.toml", 3)),
        ({"mise.toml": f'[tools]\nterraform = {{\n  version = "{NEW_CORE}",\n}}\n'}, ("mise.toml", 3)),
        ({"main.tf": GOOD, "a_override.tf": BAD}, ("a_override.tf", 2)),
        ({"main.tf": BAD, "override.tf": requiring(">= 1.9")}, None),
        ({".old.tf": GOOD, "a.tofu": GOOD, "main.tf": BAD}, ("main.tf", 2)),
        ({"main.tf": requiring(">= 1.9, 1.10")}, ("main.tf", 2)),
        ({"main.tf": requiring("~> 1.10")}, None),
        ({"main.tf.json": json.dumps({"terraform": [{"required_version": NEW_CORE}]})}, ("main.tf.json", 1)),
        (
            {"mise.toml": f'[tasks]\nterraform = "terraform plan"\n[tools]\nterraform = "{NEW_CORE}"\n'},
            ("mise.toml", 4),
        ),
    ],
)
def test_the_cores_version_is_read_as_terraform_reads_it(mixed, module, files, place):
    folder = module("other")
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    found = pick(rows("check", folder, "--server", mixed), "file", "line")
    assert found == ([(str(folder / place[0]), place[1])] if place else [])


@pytest.mark.parametrize("registry", ["registry.terraform.io", "registry.example"])
@pytest.mark.parametrize(("program", "versions"), [("terraform", [NEW_CORE]), ("tofu", [])])
def test_the_header_of_a_lock_file_tells_the_tool(mixed, module, registry, program, versions):
    lock = module("other", registry) / ".terraform.lock.hcl"
    lock.write_text(f'# This file is maintained automatically by "{program} init".\n{lock.read_text()}')
    lock.with_name("main.tf").write_text(BAD)
    assert pick(rows("check", lock, "--server", mixed), "provider_version") == versions


@pytest.mark.parametrize(("name", "version"), [("failing", r"1.1.\u0030"), (r"f\u0061iling", NEW)])
def test_a_pin_with_an_escape_does_not_pass_as_free_of_advisories(mixed, lock, name, version):
    lock.write_text(f'provider "registry.terraform.io/corp/{name}" {{\n  version = "{version}"\n}}\n')
    assert "not a lock file" in tflogs("check", lock, "--server", mixed, status=1).stderr


def test_a_merge_conflict_is_refused(mixed, lock):
    versions = f'<<<<<<< HEAD\n  version = "{OLD}"\n=======\n  version = "{NEW}"\n>>>>>>> theirs\n'
    lock.write_text(f'provider "registry.terraform.io/corp/failing" {{\n{versions}}}\n')
    assert (
        ":3: not a lock file: a provider has two versions" in tflogs("check", lock, "--server", mixed, status=1).stderr
    )


@pytest.fixture
def shim(tmp_path):
    """A `terraform` on the PATH that chooses its version by the folder, as those of version managers do."""
    (program := tmp_path / "bin/terraform").parent.mkdir()
    program.write_text('#!/bin/sh\nread version < chosen; echo "Terraform v$version"\n')
    program.chmod(0o755)


@pytest.mark.usefixtures("shim")
@pytest.mark.parametrize(
    ("files", "is_bad"),
    [
        ({"chosen": NEW_CORE, ".terraform-version": "latest"}, True),
        ({"chosen": "1.9.8", ".terraform-version": "latest"}, False),
        ({"chosen": "1.9.8", ".terraform-version": NEW_CORE, ".tool-versions": "terraform 1.10"}, True),
        ({"chosen": NEW_CORE, "main.tf": requiring("~> 1.9.0"), ".terraform-version": "latest"}, False),
        ({"../chosen": NEW_CORE, "main.tf": requiring("~> 1.10.0"), "../.terraform-version": "1.9.8"}, True),
        ({"chosen": NEW_CORE, ".tool-versions": "terraform 1.9.8", "mise.toml": '[tools]\nterraform = "1.10.0"'}, True),
        ({"chosen": "1.9.8", ".terraform-version": NEW_CORE, ".tool-versions": "terraform 1.9.8"}, False),
    ],
)
def test_the_program_is_asked_beside_the_version_files_if_they_do_not_settle_it(mixed, module, files, is_bad):
    folder = module("other")
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")
    assert pick(rows("check", folder, "--server", mixed), "provider_version") == [NEW_CORE] * is_bad


def test_it_says_so_if_the_cores_version_is_unknown(mixed, module):
    folder = module("other")
    assert "the version in use here is unknown" in tflogs("check", folder, "--server", mixed, "--strict").stderr
    (folder / "main.tf").write_text(GOOD)
    assert not tflogs("check", folder, "--server", mixed, "--strict").stderr


def test_a_stack_that_is_back_from_opentofu_runs_terraform(mixed, module):
    lock = module("other", "registry.opentofu.org") / ".terraform.lock.hcl"
    lock.write_text(f'# This file is maintained automatically by "terraform init".\n{lock.read_text()}')
    lock.with_name("main.tf").write_text(BAD)
    assert pick(rows("check", lock, "--server", mixed), "provider_version") == [NEW_CORE]


@pytest.mark.parametrize(("quiet_seconds", "count"), [(70, 0), (600, 1)])
def test_a_job_gets_a_recent_answer_at_once_and_an_old_one_never(fleet, monkeypatch, quiet_seconds, count):
    assess, now, may_answer = feed_module.current_advisories, 0, threading.Event()
    monkeypatch.setattr(feed_module, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(feed_module, "current_advisories", lambda *_: [])
    brief = AdvisoryFeed(DeltaStore(fleet)).answers()["advisories/brief"]
    assert brief() == b"[]"
    now = quiet_seconds
    monkeypatch.setattr(feed_module, "wait", lambda *_: may_answer.set())
    monkeypatch.setattr(feed_module, "current_advisories", lambda *given: may_answer.wait() and assess(*given))
    assert len(json.loads(brief())) == count
