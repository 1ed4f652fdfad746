"""What is written in the place of an HTTP body."""

import re

from tflogs.scan import Scanner

_BEFORE_ERROR_CODE = r'Code(?:>|\\u003e)|(?:__type|[cC]ode|status)\\*": ?\\*"|omitted, error '
_MAYBE_ERROR_CODE = Scanner([_BEFORE_ERROR_CODE])
_API_ERROR_CODE = re.compile(
    rf'(?:{_BEFORE_ERROR_CODE})(?:(?<=")[\w.]{{0,80}}#)?'
    # Only words: a key called "code" can hold a secret too.
    r'((?:[A-Z]{1,4}[a-z]{1,20}(?:ID)?\.?){1,8}|[A-Z]{2,20}(?:_[A-Z]{2,20}){1,6})[<"\\\]]'.encode()
)


def body_mask(body: bytes) -> bytes:
    """Stands for an HTTP body, and keeps the API's error code."""
    code = _API_ERROR_CODE.search(body) if _MAYBE_ERROR_CODE.finds(body) else None
    return b"[body omitted, error %b]" % code[1] if code else b"[body omitted]"
