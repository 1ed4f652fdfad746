"""What the tests of the builds and of `deploy/` share."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import conda
from harness import terraform as tf
from harness.servers import eventually
from tests.support import ROOT, pick, query

DEPLOY = ROOT / "deploy"
PLAIN = {"PATH": os.defpath}
TOKEN, CHECK_TOKEN = "for-sending", "for-asking"
# One worker builds each thing once.
together = pytest.mark.xdist_group("deploy")


def call(*command, status=0, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def program(package):
    return conda.install(package) / "bin" / package.partition("==")[0]


def read_yaml(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def megabytes(folder):
    """As `du` counts."""
    return sum(path.lstat().st_blocks for path in folder.rglob("*")) * 512 / 1e6


def with_path(environment, *folders):
    return environment | {"PATH": os.pathsep.join([*map(str, folders), environment["PATH"]])}


def project(folder, configuration=tf.HEALTHY):
    return tf.Project(Path(folder), "terraform==1.9.8", {"random": "3.7.2"}, configuration)


def runs_of(service, repository, *columns, count=1):
    sql = f"select * from runs where repository = '{repository}' and uncounted_reason is distinct from 'open'"
    found = eventually(lambda: len(runs := query(service.store, f"{sql} order by started_at")) >= count and runs)
    return pick(found, *columns)


def stage(name):
    """The instructions of one stage of the Dockerfile, as pairs."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
    body = re.search(rf"^FROM \S+ AS {name}\n(.*?)(?=^FROM|\Z)", text, re.M | re.S)[1]
    return re.findall(r"^([A-Z]+) (.*)", body, re.M)


def copy_context(name, repository, target):
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    target.mkdir()
    for *sources, destination in (words.split() for verb, words in stage(name) if verb == "COPY"):
        for source in sources:
            assert source in allowed
            (shutil.copytree if (repository / source).is_dir() else shutil.copy)(
                repository / source, target / destination
            )
    return target
