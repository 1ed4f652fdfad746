"""Pieces of pattern that the secret rules share, and what is written in a secret's place.

A group before `*+`, `++` or `?+` must be atomic: Python before 3.11.5 keeps what a failed round of it has matched.
"""

import re
from collections.abc import Mapping
from functools import cache

# The start and end of a secret in a block of lines, and its replacement.
Span = tuple[int, int, bytes]
SECRET_MASK = b"[REDACTED]"
# These stand for text that is not known to be safe. The first two may hold an API's error code.
TEXT_MASK = b"[text omitted]"
BODY_MASK = b"[body omitted]"
SCRIPT_MASK = b"[script omitted]"
VALUE_MASK = b"[value omitted]"
JSON_VALUE_MASK = b'"[value omitted]"'  # in place of a whole object, so that the record is still JSON
ANY_MASK = r"\[(?:REDACTED|(?:text|body|script|value) omitted(?:, error [\w. ]{1,200})?)\]"


def inside_quotes(backslashes: int) -> str:
    """Returns a pattern for the content of a string.

    Its own quotes follow that many `backslashes`: 0, 1, 3, … as quoting nests. The match must be limited to one line.
    """
    # Most strings need no look at each backslash, and an HTTP body in JSON has hundreds.
    quickly = r'(?>[^"]++(?:(?<!\\)|(?<=[^\\]\\)"))*+' if not backslashes else ""
    return rf'{quickly}(?>[^"\\\n]++|\\{{{2 * backslashes + 2}}}|\\{{{2 * backslashes + 1}}}"|\\++(?!"))*+'


def quoted(kept: str = "") -> str:
    """Returns a pattern for a whole or cut string, at any depth of quoting. Its text after `kept` is a group."""
    double = (rf'\\{{{n}}}"{kept}({inside_quotes(n)})(?:\\{{{n}}}")?' for n in (0, 1, 3, 7))
    return rf"(?:{'|'.join(double)}|'{kept}([^'\n]*+)'?)"


def within_argument(flag: str, kept: str) -> str:
    """Returns a pattern for what follows the flag in `"-flag=…"`, in a Go list. Its text after `kept` is a group."""
    quotes = ((r'\\"', 1), ('"', 0))
    return "|".join(rf"(?:(?<={quote}-{flag})|(?<={quote}--{flag}))={kept}({inside_quotes(n)})" for quote, n in quotes)


QUOTED = quoted()
# The content of a string that is not itself inside another.
IN_STRING = r'(?>[^"\\\n]++|\\.)*+'
# An unquoted value. It stops before the next parameter of a URL or connection string.
WORD = rf'(?>{ANY_MASK}|[^\s"\\&;]++|[&;](?![\w-]{{1,40}}=)|\\++(?!["nr]|u0026[\w-]{{1,40}}=))++'
# Up to the end of the line, be that a real line break or an escaped one.
REST_OF_LINE = r"(?>[^\n\\]++|\\++(?![nr]))++"
CLOSING_QUOTE = r"""(?:\\{0,7}"|')?"""

SECRET_KEY = (
    r'(?i)passw(?:or)?d|pass_?(?:phrase|code)|[_;"]pwd|(?:[_"]|bind|require|store|key)pass|secret|token|credential'
    r"|connection_?string|kube_?config|_auth|client_assertion"
    r"|(?:api|app|access|private|account|client|license|master|primary|secondary|shared|signing|encryption|ssh"
    r"|routing|service|integration|subscription|auth|tls|application|functions)[_.-]?key|[_\"-]psk|webhook_?url"
)
# What may follow such a word in a key that still holds the secret itself, unlike `_id`, `_arn` or `_name`.
KEY_END = (
    rf"(?i:s?(?>[_-]?(?:key|value|string|data|binary|hash|raw|wo|b64|base64|pem|json|openssh|\d))*+){CLOSING_QUOTE}"
)
# The end of the name of an attribute that holds a secret. One that ends in `_wo` is write-only.
SECRET_NAME = f"(?i:{SECRET_KEY.removeprefix('(?i)')}|_wo){KEY_END}"
# After `Attribute `, the plugin framework's words for a refused secret. A length or a choice is none.
FAILED_CHECK = (
    rf'[\w.\[\]"\\]{{0,200}}?{SECRET_NAME} (?!(?:string|UTF-8|list|set|map) |value must be (?:one|at|between) )'
)
# Go's words for a URL that it cannot parse. An error box wraps at any space.
BAD_PORT = r'(?:invalid |│ |^)port(?: \\?":|$)'
BODY_KEY = r"(?i)(?:request|response|req|res|resp)[._]?body"
BODY_FIELD = r"[\w.]*(?i:(?:request|response|req|res|resp)[._]?body)"
# What stands left of the text in an error box. Its bar is often garbled by the wrong code page.
BAR = r"(?:\||\?{1,3}|[\x80-\xff]{2,9})"
BOX_MARGIN = rf"(?>[ \t]*+{BAR}(?= |$))*+[ \t]*+"


@cache
def compiled(pattern: str) -> re.Pattern[bytes]:
    """Compiles a pattern when it is first needed: most logs meet few rules, and compiling all takes long."""
    return re.compile(pattern.encode(), re.MULTILINE)


def groups(match: re.Match[bytes], mask: bytes) -> list[Span]:
    """Returns a span for each group that matched some text."""
    # A rule for quoted values has dozens of groups, of which one matches as a rule.
    if (last := match.lastindex) and (texts := match.groups()).count(None) == len(texts) - 1:
        return [(match.start(last), match.end(last), mask)] if texts[last - 1] else []
    return [(start, end, mask) for start, end in match.regs[1:] if start < end]


def as_tree(patterns: Mapping[str, str]) -> str:
    """Returns a pattern for any of the keys with its pattern after it.

    Python tries alternatives one by one, so those that begin alike share their beginning.
    """
    branches: dict[str, dict[str, str]] = {}
    for key, pattern in patterns.items():
        branches.setdefault(key[:1], {})[key[1:]] = pattern
    options = [re.escape(first) + as_tree(rest) if first else rest[""] for first, rest in branches.items()]
    return options[0] if len(options) == 1 else f"(?:{'|'.join(options)})"


def line_end(lines: bytes, position: int) -> int:
    """Returns the offset of the next line break, or of the text's end."""
    end = lines.find(b"\n", position)
    return end if end >= 0 else len(lines)
