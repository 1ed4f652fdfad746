"""Pieces of pattern that the secret rules share, and what is written in a secret's place.

A group before `*+`, `++` or `?+` must be atomic: Python before 3.11.5 keeps what a failed round of it has matched.
"""

import re
from functools import cache

# The start and end of a secret in a block of lines, and its replacement.
Span = tuple[int, int, bytes]
SECRET_MASK = b"[REDACTED]"


def inside_quotes(backslashes: int) -> str:
    """The content of a string whose own quotes follow that many backslashes: 0, 1, 3, … as quoting nests.

    The match must be limited to one line.
    """
    # Most strings need no look at each backslash, and an HTTP body in JSON has hundreds.
    quickly = r'(?>[^"]++(?:(?<!\\)|(?<=[^\\]\\)"))*+' if not backslashes else ""
    return rf'{quickly}(?>[^"\\\n]++|\\{{{2 * backslashes + 2}}}|\\{{{2 * backslashes + 1}}}"|\\++(?!"))*+'


def quoted(kept: str = "") -> str:
    """A string at any depth of quoting. Its content after `kept` is a group, and its end may be cut off."""
    double = (rf'\\{{{n}}}"{kept}({inside_quotes(n)})(?:\\{{{n}}}")?' for n in (0, 1, 3, 7))
    return rf"(?:{'|'.join(double)}|'{kept}([^'\n]*+)'?)"


QUOTED = quoted()
# An unquoted value. It stops before the next parameter of a URL or connection string.
WORD = r'(?>[^\s"\\&;]++|[&;](?![\w-]{1,40}=)|\\++(?!["nr]|u0026[\w-]{1,40}=))++'
# Up to the end of the line, be that a real line break or an escaped one.
REST_OF_LINE = r"(?>[^\n\\]++|\\++(?![nr]))++"
CLOSING_QUOTE = r"""(?:\\{0,7}"|')?"""

SECRET_KEY = (
    r"(?i)passw(?:or)?d|pass_?phrase|[_;]pwd|_pass|secret|token|credential|connection_?string|kube_?config|_auth"
    r"|(?:api|app|access|private|account|client|license|master|primary|secondary|shared|signing|encryption|ssh"
    r"|routing|service|integration|subscription|auth|tls)[_.-]?key|[_-]psk|webhook_?url"
)
# What may follow such a word in a key that still holds the secret itself, unlike `_id`, `_arn` or `_name`.
KEY_END = (
    rf"(?i:s?(?>[_-]?(?:key|value|string|data|binary|hash|raw|wo|b64|base64|pem|json|openssh|\d))*+){CLOSING_QUOTE}"
)
BODY_KEY = r"(?i)(?:request|response|req|res|resp)[._]?body"


@cache
def compiled(pattern: str) -> re.Pattern[bytes]:
    """When it is first needed: most logs meet few of the rules, and compiling them all takes long."""
    return re.compile(pattern.encode(), re.MULTILINE)


def groups(match: re.Match[bytes], mask: bytes) -> list[Span]:
    """The groups that matched some text."""
    # A rule for quoted values has dozens of groups, of which one matches as a rule.
    if (last := match.lastindex) and (texts := match.groups()).count(None) == len(texts) - 1:
        return [(match.start(last), match.end(last), mask)] if texts[last - 1] else []
    return [(start, end, mask) for start, end in match.regs[1:] if start < end]
