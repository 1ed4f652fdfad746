"""Reads a Go stack trace: how the process died, whose code it ran, and the innermost frame of that code."""

import re
from typing import NamedTuple

# Whatever stands before the arguments, then the file if it follows. Pastes lose line breaks, so none is relied on.
_FRAME = re.compile(
    r"(?<!\S)(?<!created by )([A-Za-z]\S{0,500})\((?:[-0-9a-fx{}?,._ ]*+)\)(?!\S)"
    r"(?:\s++((?:[A-Za-z]:)?[^\n(:]{1,500}\.(?:go|s)):(\d{1,9}))?"
)
_GOROUTINE = re.compile(r"(?<!\S)goroutine (\d+) [^\[\n]{0,80}\[([^\]\n]{1,80})\]:")
_NAME = re.compile(r"((?:[^/(\[]*/)*[^./(\[]+)\.(.+)")
# How Go begins the report of a death. `Exception` is a fault outside Go code, on Windows.
HEAD = re.compile(
    r"(?i:(panic)): |(fatal) error: |(SIG[A-Z]+): |(?=Exception 0x[0-9a-f]|runtime: goroutine stack exceeds)"
)
# What stands above the message: Go's notes before `fatal error:`, and the node that OpenTofu was walking.
_PREAMBLE = re.compile(r"(?:runtime: .*\s+)+(?=fatal error: )|Walking vertex .*\s*")
_SIGNALS_FROM_OUTSIDE = ("SIGQUIT", "SIGTERM", "SIGHUP")

_STANDARD_LIBRARY = frozenset(
    "archive bufio bytes cmp compress container context crypto database debug embed encoding errors expvar flag fmt "
    "go hash html image index internal io iter log maps math mime net os path plugin reflect regexp runtime slices "
    "sort strconv strings sync syscall testing text time unicode unique unsafe weak".split()
)
_CORE = ("github.com/hashicorp/terraform/", "github.com/opentofu/opentofu/")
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
_PROVIDER_SERVER = re.compile(r"/terraform-plugin-|ProviderServer\)")
# These programs build a provider's code into a process of their own.
_OTHER_HOSTS = re.compile(r"github\.com/(?:pulumi|crossplane|crossplane-contrib|upbound)/")
_CALL = re.compile(r"\._Provider_(\w+)_Handler$|(?:ProviderServer|server\.\(\*server)\)\.([A-Z]\w+)$")


class Frame(NamedTuple):
    package: str
    function: str
    path: str | None
    line: int | None

    @property
    def file(self) -> str | None:
        return self.path and self.path.rpartition("/")[2].strip()

    @property
    def is_go(self) -> bool:
        return self.package.partition("/")[0] in _STANDARD_LIBRARY

    @property
    def is_vendored(self) -> bool:
        return "vendor/" in self.package or "/vendor/" in (self.path or "")


class Stack(NamedTuple):
    kind: str | None
    message: str | None
    frames: list[Frame]  # of the goroutine that failed, from the innermost, without those that handled the panic
    recovered: bool  # printed by the program itself, which may have carried on

    @property
    def component(self) -> str | None:
        """Whose process this is, going by the frames alone. None for a program that is neither."""
        if any(_OTHER_HOSTS.search(f"{frame.package} {frame.path}") for frame in self.frames):
            return None
        if self.provider_name or any(_PROVIDER_SERVER.search(f"{one.package}.{one.function}") for one in self.frames):
            return "provider"
        return "core" if any(frame.package.startswith(_CORE) for frame in self.frames) else None

    @property
    def provider_name(self) -> str | None:
        names = [match[1] for frame in self.frames if (match := _PROVIDER_MODULE.search(frame.package))]
        return names[-1] if names else None

    @property
    def tool(self) -> str | None:
        package = next((frame.package for frame in self.frames if frame.package.startswith(_CORE)), None)
        return package and package.split("/")[2]

    @property
    def rpc(self) -> str | None:
        calls = filter(None, (_CALL.search(f"{frame.package}.{frame.function}") for frame in reversed(self.frames)))
        return next((call[1] or call[2] for call in calls), None)

    def own_frame(self, component: str | None) -> Frame | None:
        frames = [frame for frame in self.frames if not frame.is_go and not frame.is_vendored]
        if component == "core":
            return next((one for one in frames if one.package == "main" or one.package.startswith(_CORE)), None)
        named = [frame for frame in frames if frame.package == "main" or _PROVIDER_MODULE.search(frame.package)]
        unversioned = [one for one in frames if "@v" not in (one.path or "") and not one.package.startswith(_LIBRARIES)]
        candidates = [frame for frame in named if frame in unversioned] or unversioned or named
        return candidates[0] if candidates else None


def read_stack(trace: str) -> Stack:
    goroutines = list(_GOROUTINE.finditer(trace))
    head = trace[: goroutines[0].start()] if goroutines else trace
    head = head.strip()
    preamble = _PREAMBLE.match(head)
    first_line = head[preamble.end() if preamble else 0 :].partition("\n")[0].strip()
    marked = HEAD.match(first_line)
    message = first_line[marked.end() if marked and not marked[3] else 0 :].removesuffix(" [recovered]")
    kind = _kind(marked)
    if kind == "killed":  # every goroutine is listed, and none is at fault
        return Stack(kind, message, [], recovered=False)
    frames = [_frame(match) for match in _FRAME.finditer(_failing_goroutine(trace, goroutines))]
    panics = [index for index, frame in enumerate(frames) if frame.function == "panic" and frame.is_go]
    handlers = frames[: panics[-1]] if panics else frames
    printed = any(frame.package == "runtime/debug" for frame in handlers)
    exits = any("panichandler" in frame.function.lower() for frame in handlers)
    if _FRAME.match(first_line) or first_line.startswith("[signal "):
        message = ""
    return Stack(
        kind or ("panic" if panics or exits else None),
        message or None,
        [one for one in frames[panics[-1] + 1 if panics else 0 :] if not one.package.endswith("/internal/logging")],
        recovered=printed and not exits,
    )


def _kind(head: re.Match[str] | None) -> str | None:
    if not head:
        return None
    return "panic" if head[1] else "killed" if head[3] in _SIGNALS_FROM_OUTSIDE else "fatal"


def _failing_goroutine(trace: str, goroutines: list[re.Match[str]]) -> str:
    """The first that is listed, but for goroutine 0, which is the runtime's own stack."""
    starts = [*(goroutine.start() for goroutine in goroutines), len(trace)]
    for index, goroutine in enumerate(goroutines):
        if goroutine[1] != "0":
            return trace[goroutine.end() : starts[index + 1]]
    return trace


def _frame(match: re.Match[str]) -> Frame:
    name = _NAME.fullmatch(match[1])
    package, function = name.groups() if name else ("runtime", match[1])
    return Frame(package, function, match[2], int(match[3]) if match[3] else None)
