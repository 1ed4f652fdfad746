"""Holds a lock file's versions against the fleet's advisories. This needs none of the heavy libraries."""

import re
from pathlib import Path
from typing import NamedTuple

import msgspec
import urllib3

from tflogs.analysis.advisories.public import Advisory
from tflogs.errors import BadInputError, TflogsError, UsageError
from tflogs.wire.proxy import pool_for

ADVISORIES_PATH = "/v1/advisories"
_MOST_LOCK_BYTES = 8 << 20
_HINTS = {
    **dict.fromkeys((401, 403), "; set TFLOGS_CHECK_TOKEN to one of its check tokens"),
    404: "; check the URL, and upgrade the server if it is older than this command",
}
# Terraform writes this file itself, in a small part of HCL: blocks that hold strings and lists of strings.
_COMMENT = re.compile(r'("[^"\n]*")|(?:#|//)[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_BLOCK = re.compile(r'^[ \t]*provider[ \t]+"([^"\n]+)"\s*\{([^{}]*)\}', re.MULTILINE)
_VERSION = re.compile(r'\bversion\s*=\s*"([^"\n]+)"')


class Pin(NamedTuple):
    """A version that a line of a file fixes."""

    path: Path
    line: int
    component: str
    namespace: str | None
    name: str
    version: str
    registry: str | None = None

    def is_concerned(self, advisory: Advisory) -> bool:
        """Old logs show no namespace, so an advisory without one holds for any."""
        namespace = advisory.provider_namespace.lower() if advisory.provider_namespace else self.namespace
        release = (advisory.component, namespace, advisory.provider.lower(), advisory.provider_version)
        return release == (self.component, self.namespace, self.name, self.version)


def without_comments(text: str) -> str:
    """HCL with its comments taken out, and each line where it was."""
    return _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)


def read_pins(path: Path) -> list[Pin]:
    with path.open("rb") as file:
        data = file.read(_MOST_LOCK_BYTES + 1)
    if len(data) > _MOST_LOCK_BYTES:
        raise BadInputError(f"{path}: not a lock file: it is over {_MOST_LOCK_BYTES >> 20} MiB")
    if not data.strip():  # Terraform writes its header even when nothing is pinned
        raise BadInputError(f"{path}: not a lock file: it is empty")
    text = without_comments(data.decode("utf-8-sig", "replace"))
    pins = []
    for block in _BLOCK.finditer(text):
        address, version = block[1].lower().split("/"), _VERSION.search(text, *block.span(2))
        line = text.count("\n", 0, version.start() if version else block.start(1)) + 1
        if len(address) != 3 or not version:
            raise BadInputError(f"{path}:{line}: not a lock file: a provider needs a full address and a version")
        pins.append(Pin(path, line, "provider", address[1], address[2], version[1], registry=address[0]))
    if rest := _BLOCK.sub("", text).strip():
        line = text.count("\n", 0, text.rfind(rest.splitlines()[0])) + 1
        raise BadInputError(f"{path}:{line}: not a lock file: only provider blocks are expected")
    return pins


def fetch_advisories(server: str, token: str | None, ca_file: str | None) -> list[Advisory]:
    if not re.match(r"https?://[^@/]+(/|$)", server):
        raise UsageError("--server must be an http:// or https:// URL without a password")
    if token and not re.fullmatch(r"[!-~]+", token):
        raise UsageError("the token holds a space or a character that no token has")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    retries = urllib3.Retry(2, backoff_factor=0.5, status_forcelist=(502, 503, 504), respect_retry_after_header=False)
    try:
        with pool_for(server, ca_certs=ca_file, timeout=urllib3.Timeout(connect=5, read=60)) as pool:
            url = server.rstrip("/") + ADVISORIES_PATH
            reply = pool.request("GET", url, headers=headers, retries=retries, redirect=False)
        if reply.status != 200:
            raise TflogsError(f"{server}: the server answered {reply.status}{_HINTS.get(reply.status, '')}")
        return msgspec.json.decode(reply.data, type=list[Advisory])
    except urllib3.exceptions.HTTPError as error:
        raise TflogsError(f"{server}: {getattr(error, 'reason', error)}") from None
    except msgspec.DecodeError as error:
        raise TflogsError(f"{server}: not the answer of a tflogs server: {error}") from None
