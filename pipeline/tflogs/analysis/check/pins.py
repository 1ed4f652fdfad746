"""Reads the provider versions in a lock file."""

import re
from pathlib import Path
from typing import NamedTuple

from tflogs.analysis.advisories.public import Advisory
from tflogs.errors import BadInputError

LOCK_FILE = ".terraform.lock.hcl"
_MAX_LOCK_BYTES = 8 << 20
# Terraform writes this file itself, in a small part of HCL: blocks that hold strings and lists of strings.
_COMMENT = re.compile(r'("[^"\n]*")|(?:#|//)[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_BLOCK = re.compile(r'^[ \t]*provider[ \t]+"([\w.:/-]+)"\s*\{([^{}]*)\}', re.MULTILINE)
_VERSION = re.compile(r'\bversion\s*=\s*"([\w.+-]+)"')
# The first that fits tells the tool. The header names the one that wrote last, and it keeps the other's providers.
_SIGNS_OF_TOOLS = (
    ("opentofu", re.compile(r'\A#.*"tofu init"')),
    ("terraform", re.compile(r'\A#.*"terraform init"')),
    ("opentofu", re.compile(r'^[ \t]*provider[ \t]+"registry\.opentofu\.org/', re.MULTILINE)),
    ("terraform", re.compile(r'^[ \t]*provider[ \t]+"registry\.terraform\.io/', re.MULTILINE)),
)


class Pin(NamedTuple):
    """A version that a line of a file fixes."""

    path: Path
    line: int
    component: str
    namespace: str | None
    name: str
    version: str

    def is_concerned(self, advisory: Advisory) -> bool:
        """Whether the advisory is of this release. Old logs show no namespace, so one without it holds for any."""
        namespace = advisory.provider_namespace.lower() if advisory.provider_namespace else self.namespace
        release = (advisory.component, namespace, advisory.provider.lower(), advisory.provider_version)
        return release == (self.component, self.namespace, self.name, self.version)


class LockFile(NamedTuple):
    path: Path
    pins: list[Pin]
    tool: str | None  # `terraform` or `opentofu`, if the file shows which wrote it


def read_lock_file(path: Path) -> LockFile:
    """Reads a lock file. Any other kind of file is refused, so that it cannot pass as free of advisories."""
    with path.open("rb") as file:
        data = file.read(_MAX_LOCK_BYTES + 1)
    if len(data) > _MAX_LOCK_BYTES:
        raise BadInputError(f"{path}: not a lock file: it is over {_MAX_LOCK_BYTES >> 20} MiB")
    if not data.strip():  # Terraform writes its header even when nothing is pinned
        raise BadInputError(f"{path}: not a lock file: it is empty")
    text = data.decode("utf-8-sig", "replace")
    tool = next((tool for tool, sign in _SIGNS_OF_TOOLS if sign.search(text)), None)
    return LockFile(path, _pins(path, _without_comments(text)), tool)


def _without_comments(text: str) -> str:
    """Takes the comments out, and leaves each line where it was."""
    return _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)


def _pins(path: Path, text: str) -> list[Pin]:
    pins = []
    for block in _BLOCK.finditer(text):
        address, versions = block[1].lower().split("/"), list(_VERSION.finditer(text, *block.span(2)))
        line = text.count("\n", 0, versions[0].start() if versions else block.start(1)) + 1
        if len(address) != 3 or not versions:
            raise BadInputError(f"{path}:{line}: not a lock file: a provider needs a full address and a version")
        if len(versions) > 1:
            raise BadInputError(f"{path}:{line}: not a lock file: a provider has two versions, as in a merge conflict")
        pins.append(Pin(path, line, "provider", address[1], address[2], versions[0][1]))
    if rest := _BLOCK.sub("", text).strip():
        line = text.count("\n", 0, text.rfind(rest.splitlines()[0])) + 1
        raise BadInputError(f"{path}:{line}: not a lock file: only provider blocks are expected")
    return pins
