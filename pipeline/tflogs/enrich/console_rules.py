"""Terraform's wording on the console.

Patterns match at the start of a line, and must be valid in RE2's syntax as well as in Python's.
"""

import re
from typing import NamedTuple

from tflogs.enrich.addresses import ADDRESS
from tflogs.enrich.handlers import Handler, graph, lifecycle
from tflogs.redact.console import GO_SIGNAL, PLAIN_REFUSAL


class ConsoleRule(NamedTuple):
    """One kind of console line, and the handler that knows what it means."""

    pattern: str
    handler: Handler
    example: str


_TOOL = "(?P<tool>Terraform|OpenTofu)"
NODE = rf"(?P<address>{ADDRESS})(?: \([\w #-]+\))?: "

PLANNED = r"Plan: \d+ to |No changes\. |Changes to Outputs:"
APPLIED = r"(?:Apply|Destroy) complete!"
_COMMAND = r"(?:terraform|tofu)[\d.]* (?:-chdir=\S+ )?(?:plan|apply|destroy|init|validate|import|refresh)"
_GO_STATUS = r"(?:signal: (?P<signal>killed|terminated|interrupt)|exit status (?P<code>\d{1,3}))"

# fmt: off
RULES = (
    ConsoleRule(rf"{NODE}(?P<action>Creating|Modifying|Destroying|Reading|Refreshing state)\.\.\.",
        graph.action_started,
        'module.net["eu"].null_resource.a: Creating...'),
    ConsoleRule(rf"{NODE}(?P<action>\w+) (?P<result>complete|errored) after "
        r"(?:(?P<h>\d{1,4})h)?(?:(?P<m>\d{1,4})m)?(?P<s>\d{1,6})s", graph.action_ended,
        "null_resource.a: Creation complete after 1m5s [id=1]"),
    ConsoleRule(rf"{NODE}(?:Still \w+|Provisioning with|Import\w* )|{ADDRESS} \(\w+-exec\):", lifecycle.nothing,
        "null_resource.a (local-exec): Error: not Terraform's"),
    ConsoleRule(APPLIED, lifecycle.applied,
        "Apply complete! Resources: 1 added, 0 changed, 0 destroyed."),
    ConsoleRule(rf"{_TOOL} has been successfully initialized!|Success! The configuration is valid", lifecycle.prepared,
        "Terraform has been successfully initialized!"),
    ConsoleRule(r"Import successful!", lifecycle.completed,
        "Import successful!"),
    ConsoleRule(r"Success! \d+ passed, ", lifecycle.tests_passed,
        "Success! 3 passed, 0 failed."),
    # HCP Terraform
    ConsoleRule(rf"Operation failed: failed running {_COMMAND} \(exit (?P<code>11|137)\)", lifecycle.ended,
        "Operation failed: failed running terraform plan (exit 137)"),
    ConsoleRule(r"Failure! \d+ passed, |(?:Apply|Destroy) cancelled\.|Operation failed: failed ", lifecycle.failed,
        "Operation failed: failed running terraform plan (exit 1)"),
    ConsoleRule(PLAIN_REFUSAL, lifecycle.refused,
        "Failed to unlock state: LocalState not locked"),
    ConsoleRule(r"Do you (?:really )?want to (?:perform these actions|destroy all resources)", lifecycle.approval_asked,
        "Do you want to perform these actions?"),
    ConsoleRule(PLANNED, lifecycle.planned,
        "Plan: 1 to add, 0 to change, 0 to destroy."),
    ConsoleRule(rf"Planning failed\. {_TOOL} ", lifecycle.tool_named,
        "Planning failed. OpenTofu encountered an error while generating this plan."),
    ConsoleRule(rf"{_TOOL} v?(?P<version>\d+\.\d+\.\d[\w.+-]*)$", lifecycle.tool_named,
        "Terraform v1.9.8"),
    ConsoleRule(rf"{_TOOL} (?:used the selected providers|will perform the following)", lifecycle.plan_begun,
        "OpenTofu will perform the following actions:"),
    ConsoleRule(r"An execution plan has been|Acquiring state lock\.|Refreshing Terraform state", lifecycle.went_on,
        "Acquiring state lock. This may take a few moments..."),
    ConsoleRule(r"(?:\^C)*(?:Interrupt received|Two interrupts received|Gracefully shutting down"
        r"|Stopping operation\.\.\.|Please wait for \w+ to exit or data loss)", lifecycle.interrupted,
        "^CInterrupt received."),
    ConsoleRule(r"(?:Error: )?(?:Terraform|OpenTofu) (?:exited with|command '\w+' failed with exit) "
        r"code '?(?P<code>\d{1,3})", lifecycle.ended,
        "Error: Terraform exited with code 11."),
    # Atlantis, new and old
    ConsoleRule(rf"running [\"'].{{0,500}}{_COMMAND}.* in [\"'][^\"'\n]*[\"']: {_GO_STATUS}", lifecycle.ended,
        'running "/usr/bin/terraform plan -input=false" in "/repos/net": signal: killed'),
    ConsoleRule(rf"{_GO_STATUS}: running \".*{_COMMAND}", lifecycle.ended,
        'exit status 1: running "sh -c terraform plan -input=false" in "/repos/net"'),
    # Azure Pipelines, and GitHub's actions
    ConsoleRule(r"(?:Error: )*The process '[^']*(?:terraform|tofu)(?:-bin|\.exe)?' "
        r"failed with exit code (?P<code>\d{1,3})",
        lifecycle.ended,
        "Error: The process '/opt/tools/terraform' failed with exit code 1"),
    # Bash
    ConsoleRule(rf"\S+: line \d+: +\d+ (?P<signal>Killed)(?:: 9)? +(?:\w+=\S* )*\S*{_COMMAND}", lifecycle.ended,
        "deploy.sh: line 9:   412 Killed                  terraform apply -auto-approve"),
    ConsoleRule(r"(?:Error: )?Process completed with exit code", lifecycle.nothing,
        "Error: Process completed with exit code 1."),
    ConsoleRule(r"Initializing (?:the backend|modules)\.\.\.", lifecycle.init_begun,
        "Initializing the backend..."),
    ConsoleRule(r"Outputs:$|Initializing provider plugins\.\.\.|Warning: |Releasing state lock\.", lifecycle.nothing,
        "Initializing provider plugins..."),
)
# fmt: on

# A Windows console or a CI agent may show the UTF-8 of an error's box in one of these code pages.
_CODE_PAGES = ("utf-8", "cp437", "cp850", "cp852", "cp866", "cp1250", "cp1251", "cp1252", "latin-1", "mac-roman")


def _as_shown(character: str) -> list[str]:
    """Returns each way in which a console may show the character."""
    return list(dict.fromkeys(character.encode().decode(code_page, "replace") for code_page in _CODE_PAGES))


# Lines that `console` reads in their context.
BOX_TOP, BOX_BOTTOM = "|".join(_as_shown("╷")), "|".join(_as_shown("╵"))
# Where each byte or character that is not ASCII has become `?` or U+FFFD, the edges look like the bar.
BAR = "|".join([*_as_shown("│"), r"\|", "(?:[?]|\ufffd){1,3}(?: |$)"])
# Up to 0.11 errors come as a list. Its heading may be missing, or lie inside a line of stdout.
ERROR_LIST = r"\d+ error\(s\) occurred:$"
ERROR = rf"Error(?:: | applying plan:| running plan:| refreshing state:| [a-z][\w .:]{{1,80}}: {ERROR_LIST})"
ERROR_IN_LIST = r"\* (?:module\.[\w-]+\.)*(?:data\.)?[a-z\d]+_\w+\.[\w.\[\]-]+: "
BANNER = r"!{10} (TERRAFORM|OPENTOFU) CRASH !{10,}"
TRACE_OF_PLUGIN = r"Stack trace from the (terraform[\w.+-]*) plugin:"
PLUGIN_CRASHED = r"Error: The (terraform[\w.+-]*) plugin crashed!"
OPENS_COMMAND = (
    r"Initializing (?:the backend|modules)\.\.\.|Refreshing Terraform state|An execution plan has been"
    r"|(?:Terraform|OpenTofu) used the selected providers|Acquiring state lock\."
)
PLAN_IS_OVER = r"^(?:Saved the plan to: |This plan was saved to: |Note: You didn't (?:use the -out|specify an \"-out))"
GOROUTINE = r"goroutine \d+ [^\[]*\[[^\]]+\](?: \{.*\})?:"
HEREDOC = r'(?:[+~-] )?(?:"[^"]*"|[\w.-]+) *= (?:.* -> )?<<(-?)EOT$'

ANY_RULE = re.sub(r"\(\?P<\w+>", "(?:", "|".join(rule.pattern for rule in RULES))  # a group's name may not repeat

# The rest tells the parser which lines are console text, and which of those begin a block of their own.
_UNINDENTED = "|".join([ANY_RULE, ERROR, BOX_TOP, "panic: ", "fatal error: ", f"{GO_SIGNAL}: ", "Exception 0x"])
# An indented line is a record's continuation unless nothing else could have written it.
OPENS_BLOCK = rf"^(?:{_UNINDENTED}|\s*(?:╷|!*{BANNER}|{TRACE_OF_PLUGIN}))"
SHOWS_CONSOLE = rf"{OPENS_BLOCK}|^(?:\s*│|(?:{BAR}) ?Error: |{GOROUTINE}|\s*{HEREDOC}|  # {ADDRESS} (?:will|must) be )"
# An indented line that shows the console holds one of these. Most indented lines are parts of records.
INDENTED_PREFILTERS = ("╷", "│", " CRASH !", "Stack trace from ", "<<-?EOT", "  # ")
