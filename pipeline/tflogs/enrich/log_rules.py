"""Terraform's wording in log records.

The scanner finds `trigger` anywhere in a record; `pattern` must then match at the message's start. The first rule
that matches is applied. A test runs each example, which is a message with its logger.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from tflogs.enrich import handlers as facts
from tflogs.enrich.addresses import ADDRESS
from tflogs.enrich.stacks import HEAD


class Voice(Enum):
    """Who may say it. A plugin that prints Terraform's words changes nothing."""

    CORE = auto()
    PLUGIN_LAYER = auto()
    PLUGIN = auto()  # in JSON logs, a provider's structured records have no logger either


class Rule(NamedTuple):
    voice: Voice
    trigger: str
    pattern: str
    fact: facts.Fact
    example: str


VERSION_LINE = re.compile(r"(?P<tool>Terraform|OpenTofu) version: v?(?P<version>\d+\.\d+[\w.+-]*)(?![^\n]*@module=)")
ERASED_VERSION = "0.0.0"  # in the version line that holds the place of an erased run
# Records that can come before a run's version line.
NOTICES = ("Log levels other than TRACE", "OpenTelemetry: ", "Adding temp file log sink")
MOST_NOTICES = 8

_QUOTED = r'(?P<address>"(?>[^"\\\n]++|\\.)*+")'
_ADDRESS = rf"(?P<address>{ADDRESS})"
_PATH = "terraform-provider-null_v3.2.4_x5"
_THROTTLING_CODE = (
    "(?:Throttl|RequestThrottled|RequestLimitExceeded|TooManyRequests|SlowDown|ProvisionedThroughputExceeded"
    "|EC2Throttled|[rR]ateLimitExceeded|userRateLimitExceeded)"
)
_STATUS_429 = r"(?:status_code=429|HTTP/\d(?:\.\d)? 429|\(status: 429\))"
CORE, PLUGIN_LAYER, PLUGIN = Voice

# How the records of plugin calls begin. They are too many for rules: `calls` and `events` read them in bulk.
CALL_SENT = re.compile(r"GRPCProvider(?:\.v6)?: ([A-Z]\w+)")
CALL_RECEIVED = b"Received request: "
CALL_ANSWERED = (b"Received downstream response: ", b"Served request: ")
HTTP_REQUEST_SENT = (b"HTTP Request Sent: ", b"Sending HTTP Request: ")
IN_PANIC = r"runtime/panic\.go"  # `Served request` is logged on the way out of a panic too, with this as its caller

# fmt: off
RULES = (
    # The run
    Rule(CORE, "(?:Terraform|OpenTofu) version: ", VERSION_LINE.pattern, facts.tool_started,
         "OpenTofu version: 1.9.1"),
    Rule(CORE, "CLI (?:command )?args: ", r"CLI (?P<which>(?:command )?args): \[\]string\{(?P<words>.*)",
         facts.arguments,
         'CLI command args: []string{"apply", "-auto-approve"}'),
    Rule(CORE, "backend/local: starting", r"backend/local: starting \w+ operation", facts.operation_started,
         "backend/local: starting Apply operation"),
    Rule(CORE, "Starting graph walk", r"Starting graph walk: walk(?P<walk>[A-Z]\w{1,40})", facts.walk_started,
         "Starting graph walk: walkPlanDestroy"),
    Rule(CORE, " calling [APR]", r"backend/local: \w+ calling (?P<walk>Apply|Plan|Refresh)", facts.walk_called,
         "backend/local: apply calling Apply"),
    Rule(CORE, "plan operation completed", "backend/local: plan operation completed", facts.plan_ended,
         "backend/local: plan operation completed"),
    Rule(CORE, "Planning encountered errors", "Planning encountered errors", facts.failure_logged,
         "Planning encountered errors, so plan is not applyable"),
    Rule(CORE, "Errors while provisioning", "Errors while provisioning .*, so aborting", facts.failure_logged,
         'Errors while provisioning null_resource.a with "local-exec", so aborting'),
    Rule(CORE, 'root" errored, so', 'dag/walk: upstream of "root" errored, so skipping', facts.failure_logged,
         'dag/walk: upstream of "root" errored, so skipping'),
    Rule(CORE, "Stop called, initiating|forcefully canceled",
         r"\w+: Stop called, initiating interrupt|running operation was forcefully canceled", facts.interrupted,
         "tofu: Stop called, initiating interrupt sequence"),

    # Plugin processes
    Rule(CORE, "provider logger: level=[oew456]",  # JSON logs give the level's number
         r"created provider logger: level=(?:off|error|warn|[456])\b", facts.plugin_launched_unheard,
         "created provider logger: level=off"),
    Rule(PLUGIN_LAYER, "client automatic mTLS", "configuring client automatic mTLS", facts.plugin_launched,
         "provider: configuring client automatic mTLS"),
    Rule(PLUGIN_LAYER, "starting plugin: |plugin started: ", "(?:starting plugin|plugin started): (?P<fields>.*)",
         facts.plugin_started,
         f"provider: plugin started: path={_PATH} pid=41"),
    Rule(PLUGIN_LAYER, "plugin process exited", "plugin process exited: (?P<fields>.*)", facts.plugin_exited,
         f'provider: plugin process exited: plugin={_PATH} id=41 error="exit status 2"'),
    Rule(PLUGIN_LAYER, "plugin process exited", "(?P<path>.+): plugin process exited", facts.plugin_exited_long_ago,
         f"plugin: /bin/{_PATH}: plugin process exited"),
    Rule(PLUGIN_LAYER, "failed to exit gracefully", "plugin failed to exit gracefully", facts.plugin_killed,
         "provider: plugin failed to exit gracefully"),

    # Graph nodes
    Rule(CORE, '": starting visit', rf"vertex {_QUOTED}: starting visit \((?P<node>\S+)\)", facts.node_entered,
         'vertex "null_resource.a": starting visit (*terraform.NodeApplyableResourceInstance)'),
    Rule(CORE, '": visit complete', rf"vertex {_QUOTED}: visit complete", facts.node_left,
         r'vertex "null_resource.a[\"x\"]": visit complete, with errors'),
    Rule(CORE, '" error: ', rf"vertex {_QUOTED} error: (?P<error>(?s:.+))", facts.node_failed,
         'vertex "null_resource.a" error: Plugin did not respond'),
    Rule(CORE, '" panicked', rf"vertex {_QUOTED} panicked", facts.node_panicked,
         'vertex "data.terraform_remote_state.x" panicked'),
    Rule(CORE, "ing eval tree: ",
         r"\[walk(?P<walk>[A-Z]\w{1,40})\] (?P<step>Entering|Exiting) eval tree: (?P<address>.+)",
         facts.evaluation,
         "[walkApply] Entering eval tree: null_resource.a"),
    Rule(CORE, ", err: ", r"(?:(?P<scope>\S+): )?eval: \S+, err: (?!early exit)(?P<error>(?s:.+))",
         facts.evaluation_failed,
         "root.net: eval: *terraform.EvalApplyPost, err: 1 error(s) occurred:\n\n* null_resource.a: no room"),
    Rule(CORE, ": applying the planned ", rf"{_ADDRESS}: applying the planned (?P<action>\w+)", facts.action_started,
         "null_resource.a: applying the planned Create change"),
    Rule(CORE, r"Instance\.refresh for ", rf"NodeAbstractResourceInstance\.refresh for {_ADDRESS}", facts.work_started,
         "NodeAbstractResourceInstance.refresh for null_resource.a"),
    Rule(CORE, "so reading from provider", f"readDataSource: {_ADDRESS} configuration is complete", facts.work_started,
         "readDataSource: data.local_file.a configuration is complete, so reading from provider"),
    Rule(CORE, "no state, so not refr", f"refresh: {_ADDRESS}: no state", facts.nothing_to_refresh,
         "refresh: null_resource.a: no state, so not refreshing"),
    Rule(CORE, "Starting apply for ", f"Starting apply for {_ADDRESS}", facts.change_started,
         "Starting apply for module.net.null_resource.a[0]"),
    Rule(CORE, "(?:: recorded|Transformer: found) [CUD]",
         rf"(?:writeChange: recorded|DiffTransformer: found) (?P<action>\w+) change for {_ADDRESS}"
         r"(?: (?:deposed object )?(?P<key>\w+))?", facts.change_planned,
         "writeChange: recorded DeleteThenCreate change for null_resource.a"),
    Rule(CORE, "no planned changes, skip", "no planned changes, skipping apply graph check", facts.nothing_planned,
         "no planned changes, skipping apply graph check"),
    Rule(CORE, r"Instance(?:Object)?\) needs ",
         rf'ProviderTransformer: {_QUOTED} \S+ needs \S*provider\["(?P<source>[^"]+)"\]', facts.provider_assigned,
         'ProviderTransformer: "null_resource.a" (*terraform.NodeApplyableResourceInstance) '
         'needs provider["registry.terraform.io/hashicorp/null"]'),
    Rule(CORE, ": apply errored, but", rf"{_ADDRESS}: apply errored, but [^:]*: (?P<error>.*)", facts.apply_failed,
         "null_resource.a: apply errored, but we're indicating that via the Error pointer: rpc error: code = Canceled"),
    Rule(CORE, ' produced an (?:invalid|unexpected)', rf"Provider \S+ produced an [a-z ]+ for {_ADDRESS}",
         facts.node_named,
         'Provider "null" produced an invalid plan for null_resource.a, but we are tolerating it'),

    # Plugin calls
    Rule(CORE, r"GRPCProvider\)\.",
         r'plugin6?\.\(\*GRPCProvider\)\.(?P<rpc>\w+): error="rpc error: code = (?:Unav|Canc)',
         facts.call_lost,
         'plugin6.(*GRPCProvider).ReadResource: error="rpc error: code = Unavailable desc = EOF"'),
    Rule(PLUGIN, "Response contains error diag", "Response contains error diagnostic", facts.provider_reported_error,
         f'provider.{_PATH}: Response contains error diagnostic: diagnostic_summary="No room" diagnostic_detail=""'),
    Rule(PLUGIN, r"(?i:panic): |fatal error: | SIG[A-Z]|\[signal |\[running|goroutine stack exc|Exception 0x",
         rf"{HEAD.pattern}|\[signal |goroutine \d+ .*\[running", facts.trace_relayed,
         f"provider.{_PATH}: fatal error: concurrent map writes"),

    # Throttling: an answer by its status or its error code, and the retry after it
    Rule(PLUGIN, _STATUS_429, rf"(?s:.*?){_STATUS_429}(?!\d)", facts.throttled,
         f"provider.{_PATH}: Received HTTP Response: tf_http_res_status_code=429"),
    Rule(PLUGIN, f"(?:, error |<Code>){_THROTTLING_CODE}",
         rf"(?s:.*?)(?:(?:omitted|attempt \d+/\d+), error |<Code>){_THROTTLING_CODE}", facts.throttled,
         f"provider.{_PATH}: DEBUG: Validate Response ec2/CreateVpc failed, attempt 0/25, error RequestLimitExceeded"),
    Rule(PLUGIN, "sleeping for ", r".{0,80}?(?:[Rr]ate limit|Abuse detection).{0,80} sleeping for \d", facts.throttled,
         f"provider.{_PATH}: [DEBUG] Rate limit 5000 reached, sleeping for 41m3.5s before retrying"),
    Rule(PLUGIN, "etrying [Rr]equest |Finished waiting ",
         r".{0,80}?(?:[Rr]etrying [Rr]equest \S+, attempt|Retry Transport: Finished waiting)", facts.retried,
         f"provider.{_PATH}: retrying request IAM/GetRole, attempt 2: tf_req_id=1"),
)
# fmt: on
