"""Picks the words of an error that may tell what went wrong, which its names and scripts do not."""

import re
from typing import NamedTuple

from tflogs.enrich.addresses import resource_of


class FalseLead(NamedTuple):
    """Words that would give an error the wrong class, with such an error and its right class."""

    pattern: str
    example: str
    error_class: str


FALSE_LEADS = (
    FalseLead(
        r"request (?:context )?canceled(?=.{0,80}(?:Client\.Timeout|deadline exceeded))",
        "net/http: request canceled (Client.Timeout exceeded while awaiting headers)",
        "timeout",
    ),
    FalseLead(
        r"client rate limiter(?= Wait)",
        "client rate limiter Wait returned an error: context deadline exceeded",
        "timeout",
    ),
    FalseLead(r"quota project|\b(?:resource|service)quotas\b", "Error 403: the API needs a quota project", "auth"),
    FalseLead(
        r"(?<!state )'timeout'|(?<=expected )timeout(?= to be)|timeout(?=(?: '?\d+'?)? must )",
        "expected timeout to be at most 900",
        "configuration",
    ),
    FalseLead(
        r"(?<= is invalid: )\[?[\w.\[\]-]{1,200}: Forbidden: .*",
        'StatefulSet.apps "db" is invalid: spec: Forbidden: updates to these fields are forbidden',
        "configuration",
    ),
    FalseLead(
        r"(?<=\d: )(?:did|could) not find(?= expected )", "yaml: line 8: did not find expected key", "configuration"
    ),
    FalseLead(
        r"^(?:[Ee]rror:? |[Ff]ailed to |[Uu]nable to )?(?i:creat|updat|delet)(?:e|ing) "
        r"(?![\w ]{0,80}?(?i:exceed|fail|invalid|insufficient|default))(?:\w+ ){0,3}"
        r"\w*?(?i:quota|credential|API key|authorization)\w*(?: [A-Z]\w+){0,2}(?=: | [(\"])",
        'Failed to create resource quota: namespaces "a" not found',
        "not_found",
    ),
    FalseLead(
        r'(?:\b[A-Z]\w* ){1,6}\((?:Subscription|Scope|Application): "[^()]{0,1000}\)?',
        'retrieving Authorization Rule (Subscription: "a" Authorization Rule Name: "b"): status 404',
        "not_found",
    ),
    FalseLead(
        r"(?<=admission webhook )\S{1,300} denied(?= the request)",
        'admission webhook "rules.example" denied the request: no owner',
        "configuration",
    ),
    FalseLead(r"TooManyUpdates(?=: )", "TooManyUpdates: There are concurrent updates for a resource", "conflict"),
)
_FALSE_LEAD = re.compile("|".join(lead.pattern for lead in FALSE_LEADS))

# Azure gives an error's code in quotes, where it looks like a name.
QUOTED_CODE = re.compile(r'(?:\bCode=|\b(?:Code|Status): |"[Cc]ode": ?)"([A-Z][A-Za-z\d.]{1,200})"')
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Names say nothing about the error: a bucket may be called "quota", and an API's client `authorization.Roles#Create`.
_NAMES = re.compile(r'(?<= )\([^\s()]{1,300}\)|"(?!invalid_[a-z]+")[^\s"]{1,300}"|\b\w+\.\w+#\w+|\bMicrosoft\.\w+/')
MAIL_OR_HOST = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+|(?:[\w-]+\.){2,}(?:com|net|org|io|dev|cloud|internal|local)\b"
_JOINED_CODE = r"(?:already|invalid|unauthorized|not|non|re)-|time-out|[\w-]{1,80}-(?:exceeded|denied|exception)\b"
# Without quotes, a name shows by its shape. The path of a provider or of a configuration file tells of the class.
_BARE_NAMES = re.compile(
    r"(?<![\w./@+-])(?!\S{0,300}(?:terraform-provider|\.tf))"
    rf"(?:(?:arn:|\w+://|[\w.-]*/[\w.-]+/)[^\s,<>]*[\w/]|{MAIL_OR_HOST}"
    rf"|(?!{_JOINED_CODE})[a-z]\w*+(?>-\w++)++)"
)
_NAME_IN_ADDRESS = re.compile(r'(?<=[."])(?!(?:module|data|ephemeral)\.)\w+(?![\w-])')
_NAME_IN_BRACKETS = re.compile(r" \((\w{1,300})\)")  # as in `creating IAM Policy (deployer)`
# As in Argo CD's `failed to create application web`, and tfe's `Error creating workspace web for organization acme`.
_KIND_AND_NAME = re.compile(
    r"(?:failed to|Error(?=.* for organization )) [a-z]+ (?P<kind>[a-z ]{1,60}?) (?P<name>\w+)(?:$| for organization )"
)
_BEFORE_A_NAME = ("name", "name:", "named", "called", "exists:")
_WORD = re.compile(r"(?<![\w./-])\w++(?![/-]|\.\w)")
# A script's text and output are stored only on request.
_SCRIPT = re.compile(r"(?:Error running command '|\bProgram: ).*")


def telling_words(text: str) -> str:
    """Returns a text without its names, scripts and false leads. A quoted code stays, and is added as words."""
    text = _FALSE_LEAD.sub("_", _SCRIPT.sub("", " ".join(text.split())))
    text = QUOTED_CODE.sub(lambda code: f"code {code[1]} {_WORD_START.sub(' ', code[1])}", text)
    return " ".join(_BARE_NAMES.sub("_", _NAMES.sub("", text)).split())


def without_own_names(summary: str, address: str | None) -> str:
    """Returns a summary with `0` for each name of its resource, from the address or from brackets in the summary.

    A resource may be called `api` or `error`. So a plain word is a name only after a word such as `name`, or one of
    the type, as in `bucket logs: denied`.
    """
    if not (resource := resource_of(address or "")):
        return summary
    names = {name for name in _NAME_IN_ADDRESS.findall(resource.address) if f"_{name}_" not in f"_{resource.type}_"}
    in_brackets = set(_NAME_IN_BRACKETS.findall(summary))  # they may be codes
    if (named := _KIND_AND_NAME.match(summary)) and resource.type.endswith(f"_{named['kind'].replace(' ', '_')}"):
        names.add(named["name"])
    openers = tuple(f" {word} " for word in (*resource.type.split("_")[1:], *_BEFORE_A_NAME))

    def masked(word: re.Match[str]) -> str:
        if word[0] in names and "_" in word[0]:
            return "0"
        may_be_a_name = word[0] in names or word[0] in in_brackets
        return "0" if may_be_a_name and f" {summary[: word.start()]}".lower().endswith(openers) else word[0]

    return _WORD.sub(masked, summary)
