"""Leaves out the commands and output of scripts. Their exit status stays."""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tflogs.redact.blocks import Block
from tflogs.redact.console import CONSOLE_LINE, CONSOLE_LINES, PLACE_IN_CONFIGURATION, RECORD_HEADER
from tflogs.redact.normalize.terragrunt import MESSAGE_START
from tflogs.redact.rules import Rule
from tflogs.redact.syntax import BOX_MARGIN, SCRIPT_MASK, Span, compiled, groups, inside_quotes, line_end

# What a script's command may keep, if it is Terraform itself.
_TERRAFORM_COMMAND = r"(?:\S*/)?(?:terraform|tofu) (?:init|validate|plan|apply|destroy|import|output|-version)\b ?"

_IN_FOLDER = r'" in (?:[./]|[A-Z]:|[\w./-]++$)'

# Each line of these has the script's name before it.
SCRIPT_RULES = {
    "a provisioner's output": Rule(
        r" \((?:local|remote)-exec\): ",
        r"(?>Executing: )?+(.+)",
        ('a_b.c (local-exec): Executing: «["/bin/sh" "-c" "login»', "a_b.c (remote-exec): «abc»"),
        mask=SCRIPT_MASK,
    ),
    "a provisioner's output in JSON": Rule(
        r'"provisioner":"[a-z-]+","output":|"output":',
        rf'"({inside_quotes(0)})"(?=[^\n]{{0,2000}}"type":"provision_progress")',
        ('{"@level":"info","hook":{"output":"«abc»"},"type":"provision_progress"}',),
        mask=SCRIPT_MASK,
    ),
    "an action's output in a JSON message": Rule(
        r'[ ."]action\.',
        rf"[\w-]{{1,100}}\.[^\s.\[]{{1,200}}+(?:\[.{{1,200}}?\])? - (?!\*terraform\.)(?>\\n\\n)?+({inside_quotes(0)})",
        (
            r'{"@message":"a_b.c (0): action.local_command.a - \n\n«abc\n»","@module":"terraform.ui"}',
            r'{"@message":"action.aws_lambda_invoke.a - «Logs:\nabc»","@module":"terraform.ui"}',
            '{"@message":"Error: not allowed to perform this action. Status 403 - Forbidden"}',
        ),
        mask=SCRIPT_MASK,
    ),
    "an action's output in JSON": Rule(
        r'"action_type":"',
        rf'[^\n]{{1,600}}?\}},"message":"({inside_quotes(0)})',
        (r'{"@level":"info","hook":{"action":{"action_type":"local_command","action_key":1},"message":"«\nabc»"}}',),
        mask=SCRIPT_MASK,
    ),
    "a command that failed under Terragrunt": Rule(
        r'Failed to execute \\?"',
        # A line without the folder is matched too, so that it is not searched anew at each trigger.
        rf"(?>{_TERRAFORM_COMMAND})?+(.*[^\\])\\?{_IN_FOLDER}|.*",
        (
            'Failed to execute "«login "a b"»" in ./db',
            'Failed to execute "/bin/tofu apply «-var a=b c»" in .',
            'Failed to execute "tofu apply" in .',
        ),
        mask=SCRIPT_MASK,
    ),
    "the output of a script in an Azure machine": Rule(
        r"n\[stdout\]|had an error output of: ",
        r"(.+)",
        (
            r'Message: "Enable failed: command terminated with exit status=1\n[stdout]«\n\n[stderr]\n+ login abc"»',
            """Message="exit code of: '1'. The command had an error output of: «'login abc'"»""",
        ),
        mask=SCRIPT_MASK,
    ),
    "a remote command": Rule(
        r"starting remote command: |remote command exited with '\d+': ",
        r"(.+)",
        ("remote command exited with '1': «login abc»",),
        mask=SCRIPT_MASK,
    ),
}
SCRIPT_BLOCKS = {
    "a command of several lines that failed under Terragrunt": Block(
        r'\* Failed to execute "',
        f"(?![^\\n]*{_IN_FOLDER})",
        rf'^(?>.*?\* Failed to execute "(?>{_TERRAFORM_COMMAND})?+|\s*+)(?!{_IN_FOLDER})(.+?)(?={_IN_FOLDER}|$)',
        r'(?!.*\* Failed to execute ")(?:\S| *(?:╷|│))',  # a paste may have cut the command short
        1000,
        '* Failed to execute "«sh -c set -e»\n\n  «Error: login "a"»\n  «abc»" in ./db\nkept\n'
        '* Failed to execute "tofu plan «-var a=b»\n  " in .\nkept\n',
        mask=SCRIPT_MASK,
        last=f".*{_IN_FOLDER}",
        has_trigger_line=True,
    )
}


class ScriptError(NamedTuple):
    """An error or other message that quotes a script, over any number of lines."""

    trigger: str  # the quotation starts where it ends
    kept: str  # the parts of its lines that are Terraform's words
    closer: str  # matches the first line after it
    examples: tuple[str, ...]
    # If set, there is a quotation only if the next line with text begins like this.
    opener: str = ""
    in_string: str = ""  # finds such a quotation in a string, where line breaks are escaped
    ends_only_at_closer: bool = False  # or at a record; no line before that is Terraform's, whatever it reads like


# An error box wraps at any space.
_STATUS = r"(?:exit|(?:exit )?status(?: \d+\.)?|signal:(?: [a-z ]{1,30}\.)?|\d+\.|killed\.)"
_STATE = r"State: (?:exit status|signal:) "  # how a provider says that its program ended
_LINE_OF_AN_ERROR = r"^(?:  \| |[^ \n]{1,9} )?"  # in a field, in a box or bare, but not within a plan
_UP_TO_STATE = rf'((?>(?!\\n{_STATE})(?:[^"\\\n]++|\\.))*+)'
SCRIPT_ERRORS = {
    "local-exec": ScriptError(
        r"Error running command(?: '|$)",
        rf"^'|':(?: {_STATUS})?$|(?:': |^)(?:{_STATUS}$|(?:{_STATUS} )?Output:(?: |$))",
        r"(?!)",
        (
            "│ Error running command '«login»': exit status 1. Output: «no»\n│ «abc»\n│ \n│ «Error: x»\n╵\nafter\n",
            "│ Error running command '«login»\n│ «abc»': exit\n│ status 22. Output: \n╵\n",
            "Error running command\n'«login»': signal: killed. Output:\n«abc»\n\nError: x\n«d»\n\n\nError: next\n",
            "Error running command '«a»': exit status 1. Output: «b»\n«Error: x»\n\n\nError: next\n",
            "Error running command '«a»': exit status 1. Output: \n\nError: next\n",
            "Error running command '«a»': exit status 1. Output: «b»\n\nError: local-exec provisioner error\n",
            "Error running command '«a»': exit status 1. Output: «b»\n\nError: next\n\n  with a_b.c,\n\nkept\n",
            "│ Error running command '«a»': exit status 1. Output:\n│ │ «Error: inner»\n│ ╵\n│ «abc»\n╵\nafter\n",
            "\t* Error running command '«a»': exit status 1. Output: «b»\n«c»\n2026/01/02 03:04:05 [TRACE] after\n",
            r'{"@message":"Error running command ' + r"""'«a\nb»': exit status 1. Output: «c\n»","@level":"error"}""",
        ),
    ),
    "the external provider": ScriptError(
        "Program: ",
        r"^Error Message: ?",
        _STATE,
        (
            "│ Program: /bin/sh\n│ Error Message: «+ login abc»\n│ «State: a»\n│ \n│ State: exit status 1\n╵\n",
            "Program: /bin/sh\nResult Error: invalid character\nkept\n",
            r'{"@message":"Program: /bin/sh\nError Message: «abc\n»\nState: exit status 1","@level":"error"}',
        ),
        opener="Error Message:",
        in_string=rf"[^\n]{{0,1000}}?\\nError Message: {_UP_TO_STATE}",
    ),
    "local_command": ScriptError(
        r"(?:command|true)\.(?:$|\\n\\nCommand: )",  # the last word of the sentence above it
        r"^Command(?: Error)?:(?: |$)",
        _STATE,
        (
            '│ "allow_non_zero_exit_code" to true.\n│ \n│ Command: «/bin/login»\n│ «abc»\n│ Command Error: «no»\n'
            "│ \n│ State: exit status 1\n╵\n",
            "to execute the command.\n\nCommand: «login»\nCommand Error: «no»\n«abc»\n\nState: exit status 1\n",
            "│ Run another command.\n│ \n│ It is kept.\n│ Command: kept\n╵\n",
            r'{"@message":"execute the command.\n\nCommand: «login\nCommand Error: no\n»\nState: exit status 1"}',
        ),
        opener="Command:",
        in_string=f"(?<=Command: ){_UP_TO_STATE}",
    ),
    "the shell provider": ScriptError(
        r"during shell execution\.(?:$|\\n)",
        r"^(?:(?:Error|Command|StdOut|StdErr|Env|StdIn): ?|exit status \d+|signal: [a-z ]{1,30})$",
        r' *with \S*shell_script\..*,$| *on .* "shell_script" |╷|Stack trace from the terraform|!{10}',
        (
            "│ Error: Error occured during shell execution.\n│ Error: \n│ exit status 1\n│ \n│ Command: \n│ «abc»\n"
            "│ \n│ StdErr: \n│ «Error: no»\n│ \n│ Env: \n│ «[A=abc]»\n│ \n│   with shell_script.a,\n│ kept\n╵\n",
            'during shell execution.\nError: \n\nEnv: \n«[A=abc]»\n\n  with shell_script.a["b c"],\nkept\n',
            r'{"@message":"during shell execution.\nError: \nexit status 1\n\nCommand: \n«abc\n»","@level":"error"}',
        ),
        opener="Error:",
        in_string=rf"(?<=\\n)Error: \\n[^\\]*+\\n\\nCommand: \\n({inside_quotes(0)})",
        ends_only_at_closer=True,
    ),
    "a script in an Azure machine, with its line breaks": ScriptError(
        rf"{_LINE_OF_AN_ERROR}\[stdout\]$",
        r"^\[stderr\]$",
        f"{PLACE_IN_CONFIGURATION}|╷",
        (
            "│ [stdout]\n│ «abc»\n│ [stderr]\n│ «+ login abc»\n│ \n│   with a_b.c,\n│ kept\n╵\n",
            "[stdout]\n«abc»\n╷\n│ Error: kept\n╵\n",
        ),
    ),
    "an Ansible playbook": ScriptError(
        rf"(?:{_LINE_OF_AN_ERROR}|\\n)(?:PLAY|TASK) \[",
        r"^[^\[\]]*\] \*{3,}(?:\\n)?|^(?:PLAY|TASK) \[[^\]]*\] \*+$|^fatal: \[[^\]]*\]: [A-Z]+!",
        f"{PLACE_IN_CONFIGURATION}|{CONSOLE_LINE}",
        (
            "│ Error: \n│ PLAY [all] ***\n│ \n│ TASK [Log in] ***\n│ «ok: [web] => (item=abc)»\n"
            '│ fatal: [web]: FAILED!« => {"cmd": "login abc"}»\n│ \n│   with ansible_playbook.a,\n│ kept\n╵\n',
            "PLAY [all] ***\n«abc],»\nError: kept\nTASK [Next] ***\n«ok: [web] => (item=abc)»\n",
            r'{"@message":"\nPLAY [all] ***\n«\nok: [web] => (item=abc)\n»","@level":"error"}',
        ),
        ends_only_at_closer=True,
    ),
    "the output of a local_command action": ScriptError(
        r"^Action (?:module\..*\.)?action\.local_command\..*\): ?$",
        r"(?!)",
        rf"Action (?:started|complete|failed): |{CONSOLE_LINES['progress']}",
        (
            "Action action.local_command.a (triggered by CLI): \n\n«Error: x»\n\n«panic: y»\n\n\n"
            "Action complete: action.local_command.a (triggered by CLI)\n",
            "Action module.m.action.local_command.a (triggered by a_b.c):\n\n«abc»\n\na_b.d: Creating...\nkept\n",
        ),
        ends_only_at_closer=True,
    ),
    # Where both triggers end at one place, the earlier rule wins.
    "the progress of another action": ScriptError(
        r"^Action (?:module\..*\.)?action\.[\w-]+\..*\): ",
        r"(?!)",
        rf"Action (?:started: |complete: |failed: |module\.|action\.)|{CONSOLE_LINE}",
        (
            "Action action.a_b.c (triggered by CLI): «Invoking»\nAction action.a_b.c (triggered by CLI): «Logs:»\n"
            "«abc»\n\n«def»\npanic: kept\n",
        ),
        ends_only_at_closer=True,
    ),
    "an external program of OpenTofu's state encryption": ScriptError(
        r"Stderr:(?:$|\\n-------\\n)",
        r"^-------$",
        r"(?!)",
        (
            "│ a non-zero exit code (exit status 1)\n│ \n│ Stderr:\n│ -------\n│ «+ login abc»\n│ \n╵\nafter\n",
            r'{"@message":"(exit status 1)\n\nStderr:\n-------\n«+ login abc\n»","@level":"error"}',
        ),
        opener="-------$",
        in_string=rf"(?<=\\n)({inside_quotes(0)})",
    ),
    "Terragrunt's hooks and `run_cmd`": ScriptError(
        r"(?:^|DEBUG  |\] |msg=)Running command: |run_cmd(?:, cached)? output: |Executing hook: [^\n]*$"
        r'|Hook \\?"[^"\n]*" \(command: ',
        rf"^{_TERRAFORM_COMMAND}|\) exited with non-zero exit code \d+:?$",
        # The next message, a report of errors, or the job's next step.
        rf"{MESSAGE_START}|\* |(?:\d+ )?errors? occurred:|##\[|{CONSOLE_LINE}",
        (
            "INFO[0000] Executing hook: a\n«abc»\n\n«def»\nInitializing the backend...\nkept\n",
            'ERRO[0000] Hook "a" (command: «login abc») exited with non-zero exit code 1:\n«abc»\nINFO[0000] kept\n',
            "DEBU[0000] Running command: tofu apply «-var a=b c»\nDEBU[0000] Running command: tofu init\n",
            "DEBU[0000] Running command: «login»\n«abc»\nDEBU[0000] run_cmd output: «[abc»\n«def]»\n##[group]kept\n",
        ),
        ends_only_at_closer=True,
    ),
    "the external provider, before 2.2": ScriptError(
        r'failed to execute \\?"[^"\n]*": ',
        r"(?!)",
        r"(?!)",
        ('Error: failed to execute "sh": «+ login»\n«abc»\n\n  on main.tf line 3:\n',),
    ),
}
_MARGIN = re.compile(BOX_MARGIN.encode(), re.MULTILINE)
_SOURCE = re.compile(rb"\s+on .+ line \d+|  with \S.*,$")
_DIAGNOSTIC = re.compile(rb"(?:Error|Warning): (?![\w-]+ provisioner error$)")
_STRING = re.compile(inside_quotes(0).encode())


@dataclass
class OpenScript:
    kind: str
    is_boxed: bool
    is_announced: bool = False  # the next line with text says whether a quotation follows
    blank_lines: int = 0  # since the latest line with text
    has_output: bool = True

    def take(self, text: bytes) -> None:
        if text := text.strip():
            self.blank_lines, self.has_output = 0, not text.endswith(b"Output:")
        else:
            self.blank_lines += 1


@dataclass
class ScriptReader:
    """Finds the quoted scripts in consecutive blocks of whole lines.

    A quotation can have any length. One whose end was cut off ends with its box, or at Terraform's next line.
    """

    open: OpenScript | None = None

    def spans(self, lines: bytes, starts: list[tuple[int, str]]) -> Iterator[Span]:
        """Yields what to leave out. `starts` has the end of each trigger, in order, with its kind."""
        position = yield from self._read(lines, 0)
        for start, kind in starts:
            if start < position:
                continue
            line_start, end = lines.rfind(b"\n", 0, start) + 1, line_end(lines, start)
            announcement = SCRIPT_ERRORS[kind].in_string
            if quoted := announcement and compiled(announcement).match(lines, start, end):
                position = quoted.end()
                yield from groups(quoted, SCRIPT_MASK)
                continue
            if lines.startswith(b'{"@', line_start) and (string := _STRING.match(lines, start, end)):
                position = string.end()
                yield from () if announcement else _around_kept(kind, lines, start, position)
                continue
            yield from () if announcement else _around_kept(kind, lines, start, end)
            self.open = OpenScript(kind, bool(_margin(lines, line_start, end).strip()), is_announced=bool(announcement))
            self.open.take(lines[start:end])
            position = yield from self._read(lines, end + 1)

    def _read(self, lines: bytes, position: int) -> Generator[Span, None, int]:
        while (script := self.open) and position < len(lines):
            end = line_end(lines, position)
            margin = _margin(lines, position, end) if script.is_boxed else b""
            text = lines[position + len(margin) : end]
            # The log's records can fall between the lines of a box on the console.
            is_record = not margin.strip() and bool(compiled(RECORD_HEADER).match(text) and b"[" in text[:40])
            if not (is_record and script.is_boxed):
                if is_record or _ends(script, margin, text):
                    self.open = None
                    break
                if not _may_be_terraforms(script, text):
                    yield from _around_kept(script.kind, lines, end - len(text.lstrip()), end)
                script.is_announced &= not text.strip()
                script.take(text)
            position = end + 1
        return position


def _ends(script: OpenScript, margin: bytes, text: bytes) -> bool:
    error = SCRIPT_ERRORS[script.kind]
    if compiled(error.closer).match(text) or text.startswith(b'{"@'):
        return True
    if script.is_announced and text.strip() and not compiled(error.opener).match(text):
        return True
    if script.is_boxed:
        return not margin.strip() or margin.lstrip().startswith("╵".encode())
    if error.ends_only_at_closer:
        return False
    # Scripts print errors too. Terraform's own follow the output's last line break and a blank line.
    if script.has_output and _DIAGNOSTIC.match(text):
        return script.blank_lines > 1
    return script.blank_lines > 0 and bool(compiled(CONSOLE_LINE).match(text) or _SOURCE.match(text))


def _may_be_terraforms(script: OpenScript, text: bytes) -> bool:
    """Whether a line may begin the next error, if the output lacks its last line break. The line's source decides."""
    if script.is_boxed or SCRIPT_ERRORS[script.kind].ends_only_at_closer:
        return False
    return script.blank_lines > 0 and bool(_DIAGNOSTIC.match(text))


def _around_kept(kind: str, lines: bytes, start: int, end: int) -> Iterator[Span]:
    position, text = 0, lines[start:end]
    for kept in compiled(SCRIPT_ERRORS[kind].kept).finditer(text):
        if position < kept.start():
            yield start + position, start + kept.start(), SCRIPT_MASK
        position = kept.end()
    if text[position:].strip():
        yield start + position, end, SCRIPT_MASK


def _margin(lines: bytes, start: int, end: int) -> bytes:
    margin = _MARGIN.match(lines, start, end)
    return margin[0] if margin else b""
