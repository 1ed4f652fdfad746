"""What kind of error a text reports. The first class that matches wins, so the narrow ones come first."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import xxhash


class ErrorClass(NamedTuple):
    pattern: str
    examples: tuple[str, ...]


def _status(codes: str) -> str:
    return rf"(?:status ?(?:code)?|http|error|code|response)\W{{1,3}}(?:{codes})\b|: (?:{codes}) [a-z]"


# Matched without regard to case.
ERROR_CLASSES = {
    "crash": ErrorClass(
        r"^plugin did not respond|(?:plugin|process) crashed"
        r"|^rpc error: code = unavailable desc = transport is closing",
        ("Plugin did not respond",),
    ),
    "state_lock": ErrorClass(
        r"(?:acquiring|releasing) the state lock|(?:un)?locking state|failed to (?:un)?lock state",
        ("Error acquiring the state lock",),
    ),
    "plugin_start": ErrorClass(
        r"failed to (?:load plugin schemas|instantiate provider|install provider|query available provider)"
        r"|could not load plugin|unrecognized remote plugin message|waiting for plugin to start"
        r"|incompatible (?:api|provider) version|required plugins are not installed",
        ("Failed to load plugin schemas", "timeout while waiting for plugin to start"),
    ),
    "inconsistent_result": ErrorClass(
        r"provider (?:produced|returned) (?:inconsistent|invalid|null|an)|diffs didn't match",
        ("Provider produced inconsistent result after apply", "diffs didn't match during apply"),
    ),
    "cancelled": ErrorClass(
        r"context cancell?ed|execution halted|(?:operation|request|apply|plan) (?:was )?cancell?ed|code = canceled"
        r"|\binterrupted\b",
        ("creating S3 Bucket (logs): context canceled", "execution halted"),
    ),
    "configuration": ErrorClass(
        r"^(?:unsupported|missing required|missing (?:name|map|item|newline|attribute|resource)|reference to"
        r"|invalid (?!(?:\w+ )?(?:cred|token|grant|client|auth|api key))|incorrect (?:attribute|condition)"
        r"|duplicate (?:\w+ ){0,3}(?:definition|declaration|configuration)|no value for required"
        r"|error in function call|cycle:|conflicting conf"
        r"|argument or block|unclosed|(?:too many|insufficient) \w+ blocks|module not installed|no configuration files"
        r"|inconsistent (?:dependency lock|conditional)|backend (?:initialization required|configuration changed)"
        r"|variables? not allowed|resource (?:pre|post)condition|instance cannot be destroyed|output refers to"
        r"|call to unknown function|attribute redefined|value for unconfigurable)",
        ("Unsupported argument", "Reference to undeclared resource", "Invalid for_each argument"),
    ),
    "throttling": ErrorClass(
        rf"throttl|rate ?(?:limit|exceeded)|too ?many ?requests|requestlimitexceeded|slowdown|{_status('429')}",
        ("api error Throttling: Rate exceeded", "unexpected status 429", "RequestLimitExceeded"),
    ),
    "quota": ErrorClass(
        r"quota|limit ?exceeded|insufficient\w*capacity|resource_exhausted|maximum number of",
        ("VpcLimitExceeded: The maximum number of VPCs has been reached", "Error 403: Quota 'CPUS' exceeded"),
    ),
    "auth": ErrorClass(
        r"unauthori[sz]ed|unauthenticated|access ?denied|forbidden|not authori[sz]ed"
        r"|auth(?:orization|entication)? ?fail"
        r"|permission_?denied|(?:expired|invalid\w*?) ?token|invalid[_ ](?:grant|client|api key)|signaturedoesnotmatch"
        rf"|(?:valid|bad|default|find|get|refresh\w*) (?:cached )?credential|aadsts\d"
        rf"|token (?:has |is )?expired|{_status('40[13]')}",
        ("StatusCode: 403, api error AccessDenied", "No valid credential sources found", "ExpiredToken"),
    ),
    "network": ErrorClass(
        r"dial (?:tcp|udp)|no such host|connection (?:refused|reset|timed out)|no route to host|network is unreachable"
        r"|tls handshake|x509:|broken pipe|unexpected eof",
        ("dial tcp 10.0.0.1:443: i/o timeout", "x509: certificate signed by unknown authority"),
    ),
    "timeout": ErrorClass(
        r"\btimed? ?out\b|deadline ?exceeded|exceeded its \w+ deadline|requesttimeout",
        ("timeout while waiting for state to become 'available'", "context deadline exceeded"),
    ),
    "conflict": ErrorClass(
        r"already ?(?:exists|owned|in use)|conflict|\.duplicate|resourceinuse|dependencyviolation|bucketnotempty"
        rf"|{_status('409')}",
        ("EntityAlreadyExists: Role with name ci already exists", "googleapi: Error 409"),
    ),
    "not_found": ErrorClass(
        rf"not ?found|\bnosuch[a-z]|does not exist|(?:could not|couldn't) (?:be )?f[io]u?nd|no matching|empty result"
        rf"|returned no results|no such file|{_status('404')}",
        ("reading IAM Role (ci): couldn't find resource", "InvalidVpcID.NotFound"),
    ),
}
_CONFIGURATION_DETAIL = re.compile(r"validation(?:exception|error)|invalidparameter|malformedpolicy", re.IGNORECASE)

# Names that the user chose say nothing about the error: a bucket may be called "quota".
_NAMES = re.compile(r'(?<= )\([^\s()]{1,300}\)|"[^\s"]{1,300}"')
_VARYING = re.compile(
    r'"[^"\n]{0,300}"|(?<!\w)\'[^\'\n]{0,300}\'|\([^()\n]{0,300}\)|\[[^\[\]\n]{0,300}\]'
    r"|(?<=id: )\S+|(?<![^\s=])(?:arn:|\w+://|\.{0,2}/)\S+|(?<![\w.:/+=-])(?=[\w.:/+=-]*\d)[\w.:/+=-]+|(?<![\w.])\w+_\w+\.[\w-]+",
    re.IGNORECASE,
)
# Words such as EC2, S3 and Route53 hold a digit, and tell errors apart.
_SERVICE_NAME = re.compile(r"[A-Z][A-Za-z]{0,15}\d{1,2}:?")


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    """They take long to compile, and most logs have no error."""
    return {name: re.compile(error_class.pattern, re.IGNORECASE) for name, error_class in ERROR_CLASSES.items()}


@lru_cache(maxsize=1024)
def classify(summary: str, detail: str = "") -> str:
    for text in (_NAMES.sub("", summary), _NAMES.sub("", " ".join(detail.split()))):
        for name, pattern in _patterns().items():
            if pattern.search(text):
                return name
    return "configuration" if _CONFIGURATION_DETAIL.search(summary + detail) else "other"


@lru_cache(maxsize=1024)
def fingerprint(summary: str) -> str:
    pattern = _VARYING.sub(lambda part: part[0] if _SERVICE_NAME.fullmatch(part[0]) else "_", summary)
    return xxhash.xxh3_64_hexdigest(" ".join(pattern.split()).encode())
