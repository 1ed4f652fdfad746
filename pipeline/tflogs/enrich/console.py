"""Reads a block of console text, in which a line's meaning depends on the box, heredoc or trace around it."""

import re
from dataclasses import dataclass, field
from functools import cache

from tflogs.enrich import console_rules as wording
from tflogs.enrich.addresses import ADDRESS, resource_of
from tflogs.enrich.console_errors import read_error
from tflogs.enrich.error_reports import report_error, report_errors
from tflogs.enrich.handlers import Handler, Match
from tflogs.enrich.run import NO_RECORD, CrashEvidence, LostCall, Run
from tflogs.enrich.run_errors import RunError
from tflogs.enrich.stacks import HEAD
from tflogs.enrich.traces import TRACE_LINE
from tflogs.parse.record import Record
from tflogs.redact.normalize import powershell

_ERROR = re.compile(wording.ERROR)
_ERROR_LIST = re.compile(wording.ERROR_LIST)
_ERROR_IN_LIST = re.compile(wording.ERROR_IN_LIST)
_BANNER = re.compile(wording.BANNER)
_TRACE_OF_PLUGIN = re.compile(wording.TRACE_OF_PLUGIN)
_PLUGIN_CRASHED = re.compile(wording.PLUGIN_CRASHED)
_PLAN_IS_OVER = re.compile(wording.PLAN_IS_OVER, re.MULTILINE)
_GOROUTINE = re.compile(wording.GOROUTINE)
_HEREDOC = re.compile(wording.HEREDOC)
_EDGE = re.compile(f"({wording.BOX_TOP})|{wording.BOX_BOTTOM}")
_BAR = re.compile(f"(?:{wording.BAR}) ?")
_OCIS_LABEL = "(?:Provider version|Service|Suggestion): "  # that provider ends each line of an error with a space
_WRAPPED = re.compile(rf" \n(?!with {ADDRESS},$|on \S+ line \d|{_OCIS_LABEL})(?=.)", re.MULTILINE)
# Redaction takes these off, except behind a prefix that it has had to learn, and inside a container's log.
_POWERSHELL_PREFIX = re.compile(f"{powershell.PROGRAM_NAME}?")
_POWERSHELL_NOTE = re.compile(powershell.NOTE)
# Chat tools and Markdown editors make a link of what looks like an address, such as a Go package.
_LINK = re.compile(r"\[([^\[\]]{1,500})\]\(https?://\1/?\)|<https?://([^|<>]{1,500})\|\2>")
_LOST_CALL = re.compile(
    r"(?:(failed to respond to the )|The |^)plugin6?\.\(\*GRPCProvider\)\.(\w+)(?: call| request|$)"
)
_BANNER_TEXT = re.compile(r"(?:Terraform|OpenTofu) crashed!")
_OLD_BANNER_TEXT = "A crash log has been placed"
# A provider's record of several lines ends like this, whatever its lines look like.
_ENDS_AS_RECORD = re.compile(r' timestamp="?\d{4}-\S+\Z')


def read_console(run: Run, record: Record) -> None:
    """Notes in the run all that one console block shows."""
    if not _ENDS_AS_RECORD.search(record.message[-60:]):
        _ConsoleBlock(run, record).read()


@dataclass
class _ConsoleBlock:
    """The state of reading one console block, line by line."""

    run: Run
    record: Record
    error: list[str] = field(default_factory=list)  # the lines of the error being read
    continues_detail: bool = False  # those lines are the rest of the error before
    may_be_warning: bool = False  # the block is a warning without a box, or may go on with one
    in_drawn_box: bool = False
    heredoc: str | None = None  # inside a heredoc: "-" if its content is indented, else empty

    def read(self) -> None:
        run, seq = self.run, self.record.seq
        # A heredoc, or another program's output in an error, can go on from the block before.
        if run.heredoc_seq == seq - 1:
            self.heredoc = ""
        if run.quoting_seq == seq - 1 and not _ERROR.match(self.record.message):
            run.quoting_seq = seq
        if seq == 0 and _ERROR_IN_LIST.match(self.record.message):
            self.error = ["1 error(s) occurred:"]
        lines = self.record.message.split("\n")
        # Without colours, only an empty line before it tells a new error from a line of a detail that begins alike.
        may_be_detail = run.detail_next_line == self.record.line or run.errors.quotes(lines[0])
        self.continues_detail = may_be_detail and is_plain_error(lines[0])
        follows_warning = run.warning_seq == seq - 1 and is_plain_error(lines[0])
        self.may_be_warning = follows_warning or lines[0].startswith("Warning: ")
        # `Error: ` begins a block of its own, except within a diagnostic of `-json` output.
        self.in_drawn_box = lines[0].startswith(("Error: ", "Warning: ")) and "\nError: " in self.record.message
        read_line = self._read_boxed if self.in_drawn_box else self._read_line
        for line in lines:
            read_line(line)
        if "" in self.error:  # so this text has kept its empty lines
            run.detail_next_line = self.record.line + len(lines)
        self._end_error()
        if (self.may_be_warning or run.errors.has_foreign) and _PLAN_IS_OVER.search(self.record.message):
            run.errors.forget_doubtful()
            run.note_success()
        elif self.may_be_warning:
            run.warning_seq = seq
        if self.heredoc == "" and not self.record.unterminated:
            run.heredoc_seq = seq

    def _read_line(self, line: str) -> None:
        if "http" in line:
            line = _LINK.sub(lambda link: link[1] or link[2], line)
        if prefix := _POWERSHELL_PREFIX.match(line):
            line = line[prefix.end() :]
        text = line.strip()
        if self.heredoc is not None and self._read_heredoc(line, text):
            return
        if edge := _EDGE.match(text):
            self._end_error()
            self.in_drawn_box = bool(edge[1])
        elif bar := _BAR.match(text):
            self._read_boxed(text[bar.end() :])
        elif not self._read_crash(line, text):
            self._read_plain(text, is_wrapped=line.endswith(" "))

    def _read_heredoc(self, line: str, text: str) -> bool:
        """Skips a line of a heredoc, and tells whether it was one. An indented heredoc may have lost its end."""
        if text.startswith("EOT"):
            self.heredoc = None
            return True
        if self.heredoc == "-" and line[:1].strip():
            self.heredoc = None
        return self.heredoc is not None

    def _read_boxed(self, line: str) -> None:
        """Reads what follows the bar of a box. A paste may lack the box's edges."""
        self.run.traces.on_console = None
        text = line.strip()
        if f"{text} ".startswith(("Error: ", "Warning: ")) and not (self.in_drawn_box and self.error):
            self._end_error()
            self.error = [text]
        elif self.error:
            self.error.append(text)
        self._note_lost_call(text)

    def _read_plain(self, text: str, *, is_wrapped: bool) -> None:
        """Reads a line outside any box or trace. A terminal that wraps between words leaves a space at the end."""
        kept = f"{text} " if is_wrapped and text else text
        if matched := _first_rule(text):
            self._end_error()
            self.run.has_spoken = True
            handler, match = matched
            handler(self.run, self.record, match)
        elif _ERROR.match(kept) or (not self.error and _ERROR_LIST.match(text)):
            self._end_error()
            self.error = [kept]
        else:
            if self.error:
                self.error.append(kept)
            elif heredoc := _HEREDOC.match(text):
                self.heredoc = heredoc[1]
            self._note_lost_call(text)
            if (head := text.rfind("panic: ")) >= 0:
                self.run.traces.note_loose_head(self.record, text[head:])

    def _read_crash(self, line: str, text: str) -> bool:
        """Reads a line if it is part of a crash report, and tells whether it was."""
        run, traces = self.run, self.run.traces
        if banners := list(_BANNER.finditer(text)):
            self._read_banner(banners[0][1], text, text[banners[-1].end() :].strip())
        elif plugin := _TRACE_OF_PLUGIN.match(text):
            self._open_trace(plugin[1], text[plugin.end() :].strip())
        elif plugin := _PLUGIN_CRASHED.match(text):
            self._name_plugin(plugin[1])
        elif traces.on_console and self._continues_trace(line, text):
            traces.on_console.add(self.record, line)
            self.record.binary = traces.on_console.binary
        elif run.quoting_seq != self.record.seq and (HEAD.match(text) or (_GOROUTINE.match(text) and not self.error)):
            self._end_error()
            if run.quoting_seq == self.record.seq:  # the error that has just ended quotes this trace
                return True
            self._open_trace(None, text)
            traces.note_loose_head(self.record, text)
        else:
            if text:
                traces.on_console = None
            run.banner_is_old |= bool(run.banner) and _OLD_BANNER_TEXT in text
            return False
        return True

    def _continues_trace(self, line: str, text: str) -> bool:
        """Tells whether a line belongs to the open trace. A banner's own text takes back the trace opened for it."""
        trace = self.run.traces.on_console
        assert trace
        if trace.under_banner and _BANNER_TEXT.match(text):
            self.run.traces.all = [other for other in self.run.traces.all if other is not trace]
            return False
        if trace.has_goroutine:
            return bool(TRACE_LINE.match(text)) and not (HEAD.match(text) and not trace.binary)
        # A panic's message can be anything, and of several lines. Since Go 1.23, the later ones begin with a tab.
        if line.startswith("\t") and trace.lines[-1].strip():
            return True
        return not (_ERROR.match(text) or _first_rule(text)) and not (HEAD.match(text) and trace.size > 1000)

    def _read_banner(self, tool: str, text: str, rest: str) -> None:
        """Reads a `TERRAFORM CRASH` line. `rest` follows it on that line, in a paste without line breaks."""
        run = self.run
        self._end_error()
        self.record.error_class = "crash"
        run.tool = run.tool or tool.lower()
        run.banner = run.banner or CrashEvidence(self.record, run.phase)
        run.banner_is_old |= _OLD_BANNER_TEXT in text
        run.quoting_seq, run.said_end = NO_RECORD, True
        run.traces.on_console = None
        if not run.banner_is_old and not _BANNER_TEXT.match(rest):  # since 0.15 the panic follows the banner
            run.traces.open_on_console(self.record, run.phase, None, under_banner=True).add(self.record, rest)

    def _open_trace(self, binary: str | None, first_line: str) -> None:
        self._end_error()
        if binary:
            self.run.plugins.mention(binary)
            self.record.binary, self.record.error_class = binary, "crash"
            self.run.said_end = True
        trace = self.run.traces.open_on_console(self.record, self.run.phase, binary, under_banner=False)
        trace.add(self.record, first_line)

    def _name_plugin(self, binary: str) -> None:
        """Reads the notice after a trace. A paste may lack the line before the trace, or the trace itself."""
        traces = self.run.traces
        is_known = any(trace.binary == binary for trace in traces.all)
        if (trace := traces.on_console) and not trace.binary:
            # Without a first line, it is the rest of a known trace that another line has broken into.
            if not is_known or HEAD.match(trace.lines[0]):
                trace.binary = binary
        elif not is_known:
            self._open_trace(binary, "")
        self.run.plugins.mention(binary)
        self.record.binary, self.record.error_class = binary, "crash"
        traces.on_console = None

    def _note_lost_call(self, text: str) -> None:
        if "GRPCProvider" in text and (call := _LOST_CALL.search(text)):
            self.record.rpc = call[2]
            self.run.lost_calls.append(LostCall(self.record, self.run.phase, None, call[2], proves_crash=bool(call[1])))

    def _end_error(self) -> None:
        """Reports the error whose lines have been gathered, if any."""
        lines, self.error = self.error, []
        run = self.run
        if lines and self.continues_detail:
            self.continues_detail = False
            if run.console_error:
                run.console_error.extend_detail("\n".join(line.rstrip() for line in lines))
            return
        # After the run's last word, an error is that of a later step of the job.
        if not lines or lines[0].startswith("Warning:") or (run.said_complete and run.start):
            return
        run.said_failed |= not self.may_be_warning  # first, so that it holds even if a rule below raises
        shown = read_error(_unwrapped([line for line in lines if not _POWERSHELL_NOTE.match(line)], run))
        is_above = not (run.start or run.has_spoken or self.in_drawn_box)
        is_vague = (self.may_be_warning or is_above) and shown.is_vague and not run.errors.is_certain(shown.summary)
        self.may_be_warning &= is_vague
        error: RunError | None
        if shown.address or shown.node:
            self.record.resource = self.record.resource or shown.address
            resource = resource_of(shown.address or "")
            error = report_error(run, self.record, shown.summary, shown.detail, resource, shown.node or "")
        else:
            error = report_errors(run, self.record, shown.text)
        run.console_error = error
        if error and shown.location:
            error.locations[shown.location] = None
        if error and self.may_be_warning:
            run.errors.doubt(error.summary)
        else:
            run.said_failed = run.said_end = True
            if error and is_vague:
                run.errors.note_foreign(error.summary)


def is_plain_error(line: str) -> bool:
    """Tells whether a line begins an error without a box, and is no notice of a crash or of an exit status."""
    return bool(_ERROR.match(line)) and not (_first_rule(line) or _PLUGIN_CRASHED.match(line))


def _first_rule(text: str) -> tuple[Handler, Match] | None:
    """Returns the handler and the match of the first console rule that matches a line."""
    if not _compiled(wording.ANY_RULE).match(text):  # most lines match none
        return None
    return next((rule.handler, match) for rule in wording.RULES if (match := _compiled(rule.pattern).match(text)))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compiles a rule's pattern when it is first needed. A log without console text needs none."""
    return re.compile(pattern)


def _unwrapped(lines: list[str], run: Run) -> list[str]:
    """Joins each line that ends in a space to the next, unless the log has told the summary just as it stands."""
    if run.errors.knows(lines[0].removeprefix("Error: ")):
        return [line.rstrip() for line in lines]
    return _WRAPPED.sub(" ", "\n".join(lines)).replace(" \n", "\n").rstrip().split("\n")
