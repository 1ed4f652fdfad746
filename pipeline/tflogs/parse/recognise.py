"""Tells a Terraform log, or a piece of one, from a file that is plainly something else."""

import codecs
import re

from tflogs.errors import BadInputError, UnrelatedFileError
from tflogs.parse.scrambled import why_scrambled
from tflogs.redact.line_pattern import LinePattern
from tflogs.redact.normalize.line_tags import without_tags
from tflogs.wire.magic_numbers import BZIP2, GZIP, XZ, ZIP, ZSTD, is_tar

# No log has this much text above it.
MAX_UNRECOGNISED_BYTES = 64 << 20
_HEAD_BYTES = 1024
_JQ = "jq -r '.. | .message? // empty'"

_HEADER = r'(?:\d\d:\d\d:\d\d\S* \[[A-Z ]+\] |"@message":")'
_WORDS = (
    r"[Tt]erraform|OpenTofu|tofu[.:]|vertex .?[\"']|Transformer|graph (?:walk|transform)|dag/walk|eval tree|statemgr"
    r"|GRPCProvider|backend/local|tf_req_id|plugin (?:process )?exited|provider(?:\.stdio)?: |applying the planned"
)
# The bar of an error's box, also as a wrong encoding has garbled it.
_BAR = r"(?:[^\x00-\x7f]{1,3}|\?{1,3}|\|)"

# Each pattern that shows a log, with a piece of a log that only it recognises. None spans lines.
EVIDENCE = {
    rf"{_HEADER}[^\n]*(?:{_WORDS})": "2026/01/02 03:04:05 [TRACE] dag/walk: visiting",
    rf"^ *{_BAR} (?:Error|Warning): ": "│ Error: no room",
    r"^ *on \S+\.(?:tf|tofu)(?:\.json)? line \d|^ *with [a-z]\S*\.\S+,$": "  on main.tf line 1:",
    r"^ *Error:? [^\n]*(?:[Tt]erraform|[Pp]rovider|[Pp]lugin|state lock|applying plan|rpc error)": "$\nError: provider",
    r"goroutine \d+ [^\n]*\[[a-z][^\n]*\]:": "goroutine 1 [running]:",
    r"! (?:TERRAFORM|OPENTOFU) CRASH !|Stack trace from the terraform": "Stack trace from the terraform-provider-a",
    r"failed to respond to the(?: +plugin| *$)": "and failed to respond to the plugin",
    r"^ *(?:Apply|Destroy) complete! Res|^ *Plan: \d+ to |^ *No changes\. [YI]": "Plan: 1 to add",
    r"^ *(?:Terraform|OpenTofu) (?:has been succ|will perform|used the selected)": "Terraform will perform",
    r"^ *Changes to Outputs:$": "Changes to Outputs:",
    r"^ *Initializing (?:the backend|provider plugins)\.\.\.": "Initializing the backend...",
    r"^ *Success! The configuration is valid": "Success! The configuration is valid.",
    r"^ *(?:Success|Failure)! \d+ passed, \d+ failed[.,]": "Success! 3 passed, 0 failed.",
    r"^ *[a-z]\S*\.\S+: (?:Creating|Modifying|Destroying|Reading|Refreshing state|Still \w+)\.\.\.": (
        "null_resource.a: Creating..."
    ),
    r"^(?:Error [\w .:]+: )?\d+ error\(s\) occurred:$": "2 error(s) occurred:",
    r"^ *(?:\^C)?Interrupt received\.": "Interrupt received.",
    r"^ *Operation failed: failed ": "Operation failed: failed running terraform plan (exit 1)",
    r'running "[^\n]*(?:terraform|tofu)[^\n]*" in "[^\n]*": (?:signal: killed|exit status \d)': (
        'running "/usr/bin/terraform plan" in "/repos/a": signal: killed'
    ),
}
# Any program may print these, so they count only as the first words of a text.
_OPENING = re.compile(rb"\s*(?:Error: |panic: |fatal error: |\* [a-z][\w.-]*_\w+\.[\w.\[\]-]+: )")

# Not Hyperscan: a log shows itself in its first lines, and compiling these would take a quarter of a second.
_ANY_EVIDENCE = LinePattern("|".join(EVIDENCE))
_TIME = r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:[\d:.Z+-]++"
# How a line of JSON or CSV begins that no wrapper of `redact` fits. The log in its strings would be misread.
_QUOTING_STARTS = (
    r'[ \t]*+(?:"[\w@]+": ?|\[?\{ ?"(?!@))',
    r"\d{13},",
    rf'(?:[^,\s]*+,)*?"?{_TIME}"?,(?!\d{{3}}\b)',  # a column of times; a logger may put a comma before milliseconds
    rf'(?!{_TIME} )(?:"|.{{0,500}}?,"?){_TIME} \[[A-Z]',  # a column of records
    r"EVENTS\t",  # `aws logs --output text`
)
_BOX_IN_JSON = re.compile(r'"message": ?"(?>\\u001b\[\d+m)*+(?:╷|\\u2577)'.encode())
# What shows the console of a program around Terraform, and why it has no run.
_OTHER_PROGRAMS = {
    # As in `terragrunt.hcl:1,21-26: Unsupported attribute; `.
    re.compile(rb"\.hcl:(?:(?<=terragrunt\.hcl:)|(?<=root\.hcl:))\d+,[\d,-]+: "): (
        "Terragrunt failed on its own configuration, and Terraform did not run"
    ),
    re.compile(rb"TASK \[[^\n]*\] \*\*\*"): "Ansible's results are not read; run the playbook under `tflogs run`",
}
_QUOTING = re.compile(f"^(?:{'|'.join(_QUOTING_STARTS)}).*".encode(), re.MULTILINE)


def shows_terraform(lines: bytes, *, at_start: bool = True) -> bool:
    """Whether these redacted lines show Terraform. `at_start`: no text stands above them."""
    lines = without_tags(lines)
    if at_start and _OPENING.match(lines):
        return True
    if not (found := next(_ANY_EVIDENCE.spans(lines), None)):
        return False
    is_quoted = _QUOTING.match(lines, lines.rfind(b"\n", 0, found[0]) + 1)
    return not is_quoted or _ANY_EVIDENCE.finds(_QUOTING.sub(b"", lines))


class Recogniser:
    """Decides whether one file is a log, in the same way for every command, however the file is cut."""

    def __init__(self) -> None:
        self.is_log = self.has_text = False
        self.head = b""  # the first bytes, after any zeros that a truncation has left
        self._size = self._returns = 0
        self._has_line_break = self._quotes_a_log = False
        self._why_scrambled: str | None = None
        self._why_unrelated = "not a Terraform or OpenTofu log"

    def feed(self, lines: bytes, original: bytes = b"") -> None:
        """Takes the file's next redacted lines, and its next bytes as they were read."""
        if self.is_log or self.is_refused:
            return
        self.head += (original if self.head else original.lstrip(b"\0"))[: _HEAD_BYTES - len(self.head)]
        self._size += len(original)
        self._has_line_break = self._has_line_break or b"\n" in original
        self._returns += 0 if self._has_line_break else original.count(b"\r")
        if not self._is_binary and not self._ends_lines_in_cr:
            self.is_log = shows_terraform(lines, at_start=not self.has_text)
            # Stored text comes without its original, and has been accepted already.
            if self.head and (self.is_log or _ANY_EVIDENCE.finds(lines) or _BOX_IN_JSON.search(lines)):
                self._why_scrambled = why_scrambled(lines)
                self.is_log = self.is_log and not self._why_scrambled
                self._quotes_a_log = not self.is_log
            if not self.is_log:
                causes = (cause for sign, cause in _OTHER_PROGRAMS.items() if sign.search(lines))
                self._why_unrelated = next(causes, self._why_unrelated)
        self.has_text = self.is_log or self.has_text or bool(without_tags(lines).strip())

    @property
    def is_refused(self) -> bool:
        """Whether it is no log, whatever may follow."""
        is_binary = len(self.head) == _HEAD_BYTES and self._is_binary
        return not self.is_log and (is_binary or bool(self._why_scrambled) or self._size > MAX_UNRECOGNISED_BYTES)

    @property
    def is_empty(self) -> bool:
        """Whether it has only white space. A healthy run leaves an empty file at `TF_LOG=ERROR`."""
        return not (self.has_text or self.is_refused or self._is_binary or (self._size and not self.head))

    def refusal(self) -> BadInputError:
        """Returns why a file that has been read and is not empty is no log."""
        if self._is_packed:
            return BadInputError("a compressed file or an archive, which only `ingest` unpacks, and only once")
        if self._is_binary:
            return UnrelatedFileError("a binary file, not a log (UTF-16 text needs a byte order mark)")
        if not self.head or (b"\0" in self.head and not self._is_utf16):
            return UnrelatedFileError("a binary file, not a log")
        if self._ends_lines_in_cr:
            return BadInputError("its lines end in CR alone; convert it with tr '\\r' '\\n'")
        if self._why_scrambled:
            return BadInputError(self._why_scrambled)
        if self._quotes_a_log:
            return BadInputError(f"its log lies inside JSON or CSV; take the lines out, as `{_JQ}` does")
        return UnrelatedFileError(self._why_unrelated)

    @property
    def _is_utf16(self) -> bool:
        return self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))

    @property
    def _is_binary(self) -> bool:
        return self._is_packed or (self.head.count(b"\0") > len(self.head) / 10 and not self._is_utf16)

    @property
    def _is_packed(self) -> bool:
        return self.head.startswith((GZIP, ZSTD, XZ, BZIP2, ZIP)) or is_tar(self.head)

    @property
    def _ends_lines_in_cr(self) -> bool:
        return self._returns > 1 and not self._has_line_break
