"""The full package, away from the checkout: from a wheel, from a git URL, and as the Dockerfile installs it."""

import json
import os
import re
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from harness.servers import free_port, running
from tests.deploy.support import PLAIN, TOKEN, call, copy_context, stage, together, with_path
from tests.search.test_access import FILE, stub
from tests.support import EXAMPLES, rows

pytestmark = together


def lend_libraries(venv, name="tflogs", extras=("",)):
    """Links what the package declares, and no more, which spares a large install and still shows what it lacks."""
    [packages] = venv.glob("lib/python*/site-packages")
    for requirement in map(Requirement, distribution(name).requires or ()):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in extras):
            library = distribution(requirement.name)
            tops = {file.parts[0] for file in library.files} - {"..", "__pycache__"}
            for top in (top for top in tops if not (packages / top).exists()):
                (packages / top).symlink_to(library.locate_file(top))
            lend_libraries(venv, requirement.name, ("", *requirement.extras))


def install(venv, source):
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    lend_libraries(venv)
    call(sys.executable, "-m", "pip", "--python", venv, "install", "--no-deps", "--no-compile", source)
    return venv / "bin/tflogs"


def files(package):
    return {path.relative_to(package) for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_works_outside_the_checkout(repository, example_store, tmp_path, origin):
    source = f"git+{repository.as_uri()}"
    if origin == "wheel":  # by way of the source distribution
        call(sys.executable, "-m", "build", "--outdir", tmp_path, repository)
        [source] = tmp_path.glob("*.whl")
    command = install(tmp_path / "venv", source)
    [package] = tmp_path.glob("venv/lib/python*/site-packages/tflogs")
    assert files(package) == files(repository / "pipeline/tflogs")

    def tflogs(*arguments):
        return call(command, *arguments, cwd=tmp_path, env=PLAIN | {"HOME": str(Path.home())}).stdout

    tflogs("ingest", EXAMPLES, "--label", "repository=examples")
    assert json.loads(tflogs("rates", "--format", "json")) == rows("rates", "--store", example_store)
    [latest] = rows("sql", "select strftime(max(seen_at), '%G-W%V') as week from crashes", "--store", example_store)
    tflogs("report", "--week", latest["week"], "--out", "report")
    page = (tmp_path / "report/index.html").read_text()
    assert "random" in page
    assert "<style" in page
    with stub() as (url, heard):
        tflogs("dashboards", "push", "--url", url)
    assert FILE in heard[0].body


def test_the_images_commands_give_a_healthy_server(repository, tmp_path):
    port, server = free_port(), dict(stage("server"))

    def here(text):
        text = re.sub(r"(0\.0\.0\.0|127\.0\.0\.1):8642", f"127.0.0.1:{port}", text).replace("$PATH", os.defpath)
        return re.sub("/opt/tflogs|/var/lib/tflogs|/tmp", lambda path: f"{tmp_path}{path[0]}", text)

    venv = Path(here("/opt/tflogs"))
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    lend_libraries(venv)
    context = copy_context("building", repository, tmp_path / "src")
    call(
        "sh",
        "-c",
        here(dict(stage("building"))["RUN"]),
        cwd=context,
        env=with_path(os.environ, Path(sys.executable).parent),
    )

    assert int(server["USER"].partition(":")[0]) > 0
    environment = dict(pair.split("=") for pair in here(server["ENV"]).split()) | {"TFLOGS_TOKEN": TOKEN}
    probe, log = json.loads(here(server["HEALTHCHECK"]).partition(" CMD ")[2]), tmp_path / "log"
    Path(here(server["WORKDIR"])).mkdir(parents=True)
    options = {"env": environment, "cwd": here(server["WORKDIR"])}
    call(*probe, status=1, **options)
    command = json.loads(server["ENTRYPOINT"]) + json.loads(server["CMD"])
    with running(command, log, lambda: "listening" in log.read_text(), **options) as process:
        call(*probe, **options)
        process.terminate()
        assert process.wait(60) == 0
    assert any(Path(here(server["VOLUME"]), "store").iterdir())
