"""Picks the safe ones out of the `key=value` fields on one line of a text log."""

import re
from collections.abc import Callable
from functools import cached_property

from tflogs.redact.bodies import with_error_code
from tflogs.redact.policy import Policy
from tflogs.redact.providers.safe import ERROR_TEXT_FIELDS, NAME_FIELDS, SAFE_VALUES
from tflogs.redact.syntax import ANY_MASK, BODY_FIELD, BODY_MASK, TEXT_MASK, as_tree, compiled

KEY = r"[A-Za-z0-9_.@-]++="
# A message may end in what looks like a field, and a colon follows it.
_END = rf'(?=:? ++(?:[^ "=]++=|{ANY_MASK})|:? *$)'
# The ways in which a quoted value can run, in the order in which they are tried.
_QUOTINGS = (
    r'"[^"]*+(?<!\\)"(?=:? |$)',  # with no quotes inside, as most are
    rf'"(?>[^"]*+(?<=\\)")*+[^"]*+"{_END}',  # with escaped ones
    rf'"(?:[^"]*+(?<=\\)")+{_END}',  # with a backslash at its end, since those are not escaped
    rf'"(?>[^"]*+"(?!{_END}))*+[^"]*+"?',  # with bare ones, as old versions write it; or cut
)
_QUOTED = f"(?>{'|'.join(_QUOTINGS)})"
# Only a list with quotes or several items can have spaces.
_LIST = rf'\[(?=[^ "]*+(?:"|(?<=,) ))(?>[^"\]]++|"(?>[^"\\]++|\\.)*+"?|\](?!{_END}))*+'
_ANY_VALUE = rf"(?:{_QUOTED}|[^ ]++)"
_SAFE_FIELD = as_tree(
    {key: f'="?{value}"?(?![^ ])' for key, value in SAFE_VALUES.items()}
    | dict.fromkeys(NAME_FIELDS, '=(?:[^ "][^ ]*+|"[^ ]++(?<="))')
    | dict.fromkeys(ERROR_TEXT_FIELDS, f"={_ANY_VALUE}")
    | {"[": ANY_MASK.removeprefix(r"\[")}
)
_BARE = r'[^"\[ ]'  # how most values begin
_ANY_KEY = r"[\0-\t\v-\x1f!-<>-\xff]*+"  # Python matches `[^ =\n]` more slowly
_OTHER_FIELD = rf" ?+{_ANY_KEY}(?:={'|='.join([_BARE, *_QUOTINGS, _LIST])}|)[^ ]*+"
_BODY = re.compile(rb'body=(?!""|\Z)')


class TextFields:
    def __init__(self, policy: Policy) -> None:
        self._keeps_bodies = policy.keep_http_bodies

    @cached_property
    def _find_safe(self) -> Callable[[bytes], list[bytes]]:
        """Is compiled when first needed: a redactor for a label or a JSON log meets no such fields."""
        bodies = f"|{BODY_FIELD}={_ANY_VALUE}" if self._keeps_bodies else ""
        # A match is some safe fields and then another one, whole: a part of its value may look like a safe field.
        return compiled(rf"((?> (?:{_SAFE_FIELD}{bodies}))*+){_OTHER_FIELD}").findall

    def reduce(self, text: bytes) -> bytes:
        """Returns the safe ones of the fields, each after a space, behind a mark if there were others."""
        safe = b"".join(self._find_safe(text))
        if len(safe) == len(text):
            return text
        start = -1 if self._keeps_bodies else text.find(b"body=")
        body = start >= 0 and _BODY.search(text, start)
        return b" " + (with_error_code(BODY_MASK, text[body.end() :]) if body else TEXT_MASK) + safe


def without_value(lines: bytes) -> bytes:
    """Leaves a field's lines empty, but for the error codes in them."""
    if with_error_code(BODY_MASK, lines) == BODY_MASK:
        return b"\n" * lines.count(b"\n")
    masks = (with_error_code(BODY_MASK, line) for line in lines.split(b"\n"))
    return b"\n".join(b"" if mask == BODY_MASK else b"   " + mask for mask in masks)
