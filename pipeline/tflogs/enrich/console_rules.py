"""Terraform's wording on the console. Patterns match at the start of a line, and must suit RE2 as well as Python."""

import re
from typing import NamedTuple

from tflogs.enrich import facts
from tflogs.enrich.addresses import ADDRESS


class Rule(NamedTuple):
    pattern: str
    fact: facts.Fact
    example: str


_TOOL = "(?P<tool>Terraform|OpenTofu)"
_NODE = rf"(?P<address>{ADDRESS})(?: \([\w #-]+\))?: "

# fmt: off
RULES = (
    Rule(rf"{_NODE}(?P<action>Creating|Modifying|Destroying|Reading|Refreshing state)\.\.\.", facts.action_started,
         'module.net["eu"].null_resource.a: Creating...'),
    Rule(rf"{_NODE}(?P<action>\w+) (?P<result>complete|errored) after "
         r"(?:(?P<h>\d{1,4})h)?(?:(?P<m>\d{1,4})m)?(?P<s>\d{1,6})s",
         facts.action_ended,
         "null_resource.a: Creation complete after 1m5s [id=1]"),
    Rule(rf"{_NODE}(?:Still \w+|Provisioning with|Import\w* )|{ADDRESS} \(\w+-exec\):", facts.nothing,
         "null_resource.a (local-exec): Error: not Terraform's"),
    Rule(r"(?:Apply|Destroy) complete!", facts.applied,
         "Apply complete! Resources: 1 added, 0 changed, 0 destroyed."),
    Rule(rf"{_TOOL} has been successfully initialized!|Import successful!"
         r"|Success! (?:The configuration is valid|\d+ passed, )", facts.completed,
         "Import successful!"),
    Rule(r"Failure! \d+ passed, ", facts.failed,
         "Failure! 1 passed, 1 failed."),
    Rule(r"Plan: \d+ to |No changes\. |Changes to Outputs:", facts.planned,
         "Plan: 1 to add, 0 to change, 0 to destroy."),
    Rule(rf"Planning failed\. {_TOOL} ", facts.tool_named,
         "Planning failed. OpenTofu encountered an error while generating this plan."),
    Rule(rf"{_TOOL} (?:v?(?P<version>\d+\.\d+\.\d+[\w.+-]*)$|used the selected providers|will perform the following)",
         facts.tool_named,
         "Terraform v1.9.8"),
    Rule(r"(?:\^C)*(?:Interrupt received|Two interrupts received|Gracefully shutting down|Stopping operation\.\.\."
         r"|Please wait for \w+ to exit or data loss)", facts.interrupted,
         "^CInterrupt received."),
    Rule(r"(?:Error: )?(?:Terraform|OpenTofu) exited with code (?P<code>\d{1,3})", facts.exited,
         "Error: Terraform exited with code 11."),
    Rule(r"(?:Error: )?Process completed with exit code", facts.nothing,
         "Error: Process completed with exit code 1."),
    Rule(r"Outputs:$|Initializing (?:the backend|provider plugins|modules)\.\.\.|An execution plan has been|Warning: "
         r"|(?:Acquiring|Releasing) state lock\.|Refreshing Terraform state", facts.nothing,
         "Initializing the backend..."),
)
# fmt: on

# Lines that `console` reads in their context.
ERROR = r"Error(?:: | applying plan:| running plan:| refreshing state:)"
BANNER = r"!{10} (TERRAFORM|OPENTOFU) CRASH !{10,}"
TRACE_OF_PLUGIN = r"Stack trace from the (terraform[\w.+-]*) plugin:"
PLUGIN_CRASHED = r"Error: The (terraform[\w.+-]*) plugin crashed!"
GOROUTINE = r"goroutine \d+ [^\[]*\[[^\]]+\]:"
HEREDOC = r'(?:[+~-] )?(?:"[^"]*"|[\w.-]+) *= (?:.* -> )?<<(-?)EOT$'

_UNINDENTED = "|".join([*(rule.pattern for rule in RULES), ERROR, "panic: ", "fatal error: "])
# An indented line is a record's continuation unless nothing else could have written it.
OPENS_STRETCH = re.sub(r"\(\?P<\w+>", "(?:", rf"^(?:{_UNINDENTED}|\s*(?:╷|!*{BANNER}|{TRACE_OF_PLUGIN}))")
SHOWS_CONSOLE = rf"{OPENS_STRETCH}|^(?:\s*│|{GOROUTINE}|\s*{HEREDOC}|  # {ADDRESS} (?:will|must) be )"
# An indented line that shows the console holds one of these. Most indented lines are parts of records.
SIGNS_WHEN_INDENTED = ("╷", "│", " CRASH !", "Stack trace from ", "<<-?EOT", "  # ")
