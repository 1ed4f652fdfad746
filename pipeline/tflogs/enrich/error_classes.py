"""What kind of error a text reports.

The first class that matches wins, so the narrow ones come first. `ERROR_CLASSES` are tried on the summary and then on
the detail. Only if neither has one is `WEAK_EVIDENCE` tried: everyday words, which surer ones overrule.
"""

import re
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from tflogs.enrich.error_words import telling_words


class ErrorClass(NamedTuple):
    """The wording of one class of errors, with texts that a test finds to be of that class."""

    pattern: str
    examples: tuple[str, ...]


def _status(codes: str) -> str:
    """Returns a pattern for those HTTP status codes, in the ways that errors give them."""
    after_a_word = rf"(?:status ?(?:code)?|http|error|code|response)\W{{1,3}}(?:{codes})\b"
    return rf"{after_a_word}|(?:: |^)(?:{codes})(?::? (?:[a-z\[]|\(request )|$)"


# Matched without regard to case.
ERROR_CLASSES = {
    "crash": ErrorClass(
        r"^plugin did not respond|(?:plugin|process) crashed"
        r"|^rpc error: code = unavailable desc = transport is closing",
        ("Plugin did not respond",),
    ),
    "state_lock": ErrorClass(
        r"(?:acquiring|releasing) the state lock|(?:un)?locking (?:the |source |destination )?state"
        r"|failed to (?:un)?lock (?:\w+ )?state|state blob is already locked|workspace already locked",
        ("Error acquiring the state lock",),
    ),
    "plugin_start": ErrorClass(
        r"failed to (?:load plugin schemas|instantiate provider|install provider|query available provider)"
        r"|could not load plugin|unrecognized remote plugin message|waiting for plugin to start"
        r"|incompatible (?:api|provider) version|required plugins are not installed"
        r"|failed to (?:load|read|obtain) provider schema|plugin (?:re)?initialization required"
        r"|fork/exec \S*terraform-provider"
        r"|plugin exited before we could connect|missing required provider|failed to validate installed provider",
        ("Failed to load plugin schemas", "timeout while waiting for plugin to start"),
    ),
    "inconsistent_result": ErrorClass(
        r"provider (?:produced|returned) (?:inconsistent|invalid|null|an)|diffs didn't match"
        r"|^value conversion error|^missing resource (?:state|identity) after|^provider returned no"
        r"|^unexpected identity change",
        (
            "Provider produced inconsistent result after apply",
            "diffs didn't match during apply",
            "Unexpected Identity Change",
            "Missing Resource Identity After Read",
        ),
    ),
    "cancelled": ErrorClass(
        r"context cancell?ed|execution halted|(?:operation|request|apply|plan) (?:was )?cancell?ed|code = canceled"
        r"|\binterrupted\b",
        ("creating S3 Bucket (logs): context canceled", "execution halted"),
    ),
    "configuration": ErrorClass(
        r"^(?:unsupported|missing required|missing (?:name|map|item|newline|attribute|resource)|reference to"
        r"|invalid (?!(?:or missing |\w+ )?(?:cred|token|grant|client|auth|api key|response\b)|character \S+ looking)"
        r"|incorrect (?:attribute|condition)|: conflicts with \w+$"
        r"|duplicate (?:\w+ ){0,3}(?:definition|declaration|configuration|block|object key)|no value for required"
        r"|value for undeclared|cyclic dependency in|resource import not implemented"
        r"|error in function call|cycle:|conflicting conf"
        r"|argument or block|unclosed|(?:too many|insufficient) \w+ blocks|module not installed|no configuration files"
        r"|inconsistent (?:dependency lock|conditional)|backend (?:initialization required|configuration changed)"
        r"|variables? not allowed|resource (?:pre|post)condition|instance cannot be destroyed|output refers to"
        r"|call to unknown function|attribute redefined|value for unconfigurable"
        r"|provider configuration not present|unsuitable value|(?:not enough|too many) function arg|self-referential"
        r"|extraneous|unterminated|unexpected \S+ block|unreadable module|module (?:source|version) \w+ \w+ changed"
        r"|moved (?:object|resource) still|ambiguous |null value|attempt to (?:index|get attribute)|iteration over"
        r"|wrong variable type|unknown (?:variable|resource|root level)|error parsing \S+\.tf|check block assertion"
        r"|failed to (?:parse|read variables)|too many command line|backend configuration block"
        r"|configuration for import target|test assertion failed|tests failed$|module is incompatible"
        r"|missing \w+ (?:brace|expression))|invalidparametercombination|unknown (?:variable|resource) referenced"
        r"|missingsubscriptionregistration|header is malformed; the region",
        (
            "Unsupported argument",
            "Reference to undeclared resource",
            "Invalid for_each argument",
            "Duplicate object key",
            "Value for undeclared variable",
            "Cyclic dependency in move statements",
            "Resource Import Not Implemented",
            '"name": conflicts with name_prefix',
            "InvalidParameterCombination: Cannot find engine 9",
            "status 409 with error: MissingSubscriptionRegistration",
            "api error AuthorizationHeaderMalformed: The header is malformed; the region is wrong",
            "module 'net': unknown variable referenced: 'zone'",
        ),
    ),
    "throttling": ErrorClass(
        rf"throttl|rate ?(?:limit|exceeded)|too ?many ?requests|requestlimitexceeded|slowdown|{_status('429')}",
        ("api error Throttling: Rate exceeded", "GET /teams: 429 []", "RequestLimitExceeded"),
    ),
    "quota": ErrorClass(
        r"quota|limit ?exceeded|insufficient\w*capacity|resource_exhausted|maximum number of(?! (?:attempts|retries))"
        r"|(?:exceed\w*|reached|hit) (?:\w+ ){0,4}limit\b|\blimit (?:\w+ ){0,4}(?:reached|exceeded)"
        r"|too ?many ?(?!req)[a-z]+s\b(?<!arguments)"
        r"|no space left|insufficientfreeaddresses|out of (?:host )?capacity|not have enough resources|skunotavailable"
        r"|not have sufficient capacity",
        (
            "VpcLimitExceeded: The maximum number of VPCs has been reached",
            "Error 403: Quota 'CPUS' exceeded",
            "status 409: the zone does not have sufficient capacity",
        ),
    ),
    "auth": ErrorClass(
        r"unauthori[sz]ed|unauthenticated|access ?denied|forbidden|not authori[sz]ed"
        r"|auth(?:orization|entication)? ?fail"
        r"|permission_?denied|(?:expired|invalid\w*?) ?token|invalid[_ ](?:grant|client|api key)|signaturedoesnotmatch"
        rf"|(?:valid|bad|default|find|get|refresh\w*) (?:cached )?credential|aadsts\d"
        r"|(?:could not|cannot|can't|unable to|failed to) (?:log ?in|sign in|authenticate|assume|acquire access token)"
        r"|incorrect user ?name or password"
        r"|(?:login|logon) (?:failed|required)|az login|building (?:\w+ )?(?:account|authorizer)|nocredentialproviders"
        r"|authentication (?:error|required)|(?:requires|needs?|invalid) auth(?:entication|\b)"
        r"|unrecognizedclient|invalidaccesskeyid"
        r"|(?:insufficient|missing|not have(?: \S+){0,2}) (?:\S+ )?(?:permission|privilege"
        r"|scope|access)"
        r"|permission denied|cannot be assumed|notauthori[sz]ed|authorization_requestdenied|provide credentials"
        rf"|token (?:has |is )?expired|{_status('40[13]')}",
        (
            "StatusCode: 403, api error AccessDenied",
            "No valid credential sources found",
            "ExpiredToken",
            'POST /users: 403 (request "a1b2") Your account is on hold',
            "HTTP remote state endpoint requires auth",
            "HTTP remote state endpoint invalid auth",
            "Incorrect username or password was given",
            'oauth2: "invalid_grant" "the session is over"',
            "it does not have box open/close permission",
        ),
    ),
    "network": ErrorClass(
        r"dial (?:tcp|udp)|no such host|connection (?:refused|reset|timed out)|no route to host|network is unreachable"
        r"|tls handshake|x509:|broken pipe|unexpected eof|tls: |proxyconnect|server misbehaving"
        r"|(?<!for approval): eof$"
        r"|cluster unreachable|name resolution|forcibly closed|connection (?:was )?(?:closed|lost|aborted)|http2: "
        r"|(?:cannot|could not|unable to|failed to) (?:connect|dial|resolve host)|send request failed"
        r"|request send failed",
        ("dial tcp 10.0.0.1:443: i/o timeout", "x509: certificate signed by unknown authority"),
    ),
    "timeout": ErrorClass(
        r"\btimed? ?out\b|deadline ?exceeded|exceeded its \w+ deadline|requesttimeout|gateway ?time-?out"
        r"|exceeded (?:max )?wait|would exceed context deadline",
        ("timeout while waiting for state to become 'available'", "context deadline exceeded"),
    ),
    "conflict": ErrorClass(
        r"already ?(?:exists|owned|in use)|conflict|\.duplicate|resourceinuse|dependencyviolation|bucketnotempty"
        r"|[a-z.]inuse|\b(?:is|still|currently|it) (?:in use|being used)"
        r"|already (?:managed|been taken|taken|attached|associated"
        r"|registered|present|a member)|(?:resource|entity|name)exists|duplicate(?:\w+name| entry| key)|plan is stale"
        r"|operation ?(?:is )?(?:already |currently )?in ?progress|concurrent ?(?:modification|update)|operationaborted"
        r"|re-use a name|has been modified|scheduled for deletion|\boperation \S+ is currently \w+ing\b"
        rf"|{_status('409')}",
        (
            "EntityAlreadyExists: Role with name ci already exists",
            "googleapi: Error 409",
            "Error 400: Operation op-7 is currently upgrading the cluster",
            "an operation (resize) is in progress",
        ),
    ),
    "not_found": ErrorClass(
        rf"not ?found|\bnosuch[a-z]|does not exist|(?:could not|couldn't) (?:be )?f[io]u?nd|no match(?:ing|es)"
        rf"|empty result|returned no results|no such (?:file|resource|image|container|network|volume)|{_status('404')}",
        (
            "reading IAM Role (ci): couldn't find resource",
            "InvalidVpcID.NotFound",
            'no matches for kind "Box"',
            "No such resource instance",
            "Error response from daemon: No such image: app:1",
        ),
    ),
}
WEAK_EVIDENCE = {
    "auth": ErrorClass(
        r"credential|authenticat|authori[sz]ation|\blog ?in\b|api[ _]?(?:key|token)|access token|\bdenied\b",
        ("Missing Acme API token", "the credentials were not accepted", "Invalid or missing credentials"),
    ),
    "conflict": ErrorClass(
        rf"\balready\b|\bin use\b|duplicate|not empty|must be unique|not available for use"
        rf"|(?:incorrect|invalid)\w*state"
        rf"|\b(?:another|same) .{{1,80}} exists|\bis locked|{_status('412|423')}",
        (
            "the zone is not empty",
            "400: another rule of this name exists",
            "InvalidDBInstanceState: the instance is stopping",
        ),
    ),
    "not_found": ErrorClass(
        r"(?:cannot|can't|unable to|failed to|did not) (?:find|locate)|non-?existent|doesn't exist|no longer exists"
        rf"|\bno \w+(?: \w+){{0,3}} (?:found|exists)|no results|{_status('410')}",
        ("Cannot import non-existent remote object", "no image was found"),
    ),
    "configuration": ErrorClass(
        r"invalid(?! character \S+ looking| memory address| response\b)|validation|malformed|bad ?request|unprocessable"
        r"|(?:not|un) ?(?:supported|allowed|permitted)"
        r"|not (?:a )?valid"
        r"|\b(?:is|are) required|required (?:field|argument|attribute|parameter)|missing ?(?:parameter|argument|field)"
        r"|\bmust (?:not )?(?:be|have|contain|specify|match|provide)|^expected "
        r"|(?:cannot|can't) be (?:set|specified|empty|changed)"
        r"|only (?:one of|be (?:set|specified))|one of .* must|illegal|syntax error|yaml: line \d|too (?:long|short)"
        rf"|admission webhook|{_status('400|422')}",
        (
            "status 400: the field holds nonsense",
            "api error InvalidDiskRef.Malformed",
            "expected size to be at most 9",
        ),
    ),
}


@cache
def _patterns() -> list[dict[str, re.Pattern[str]]]:
    """Compiles both tables when they are first needed. That takes long, and most logs have no error."""
    return [
        {name: re.compile(error_class.pattern, re.IGNORECASE) for name, error_class in table.items()}
        for table in (ERROR_CLASSES, WEAK_EVIDENCE)
    ]


@lru_cache(maxsize=1024)
def classify(summary: str, detail: str = "") -> str:
    """Returns an error's class, or `other`."""
    texts = [telling_words(text) for text in (summary, detail)]
    for table, text in product(_patterns(), texts):
        for name, pattern in table.items():
            if pattern.search(text):
                return name
    return "other"
