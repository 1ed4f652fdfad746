"""Takes off what terminals and CI systems put around Terraform's lines. The line count stays."""

import re
from typing import NamedTuple

from tflogs.scan import Scanner


class Prefix(NamedTuple):
    pattern: str
    example: str


_CLOCK = r"[012]\d:\d\d:\d\d"
_TIME = rf"\d\d\d\d-\d\d-\d\dT{_CLOCK}"
_GITLAB = rf"{_TIME}\.\d{{6}}Z [0-9a-f][0-9a-f][OE]"

PREFIXES = {
    "GitHub Actions, Azure Pipelines": Prefix(rf"{_TIME}\.\d{{7}}Z(?: |$)", "2026-01-02T03:04:05.1234567Z "),
    "gh run view --log": Prefix(
        rf"\w[^\n:]*?(?:\t|  ){_TIME}\.\d{{7}}Z(?: |$)", "deploy\tTerraform Apply\t2026-01-02T03:04:05.1234567Z "
    ),
    # A name may hold colons and start with an emoji. Terraform's own lines, which may quote such a log, are ruled out.
    "gh run view --log, any names": Prefix(
        rf"(?!\s|│|\d{{4}}[-/]|[^\t\n]*-exec\): )[^\t\n]++\t[^\t\n]++\t{_TIME}\.\d{{7}}Z(?: |$)",
        "🚀 deploy (env: prod)\tTerraform: apply\t2026-01-02T03:04:05.1234567Z ",
    ),
    "workflow command": Prefix(r"##\[(?:error|warning|debug)\]", "##[error]"),
    "GitLab": Prefix(rf"{_GITLAB}(?:[ +]|$)", "2026-01-02T03:04:05.123456Z 01E "),
    "GitLab section": Prefix(r"section_(?:start|end):\d+:\S+(?: |$)", "section_start:1767323045:step_script\r"),
    "Jenkins": Prefix(rf"\[{_TIME}\.\d\d\dZ\](?: |$)", "[2026-01-02T03:04:05.123Z] "),
    "Jenkins, from the browser": Prefix(rf"{_CLOCK}(?:  | |$)", "03:04:05  "),
    "Terragrunt": Prefix(
        rf"{_CLOCK}\.\d\d\d STD(?:OUT|ERR) +(?:\[[^\]\n]*\] )?(?:(?:terraform|tofu)(?:\.exe)?:(?: |$))?",
        "03:04:05.123 STDERR [prod/vpc] tofu: ",
    ),
}

_ESCAPES = re.compile(
    rb"\x1b\[8mha:[^\x1b\n]*"  # a note that Jenkins hides in its console
    rb"|\x1b\[[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    rb"|\^\[\[[0-9;]*m"  # colours as `gh` spells them out
    rb"|\x1b[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # window titles, links, Buildkite's timestamps
    rb"|\xef\xbb\xbf"  # the BOM of a file that was appended
)
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_ANY_PREFIX = "|".join(prefix.pattern for prefix in PREFIXES.values())
_PREFIXES = re.compile(rf"^(?>{_ANY_PREFIX})++".encode(), re.MULTILINE)
_GITLAB_LINE = re.compile(rf"{_GITLAB}(\+)?".encode())
_GITLAB_PARTS = re.compile(rf"(?>\n{_GITLAB}\+.*)++".encode())
_GITLAB_JOINT = re.compile(rf"\n{_GITLAB}\+".encode())
# GitLab breaks a line only when its writer pauses or its buffer fills, so real lines have far fewer parts.
_MOST_HELD_BYTES = 4 << 20

_CONTROL_SIGNS = (r"[\x00-\x08\x0b-\x1f]", r"\xef\xbb\xbf", r"\^\[\[")
# Each prefix has one of these, and Terraform's own lines have none.
_PREFIX_SIGNS = (r"^[012]\d:", r"^\[\d", r"##\[", "^section_", r"\.\d{6,7}Z(?: |$)")
_ANY_CONTROL, _MAYBE_PREFIX = Scanner(_CONTROL_SIGNS), Scanner(_PREFIX_SIGNS)
SIGNS_OF_DRESSING = _CONTROL_SIGNS + _PREFIX_SIGNS


class Undresser:
    """Works on whole lines, and holds back a GitLab line until it is clear that no `+` part continues it."""

    def __init__(self) -> None:
        self._held = b""

    @property
    def holds_back(self) -> bool:
        """If not, lines without `SIGNS_OF_DRESSING` come out as they go in."""
        return bool(self._held)

    def feed(self, lines: bytes) -> bytes:
        lines = self._held + _without_controls(lines)
        held_from = _start_of_open_gitlab_line(lines)
        self._held = lines[held_from:]
        return _without_prefixes(lines[:held_from])

    def finish(self, lines: bytes) -> bytes:
        return _without_prefixes(self._held + _without_controls(lines))


def _without_controls(lines: bytes) -> bytes:
    if not _ANY_CONTROL.finds(lines):
        return lines
    lines = _ESCAPES.sub(b"", lines).translate(None, _CONTROLS)
    return lines.replace(b"\r\n", b"\n").replace(b"\r\n", b"\n").removesuffix(b"\r").replace(b"\r", b" ")


def _start_of_open_gitlab_line(lines: bytes) -> int:
    start = len(lines)
    while start and len(lines) - start < _MOST_HELD_BYTES:
        previous = lines.rfind(b"\n", 0, start - 1) + 1
        part = _GITLAB_LINE.match(lines, previous)
        if not part:
            return start
        if not part[1]:
            return previous
        start = previous
    return len(lines)


def _without_prefixes(lines: bytes) -> bytes:
    if not _MAYBE_PREFIX.finds(lines):
        return lines
    if b"O+" in lines or b"E+" in lines:
        lines = _GITLAB_PARTS.sub(lambda parts: _GITLAB_JOINT.sub(b"", parts[0]) + b"\n" * parts[0].count(b"\n"), lines)
    return _PREFIXES.sub(b"", lines)
