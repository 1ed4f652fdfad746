"""Keeps an API's error code when the text around it is left out."""

import re

# Only words: a key called "code" can hold a secret too.
_CODE = r'((?:[A-Z]{1,4}[a-z]{1,20}(?:ID)?\.?){1,8}|[A-Z]{2,20}(?:_[A-Z]{2,20}){1,6})[<"\\\]]'
_IN_JSON = r'\\*": ?\\*"(?:[\w.]{0,80}#)?'
# One pattern for each beginning, since Python finds a fixed beginning quickly.
_BEFORE_CODE = (
    rf"ode(?<=[cC]ode)(?:>|\\u003e|{_IN_JSON})",
    f"__type{_IN_JSON}",
    f"status{_IN_JSON}",
    r"\[\w+ omitted, error ",
)
_CODE_SEARCHES = [re.compile((before + _CODE).encode()).search for before in _BEFORE_CODE]


def with_error_code(mask: bytes, omitted: bytes) -> bytes:
    """Returns the mask, with the API's error code if the omitted text has one."""
    for search in _CODE_SEARCHES:
        if code := search(omitted):
            return b"%b, error %b]" % (mask[:-1], code[1])
    return mask
