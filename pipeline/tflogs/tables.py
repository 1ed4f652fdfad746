"""Every table and column, declared once. The Parquet schemas and `schemas/` derive from this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from tflogs.errors import TflogsError

Row = dict[str, Any]


class Type(NamedTuple):
    """A column's type, as the docs name it and as Arrow holds it."""

    name: str
    arrow: pa.DataType


KEYWORD = Type("keyword", pa.string())  # a name or id, matched whole
TEXT = Type("text", pa.string())  # searched by its words
INTEGER = Type("integer", pa.int64())
NUMBER = Type("number", pa.float64())
BOOLEAN = Type("boolean", pa.bool_())
TIME = Type("time", pa.timestamp("us", "UTC"))
KEYWORDS = Type("list of keywords", pa.list_(pa.field("element", pa.string())))
INTEGERS = Type("list of integers", pa.list_(pa.field("element", pa.int64())))
LABELS = Type("map of keywords", pa.map_(pa.string(), pa.string()))


class Column(NamedTuple):
    name: str
    type: Type
    meaning: str


@dataclass(frozen=True)
class Table:
    """One table: what a row stands for, and its columns."""

    name: str
    row: str
    columns: tuple[Column, ...]

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type.arrow) for column in self.columns])

    def from_rows(self, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
        """Returns the rows as an Arrow table. Times are microseconds since the epoch, and a missing key is null."""
        return pa.Table.from_struct_array(pa.array(rows, pa.struct(self.schema)))

    def from_stored(self, rows: pa.Table) -> pa.Table:
        """Returns stored rows in today's schema. A column that was declared after they were written is null."""
        if rows.schema == self.schema:
            return rows
        if (names := rows.column_names) != self.schema.names:
            if unknown := set(names).difference(self.schema.names):
                raise TflogsError(f"a later release has stored {self.name}.{min(unknown)}; upgrade tflogs")
            rows = pa.table({name: rows[name] if name in names else pa.nulls(len(rows)) for name in self.schema.names})
        return rows.cast(self.schema)


_RUN_ID = Column("run_id", KEYWORD, "The run: its source's id and its place among that source's runs.")
_SOURCE_ID = Column("source_id", KEYWORD, "The log that the row comes from.")
_SEEN_AT = Column(
    "seen_at",
    TIME,
    "Never null: the row's log time, else its run's, else when the log was first received. "
    "A time whose zone is unknown is read as UTC here, and is null in the other time columns.",
)
_PROVIDER = Column("provider", KEYWORD, "The provider's short name, such as `aws`.")
_VERSION = Column("provider_version", KEYWORD, "Its version, without `v`.")
_ADDRESS = Column("provider_source", KEYWORD, "Its source address: host, namespace and name.")
_PID = Column("pid", INTEGER, "The plugin's process id.")
_PHASE = Column(
    "phase",
    KEYWORD,
    "The graph walk: `init`, `input`, `validate`, `refresh`, `plan`, `plan_destroy`, `apply`, `destroy`, `import` "
    "or `eval`.",
)
_RESOURCE = Column("resource", KEYWORD, "The full address of the resource instance.")
_RESOURCE_TYPE = Column("resource_type", KEYWORD, "The type of the resource or data source, such as `aws_vpc`.")
_RPC = Column("rpc", KEYWORD, "The plugin call, such as `ApplyResourceChange`.")
_REQUEST_ID = Column("tf_req_id", KEYWORD, "The id that a provider gives to one plugin call.")
_ERROR_CLASS = Column(
    "error_class",
    KEYWORD,
    "`crash`, `auth`, `throttling`, `quota`, `timeout`, `network`, `state_lock`, `not_found`, `conflict`, "
    "`inconsistent_result`, `configuration`, `plugin_start`, `cancelled` or `other`.",
)
_LABELS = Column("labels", LABELS, "The labels given with `--label`.")
_PATH = Column("source", KEYWORD, "The file's path.")

# Where a run happened. Each is filled from the label of its name.
IDENTITY = (
    Column("repository", KEYWORD, "The repository, such as `acme/network`."),
    Column("stack", KEYWORD, "The root module and workspace."),
    Column("ci_system", KEYWORD, "The CI system."),
    Column("commit", KEYWORD, "The commit that was checked out."),
    Column("branch", KEYWORD, "Its branch."),
    Column("pipeline", KEYWORD, "The id of the pipeline or workflow run."),
    Column("job", KEYWORD, "The job's name."),
    Column("attempt", KEYWORD, "Which try of the job this was, from 1."),
    Column("job_url", KEYWORD, "The job's page."),
    Column("runner", KEYWORD, "The machine or agent that ran it."),
)

RUNS = Table(
    "runs",
    "Terraform invocation; a fragment is a run too",
    (
        _RUN_ID,
        _PATH,
        Column("first_line", INTEGER, "The line of the file on which the run begins."),
        Column("started_at", TIME, "The time of its first record."),
        Column("ended_at", TIME, "The time of its latest record."),
        Column("tool", KEYWORD, "`terraform` or `opentofu`."),
        Column("tool_version", KEYWORD, "The tool's version."),
        Column("command", KEYWORD, "The subcommand, such as `apply`."),
        Column(
            "destroys_stack",
            BOOLEAN,
            "Whether it is `destroy`, `apply -destroy` or `plan -destroy`, with no `-target` or `-exclude`.",
        ),
        Column("outcome", KEYWORD, "The first that holds of `crashed`, `interrupted`, `failed`, `ok`, `incomplete`."),
        Column("phases", KEYWORDS, "The graph walks, in order."),
        Column("exit_code", INTEGER, "The tool's exit code; else that of a script around it, if the log agrees."),
        Column("signal", KEYWORD, "The signal that ended the tool, such as `SIGKILL`."),
        Column("planned_creates", INTEGER, "The resources that its plan would create. A replacement counts here too."),
        Column("planned_updates", INTEGER, "Those that it would update in place."),
        Column("planned_deletes", INTEGER, "Those that it would delete. A replacement counts here too."),
        Column("applied_creates", INTEGER, "The creates that succeeded; 0 for a command that applies nothing."),
        Column("applied_updates", INTEGER, "The updates that succeeded."),
        Column("applied_deletes", INTEGER, "The deletes that succeeded."),
        Column("peak_memory_bytes", INTEGER, "The core's peak resident memory. `tflogs run` measures it on Linux."),
        Column("memory_limit_bytes", INTEGER, "The memory limit of its container (cgroup); null if there is none."),
        Column("oom_killed", BOOLEAN, "Whether the kernel killed a process for lack of memory during the run."),
        *IDENTITY,
        _LABELS,
        Column("log_level", KEYWORD, "The most verbose level among its records."),
        Column("uncounted_reason", KEYWORD, "Why the run is outside the crash rates; null if it is in them."),
        _SEEN_AT,
        _SOURCE_ID,
    ),
)

EVENTS = Table(
    "events",
    "log record with its continuation lines, or block of console text",
    (
        _RUN_ID,
        Column("seq", INTEGER, "The event's place in its source, from 0. Unlike `line`, it is unique there."),
        Column("line", INTEGER, "The line of the file on which the event begins."),
        Column("stream", KEYWORD, "`log`, or `stderr` for what `tflogs run` recorded there; `line` counts within it."),
        Column("time", TIME, "The time in its header."),
        Column("level", KEYWORD, "`TRACE`, `DEBUG`, `INFO`, `WARN` or `ERROR`; null for console text."),
        Column("logger", KEYWORD, "The plugin layer's logger, or the plugin binary whose line is relayed."),
        Column("message", TEXT, "The redacted text after the header, with its `key=value` fields."),
        Column("truncated", BOOLEAN, "Whether the message was cut at the size limit."),
        _PROVIDER,
        _VERSION,
        Column("pid", INTEGER, "The plugin's process id; null while several processes of its binary run."),
        _PHASE,
        _RESOURCE,
        _RPC,
        _ERROR_CLASS,
        _REQUEST_ID,
        Column("tf_resource_type", KEYWORD, "The resource type that the provider works on."),
        Column("tf_data_source_type", KEYWORD, "The data source type that the provider reads."),
        Column("http_method", KEYWORD, "The method of an HTTP request."),
        Column("http_url", KEYWORD, "Its URL."),
        Column("http_status", INTEGER, "The status of an HTTP response."),
        Column("api_operation", KEYWORD, "The cloud API's name for the request, such as `CreateVpc`."),
        _SEEN_AT,
        _SOURCE_ID,
    ),
)

PLUGINS = Table(
    "plugins",
    "plugin process; a provisioner has no provider",
    (
        _RUN_ID,
        _PID,
        _PROVIDER,
        _VERSION,
        _ADDRESS,
        Column("binary", KEYWORD, "The file name of the executable."),
        Column("phase", KEYWORD, "The walk in which it started."),
        Column("started_at", TIME, "When it started."),
        Column("ended_at", TIME, "When it exited."),
        Column("exit_error", KEYWORD, "How it ended, if not with status 0, such as `signal: killed`."),
        Column("peak_memory_bytes", INTEGER, "Its peak resident memory. `tflogs run` measures it on Linux."),
        _SEEN_AT,
        _SOURCE_ID,
    ),
)

CRASHES = Table(
    "crashes",
    "process that died",
    (
        _RUN_ID,
        Column("signature", KEYWORD, "Equal for crashes of one bug: version, culprit, class of panic and function."),
        Column("component", KEYWORD, "`provider` or `core`."),
        Column("kind", KEYWORD, "`panic`, `fatal` (a Go fatal error), `killed` (a signal from outside) or `exit`."),
        _PROVIDER,
        _VERSION,
        _ADDRESS,
        _PID,
        _PHASE,
        _RPC,
        Column("resource", KEYWORD, "The instance whose call was lost; null if that could be one of several."),
        _RESOURCE_TYPE,
        Column("function", KEYWORD, "The innermost function of the component's own code."),
        Column("file", KEYWORD, "That function's source file."),
        Column("line", INTEGER, "The line in that source file."),
        Column("message", TEXT, "The panic's message, else how the process ended."),
        Column("trace", TEXT, "The Go stack trace."),
        Column("log_line", INTEGER, "The line of the log on which the crash first shows."),
        _SEEN_AT,
        _SOURCE_ID,
    ),
)

ERRORS = Table(
    "errors",
    "distinct error in a run",
    (
        _RUN_ID,
        _ERROR_CLASS,
        Column(
            "fingerprint", KEYWORD, "Equal for errors of one class whose summaries are alike but for ids and names."
        ),
        Column("summary", TEXT, "The error's first line."),
        Column("detail", TEXT, "Its explanation."),
        _PROVIDER,
        _VERSION,
        Column("resource", KEYWORD, "The first resource instance that it hit."),
        Column("resources", KEYWORDS, "All instances that it hit."),
        Column("locations", KEYWORDS, "Each `file:line` of the configuration at which the console reports it."),
        _PHASE,
        Column("log_line", INTEGER, "The line of the log on which the error first shows."),
        _SEEN_AT,
        _SOURCE_ID,
    ),
)

SPANS = Table(
    "spans",
    "walk, resource operation, RPC, or wait after a throttled request",
    (
        _RUN_ID,
        Column("kind", KEYWORD, "`walk`, `resource`, `rpc` or `throttle`."),
        Column("name", KEYWORD, "The phase, the resource's address, the call or the API operation."),
        Column("started_at", TIME, "When it began."),
        Column("duration_ms", NUMBER, "How long it took; null if the log does not show its end."),
        Column("action", KEYWORD, "For a resource: `create`, `update`, `delete`, `read` or `refresh`."),
        _PHASE,
        _PROVIDER,
        _VERSION,
        _RESOURCE_TYPE,
        _REQUEST_ID,
        Column("log_line", INTEGER, "The line of the log on which it begins."),
        _SEEN_AT,
        _SOURCE_ID,
    ),
)

PROVIDER_RUNS = Table(
    "provider_runs",
    "run and provider version started in it",
    (
        _RUN_ID,
        _PROVIDER,
        _VERSION,
        _ADDRESS,
        Column("crashed", INTEGER, "1 if a process of this provider died in the run, else 0."),
        Column("counted", BOOLEAN, "Whether the row enters the crash rate. `runs.uncounted_reason` says why not."),
        Column(
            "changed",
            BOOLEAN,
            "Whether the provider began to create, update or delete a resource, with success or not. "
            "Null where the log hides it.",
        ),
        _SEEN_AT,
        _SOURCE_ID,
    ),
)

SOURCES = Table(
    "sources",
    "stored log; the store's own bookkeeping",
    (
        _SOURCE_ID,
        _PATH,
        _LABELS,
        Column("size", INTEGER, "The length of the original in bytes, after decompression."),
        Column("marks", INTEGERS, "XXH3 hashes of the original's first 32, 64, 128, … bytes, and last of all of it."),
        Column("seen_at", TIME, "When it was first received."),
        Column("state", KEYWORD, "`open`, `closed`, `duplicate` or `erased`."),
        Column("raw", KEYWORD, "Where its redacted text lies, relative to the store. Null while open, or pruned."),
        Column("stderr", KEYWORD, "The same for the stderr of its process."),
        Column("shipment", TEXT, "For a log that a collector sent: what has arrived, as JSON."),
        Column("days", KEYWORDS, "The partitions that hold its rows."),
        Column("events", INTEGER, "Its events with a lower `seq` stay as they are throughout this generation."),
        Column("erased_runs", KEYWORDS, "The ids of its runs that must never be stored again."),
        Column("kept", KEYWORDS, "The text that was stored on request, such as `http-bodies` or `provider-text:aws`."),
        Column("repeated_lines", INTEGER, "How many of its first lines are runs that an earlier file has too."),
        Column("generation", INTEGER, "Rises each time that all its rows are replaced or removed."),
        Column("batch", INTEGER, "The number of the last batch that changed it or any of its rows."),
    ),
)

# In the order of commits. `runs` is last: a run that is listed is whole.
ENRICHED = (EVENTS, SPANS, PLUGINS, ERRORS, CRASHES, PROVIDER_RUNS, RUNS)
TABLES = {table.name: table for table in (SOURCES, *ENRICHED)}
