"""Names a crash, so that one bug has one name across runs, builds and versions."""

import re
from collections import Counter
from typing import NamedTuple

from tflogs.enrich.stacks import Frame, GoStack, read_stack
from tflogs.tables import Row

# Raise this if the form of signatures changes. When only some get a better name, `reprocess` notes their renaming.
VERSION = 1


class PanicClass(NamedTuple):
    """The message of one kind of panic that Go's runtime raises."""

    pattern: str
    example: str


PANIC_CLASSES = {
    "nil-pointer": PanicClass(
        "nil pointer dereference", "runtime error: invalid memory address or nil pointer dereference"
    ),
    "index": PanicClass("index out of range", "runtime error: index out of range [3] with length 2"),
    "slice-bounds": PanicClass("slice bounds out of range", "runtime error: slice bounds out of range [:9]"),
    "type-assertion": PanicClass("^interface conversion", "interface conversion: interface {} is nil, not string"),
    "makeslice": PanicClass("makeslice: ", "runtime error: makeslice: len out of range"),
    "nil-map": PanicClass("entry in nil map", "assignment to entry in nil map"),
    "concurrent-map": PanicClass("^concurrent map ", "concurrent map read and map write"),
    "out-of-memory": PanicClass("out of memory|cannot allocate memory", "runtime: out of memory"),
    "stack-overflow": PanicClass("^stack overflow|goroutine stack exceeds", "stack overflow"),
}

# A message of the provider's own is known by its opening words; what follows them tends to be data.
_OPENING_WORDS = re.compile(r"(?:[A-Za-z][a-z'-]*+,?(?: |$|(?=[:.]))|[A-Z][A-Za-z]++ ){1,5}")
# Large providers repeat a function's name in each service's package. Other package names change as code moves.
_SERVICE = re.compile(r"/services?/([\w-]+)")
# The compiler numbers a closure, a `go` or `defer` statement, and an `init`. Its name ends with the function that holds
# it, after those into which that was inlined. Up to Go 1.20, `glob.` holds the closures of a package's variables.
_NUMBERED = re.compile(
    r"(?<![^.])(?P<holder>(?:\(\*[^()]+\)\.)?\w+(?:\[\.\.\.\])?|glob\.)"
    r"(?:\.(?:func|gowrap|deferwrap)?\d+|·dwrap·\d+)+$"
)
# The body of a loop over an iterator is compiled as a function of its own.
_LOOP_BODY = re.compile(r"-range\d+")
# Terraform's console shows 100 lines of a provider's trace, which hold little more than this.
_FRAMES_OF_A_RECURSION = 40


def signature(culprit: str | None, stack: GoStack | None, own: Frame | None, ending: str | None) -> str:
    """Returns `vVERSION:culprit:class:function`. `ending` tells how a process without a trace went.

    `own` is the innermost frame of the culprit's own code.
    """
    if stack is None:
        return f"v{VERSION}:{culprit or 'unknown'}:{_slug((ending or 'no-trace').removesuffix(' (core dumped)'))}"
    if stack.kind == "killed":
        return f"v{VERSION}:{culprit or 'unknown'}:signal-{_slug((stack.message or '').partition(':')[2])}"
    panic_class = _class(stack.message)
    if panic_class == "stack-overflow":
        stack = stack._replace(frames=_from_recursion(stack.frames))
        own = stack.own_frame(culprit)
    frame = own or next((frame for frame in stack.frames if not frame.is_go), None)
    place = f":{_name(frame)}" if frame else ""
    return f"v{VERSION}:{culprit or 'unknown'}:{panic_class or stack.kind or 'unknown'}{place}"


def signature_of_row(crash: Row) -> str:
    """Signs a stored crash anew from its trace, so that one bug keeps one name throughout its history."""
    stack = read_stack(crash["trace"]) if crash["trace"] else None
    own = stack.own_frame(crash["component"]) if stack else None
    return signature(crash["provider"] or crash["component"], stack, own, crash["message"])


def has_compilers_number(stored: str) -> bool:
    """Tells whether a stored signature names a closure by its number, as it may until `reprocess` renames it."""
    function = stored.rpartition(":")[2]
    return bool(_NUMBERED.search(function) or _LOOP_BODY.search(function))


def _from_recursion(frames: list[Frame]) -> list[Frame]:
    """Returns the frames of a recursion by name, and then its callers.

    Where the stack runs out is chance: anywhere in the cycle, or in a function that the cycle calls.
    """
    counts = Counter(map(_name, frames[:_FRAMES_OF_A_RECURSION]))
    cycle = [frame for frame in frames[:_FRAMES_OF_A_RECURSION] if counts[_name(frame)] > 2]
    return sorted(cycle or frames[:_FRAMES_OF_A_RECURSION], key=_name) + frames[_FRAMES_OF_A_RECURSION:]


def _class(message: str | None) -> str | None:
    """Returns the class of a panic's message, or else its opening words."""
    if not message:
        return None
    for name, panic_class in PANIC_CLASSES.items():
        if re.search(panic_class.pattern, message):
            return name
    words = _OPENING_WORDS.match(message.removeprefix("runtime error: "))
    return _slug(words[0]) if words else None


def _name(frame: Frame) -> str:
    """Returns a frame's function, after its service if it has one."""
    service, function = _SERVICE.search(frame.package), _without_numbers(frame)
    return f"{service[1]}.{function}" if service else function


def _without_numbers(frame: Frame) -> str:
    """Returns a frame's function, or for a closure the function and the file that hold it: `Create.func:box.go`.

    The file tells apart the `Create` methods of two types, since a type's name looks like that of an inlining caller.
    """
    function = _LOOP_BODY.sub("", frame.function)
    if not (closure := _NUMBERED.search(function)):
        return function
    holder = "init" if closure["holder"] == "glob." else closure["holder"]
    return f"{holder}.func:{frame.file}" if frame.file else f"{holder}.func"


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower())[:8])
