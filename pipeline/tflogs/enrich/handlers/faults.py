"""Handlers for errors, panics and lost plugin calls."""

import re

from tflogs.enrich.error_reports import note_if_lost, report_error, report_errors, split_summary
from tflogs.enrich.handlers import Match
from tflogs.enrich.handlers.matches import tag_node
from tflogs.enrich.run import CrashEvidence, LostCall, Run
from tflogs.enrich.run_errors import FAILED_CONDITIONS, OMITTED
from tflogs.parse.key_values import parse_fields, unquote
from tflogs.parse.record import Record

_VERSIONS_THAT_LOG_NO_ERROR = ("0.14.", "0.15.", "1.0.")
_DATA_SOURCE_CALLS = ("ReadDataSource", "ValidateDataSourceConfig", "ValidateDataResourceConfig")
# Older versions escape neither quotes nor line breaks, so a value ends only before the SDK's next field. Redaction
# omits its later lines, and the closing quote with them.
_QUOTED_DIAGNOSTIC = re.compile(
    rf' (diagnostic_(?:summary|detail))="(.*?)(?:"|(?<={re.escape(OMITTED)}))(?= (?:[a-z]+_[\w.]+|@\w+|timestamp)=|\Z)',
    re.DOTALL,
)


def node_failed(run: Run, record: Record, match: Match) -> None:
    """Reads the error of a node. Only the console tells whether a test expected a condition to fail."""
    resource = tag_node(record, match)
    summary, detail = split_summary(match["error"])
    if run.command == "test" and summary in FAILED_CONDITIONS:
        return
    report_error(run, record, summary, detail, resource, node=match["address"].replace("\\", ""))


def apply_failed(run: Run, record: Record, match: Match) -> None:
    """Notes a failed change. Only some versions log its error nowhere else."""
    resource, run.logged_failure = tag_node(record, match), True
    note_if_lost(run, record, match["error"], resource, rpc="ApplyResourceChange")
    if (run.tool_version or "").startswith(_VERSIONS_THAT_LOG_NO_ERROR):
        report_error(run, record, split_summary(match["error"])[0], "", resource)


def evaluation_failed(run: Run, record: Record, match: Match) -> None:
    """Reads an error as versions up to 0.13 log it."""
    # 0.11 writes `root.a.b` for `module.a.module.b`, and leaves the module out of the addresses that follow.
    scope = match["scope"] or ""
    module_names = scope.split(".")[1:] if scope.startswith("root") else []
    modules = "".join(f"module.{name}." for name in module_names)
    error = report_errors(run, record, match["error"], modules)
    run.logged_failure = True
    if error and not record.resource:
        run.failing = (error, record)


def provider_reported_error(run: Run, record: Record, _match: Match) -> None:
    """Reads an error from the fields of the provider's own record."""
    fields = parse_fields(record.message)
    fields |= {key: unquote(f'"{value}"') for key, value in _QUOTED_DIAGNOSTIC.findall(record.message)}
    summary, more = split_summary(fields.get("diagnostic_summary", ""))
    if not summary:
        return
    detail = fields.get("diagnostic_detail") or more
    record.relayed_from = record.relayed_from or run.plugins.binary_at(fields.get("tf_provider_addr", ""))
    # A data source in a `check` block may fail, and redaction may have cut the summary. So the core decides.
    is_of_data_source = fields.get("tf_rpc") in _DATA_SOURCE_CALLS
    if (is_of_data_source or OMITTED in record.message) and _core_logs_errors(run):
        run.logged_failure |= not is_of_data_source
        run.errors.add(record, summary, detail, None, run.phase, confirms=False)
    else:
        report_error(run, record, summary, detail, None)


def _core_logs_errors(run: Run) -> bool:
    return bool(run.start) and not (run.tool_version or "").startswith(_VERSIONS_THAT_LOG_NO_ERROR)


def failure_logged(run: Run, _record: Record, _match: Match) -> None:
    """Notes a failure whose error the record does not give. A test may expect it."""
    run.logged_failure |= run.command != "test"


def call_lost(run: Run, record: Record, match: Match) -> None:
    """Notes a plugin call that got no answer, which an interrupt can cause as well as a crash."""
    record.rpc = match["rpc"]
    run.lost_calls.append(LostCall(record, run.phase, None, match["rpc"], proves_crash=False))


def call_unwound(run: Run, record: Record, _match: Match) -> None:
    """Notes a record that looks like a call's answer, but was logged by a panic on its way out."""
    run.answers_in_panic.add(record.seq)


def node_panicked(run: Run, record: Record, match: Match) -> None:
    record.error_class = "crash"
    run.core_panic = run.core_panic or CrashEvidence(record, run.phase, tag_node(record, match))


def trace_relayed(run: Run, record: Record, _match: Match) -> None:
    """Opens a trace at a line that a plugin has written to its stderr."""
    if binary := record.relayed_from:
        run.traces.open_relayed(record, binary, run.phase)
