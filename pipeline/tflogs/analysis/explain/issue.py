"""A bug report for a provider's maintainers. It is meant to be public, so it names nothing of the fleet."""

from tflogs.analysis.explain.cause import cause, culprit, tool_name
from tflogs.analysis.explain.story import Story
from tflogs.failures import TflogsError
from tflogs.tables import Row
from tflogs.text import markdown_block, markdown_text

# GitHub takes 65,536 characters in an issue. The goroutine that died comes first in a trace.
_MOST_TRACE_CHARS = 30_000
_PUBLIC = ("component", "kind", "provider", "provider_version", "phase", "rpc", "resource_type", "function", "line")


def bug_reports(stories: list[Story]) -> str:
    """One for each distinct crash."""
    reports = {crash["signature"]: _report(story.run, crash) for story in stories for crash in story.crashes}
    if not reports:
        raise TflogsError("nothing crashed, so there is no bug report to write")
    return "\n---\n\n".join(reports.values())


def _report(run: Row, crash: Row) -> str:
    public = {key: crash[key] for key in _PUBLIC} | {"file": (crash["file"] or "").rpartition("/")[2]}
    tool = tool_name(run)
    facts = {
        tool: run["tool_version"],
        "Command": run["command"],
        "Provider": crash["provider_source"] or crash["provider"],
        "Provider version": crash["provider_version"],
        "Resource type": crash["resource_type"],
        "Call": crash["rpc"],
    }
    title = f"{culprit(crash, tool)} crashes" + f" in {crash['function']}" * bool(crash["function"])
    trace = crash["trace"] or crash["message"] or "The log holds no trace."
    parts = [
        f"# {markdown_text(title)}",
        " ".join(map(markdown_text, cause([public], tool))),
        "## Versions",
        "\n".join(f"- {name}: {markdown_text(value)}" for name, value in facts.items() if value),
        "## Panic output",
        markdown_block(trace[:_MOST_TRACE_CHARS] + "\n(cut)" * (len(trace) > _MOST_TRACE_CHARS)),
        "## Configuration and steps to reproduce",
        "<!-- Add the smallest configuration that crashes. Read the panic's message for private values. -->",
    ]
    return "\n\n".join(parts) + "\n"
