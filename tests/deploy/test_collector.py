"""The collector alone, as a package and as a self-contained folder, against a real server."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib

import pytest
import trustme

from harness import debian
from harness import terraform as tf
from harness.service import Service
from tests.deploy.support import (
    CHECK_TOKEN,
    DEPLOY,
    PLAIN,
    call,
    copy_context,
    megabytes,
    project,
    runs_of,
    stage,
    together,
)
from tests.support import EXAMPLES, ROOT
from tflogs.cli.install import COLLECTOR_COMMANDS
from tflogs.cli.main import main

pytestmark = together
FULL = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture(scope="module")
def bundle(repository, tmp_path_factory):
    """Built from what the Dockerfile copies, then moved, and called through a link."""
    if sys.platform != "linux":
        pytest.skip("the bundle is for Linux")
    folder = tmp_path_factory.mktemp("bundle")
    context = copy_context("bundling", repository, folder / "src")
    script = dict(stage("bundling"))["RUN"].split()[0]
    call(context / script, folder / "built", env=os.environ | {"PYTHON": sys.executable})
    (folder / "tflogs").symlink_to((folder / "built").rename(folder / "moved") / "tflogs")
    return folder / "tflogs"


@pytest.fixture(params=["collector", "bundle"])
def light(request):
    return request.getfixturevalue(request.param)


def test_the_collector_is_small_and_asks_for_what_the_full_package_does(collector):
    assert 10 < megabytes(collector.parents[1]) < 45
    own = tomllib.loads((DEPLOY / "collector/pyproject.toml").read_text())["project"]
    assert set(own["dependencies"]) < set(FULL["dependencies"])
    assert (own["requires-python"], own["scripts"]) == (FULL["requires-python"], FULL["scripts"])


def test_it_names_its_build(light):
    assert call(light, "--version").stdout == f"tflogs-collector, version {FULL['version']}\n"


@pytest.mark.parametrize(
    "command", [["terraform", "apply", "-auto-approve"], ["sh", "-c", "terraform apply -auto-approve"]]
)
def test_run_ships_a_crash(light, service, access, tmp_path, command):
    environment = project(tmp_path, tf.PANICKING).environment | access
    label = f"repository={tmp_path}"
    said = call(light, "run", "--label", label, "--", *command, cwd=tmp_path, env=environment, status=1).stderr
    assert re.search(r"^tflogs: .*random 3\.7\.2", said, re.M)
    assert "tflogs: warning" not in said
    assert runs_of(service, tmp_path, "outcome", "exit_code") == [("crashed", 1)]


def test_collect_ships_a_file(light, service, access, tmp_path):
    log = tmp_path / "größe.log"
    log.write_bytes(f"{tmp_path}\n".encode() + (EXAMPLES / "failed-random-3.7.2.log").read_bytes())
    options = ["--once", "--state", tmp_path / "state", "--label", f"repository={tmp_path}"]
    call(light, "collect", tmp_path / "*.log", *options, env=PLAIN | access)
    assert runs_of(service, tmp_path, "outcome", "source") == [("failed", str(log))]


def test_check_asks_the_server(light, access, tmp_path):
    (tmp_path / "lock").write_text('provider "registry.terraform.io/corp/dns" {\n  version = "2.10.0"\n}\n')
    options = {"cwd": tmp_path, "env": PLAIN | access | {"TFLOGS_TOKEN": CHECK_TOKEN}}
    assert "lock:2: warning" in call(light, "check", "lock", "--strict", status=1, **options).stdout
    [warning] = json.loads(call(light, "check", "lock", "--format", "json", **options).stdout)
    assert warning["recommended_version"] == "2.9.0"


def test_doctor_checks_the_way_to_the_server(light, access, tmp_path):
    options = {"cwd": tmp_path, "env": PLAIN | access | {"HOME": str(tmp_path)}}
    assert re.search(r"^ok +versions +This is tflogs-collector", call(light, "doctor", **options).stdout, re.M)
    assert re.search(r"^failed +token", call(light, "doctor", "--token", "old", status=1, **options).stdout, re.M)


def test_the_rest_says_in_one_line_what_it_needs(collector, tmp_path):
    (tmp_path / "lock").touch()
    others = [[name] for name in main.commands if name not in COLLECTOR_COMMANDS]
    for arguments in [*others, ["check", "lock"], ["collect", "--once", "--store", "here"]]:
        [line] = call(
            collector, *arguments, cwd=tmp_path, env=PLAIN | {"HOME": str(tmp_path)}, status=1
        ).stderr.splitlines()
        assert "needs the full package" in line
    job = call(
        collector, "run", "--", "sh", "-c", "exit 3", cwd=tmp_path, env=PLAIN | {"HOME": str(tmp_path)}, status=3
    )
    [line] = job.stderr.splitlines()
    assert "needs the full package" in line


@pytest.mark.parametrize("own", [{}, {"LD_LIBRARY_PATH": "/the/jobs", "LD_PRELOAD": "libm.so.6"}])
@pytest.mark.parametrize("through", [[], ["env"]], ids=["directly", "through a shim"])
def test_nothing_of_the_bundle_reaches_terraform(bundle, access, tmp_path, own, through):
    (tmp_path / "terraform").symlink_to(shutil.which("cat"))
    given = {"PATH": f"{tmp_path}:{os.defpath}", "HOME": str(tmp_path), "TF_VAR_my-name": "größe", **access, **own}

    def shown(name):
        return call(bundle, "run", "--", *through, "terraform", f"/proc/self/{name}", env=given).stdout

    seen = dict(pair.split("=", 1) for pair in shown("environ").split("\0")[:-1])
    assert seen == given | {"TF_LOG": "TRACE", "TF_LOG_PROVIDER": "DEBUG", "TF_LOG_PATH": seen["TF_LOG_PATH"]}
    # Signals 32 and 33 are glibc's own, and its posix_spawn leaves them ignored.
    plainly, wrapped = (
        [int(line[8:], 16) & ~(3 << 31) for line in status.splitlines() if line.startswith(("SigBlk", "SigIgn"))]
        for status in (call("cat", "/proc/self/status").stdout, shown("status"))
    )
    assert wrapped == plainly


COUNT_INTERRUPTS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
count = bool(signal.sigtimedwait([signal.SIGINT], 30))
while signal.sigtimedwait([signal.SIGINT], 1):
    count += 1
raise SystemExit(10 + count)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_bundle_passes_an_interrupt_on_once(bundle, access, tmp_path, send):
    command = [bundle, "run", "--state", tmp_path, "--", sys.executable, "-c", COUNT_INTERRUPTS]
    with subprocess.Popen(command, env=PLAIN | access, stdout=subprocess.PIPE, process_group=0) as job:
        job.stdout.readline()
        send(job.pid, signal.SIGINT)
    assert job.returncode == 11


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_the_bundle_needs_no_python_and_no_libc(bundle, tmp_path):
    """In a root with only BusyBox, by a host name and over TLS, with the authorities where Red Hat keeps them."""
    root, authority = tmp_path / "root", trustme.CA()
    shutil.copytree(bundle.resolve().parent, root / "opt/the bundle", symlinks=True)
    for name in ("bin", "dev", "proc", "tmp", "etc/pki/tls/certs"):
        (root / name).mkdir(parents=True)
    shutil.copy(debian.unpack("busybox-static") / "bin/busybox", root / "bin")
    for name in ("sh", "cat"):
        (root / "bin" / name).symlink_to("busybox")
    (root / "dev/null").touch()
    (root / "etc/hosts").write_text("127.0.0.1 tflogs.test\n")
    authority.cert_pem.write_to_path(root / "etc/pki/tls/certs/ca-bundle.crt")
    authority.issue_cert("tflogs.test").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    shutil.copy(EXAMPLES / "crashed-random-3.7.2.log", root / "log")
    (root / "bin/terraform").write_text('#!/bin/sh\ncat /log >> "$TF_LOG_PATH"\nexit 1\n')
    (root / "bin/terraform").chmod(0o755)
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace, and so no /proc")
    with Service(tmp_path, tmp_path / "store", "--tls-cert", tmp_path / "server.pem").running() as service:
        enter = ["unshare", "--mount", f"--root={root}", "--mount-proc", "/opt/the bundle/tflogs"]
        options = [
            "--server",
            f"https://tflogs.test:{service.port}",
            "--label",
            "repository=bare",
            "--state",
            "/tmp/state",
        ]
        said = call(*enter, "run", *options, "--", "sh", "-c", "terraform apply", env=PLAIN, status=1).stderr
        assert "warning" not in said
        assert runs_of(service, "bare", "outcome", "exit_code") == [("crashed", 1)]
