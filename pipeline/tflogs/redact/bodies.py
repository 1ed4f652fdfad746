"""Keeps an API's error code when the text around it is left out."""

import re

# Only words: a key called "code" can hold a secret too.
_CODE = r'((?:[A-Z]{1,4}[a-z]{1,20}(?:ID)?\.?){1,8}|[A-Z]{2,20}(?:_[A-Z]{2,20}){1,6})[<"\\\]]'
_IN_JSON = r'\\*": ?\\*"(?:[\w.]{0,80}#)?'
# Each pattern stands behind the text that it begins with, which Python finds sooner.
_BEFORE_CODE = {
    b"ode": rf"ode(?<=[cC]ode)(?:>|\\u003e|{_IN_JSON})",
    b"__type": f"__type{_IN_JSON}",
    b"status": f"status{_IN_JSON}",
    b"[": r"\[\w+ omitted, error ",
}
_CODE_SEARCHES = [
    (beginning, re.compile((before + _CODE).encode()).search) for beginning, before in _BEFORE_CODE.items()
]


def with_error_code(mask: bytes, omitted: bytes) -> bytes:
    """Returns the mask, with the API's error code if the omitted text has one."""
    for beginning, search in _CODE_SEARCHES:
        if (start := omitted.find(beginning)) >= 0 and (code := search(omitted, start)):
            return b"%b, error %b]" % (mask[:-1], code[1])
    return mask
