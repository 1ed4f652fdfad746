"""Why a run crashed, in plain words. This needs none of the heavy libraries."""

from collections.abc import Iterable, Mapping
from typing import Any

from tflogs.text import one_line

_VERBS = {"panic": "panicked", "fatal": "hit a fatal Go error", "killed": "was killed", "exit": "exited unexpectedly"}
_MAX_CRASHES = 5
# By whether the kernel killed a process of the job for lack of memory.
_SOURCE_OF_A_KILL = {
    True: "It was memory: the kernel killed a process of this job for lack of it.",
    False: "It was not memory: the kernel killed no process of this job for lack of it. The signal came from outside.",
    None: "The signal came from outside, as when the runner is out of memory.",
}


def cause(crashes: Iterable[Mapping[str, Any]], tool: str = "Terraform", oom_killed: bool | None = None) -> list[str]:
    """Returns sentences on one run's rows of `crashes`, in which any key may be missing.

    Each is one line that is safe in a terminal. For Markdown, pass it through `text.markdown_text`.
    """
    distinct = list(dict.fromkeys(_sentences(crash, tool, oom_killed) for crash in crashes))
    told = [sentence for sentences in distinct[:_MAX_CRASHES] for sentence in sentences]
    if len(distinct) > _MAX_CRASHES:
        told.append(f"Other processes that died: {len(distinct) - _MAX_CRASHES}.")
    return told


def culprit(crash: Mapping[str, Any], tool: str) -> str:
    """Names the process that died, as the subject of a sentence."""
    if crash.get("component") == "core":
        return f"{tool} itself"
    if not crash.get("provider"):
        return "A provider that the log does not name" if crash.get("component") else f"A process of {tool}"
    return " ".join(filter(None, ("Provider", crash["provider"], crash.get("provider_version"))))


def _sentences(crash: Mapping[str, Any], tool: str, oom_killed: bool | None) -> tuple[str, ...]:
    def part(template: str, key: str) -> str:
        """Fills the template with that value of the crash, or returns nothing if the log does not show it."""
        return template.format(one_line(str(crash[key]))) if crash.get(key) else ""

    resource = part(" on {}", "resource") or part(" on a resource of type {}", "resource_type")
    sentences = [
        f"{one_line(culprit(crash, tool))}{part(' (pid {})', 'pid')} {_VERBS.get(crash.get('kind') or '', 'died')}"
        f"{part(' in the {} walk', 'phase')}{part(' during {}', 'rpc')}{resource}.",
        part("Message: {}", "message"),
    ]
    if crash.get("function"):
        place = part(" ({}", "file") + part(":{}", "line") + ")" if crash.get("file") else ""
        sentences.append(f"It died in {part('{}', 'function')}{place}.")
    elif "signal: killed" in (crash.get("message") or ""):
        sentences.append(_SOURCE_OF_A_KILL[oom_killed])
    return tuple(filter(None, sentences))


def tool_name(run: Mapping[str, Any]) -> str:
    return "OpenTofu" if run.get("tool") == "opentofu" else "Terraform"
