"""What the log has shown of one run so far. Rules add to it; `result` draws the conclusions."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tflogs.enrich.addresses import Resource
from tflogs.enrich.changes import Changes
from tflogs.enrich.plugins import Plugins
from tflogs.enrich.run_errors import Errors, RunError
from tflogs.enrich.spans import Spans
from tflogs.enrich.throttling import Throttling
from tflogs.enrich.traces import Traces
from tflogs.parse.record import Record
from tflogs.wire.protocol import Process

NO_RECORD = -2  # a `seq` that no record has, and that none follows


class LostCall(NamedTuple):
    """Evidence that a call to a plugin got no answer."""

    record: Record
    phase: str | None
    resource: Resource | None
    rpc: str | None
    proves_crash: bool
    by_adjacency: bool = False  # the resource was only the next node to finish
    provider_source: str | None = None  # where the error names the provider


class CrashEvidence(NamedTuple):
    """A record that shows a crash, with the walk and the resource that were at work."""

    record: Record
    phase: str | None
    resource: Resource | None = None


@dataclass
class Run:
    """All that the handlers have noted of one Terraform process."""

    tool: str | None = None
    tool_version: str | None = None
    start: Record | None = None  # the version line
    command: str | None = None
    destroys_stack: bool | None = None  # known from the arguments
    exit_code: int | None = None
    signal: str | None = None
    exit_is_a_scripts: bool = False  # a script can succeed though Terraform failed
    last: Record | None = None  # stands for the end of the process, if `tflogs run` or a CI tool saw that
    process: Process | None = None  # what `tflogs run` saw
    end_is_lost: bool = False  # `tflogs run` watched it, and its last chunk never came
    phase: str | None = None
    phases: list[str] = field(default_factory=list)
    phase_of_fragment: str | None = None  # the walk that was under way when the log begins
    shows_walks: bool = False  # the core logs at DEBUG or TRACE
    shows_backend_calls: bool = False  # such as `plan calling Plan`
    walks_reached: set[str] = field(default_factory=set)  # also at INFO, which names no walk

    plugins: Plugins = field(default_factory=Plugins)
    spans: Spans = field(default_factory=Spans)
    changes: Changes = field(default_factory=Changes)
    throttling: Throttling = field(default_factory=Throttling)
    errors: Errors = field(default_factory=Errors)
    traces: Traces = field(default_factory=Traces)
    lost_calls: list[LostCall] = field(default_factory=list)
    answers_in_panic: set[int] = field(default_factory=set)  # the `seq` of each that a panic logged
    panicked_types: set[str] = field(default_factory=set)  # resource types whose call was unwound by a panic
    banner: CrashEvidence | None = None
    banner_is_old: bool = False  # up to 0.14 it is printed for a provider's panic too
    core_panic: CrashEvidence | None = None
    interrupt: Record | None = None

    logged_failure: bool = False  # Terraform may yet tolerate it
    awaits_plan_check: bool = False  # a plan is being made, and has yet to log that it has no errors
    said_failed: bool = False  # on the console, which is final
    said_prepared: bool = False  # an `init` or `validate` has succeeded, and nothing has followed it yet
    said_planned: bool = False
    said_complete: bool = False
    said_end: bool = False  # the console has shown something that Terraform prints only when its walks are over
    asked_for_approval: bool = False
    shows_stdout: bool = False
    # Else it came after the apply had begun, and may be the next run's: some tools print a job's stdout before its log.
    shows_plan_in_order: bool = False
    has_spoken: bool = False  # the console has shown a line that only Terraform prints
    has_rule_error: bool = False
    # Steps that one process takes only once.
    once: set[str] = field(default_factory=set)
    interleaved: bool = False
    is_reprinted: bool = False  # its log is known only from Terragrunt's report of its failure
    is_repeated: bool = False  # an earlier file has it too
    visits_nodes: bool = False

    # What the next record may continue.
    failing: tuple[RunError, Record] | None = None  # a 0.x error that did not name its node
    console_error: RunError | None = None  # the latest
    quoting_seq: int = NO_RECORD  # the last record of an error that quotes another program's output
    warning_seq: int = NO_RECORD  # the last record that may be part of a warning without a box
    heredoc_seq: int = NO_RECORD  # the last record that ended inside a heredoc
    detail_next_line: int | None = None  # the line right after the text of the latest error

    def set_phase(self, phase: str) -> None:
        """Enters a walk."""
        self.phase, self.said_prepared = phase, False
        self.walks_reached.add(phase)
        if phase not in self.phases:
            self.phases.append(phase)

    def note_next_command(self) -> None:
        """Notes a console line that no command prints after its warnings. Success from here on clears no error."""
        if self.errors.has_doubtful and not self.start:  # with a version line, the run is one process
            self.errors.uphold_doubtful()
            self.said_failed = self.said_end = True

    def note_success(self) -> None:
        """Notes that a plan or an apply has succeeded. So the errors above Terraform's first line were not its own."""
        if self.errors.has_foreign:
            self.errors.forget_foreign()
            self.said_failed = bool(self.errors)

    def do_once(self, step: str) -> None:
        """Notes a step that one process takes only once. A second time shows that several wrote to the log."""
        self.interleaved |= step in self.once
        self.once.add(step)
