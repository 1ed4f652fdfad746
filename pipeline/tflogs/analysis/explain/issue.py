"""A bug report for a provider's maintainers. It is meant to be public, so it names nothing of the fleet."""

import re

from tflogs.analysis.explain.cause import cause, culprit, tool_name
from tflogs.analysis.explain.story import Story
from tflogs.enrich.addresses import resource_of
from tflogs.errors import TflogsError
from tflogs.tables import Row
from tflogs.text import markdown_block, markdown_text, one_line

# GitHub takes 65,536 characters in an issue. The goroutine that died comes first in a trace.
_MAX_TRACE_CHARS = 30_000
_MODULE_PATH = re.compile(r"module\.[\w-]+(?:\[[^\]\n]*\])?\.")
_PUBLIC = ("component", "kind", "provider", "provider_version", "phase", "rpc", "resource_type", "function", "line")


def bug_reports(stories: list[Story]) -> str:
    """Returns a report in Markdown for each distinct crash, and each distinct error that is a provider's fault."""
    reports = {crash["signature"]: _crash_report(story.run, crash) for story in stories for crash in story.crashes}
    reports |= {
        f"{error['provider']} {error['fingerprint']}": _error_report(story, error)
        for story in stories
        for error in story.provider_faults
    }
    if not reports:
        raise TflogsError("nothing crashed and no error is a provider's fault, so there is no bug report to write")
    return "\n---\n\n".join(reports.values())


def _crash_report(run: Row, crash: Row) -> str:
    public = {key: crash[key] for key in _PUBLIC} | {"file": (crash["file"] or "").rpartition("/")[2]}
    tool = tool_name(run)
    title = f"{culprit(crash, tool)} crashes"
    if crash["function"]:
        title += f" in {crash['function']}"
    trace = crash["trace"] or crash["message"] or "The log holds no trace."
    if len(trace) > _MAX_TRACE_CHARS:
        trace = trace[:_MAX_TRACE_CHARS] + "\n(cut)"
    parts = [
        f"# {markdown_text(title)}",
        " ".join(map(markdown_text, cause([public], tool))),
        *_versions(run, crash),
        "## Panic output",
        markdown_block(trace),
        "## Configuration and steps to reproduce",
        "<!-- Add the smallest configuration that crashes. Read the panic's message for private values. -->",
    ]
    return "\n\n".join(parts) + "\n"


def _error_report(story: Story, error: Row) -> str:
    """Writes the report of an error, with `TYPE.example` in place of each resource's address."""
    text = "\n\n".join(filter(None, (f"Error: {error['summary']}", error["detail"])))
    resources = list(filter(None, map(resource_of, error["resources"])))
    for resource in sorted(resources, key=lambda one: -len(one.address)):
        text = text.replace(resource.address, f"{resource.type}.example")
    text = _MODULE_PATH.sub("", text)
    types = sorted({resource.type for resource in resources})
    source = next((one["provider_source"] for one in story.plugins if one["provider"] == error["provider"]), None)
    name = " ".join(filter(None, (error["provider"], error["provider_version"])))
    title = ": ".join(filter(None, (name, text.partition("\n")[0].removeprefix("Error: "))))
    parts = [
        f"# {markdown_text(one_line(title, 200))}",
        *_versions(story.run, error | {"provider_source": source, "resource_type": ", ".join(types)}),
        "## Error output",
        markdown_block(text),
        "## Configuration and steps to reproduce",
        "<!-- Add the smallest configuration that fails. Read the error's text for private values. -->",
    ]
    return "\n\n".join(parts) + "\n"


def _versions(run: Row, fault: Row) -> list[str]:
    """Returns the section that says where a crash or an error happened."""
    items = {
        tool_name(run): run["tool_version"],
        "Command": run["command"],
        "Provider": fault["provider_source"] or fault["provider"],
        "Provider version": fault["provider_version"],
        "Resource type": fault["resource_type"],
        "Call": fault.get("rpc"),
    }
    return ["## Versions", "\n".join(f"- {name}: {markdown_text(value)}" for name, value in items.items() if value)]
