"""What the runner itself reads from a log, to tell the job: the releases that it uses, and why a run cannot count."""

import re
from typing import NamedTuple

from tflogs.enrich.addresses import provider_of
from tflogs.redact.line_pattern import LinePattern
from tflogs.text.versions import LOGGED_VERSION, from_logged

VERSION_LINE = re.compile(rf'(?:\[INFO\] +|"@message":")(Terraform|OpenTofu) version: v?({LOGGED_VERSION})'.encode())
_PREFILTER = LinePattern(
    r"(?:Terraform|OpenTofu) version: |plugin started|plugin process exited|client automatic mTLS|provider logger"
    r"|starting plugin: |CLI command args: |backend/local: starting "
)
_PLUGIN = re.compile(rb'(?:\] +(?:provider|plugin): |"@message":")plugin (started|process exited)')
_PATH = re.compile(rb'\b(?:path|plugin)(?:=|":)"?([^"]*?terraform-provider-[^\s"]*)')
_PID = re.compile(rb'\bp?id(?:=|":)"?(\d+)')
# At INFO a launch shows without its process, and below that only in the level of its logger.
_LAUNCH = re.compile(
    rb'configuring client automatic mTLS|created provider logger.*level(?:=|":)(?:off|error|warn|[456])'
)
_ONCE_IN_A_RUN = re.compile(rb'(?:\[INFO\] +|"@message":")(CLI command args|backend/local: starting)')
# Terragrunt reads the CLI configuration with Terraform's own code, for its provider cache, and so logs these too.
_READS_CLI_CONFIGURATION = re.compile(
    rb'(?:\] +|"@message":")(?:Attempting to open CLI config|Loading CLI configuration|Not reading CLI config'
    rb"|File doesn't exist, but doesn't need to|Found the config directory)"
)
_COMMANDS_WITH_PROVIDERS = ("plan", "apply", "destroy", "refresh", "import", "validate", "test")

INTERLEAVED = "several Terraform processes wrote to one log file at once"
LOG_LEVEL = "its log level hides the providers; set TF_LOG=DEBUG, and unset TF_LOG_PROVIDER"


def shows_a_run(log: bytes) -> bool:
    """Tells whether lines that were logged within a script are those of a Terraform."""
    return any(line.strip() and not _READS_CLI_CONFIGURATION.search(line) for line in log.splitlines())


class UsedRelease(NamedTuple):
    """A release of Terraform, OpenTofu or a provider that a log shows."""

    component: str  # `core` or `provider`
    name: str
    version: str
    namespace: str | None = None


class LogSummary:
    """Notes the releases and the plugins in one log, whose whole lines it is fed in order."""

    def __init__(self) -> None:
        self.releases: set[UsedRelease] = set()
        self._has_version = self._launched = self._shows_plugins = self._is_interleaved = False
        self._seen_in_this_run: set[bytes] = set()
        self._running: set[bytes] = set()  # the pids of plugins
        self._running_in_earlier_runs: set[bytes] = set()

    def feed(self, lines: bytes) -> None:
        for start, end in _PREFILTER.spans(lines):
            line = lines[lines.rfind(b"\n", 0, start) + 1 : lines.find(b"\n", end)]
            if version := VERSION_LINE.search(line):
                self._has_version = True
                self._seen_in_this_run.clear()
                self._running_in_earlier_runs |= self._running
                self.releases.add(UsedRelease("core", version[1].decode().lower(), from_logged(version[2].decode())))
            elif (plugin := _PLUGIN.search(line)) and (pid := _PID.search(line)):
                self._note_plugin(line, pid[1], started=plugin[1] == b"started")
            elif once := _ONCE_IN_A_RUN.search(line):
                self._is_interleaved |= once[1] in self._seen_in_this_run
                self._seen_in_this_run.add(once[1])
            elif _LAUNCH.search(line):
                self._launched = True
            elif b"starting plugin: " in line:  # all that shows of a binary that cannot run
                self._shows_plugins = True

    def uncounted_reason(self, command: str | None, level: str) -> str | None:
        """Why the log's runs enter no rate, if the job can do something about it. `level` is the process's TF_LOG."""
        if self._is_interleaved:
            return INTERLEAVED
        is_silenced = not self._has_version and level.upper() in ("", "WARN", "ERROR", "OFF")
        if (is_silenced and command in _COMMANDS_WITH_PROVIDERS) or (self._launched and not self._shows_plugins):
            return LOG_LEVEL
        return None

    def _note_plugin(self, line: bytes, pid: bytes, *, started: bool) -> None:
        self._shows_plugins = True
        if started:
            self._running.add(pid)
            self._running_in_earlier_runs.discard(pid)
        else:
            self._running.discard(pid)
            self._is_interleaved |= pid in self._running_in_earlier_runs
        path = _PATH.search(line)
        provider = provider_of(path[1].decode(errors="replace")) if path else None
        if provider and provider.version:
            namespace = provider.source and provider.source.split("/")[1]
            self.releases.add(UsedRelease("provider", provider.name, provider.version, namespace))
