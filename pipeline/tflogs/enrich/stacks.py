"""Reads a Go stack trace: how the process died, whose code it ran, and the innermost frame of that code."""

import re
from typing import NamedTuple

from tflogs.redact.console import GO_SIGNAL

# Whatever stands before the arguments, then the file if it follows. Pastes lose line breaks, so none is relied on.
# GitHub writes `***` for each brace if a secret is JSON of several lines.
_FRAME = re.compile(
    r"(?<!\S)(?<!created by )([A-Za-z]\S{0,500})\((?:[-0-9a-fx{}*?,._ ]*+)\)(?!\S)"
    r"(?:\s++((?:[A-Za-z]:)?[^\n(:]{1,500}\.(?:go|s)):(\d{1,9}))?"
)
_GOROUTINE = re.compile(r"(?<!\S)goroutine (\d+) [^\[\n]{0,80}\[([^\n]{1,300}?)\](?: \{[^\n]{0,300}?\})?:")
_WAITING = re.compile(r"select|chan |IO wait|sleep|semacquire|sync\.")
_NAME = re.compile(r"((?:[^/(\[]*/)*[^./(\[]+)\.(.+)")
# How Go begins the report of a crash. `Exception` is a fault outside Go code, on Windows.
HEAD = re.compile(
    rf"(?i:(?P<panic>panic)): |fatal error: |(?P<signal>{GO_SIGNAL}): "
    r"|(?=Exception 0x[0-9a-f]|runtime: goroutine stack exceeds)"
)
# What stands above the message: Go's notes before `fatal error:`, and the node that OpenTofu was walking.
_PREAMBLE = re.compile(r"(?:runtime: .*\s+)+(?=fatal error: )|Walking vertex .*\s*")
# Two threads that fail at once can write into one line. Go notes after a message that its panic was recovered.
_AROUND_MESSAGE = re.compile(r"^(?:fatal error: )+| \[recovered(?:, repanicked)?\]$")
_SIGNALS_FROM_OUTSIDE = ("SIGQUIT", "SIGTERM", "SIGHUP")

_STANDARD_LIBRARY = frozenset(
    "archive bufio bytes cmp compress container context crypto database debug embed encoding errors expvar flag fmt "
    "go hash html image index internal io iter log maps math mime net os path plugin reflect regexp runtime slices "
    "sort strconv strings sync syscall testing text time unicode unique unsafe weak".split()
)
_CORE = ("github.com/hashicorp/terraform/", "github.com/opentofu/opentofu/")
_CORE_AS_LIBRARY = re.compile(r"/(?:terraform|opentofu)@v\d")
# Needed where a build leaves no `@version` or `vendor/` on its libraries.
_LIBRARIES = (
    *_CORE,
    "github.com/hashicorp/terraform-plugin-",
    "github.com/hashicorp/go-",
    "github.com/hashicorp/hcl",
    "github.com/zclconf/",
    "github.com/mitchellh/",
    "github.com/aws/",
    "github.com/Azure/go-autorest",
    "github.com/Azure/azure-sdk",
    "google.golang.org/",
    "golang.org/",
    "k8s.io/",
)
_PROVIDER_MODULE = re.compile(r"terraform-provider-([\w-]+)")
_PROVIDER_SERVER = re.compile(r"/terraform-plugin-(?:sdk|go|framework|mux)|ProviderServer\)")
# These programs build a provider's code into a process of their own.
_OTHER_HOSTS = re.compile(r"github\.com/(?:pulumi|crossplane|crossplane-contrib|upbound)/")
_CALL = re.compile(r"\._Provider_(\w+)_Handler$|(?:ProviderServer|server\.\(\*server)\)\.([A-Z]\w+)$")


class Frame(NamedTuple):
    """One call in a stack trace."""

    package: str
    function: str
    path: str | None
    line: int | None

    @property
    def file(self) -> str | None:
        return self.path and self.path.rpartition("/")[2].strip()

    @property
    def is_go(self) -> bool:
        """Whether it is in Go's standard library."""
        return self.package.partition("/")[0] in _STANDARD_LIBRARY

    @property
    def is_vendored(self) -> bool:
        return "vendor/" in self.package or "/vendor/" in (self.path or "")

    @property
    def is_core(self) -> bool:
        """Whether it is in Terraform or OpenTofu itself. Terragrunt and others have that code as a library."""
        return self.package.startswith(_CORE) and not _CORE_AS_LIBRARY.search(self.path or "")


class GoStack(NamedTuple):
    """What a trace tells of one death."""

    kind: str | None
    message: str | None
    frames: list[Frame]  # of the goroutine that failed, from the innermost, without those that handled the panic
    recovered: bool  # printed by the program itself, which may have carried on
    all_frames: list[Frame]  # of every goroutine

    @property
    def component(self) -> str | None:
        """Whose process this is, going by the frames alone. None for a program that is neither."""
        frames = self.all_frames
        if any(_OTHER_HOSTS.search(f"{frame.package} {frame.path}") for frame in frames):
            return None
        if self.provider_name or any(_PROVIDER_SERVER.search(f"{one.package}.{one.function}") for one in frames):
            return "provider"
        return "core" if any(frame.is_core for frame in frames) else None

    @property
    def provider_name(self) -> str | None:
        """The name of the outermost provider module among the frames."""
        frames = self.all_frames + self.frames  # the goroutine that failed has the last word
        names = [match[1] for frame in frames if (match := _PROVIDER_MODULE.search(frame.package))]
        return names[-1] if names else None

    @property
    def tool(self) -> str | None:
        """`terraform` or `opentofu`, if a frame is in the core's code."""
        package = next((frame.package for frame in self.all_frames if frame.is_core), None)
        return package and package.split("/")[2]

    @property
    def rpc(self) -> str | None:
        """The plugin call that was being served."""
        calls = filter(None, (_CALL.search(f"{frame.package}.{frame.function}") for frame in reversed(self.frames)))
        return next((call[1] or call[2] for call in calls), None)

    def own_frame(self, component: str | None) -> Frame | None:
        """Returns the innermost frame of the component's own code: not Go's, the SDK's or a library's."""
        frames = [frame for frame in self.frames if not frame.is_go and not frame.is_vendored]
        if component == "core":
            return next((one for one in frames if one.package == "main" or one.package.startswith(_CORE)), None)
        named = [frame for frame in frames if frame.package == "main" or _PROVIDER_MODULE.search(frame.package)]
        unversioned = [one for one in frames if "@v" not in (one.path or "") and not one.package.startswith(_LIBRARIES)]
        candidates = [frame for frame in named if frame in unversioned] or unversioned or named
        return candidates[0] if candidates else None


def read_stack(trace: str) -> GoStack:
    """Reads a trace, which may be cut at either end or have lost its line breaks."""
    goroutines = list(_GOROUTINE.finditer(trace))
    head = trace[: goroutines[0].start()] if goroutines else trace
    head = head.strip()
    preamble = _PREAMBLE.match(head)
    first_line = head[preamble.end() if preamble else 0 :].partition("\n")[0].strip()
    marked = HEAD.match(first_line)
    keeps_head = not marked or marked["signal"]
    message = _AROUND_MESSAGE.sub("", first_line if keeps_head else HEAD.sub("", first_line, 1))
    kind, all_frames = _kind(marked), _frames(trace)
    if kind == "killed":  # every goroutine is listed, and none is at fault
        return GoStack(kind, message, [], recovered=False, all_frames=all_frames)
    frames = _frames(_failing_goroutine(trace, goroutines))
    panics = [index for index, frame in enumerate(frames) if frame.function == "panic" and frame.is_go]
    # Inside the last `panic` frame lies the code that handled it, and outside it the code that failed.
    handlers, failing = (frames[: panics[-1]], frames[panics[-1] + 1 :]) if panics else (frames, frames)
    printed = any(frame.package == "runtime/debug" for frame in handlers)
    exits = any("panichandler" in frame.function.lower() for frame in handlers)
    if _FRAME.match(first_line) or first_line.startswith("[signal "):
        message = ""
    return GoStack(
        kind or ("panic" if panics or exits else None),
        message or None,
        [frame for frame in failing if not frame.package.endswith("/internal/logging")],
        recovered=printed and not exits,
        all_frames=all_frames,
    )


def _kind(head: re.Match[str] | None) -> str | None:
    if not head:
        return None
    if head["panic"]:
        return "panic"
    return "killed" if head["signal"] in _SIGNALS_FROM_OUTSIDE else "fatal"


def _failing_goroutine(trace: str, goroutines: list[re.Match[str]]) -> str:
    """Returns the frames of the first goroutine that is listed, but for goroutine 0, which is the runtime's own.

    If that one waits, the runtime has failed by itself, and no goroutine is at fault.
    """
    starts = [*(goroutine.start() for goroutine in goroutines), len(trace)]
    for index, goroutine in enumerate(goroutines):
        if goroutine[1] != "0":
            return "" if _WAITING.match(goroutine[2]) else trace[goroutine.end() : starts[index + 1]]
    return trace


def _frames(text: str) -> list[Frame]:
    return [_frame(match) for match in _FRAME.finditer(text)]


def _frame(match: re.Match[str]) -> Frame:
    name = _NAME.fullmatch(match[1])
    package, function = name.groups() if name else ("runtime", match[1])
    return Frame(package, function, match[2], int(match[3]) if match[3] else None)
