"""What is written in the place of an HTTP body."""

import re
from bisect import bisect

from tflogs.redact.syntax import Span

BODY_MASK = b"[body omitted]"
BEFORE_ERROR_CODE = r'Code(?:>|\\u003e)|(?:__type|[cC]ode|status)\\*": ?\\*"|omitted, error '
_API_ERROR_CODE = re.compile(
    rf'(?:{BEFORE_ERROR_CODE})(?:(?<=")[\w.]{{0,80}}#)?'
    # Only words: a key called "code" can hold a secret too.
    r'((?:[A-Z]{1,4}[a-z]{1,20}(?:ID)?\.?){1,8}|[A-Z]{2,20}(?:_[A-Z]{2,20}){1,6})[<"\\\]]'.encode()
)


def keep_error_codes(spans: list[Span], lines: bytes, trigger_ends: list[int]) -> None:
    """Put the API's error code into the mask of each body that has one."""
    for place, (start, end, mask) in enumerate(spans if trigger_ends else ()):
        is_suspect = mask == BODY_MASK and bisect(trigger_ends, start) < bisect(trigger_ends, end)
        if is_suspect and (code := _API_ERROR_CODE.search(lines[start:end])):
            spans[place] = start, end, b"[body omitted, error %b]" % code[1]
