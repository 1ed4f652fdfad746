"""Terraform's wording in log records.

The parser finds `trigger` anywhere in a record; `pattern` must then match at the message's start. The first rule
that matches is applied. A test runs each example, which is a message with its logger.
"""

import re
from enum import Enum
from typing import NamedTuple

from tflogs.enrich.addresses import ADDRESS
from tflogs.enrich.handlers import Handler, faults, graph, lifecycle, processes, retries
from tflogs.enrich.stacks import HEAD
from tflogs.parse.grammar import LoggerKind
from tflogs.text.versions import LOGGED_VERSION


class Emitter(Enum):
    """Who writes a record, with the loggers that it can have. A plugin that prints the core's words changes nothing."""

    CORE = frozenset({LoggerKind.NO_LOGGER})
    PLUGIN_LAYER = frozenset({LoggerKind.PLUGIN_LAYER})
    # In JSON logs, a provider's structured records have no logger either.
    PLUGIN = frozenset({LoggerKind.PLUGIN_BINARY, LoggerKind.NO_LOGGER})


class LogRule(NamedTuple):
    """One kind of log record, and the handler that knows what it means."""

    emitter: Emitter
    trigger: str
    pattern: str
    handler: Handler
    example: str


VERSION_LINE = re.compile(rf"(?P<tool>Terraform|OpenTofu) version: v?(?P<version>{LOGGED_VERSION})(?![^\n]*@module=)")
VERSION_LINE_STARTS = (b"Terraform version: ", b"OpenTofu version: ")
ERASED_VERSION = "0.0.0"  # in the version line that holds the place of an erased run
WRAPPED_VERSION = "0.0.0-wrapped"  # and in that of a run which is stored as `tflogs run` has sent it
# Records that can come before a run's version line.
NOTICES = ("Log levels other than TRACE", "OpenTelemetry: ", "Adding temp file log sink")
MAX_NOTICES = 8

_QUOTED = r'(?P<address>"(?>[^"\\\n]++|\\.)*+")'
_ADDRESS = rf"(?P<address>{ADDRESS})"
_PATH = "terraform-provider-null_v3.2.4_x5"
_THROTTLING_CODE = (
    "(?:Throttl|RequestThrottled|RequestLimitExceeded|TooManyRequests|SlowDown|ProvisionedThroughputExceeded"
    "|EC2Throttled|[rR]ateLimitExceeded|userRateLimitExceeded)"
)
_STATUS_429 = r"(?:status_code=429| status=\"?429|HTTP/\d(?:\.\d)? 429|\(status: 429\)|RESPONSE Status: 429)"
_GOOGLE_REPEATS_AN_ANSWER = ".{0,80}?(?:Dismissed an error|Retry Transport)"
CORE, PLUGIN_LAYER, PLUGIN = Emitter

# How the records of plugin calls begin. They are too many for rules: `calls` and `parse.events` read them in bulk.
CALL_SENT = re.compile(r"GRPCProvider(?:\.v6)?: ([A-Z]\w+)")
CALL_RECEIVED = b"Received request: "
CALL_ANSWERED = (b"Received downstream response: ", b"Served request: ")
HTTP_REQUEST_SENT = (b"HTTP Request Sent: ", b"Sending HTTP Request: ")

# fmt: off
RULES = (
    # The run
    LogRule(CORE, "(?:Terraform|OpenTofu) version: ", VERSION_LINE.pattern, lifecycle.tool_started,
        "OpenTofu version: 1.9.1"),
    LogRule(CORE, "CLI (?:command )?args: ",
        r"CLI (?P<which>(?:command )?args): \[\]string(?:\{|\*\*\*)(?P<words>.*)", lifecycle.arguments,
        'CLI command args: []string{"apply", "-auto-approve"}'),
    LogRule(CORE, "backend/local: starting", r"backend/local: starting \w+ operation", lifecycle.operation_started,
        "backend/local: starting Apply operation"),
    LogRule(CORE, "Starting graph walk", r"Starting graph walk: walk(?P<walk>[A-Z]\w{1,40})", lifecycle.walk_started,
        "Starting graph walk: walkPlanDestroy"),
    LogRule(CORE, " calling [APR]", r"backend/local: \w+ calling (?P<walk>Apply|Plan|Refresh)", lifecycle.walk_called,
        "backend/local: apply calling Apply"),
    LogRule(CORE, "and walking plan graph", "Building and walking plan graph", lifecycle.plan_graph_built,
        "Building and walking plan graph for NormalMode"),
    LogRule(CORE, "apply graph to check", "building apply graph to check for errors", lifecycle.plan_checked,
        "building apply graph to check for errors"),
    LogRule(CORE, "plan operation completed", "backend/local: plan operation completed", lifecycle.plan_ended,
        "backend/local: plan operation completed"),
    LogRule(CORE, "Planning encountered errors", "Planning encountered errors", faults.failure_logged,
        "Planning encountered errors, so plan is not applyable"),
    LogRule(CORE, "Graph validation failed", "Graph validation failed", faults.failure_logged,
        "Graph validation failed. Graph:\n\nnull_resource.a\n  null_resource.a"),
    LogRule(CORE, "snapshot at errored.tfstate", r"statemgr\.Filesystem: writing snapshot at errored\.tfstate",
        faults.failure_logged,
        "statemgr.Filesystem: writing snapshot at errored.tfstate"),
    LogRule(CORE, "UIInput scan err", "UIInput scan err: EOF", faults.failure_logged, "UIInput scan err: EOF"),
    LogRule(CORE, "Errors while provisioning", "Errors while provisioning .*, so aborting", faults.failure_logged,
        'Errors while provisioning null_resource.a with "local-exec", so aborting'),
    LogRule(CORE, 'root" errored, so', 'dag/walk: upstream of "root" errored, so skipping', faults.failure_logged,
        'dag/walk: upstream of "root" errored, so skipping'),
    LogRule(CORE, "Stop called, initiating|forcefully canceled",
        r"\w+: Stop called, initiating interrupt|running operation was forcefully canceled", lifecycle.interrupted,
        "tofu: Stop called, initiating interrupt sequence"),

    # Plugin processes
    # JSON logs give the level's number.
    LogRule(CORE, "provider logger: level=[oew456]", r"created provider logger: level=(?:off|error|warn|[456])\b",
        processes.plugin_launched_silently,
        "created provider logger: level=off"),
    LogRule(CORE, " is overridden by dev_", r"Provider (?P<source>[\w.:-]+/[\w.-]+/[\w-]+) is overridden by dev_",
        processes.provider_overridden,
        "Provider registry.terraform.io/hashicorp/null is overridden by dev_overrides"),
    LogRule(PLUGIN_LAYER, "client automatic mTLS", "configuring client automatic mTLS", processes.plugin_launched,
        "provider: configuring client automatic mTLS"),
    LogRule(PLUGIN_LAYER, "starting plugin: |plugin started: ", "(?:starting plugin|plugin started): (?P<fields>.*)",
        processes.plugin_started,
        f"provider: plugin started: path={_PATH} pid=41"),
    LogRule(PLUGIN_LAYER, "plugin process exited", "plugin process exited: (?P<fields>.*)", processes.plugin_exited,
        f'provider: plugin process exited: plugin={_PATH} id=41 error="exit status 2"'),
    LogRule(PLUGIN_LAYER, "plugin process exited", "(?P<path>.+): plugin process exited",
        processes.plugin_exited_long_ago,
        f"plugin: /bin/{_PATH}: plugin process exited"),
    LogRule(PLUGIN_LAYER, "failed to exit gracefully", "plugin failed to exit gracefully", processes.plugin_killed,
        "provider: plugin failed to exit gracefully"),

    # Graph nodes
    LogRule(CORE, '": starting visit', rf"vertex {_QUOTED}: starting visit \((?P<node>\S+)\)", graph.node_entered,
        'vertex "null_resource.a": starting visit (*terraform.NodeApplyableResourceInstance)'),
    LogRule(CORE, '": visit complete', rf"vertex {_QUOTED}: visit complete", graph.node_left,
        r'vertex "null_resource.a[\"x\"]": visit complete, with errors'),
    LogRule(CORE, '" error:', rf"vertex {_QUOTED} error: ?(?P<error>(?s:.*))", faults.node_failed,
        'vertex "null_resource.a" error: Plugin did not respond'),
    LogRule(CORE, '" panicked', rf"vertex {_QUOTED} panicked", faults.node_panicked,
        'vertex "data.terraform_remote_state.x" panicked'),
    LogRule(CORE, "ing eval tree: ",
        r"\[walk(?P<walk>[A-Z]\w{1,40})\] (?P<step>Entering|Exiting) eval tree: (?P<address>.+)", graph.evaluation,
        "[walkApply] Entering eval tree: null_resource.a"),
    LogRule(CORE, ", err: ", r"(?:(?P<scope>\S+): )?eval: \S+, err: (?!early exit)(?P<error>(?s:.+))",
        faults.evaluation_failed,
        "root.net: eval: *terraform.EvalApplyPost, err: 1 error(s) occurred:\n\n* null_resource.a: no room"),
    LogRule(CORE, ": applying the planned ", rf"{_ADDRESS}: applying the planned (?P<action>\w+)", graph.action_started,
        "null_resource.a: applying the planned Create change"),
    LogRule(CORE, r"Instance\.refresh for ", rf"NodeAbstractResourceInstance\.refresh for {_ADDRESS}",
        graph.work_started,
        "NodeAbstractResourceInstance.refresh for null_resource.a"),
    LogRule(CORE, "so reading from provider", f"readDataSource: {_ADDRESS} configuration is complete",
        graph.work_started,
        "readDataSource: data.local_file.a configuration is complete, so reading from provider"),
    LogRule(CORE, "no state, so not refr", f"refresh: {_ADDRESS}: no state", graph.nothing_to_refresh,
        "refresh: null_resource.a: no state, so not refreshing"),
    LogRule(CORE, "Starting apply for ", f"Starting apply for {_ADDRESS}", graph.change_started,
        "Starting apply for module.net.null_resource.a[0]"),
    LogRule(CORE, "(?:: recorded|Transformer: found) [CUD]",
        rf"(?:writeChange: recorded|DiffTransformer: found) (?P<action>\w+) change for {_ADDRESS}"
        r"(?: (?:deposed object )?(?P<key>\w+))?", graph.change_planned,
        "writeChange: recorded DeleteThenCreate change for null_resource.a"),
    LogRule(CORE, "no planned changes, skip", "no planned changes, skipping apply graph check",
        lifecycle.nothing_planned,
        "no planned changes, skipping apply graph check"),
    LogRule(CORE, r"Instance(?:Object)?\) needs ",
        rf'ProviderTransformer: {_QUOTED} (?P<node>\S+) needs \S*provider\["(?P<source>[^"]+)"\]',
        graph.provider_assigned,
        'ProviderTransformer: "null_resource.a" (*terraform.NodeApplyableResourceInstance) '
        'needs provider["registry.terraform.io/hashicorp/null"]'),
    LogRule(CORE, ": apply errored, but", rf"{_ADDRESS}: apply errored, but [^:]*: (?P<error>(?s:.*))",
        faults.apply_failed,
        "null_resource.a: apply errored, but we're indicating that via the Error pointer: rpc error: code = Canceled"),
    LogRule(CORE, ' produced an (?:invalid|unexpected)', rf"Provider \S+ produced an [a-z ]+ for {_ADDRESS}",
        graph.node_named,
        'Provider "null" produced an invalid plan for null_resource.a, but we are tolerating it'),

    # Plugin calls
    LogRule(CORE, r"GRPCProvider\)\.",
        r'plugin6?\.\(\*GRPCProvider\)\.(?P<rpc>\w+): error="rpc error: code = (?:Unav|Canc)', faults.call_lost,
        'plugin6.(*GRPCProvider).ReadResource: error="rpc error: code = Unavailable desc = EOF"'),
    # An answer is logged on the way out of a panic too, with Go's runtime as its caller.
    LogRule(PLUGIN, r"runtime/panic\.go", r"(?:Served request|Received downstream response): ", faults.call_unwound,
        f"provider.{_PATH}: Served request: @caller=runtime/panic.go:770 tf_req_id=1"),
    LogRule(PLUGIN, "Response contains error diag", "Response contains error diagnostic",
        faults.provider_reported_error,
        f'provider.{_PATH}: Response contains error diagnostic: diagnostic_summary="No room" diagnostic_detail=""'),
    LogRule(PLUGIN, r"(?i:panic): |fatal error: | SIG[A-Z]|\[signal |\[running|goroutine stack exc|Exception 0x",
        rf"{HEAD.pattern}|\[signal |goroutine \d+ .*\[running", faults.trace_relayed,
        f"provider.{_PATH}: fatal error: concurrent map writes"),

    # Throttling: an answer by its status or its error code, and the retry after it
    LogRule(PLUGIN, _STATUS_429, rf"(?!{_GOOGLE_REPEATS_AN_ANSWER})(?s:.*?){_STATUS_429}(?!\d)", retries.throttled,
        f"provider.{_PATH}: Received HTTP Response: tf_http_res_status_code=429"),
    LogRule(PLUGIN, "based on error code 403", ".{0,80}?as retryable based on error code 403", retries.throttled,
        f"provider.{_PATH}: [DEBUG] Dismissed an error as retryable based on error code 403 and error message"),
    LogRule(PLUGIN, f", error {_THROTTLING_CODE}", rf"(?s:.*?)attempt \d+/\d+, error {_THROTTLING_CODE}",
        retries.throttled_as_dumped,
        f"provider.{_PATH}: DEBUG: Validate Response ec2/CreateVpc failed, attempt 0/25, error RequestLimitExceeded"),
    LogRule(PLUGIN, f"(?:, error |<Code>){_THROTTLING_CODE}", rf"(?s:.*?)(?:omitted, error |<Code>){_THROTTLING_CODE}",
        retries.throttled,
        f"provider.{_PATH}: [body omitted, error Throttling]"),
    LogRule(PLUGIN, "sleeping for ", r".{0,80}?(?:[Rr]ate limit|Abuse detection).{0,80} sleeping for \d",
        retries.throttled,
        f"provider.{_PATH}: [DEBUG] Rate limit 5000 reached, sleeping for 41m3.5s before retrying"),
    LogRule(PLUGIN, "API request in ", r".{0,80}?Will retry \w+ API request in \d.{0,100}429 Too", retries.throttled,
        f"provider.{_PATH}: Will retry Heroku API request in 31.5s, because of: 429 Too Many Requests"),
    LogRule(PLUGIN, "etrying [Rr]equest |Finished waiting ",
        r".{0,80}?(?:[Rr]etrying [Rr]equest \S+, attempt|Retry Transport: Finished waiting)", retries.retried,
        f"provider.{_PATH}: retrying request IAM/GetRole, attempt 2: tf_req_id=1"),
)
# fmt: on
