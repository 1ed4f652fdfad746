"""Names an error, so that one fault has one name in every stack and run."""

import re
from functools import lru_cache

import xxhash

from tflogs.enrich.error_classes import classify
from tflogs.enrich.error_words import MAIL_OR_HOST, QUOTED_CODE, without_own_names
from tflogs.redact.syntax import SECRET_MASK

# The core's summaries for any action that fails. The detail begins with the provider's summary and a colon.
ACTION_ERRORS = ("Failed to plan action", "Error when invoking action")

# Some providers have one summary for all that their API refuses, and its code in the detail. A test runs each example.
BEFORE_A_CODE = {
    r'\b(?:Status|Code): "': 'Status: "Failed"\nCode: "{word}"',  # azurerm
    "ERROR CODE: ": "RESPONSE 400: 400 Bad Request\nERROR CODE: {word}",  # azapi
    r"\bErrorCode: ": "StatusMessage: none. ErrorCode:\n{word}",  # awscc
    r"StatusCode: \d+ Code: ": "SDKError:\n   StatusCode: 400\n   Code: Invalid.{word}",  # alicloud
    r'"errors": ?\[\{"code": ?': '400 Bad Request {{"errors":[{{"code":{number}}}]}}',  # cloudflare
}
# Names that look like words, each with summaries that a test finds to be of one fault.
PLAIN_NAMES = {
    r"(?:(?<=location: )|(?<=location )|(?<=region ))[a-z]{,15}?(?:north|east|south|west|central)[a-z]*+\b(?![-\d])": (
        "No cores. Location: eastus, Limit: 10",
        "No cores. Location: eastus2, Limit: 10",
        "No cores. Location: germanywestcentral, Limit: 10",
    ),
    r"(?<=reading: )(?-i:P[A-Z]{6}):": ("Error reading: PABCDEF: no room", "Error reading: P1B2C3D: no room"),
}

# Words with a hyphen or a slash are mostly names, unlike `local-exec`, `pre-install` and `creating/updating`.
_JOINED_NAME = r"(?!\w+[-/]exec\b|(?:non|pre|post|re)-|\w+ing/)(?-i:[a-z][\w.]*[-/]\w)"
_VARYING = re.compile(
    r'"(?:[^"\\\n]|\\.){0,300}"|(?<!\w)\'[^\'\n]{0,300}\'|\([^()\n]{0,300}\)'
    r"|\[[^\[\]\n]{0,300}\](?::\d+:?)?|\[\w+=(?:[^\[\]\n]|\[\d{1,9}\]){0,300}\]"
    r"|(?:(?<=id: )|(?<=with name ))\S+|(?<![^\s=])(?:arn:|\w+://|~?\.{0,2}/)\S+"
    rf"|{'|'.join(PLAIN_NAMES)}"
    rf"|(?<![\w.+-])(?:{MAIL_OR_HOST})|(?<![\w.:/+=-])(?=[\w.:/+=-]*\d|{_JOINED_NAME})[\w.:/+=-]+"
    r"|(?<![\w.])(?:module\.\S+|(?:data\.)?\w+_\w+\.[\w-]+)",
    re.IGNORECASE,
)
# The sentence in an API's answer is in quotes, where it looks like a name.
_MESSAGE_IN_JSON = re.compile(
    r'"(?i:message|errors?|error_?(?:message|description)|detail)": ?\[?"((?:[^"\\\n]|\\.){1,1000})"'
)
_CODE_IN_A_LIST = re.compile(r"(?:\[|, )code=([A-Z][A-Za-z]{1,60})(?=\]|, )")
_SQL_CODE = re.compile(r"\b(\d{4,6}) \([\dA-Z]{5}\): ")  # of MySQL and Snowflake, before the statement's state
_CODE_IN_DETAIL = re.compile(rf"(?:{'|'.join(BEFORE_A_CODE)})([A-Z][\w.]*\w|\d{{4,}})")
_LIST_OF_MASKS = re.compile(r"(?<!\S)_(?:, _)+")
# Words such as EC2, Route53 and InvalidS3Prefix hold a digit, and tell errors apart.
_SERVICE_NAME = re.compile(r"[A-Z][A-Za-z]{0,15}\d{1,2}(?:[A-Z][a-z]{2,})*:?")
# Not as in `HTTP 403 errors`, which may be the name of an alarm.
_STATUS = re.compile(
    r"(?:(?i:status|code)\W{1,3}|: |\]\[)(4\d\d)\b|\b(?:HTTP|[Ee]rror) (4\d\d)\b(?! [a-z])"
    r"|\b(4\d\d) (?:Bad Request|Unauthorized|Forbidden|Not Found|Conflict|Too Many|Unprocessable)"
)


@lru_cache(maxsize=1024)
def fingerprint(summary: str, detail: str = "", resource: str | None = None) -> str:
    """Returns a hash of a summary without its ids, names and numbers, but with its error codes.

    A summary such as `Request failed` stands for unrelated faults, so a class that only the detail shows counts too,
    as does one that only an HTTP status shows, and an API's code. The detail's other words do not: logs cut it at
    different places.
    `resource` is the address that the error hit.
    """
    summary = without_own_names(summary, resource)
    if detail and summary in ACTION_ERRORS:
        summary = f"{summary}: {' '.join(detail.split()).partition(': ')[0]}"
    if detail and (error_class := classify(summary, detail)) != classify(summary):
        summary = f"{summary} {error_class}"
    unmasked = summary.replace(SECRET_MASK.decode(), "0")  # of two ids, only one may look random enough for a mask
    codes = QUOTED_CODE.findall(summary)
    unmasked = unmasked if codes else _MESSAGE_IN_JSON.sub(_gist, unmasked)
    pattern = _VARYING.sub(lambda part: part[0] if _SERVICE_NAME.fullmatch(part[0]) else "_", unmasked)
    codes = codes or [*_CODE_IN_A_LIST.findall(summary), *_class_of_status(summary, pattern), *_code_in(detail)]
    codes += _SQL_CODE.findall(summary)
    words = [*_LIST_OF_MASKS.sub("_", pattern).split(), *codes]
    return xxhash.xxh3_64_hexdigest(" ".join(words).encode())


def _code_in(detail: str) -> list[str]:
    """Returns the first code of an API that a detail gives, however it is wrapped. `Failed` is only a state."""
    return [code for code in _CODE_IN_DETAIL.findall(" ".join(detail.split())) if code != "Failed"][:1]


def _gist(message: re.Match[str]) -> str:
    """Returns the words of a message in JSON, or only its class if errors of that class name an object or a time."""
    words = message[1].replace('\\"', '"').replace("\\u0027", "'").replace("`", "'")
    error_class = classify(words)
    return f" {words if error_class in ('configuration', 'other') else error_class} "


def _class_of_status(summary: str, pattern: str) -> list[str]:
    """Returns the class that a summary's HTTP status gives it, unless its words alone do."""
    if not (status := _STATUS.search(summary)):
        return []
    error_class = classify(f"{pattern}, status {status[status.lastindex or 0]}")
    return [] if error_class == classify(pattern) else [error_class]
