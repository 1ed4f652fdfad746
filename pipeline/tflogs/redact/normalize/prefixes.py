"""The prefixes that CI systems, container runtimes and log viewers put before each line."""

import re
from typing import NamedTuple


class Prefix(NamedTuple):
    """One system's prefix, with an example that the tests run.

    The pattern may name the groups `time`, `unit` (who wrote the line), `stdout`, `partial` (the next line continues
    this one) and `continued` (this line continues the last one of the same `writer`).
    """

    pattern: str
    example: str


CLOCK = r"[012]\d:\d\d:\d\d"
_SECOND = rf"\d\d\d\d-\d\d-\d\dT{CLOCK}"
_ZONE = r"(?:Z|[-+]\d\d:?\d\d)"
TIME = rf"{_SECOND}(?:\.\d{{1,9}})?{_ZONE}"
_GITHUB = rf"(?P<time>20\d\d-\d\d-\d\dT{CLOCK}\.\d{{7}}Z)(?: |$)"
_NAME = r"[^\t\n]{1,1000}"  # without a limit, a line of many prefixes would take quadratic time
_JOURNAL = r"[\w.-]+ (?P<unit>[\w.@-]+)\[\d+\]:(?: |$)"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"

# The first that matches is taken off, and then the next, until none does.
PREFIXES = {
    "GitHub Actions, Azure Pipelines": Prefix(_GITHUB, "2026-01-02T03:04:05.1234567Z "),
    "GitLab": Prefix(
        rf"(?P<time>{_SECOND}\.\d{{6}}Z) (?P<writer>[0-9a-f][0-9a-f](?:(?P<stdout>O)|E))(?:(?P<continued>\+)| |$)",
        "2026-01-02T03:04:05.123456Z 01E ",
    ),
    "Kubernetes (CRI)": Prefix(
        rf"(?P<time>{TIME}) (?:(?P<stdout>stdout)|stderr) (?:(?P<partial>P)|F)(?: |$)",
        "2026-01-02T03:04:05.123456789Z stderr F ",
    ),
    "journalctl -o short-iso": Prefix(rf"(?P<time>{TIME}) {_JOURNAL}", "2026-01-02T03:04:05+0000 ci-7 atlantis[41]: "),
    "journalctl": Prefix(rf"{_MONTH} [ \d]\d {CLOCK}(?:\.\d{{6}})? {_JOURNAL}", "Jan 02 03:04:05 ci-7 atlantis[41]: "),
    "ts": Prefix(rf"{_MONTH} [ \d]\d {CLOCK}(?: |$)", "Jan 02 03:04:05 "),
    "aws logs tail --format short": Prefix(rf"{_SECOND}(?: (?!\[[A-Z])|$)", "2026-01-02T03:04:05 "),
    "aws logs tail": Prefix(
        rf"(?P<time>{_SECOND}(?:\.\d\d\d000)?\+00:00) (?P<unit>[\w./-]*[0-9a-f]{{8}}[0-9a-f-]{{24,28}})(?: |$)",
        "2026-01-02T03:04:05.123000+00:00 0b1c2d3e-0000-4000-8000-00000000000a ",
    ),
    "Spring Boot, as in Terrakube": Prefix(
        rf"(?P<time>{TIME}) +[A-Z]{{4,5}} \d+ --- (?:\[[^\]\n]{{1,100}}\] ){{1,2}}(?P<unit>[\w.$]+) +:(?: |$)",
        "2026-01-02T03:04:05.123Z  INFO 1 --- [  worker-4] a.b.LogsConsumer   : ",
    ),
    # Terraform's own time has at most six decimals, and a level after it.
    "kubectl logs --timestamps, docker logs -t": Prefix(
        rf"(?P<time>{_SECOND}\.\d{{7,9}}{_ZONE}|{TIME}(?! \[[A-Z]))(?: |$)", "2026-01-02T03:04:05.123456789Z "
    ),
    "kubectl logs --prefix": Prefix(r"\[pod/(?P<unit>[\w.-]+/[\w.-]+)\](?: |$)", "[pod/runner-x7k2p/build] "),
    "docker compose logs": Prefix(r"(?P<unit>[a-z][\w.-]*[-_]\d{1,3}) +\|(?: |$)", "terraform-1  | "),
    "gh run view --log": Prefix(
        rf"\w[^\n:]{{,1000}}?(?:\t|  ){_GITHUB}", "deploy\tTerraform Apply\t2026-01-02T03:04:05.1234567Z "
    ),
    # A name may hold colons and start with an emoji. Terraform's own lines, which may quote such a log, are ruled out.
    "gh run view --log, any names": Prefix(
        rf"(?!\s|│|\d{{4}}[-/]|{_NAME}-exec\): ){_NAME}+\t{_NAME}+\t{_GITHUB}",
        "🚀 deploy (env: prod)\tTerraform: apply\t2026-01-02T03:04:05.1234567Z ",
    ),
    "workflow command": Prefix(r"##\[(?:error|warning)\]", "##[error]"),
    "GitLab section": Prefix(r"section_(?:start|end):\d+:\S+(?: |$)", "section_start:1767323045:step_script\r"),
    "Jenkins, Buildkite": Prefix(rf"\[(?P<time>{TIME})\](?: |$)", "[2026-01-02T03:04:05.123Z] "),
    "a local time in brackets": Prefix(
        rf"\[(?:\d{{4}}-\d\d-\d\d[T ])?{CLOCK}(?:\.\d+)?\](?: (?!:|\[[A-Z]+\] default -)|$)", "[2026-01-02 03:04:05] "
    ),
    "TeamCity": Prefix(rf"\[{CLOCK}\][ iWEF]?:(?:\t+ ?| |$)(?:\[Step \d+/\d+\](?: |$))?", "[03:04:05]W:\t [Step 2/3] "),
    "Cloud Build": Prefix(r'(?P<unit>Step #\d+)(?: - "[^"]*")?:(?: |$)', 'Step #2 - "apply": '),
    "Jenkins, from the browser": Prefix(rf"{CLOCK}(?:  | |$)", "03:04:05  "),
    "CDKTF": Prefix(
        rf"\[{_SECOND}\.\d\d\d\] \[[A-Z]+\] default -(?: |$)", "[2026-01-02T03:04:05.123] [DEBUG] default - "
    ),
    "Terratest": Prefix(
        rf"(?P<unit>Test[\w/#.-]*) (?P<time>{TIME}) \w+\.go:\d+:(?: |$)",
        "TestNetwork 2026-01-02T03:04:05Z logger.go:66: ",
    ),
    "Markdown quote": Prefix(r">(?: |$)", "> "),
    "Markdown fence": Prefix("`{3,}", "```"),
}

# Buildkite's own prefix is an escape, which a terminal does not show.
BUILDKITE_TIME = re.compile(rb"\x1b_bk;t=(\d+)\x07?")

# In lines that begin so, a CI system repeats what a step has printed or has set as an output. They are left out.
ECHOES = (b"##[debug]", b"::debug::", b"::set-output ")
# A JSON record begins so in GitHub Actions if a secret is JSON of several lines, since each of its lines is masked.
MASKED_RECORD = b'***"@'
_STRING_OR_MASK = re.compile(rb'"(?>[^"\\]++|\\.)*+"?|(?P<opens>(?<![^:,\[])\*\*\*)|(?P<closes>\*\*\*)')

# Each prefix and echo matches one of these cheaper patterns, and Terraform's own lines match none.
PREFIX_PREFILTER = (
    r"^[012]\d:",
    r"^\[(?:\d|pod/)",
    r"##\[",
    "^::(?:debug:|set-output)",
    "^section_",
    r"^>(?: |$)",
    "^```",
    r'^\*\*\*"@',
    r"\t20\d\d-",
    r"  20\d\d-\d\d-\d\dT[\d:]{8}\.\d{7}",
    r"^\d\d\d\d-[^ \n]*(?: [^\[]| \[[^A-Z]| \[?$|$|\.\d{7})",  # a time that is not followed by a level
    r"^Step #\d",
    r"^Test[^ \n]* 20\d\d-",
    rf"^{_MONTH} [ \d]\d \d",
    r"^[a-z][\w.-]*[-_]\d{1,3} +\|",
)

_PATTERNS = [re.compile(prefix.pattern.encode()) for prefix in PREFIXES.values()]
# One group for each prefix, so that a line with none costs one attempt.
_ANY = re.compile("|".join(f"({re.sub(r'[(][?]P<[a-z]+>', '(?:', one.pattern)})" for one in PREFIXES.values()).encode())


def match_prefix(line: bytes, start: int = 0) -> "re.Match[bytes] | None":
    """Returns the prefix that stands at that place in the line."""
    found = _ANY.match(line, start)
    return found and _PATTERNS[(found.lastindex or 1) - 1].match(line, start)


def with_braces(record: bytes) -> bytes:
    """Returns a JSON record with the braces outside its strings put back."""
    return _STRING_OR_MASK.sub(lambda part: b"{" if part["opens"] else b"}" if part["closes"] else part[0], record)
