r"""Rewrites a pattern in RE2's syntax for the `real` engine, which reads Python's.

Users write `--redact` patterns in RE2's syntax, but RE2 has no wheel for Alpine. The dialects give some text another
meaning without complaint: `[[:digit:]]`, `a{,2}`, and `\w` or `\b` beside a letter outside ASCII. So every character
class is spelled out here. No class in the result holds a line break, which keeps each match within one line.
"""

import re
from typing import NamedTuple

_NAMED_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x09\x0b-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x09\x0b-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t\v\f\r ",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}
_PERL_CLASSES = {"d": "0-9", "s": r"\t\f\r ", "w": "0-9A-Za-z_"}
_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ANY, _NOTHING = r"[^\n]", r"[^\x00-\x{10ffff}]"
_FIXED = {
    ".": _ANY,
    r"\C": _ANY,
    "^": "(?:^)",
    "$": "(?:$)",
    r"\A": "(?:^)",
    r"\z": "(?:$)",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
}

_CHARACTER = r"\\x\{\w+\}|\\x\w\w|\\0[0-7]{0,2}|\\[1-7][0-7]{1,2}|\\.|[^\\]"
_CLASS_ESCAPE = r"\\[dswDSW]|\\[pP](?:\{[^}]*\}|.)"
_CLASS_ITEM = re.compile(
    rf"(?P<named>\[:\^?[a-z]+:\]|{_CLASS_ESCAPE})|(?P<low>{_CHARACTER})(?:-(?!\Z)(?P<high>{_CHARACTER}))?", re.DOTALL
)
_TOKEN = re.compile(
    rf"""(?P<plain>[0-9A-Za-z_ *+?]+|\{{\d+(?:,\d*)?\}})
    |\[(?P<negated>\^?+)(?P<items>\]?+(?>\[:\^?[a-z]+:\]|\\.|[^\]\\])*+)\]
    |(?P<class_escape>{_CLASS_ESCAPE})
    |\\Q(?P<quoted>.*?)(?:\\E|\Z)
    |\(\?(?P<flags>[imsU]*(?:-[imsU]+)?)(?P<flags_end>[:)])
    |(?P<group>\((?:\?P?<\w+>|(?!\?)))
    |(?P<character>{_CHARACTER})
    |\\""",
    re.DOTALL | re.VERBOSE,
)
_UNFINISHED = {"[": "missing ]", "(": "this kind of group is not supported", "\\": "it ends with a backslash"}


class _Class(NamedTuple):
    """The characters in `members`, or with `is_negated` all others."""

    members: str
    is_negated: bool = False

    def pattern(self) -> str:
        return rf"[^{self.members}\n]" if self.is_negated else f"[{self.members}]"


def translate(pattern: str) -> str:
    """Returns the pattern for `real`, to be compiled with MULTILINE. Raises ValueError if it is not RE2's syntax."""
    parts: list[str] = []
    # For each open group, the `(?i)` and the like that it has so far. They hold up to its end, also across a `|`.
    open_groups: list[list[str]] = [[]]
    for token in _TOKEN.finditer(pattern):
        flags = open_groups[-1]
        if token["flags_end"] == ")":
            flags.append(f"(?{token['flags']}:")
            parts.append(flags[-1])
        elif token["flags_end"] or token["group"]:
            open_groups.append([])
            parts.append("(" if token["group"] else token[0])
        elif token[0] == "|":
            parts += [")" * len(flags), "|", *flags]
        elif token[0] == ")":
            if len(open_groups) == 1:
                raise ValueError("unexpected )")
            parts.append(")" * (len(open_groups.pop()) + 1))
        else:
            parts.append(_atom(token))
    if len(open_groups) > 1:
        raise ValueError("missing )")
    return "".join(parts) + ")" * len(open_groups[0])


def _atom(token: re.Match[str]) -> str:
    if token[0] in _UNFINISHED:
        raise ValueError(_UNFINISHED[token[0]])
    if token[0] in _FIXED:
        return _FIXED[token[0]]
    if token["items"] is not None:
        return _bracket_class(token["items"], is_negated=bool(token["negated"]))
    if token["class_escape"]:
        return _named_class(token[0]).pattern()
    if token["quoted"] is not None:
        return "".join(_literal(ord(character)) for character in token["quoted"])
    return token["plain"] or _literal(_code_point(token[0]))


def _bracket_class(items: str, *, is_negated: bool) -> str:
    classes = [
        _named_class(item["named"]) if item["named"] else _range(item["low"], item["high"] or item["low"])
        for item in _CLASS_ITEM.finditer(items)
    ]
    members = "".join(one.members for one in classes if not one.is_negated)
    alternatives = [one.pattern() for one in classes if one.is_negated]
    if not alternatives:
        return _Class(members, is_negated).pattern() if members or is_negated else _NOTHING
    union = "|".join([*alternatives, f"[{members}]"] if members else alternatives)
    return f"(?:(?!{union}){_ANY})" if is_negated else f"(?:{union})"


def _named_class(name: str) -> _Class:
    r"""Reads a class such as `[:digit:]`, `\W` or `\p{Greek}`."""
    if name.startswith("["):
        if (members := _NAMED_CLASSES.get(name.strip("[:^]"))) is None:
            raise ValueError(f"unknown class {name}")
        return _Class(members, is_negated="^" in name)
    if name[1] in "pP":
        # Written as the negation of its opposite, so that the line break can be left out.
        return _Class("\\" + name[1].swapcase() + name[2:], is_negated=True)
    return _Class(_PERL_CLASSES[name[1].lower()], is_negated=name[1].isupper())


def _range(first: str, last: str) -> _Class:
    low, high, line_break = _code_point(first), _code_point(last), ord("\n")
    if low > high:
        raise ValueError(f"the range {first}-{last} runs backwards")
    halves = [(low, min(high, line_break - 1)), (max(low, line_break + 1), high)]
    return _Class("".join(f"{_literal(start)}-{_literal(end)}" for start, end in halves if start <= end))


def _code_point(character: str) -> int:
    """Reads one character, which may be written as an escape."""
    if len(character) == 1:
        return ord(character)
    escaped = character[1:]
    if escaped in _CONTROLS:
        return ord(_CONTROLS[escaped])
    if re.fullmatch(r"x\{?[0-9A-Fa-f]+\}?", escaped):
        return int(escaped[1:].strip("{}"), 16)
    if re.fullmatch("0|[0-7]{2,3}", escaped):
        return int(escaped, 8)
    if len(escaped) == 1 and not escaped.isalnum():
        return ord(escaped)
    raise ValueError(f"unknown escape {character}")


def _literal(code_point: int) -> str:
    return _NOTHING if code_point == ord("\n") else rf"\x{{{code_point:x}}}"
