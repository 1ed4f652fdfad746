"""The commands in the docs run, and their links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import click
import pytest

from tests.support import COMMAND, ROOT, tflogs
from tflogs.cli.main import main

pytestmark = pytest.mark.xdist_group("docs")
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "schemas/README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a server, a job or a path of the reader's. Other tests run them against real ones.
NEEDS_MORE = re.compile(r"://|\b(?:run|collect|serve|ui|schedule|check) |\bdoctor\b|\b[A-Z]{3,}\b| /|\.\.\.|…")


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands():
    lines = (
        line.removeprefix("$ ").replace(".venv/bin/", "")
        for page in PAGES
        for block in blocks(page, "sh|console")
        for line in block.replace("\\\n", " ").splitlines()
    )
    return list(dict.fromkeys(line for line in lines if re.search(r"(?:^|\| )(?:\w+=\S+ )*tflogs [a-z]", line)))


def arguments_of(line):
    words = shlex.split(line, comments=True)
    return words[words.index("tflogs") + 1 :]


@pytest.fixture(scope="module")
def clone(tmp_path_factory, example_store):
    """As `make demo` leaves it, with a store in the default place too."""
    folder = tmp_path_factory.mktemp("clone")
    (folder / "examples").symlink_to(ROOT / "examples")
    for store in ("tflogs-store", "demo/store", "demo/fleet"):
        shutil.copytree(example_store, folder / store)
    return folder


@pytest.mark.parametrize("line", commands())
def test_a_command_has_those_flags_and_runs(line, clone, monkeypatch):
    command, arguments = main, arguments_of(line)
    while isinstance(command, click.Group):
        command = command.get_command(click.Context(command), arguments.pop(0))
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    flags = {word.partition("=")[0] for word in own if word.startswith("--")}
    assert flags <= {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    monkeypatch.chdir(clone)
    if "|" in shlex.split(line, comments=True) and not NEEDS_MORE.search(line):
        path = f"{Path(COMMAND[0]).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(["bash", "-o", "pipefail", "-c", line], env=os.environ | {"PATH": path}, check=True)
    elif not NEEDS_MORE.search(line.partition(" #")[0]):
        tflogs(*arguments_of(line))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_settings(page, tmp_path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    for settings in blocks(page, "toml"):
        (tmp_path / "tflogs.toml").write_text(settings)
        tflogs("--config", tmp_path / "tflogs.toml", "rates", "--help")


def test_the_python_example_runs(clone, monkeypatch, capsys):
    monkeypatch.chdir(clone)
    [example] = blocks(ROOT / "docs/api.md", "python")
    exec(example.replace('"30d"', '"2000-01-01"'))
    assert "3.7.2" in capsys.readouterr().out


def test_the_shell_completes_commands_and_flags():
    def completions(words):
        asked = {"_TFLOGS_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return subprocess.run(COMMAND, env=os.environ | asked, capture_output=True, text=True).stdout.split()

    assert (completions("tflogs reg"), completions("tflogs rates --si")) == (["plain,regressions"], ["plain,--since"])
