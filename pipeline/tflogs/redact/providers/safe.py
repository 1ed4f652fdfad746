"""The tables of what a provider's record may keep: fields, phrases and the lines of a stack trace."""

from typing import NamedTuple

from tflogs.redact.console import GO_RUNTIME, GO_SIGNAL


class SafeField(NamedTuple):
    keys: str  # separated by spaces
    value: str  # a pattern; a field with any other value is left out
    example: str


class SafeText(NamedTuple):
    pattern: str
    example: str


_NAME = r"[A-Za-z0-9_./@:+*-]{1,300}+"
# The pattern rules then mask its password, the values in its query, and tokens in its path.
_URL = r'(?:https?://|/)(?>[^\s"\\]++|\\u0026)*+'
_METHOD = "(?:GET|PUT|POST|PATCH|DELETE|HEAD|OPTIONS)"
# An element of a set is named by its value, so only attributes, keys and indices may stand in a path.
_STEP = (
    r'(?:AttributeName|ElementKeyString)\(\\"[\w./-]{1,200}+\\"\)|ElementKeyInt\(\d++\)|\[(?:\d++|\\"[\w./-]++\\")\]'
)
ATTRIBUTE_PATH = rf"(?>{_STEP}|\.|\w++)++"

# The plugin SDK writes these on most records.
SDK_FIELDS = (
    "tf_req_id tf_rpc tf_provider_addr tf_resource_type tf_data_source_type tf_proto_version tf_mux_provider "
    "tf_req_duration_ms tf_ephemeral_resource_type tf_list_resource_type tf_action_type tf_function_name @caller "
    "diagnostic_error_count diagnostic_warning_count tf_client_capability_deferral_allowed "
    "tf_client_capability_write_only_attributes_allowed"
)

SAFE_FIELDS = {
    "names from the SDK": SafeField(SDK_FIELDS, _NAME, "3c9cedc5-ce3d"),
    "the header of a record": SafeField("@module @level @timestamp timestamp", _NAME, "2026-01-02T03:04:05.000Z"),
    "an API's names": SafeField("rpc.method tf_aws.sdk tf_http_op_type tf_http_trans_id", _NAME, "CreateVpc"),
    "service": SafeField("rpc.service", r"[A-Za-z0-9.-]{1,40}+(?> [A-Za-z0-9-]{1,20}+(?=[ \"])){,5}+", "Route 53"),
    # A description of a provider's own may quote a default value.
    "the SDK's descriptions": SafeField(
        "description", "(?:Once set,|If the value of this attribute) [A-Za-z ,]++[.]", "Once set, it will not change."
    ),
    "request id": SafeField(
        "http.response.header.x_amzn_requestid http.response.header.x_amz_request_id X-Ms-Request-Id", _NAME, "7E1y"
    ),
    "attribute": SafeField("tf_attribute_path diagnostic_attribute", ATTRIBUTE_PATH, r"AttributeName(\"tags\")"),
    "severity": SafeField("diagnostic_severity", "[A-Z]{1,8}", "ERROR"),
    "region": SafeField("aws.region region", r"[a-z]{2,12}(?:-[a-z]{2,12}){1,2}(?:-?\d)?", "eu-west-1"),
    "HTTP method": SafeField("http.method tf_http_req_method method", _METHOD, "POST"),
    "host": SafeField("net.peer.name Host", r"[a-z\d-]{1,63}(?:\.[a-z\d-]{1,63})+(?::\d{1,5})?", "api.example"),
    "URL": SafeField("http.url tf_http_req_uri url", _URL, "https://api.example/v1/items"),
    "HTTP status": SafeField("http.status_code tf_http_res_status_code status_code", r"\d{3}", "429"),
    "HTTP status in words": SafeField("status", r"[1-5]\d\d(?: (?:OK|[A-Z][a-z]{1,12})){0,4}", "429 Too Many Requests"),
    "HTTP request": SafeField("request", rf"{_METHOD} {_URL}(?: \(status: \d{{3}}\))?", "GET /v1/items (status: 429)"),
    "duration": SafeField("http.duration", r"\d{1,9}(?:\.\d{1,9})?(?:m?s)?", "35"),
    "attempt": SafeField("http.request.header.amz_sdk_request", r"attempt=\d++; max=\d++", "attempt=2; max=25"),
}
# The pattern of each safe key's value.
SAFE_VALUES = {key: field.value for field in SAFE_FIELDS.values() for key in field.keys.split()}
NAME_FIELDS = [key for key, value in SAFE_VALUES.items() if value == _NAME]
# An error's own text. It stays whole, under the pattern rules.
ERROR_TEXT_FIELDS = ("diagnostic_summary", "diagnostic_detail")

_CODE = r"(?:[A-Z]{1,4}[a-z]{1,20}(?:ID)?\.?){1,8}(?![\w-])"
_OPERATION = r"[\w.-]{1,40}/[A-Z][A-Za-z\d]{1,80}"

# These stay wherever they stand in a message.
SAFE_PHRASES = {
    "HTTP request": SafeText(rf"{_METHOD} {_URL}(?: HTTP/[\d.]{{1,3}})?", "POST /v1/items HTTP/1.1"),
    "HTTP response": SafeText(r"HTTP/[12](?:\.[01])? \d{3}(?: (?:OK|[A-Z][a-z]{1,12})){0,4}\b", "HTTP/2.0 200 OK"),
    "host of a dump": SafeText(r"Host: [a-z\d.-]{1,200}(?::\d{1,5})?$", "Host: api.example"),
    "HTTP status": SafeText(
        r"\(?(?:StatusCode:|RESPONSE Status:|status(?: code)?:?|[Ee]rror(?: code)?) [1-5]\d\d\b\)?", "(status: 429)"
    ),
    "API error code": SafeText(rf"(?:api )?error (?!StatusCode){_CODE}", "api error InvalidVpcID.NotFound"),
    "request id": SafeText(r"RequestID: [\w-]{1,80}", "RequestID: 3c9cedc5-ce3d"),
    "request id of a dump": SafeText(r"X-[\w-]{,20}Request-?[Ii]d: [\w-]{1,80}$", "X-Ms-Request-Id: 3c9cedc5-ce3d"),
    "API operation": SafeText(
        rf"(?:[Rr]equest|Response) {_OPERATION}(?: failed| Details)?", "Response ec2/DescribeVpcs failed"
    ),
    "attempt": SafeText(r"attempt \d{1,4}(?:/\d{1,4})?\b", "attempt 0/25"),
    "delay": SafeText(
        r"(?:(?:retrying|API request) in|(?:Finished w|W)aiting|sleeping for) "
        r"(?:\dh)?(?:\d\d?m)?\d{1,4}(?:\.\d{1,9})?m?s\b",
        "retrying in 2s",
    ),
    "status that throttles": SafeText(r"429 Too Many Requests\b", "429 Too Many Requests"),
    "frame of a dump": SafeText(r"-{3}\[ RE(?:QUEST|SPONSE)[ A-Z-]{0,12}\]-+|-{40,}", "---[ REQUEST ]---"),
}

# How Go begins to report its death. All from there to the first goroutine stays.
TRACE_HEADS = {
    "panic": SafeText(r"\t?(?i:panic): ", "panic: no such key"),
    "fatal error": SafeText(rf"fatal error: |{GO_RUNTIME}|unexpected fault address ", "runtime: out of memory"),
    "signal": SafeText(rf"{GO_SIGNAL}: |Exception 0x[\da-f]+ ", "SIGQUIT: quit"),
}
TRACE_LINES = {
    "goroutine": SafeText(r"goroutine \d+ [\w =]*\[[^\]]{1,200}\]:|runtime stack:", "goroutine 7 [running]:"),
    "function": SafeText(
        r"(?:panic|[A-Za-z][^\s.]*+\.\S*?)\([-\da-fx{}*?,._ ]*\)$", "main.(*api).Read(0xc000, {0x1?})"
    ),
    "file": SafeText(
        r"(?:\t[^\n:]*?|\t?(?:[A-Z]:)?/[^\n:]*?|[^\s:]*?)(?:\.go|\.s|<autogenerated>):\d+"
        r"(?: (?:\+|[fsp][pc]=)0x[\da-f]+)*$",
        "\tC:/Program Files/Go/src/runtime/panic.go:770 +0x132",
    ),
    "creator": SafeText(r"created by \S+(?: in goroutine \d+)?$", "created by main.serve in goroutine 1"),
    "signal": SafeText(r"\[signal [\w :=]{1,200}\]$|PC=0x[\w =]{1,80}$", "[signal SIGSEGV: fault code=0x1 addr=0x0]"),
    "register": SafeText(r"[a-z][a-z\d]{1,5} +0x[\da-f]{1,16}$", "rax    0x101"),
    "cut": SafeText(r"\.\.\.[\w ]{1,40} elided\.\.\.$|exit status \d{1,3}$", "...additional frames elided..."),
}
