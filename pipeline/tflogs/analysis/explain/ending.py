"""How a run ended in which nothing is seen to crash, and that is not seen to succeed."""

import re

from tflogs.analysis.explain.cause import tool_name
from tflogs.enrich.outcome import WALKING_COMMANDS
from tflogs.tables import Row

_PROMPT = re.compile(r"command: asking for input|Enter a value:$|Only 'yes' will be accepted|Do you (?:really )?want")
_MAY_HIDE_A_CRASH = (
    '"Request cancelled" without an interrupt may hide a crash: when a provider dies, its other calls end so. '
    "Look below the errors in the job's output for a stack trace, or run again with TF_LOG=DEBUG or `tflogs run`."
)


def ending(run: Row, errors: list[Row], last_lines: list[Row]) -> list[str]:
    """Returns sentences on a run that failed, was interrupted, or has no end in its log."""
    signal = [f"It was ended by {run['signal']}."] if run["signal"] else []
    if run["outcome"] == "failed":
        failed = f"The run failed with exit code {run['exit_code']}." if run["exit_code"] else "The run failed."
        if not run["uncounted_reason"]:  # only then would the log have shown a crash
            return [f"No process crashed. {failed}", *signal]
        sentences = [f"The log shows no crash. {failed}", *signal]
        if any(error["summary"].startswith("Request cancelled") for error in errors):
            sentences.append(_MAY_HIDE_A_CRASH)
        return sentences
    if run["outcome"] == "interrupted":
        return ["No process crashed. The run was asked to stop, as when its job is cancelled.", *signal]
    if signal:
        return ["The log stops before the run ends.", *signal]
    return _without_end(run, last_lines)


def _without_end(run: Row, last_lines: list[Row]) -> list[str]:
    """Says why a log shows no end, and suggests a hang or a panic only where the log could hide one."""
    if ends_at_prompt(last_lines):
        return ["The log ends at a prompt: the run was waiting for an answer, or was answered with no."]
    if run["uncounted_reason"] == "open":
        return []
    if run["command"] not in WALKING_COMMANDS:
        return ["The log shows no error, but this command does not log how it ends. `tflogs run` records that."]
    if run["uncounted_reason"] == "log_level" or run["log_level"] in ("INFO", "WARN", "ERROR"):
        return ["The log shows no error, but its level does not show how a run ends. TF_LOG=DEBUG does."]
    if run["log_level"] is None:  # a console, on which a panic would stand
        return ["The output stops before the run ends: it hangs, is still going, was killed, or was cut."]
    if run["uncounted_reason"] == "no_run_start":
        return ["This is only a part of a log. It shows no error, and not how the run ended."]
    return [
        "The log stops before the run ends: it hangs, is still going, was killed, or was cut.",
        f"Or {tool_name(run)} itself panicked, which only its stderr shows. `tflogs run` records that.",
    ]


def ends_at_prompt(last_lines: list[Row]) -> bool:
    """Tells whether the log's last word is a question. Plugins that exit after it, as on a no, do not count."""
    for line in reversed(last_lines):
        if _PROMPT.search(line["message"]):
            return True
        if not re.search(r"plugin (?:process )?exited|received EOF|unlock|removing lock", line["message"]):
            return False
    return False
