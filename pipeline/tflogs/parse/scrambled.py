"""Tells a log whose lines an export has turned round or run together. Its secrets would not be found in it."""

import re
from itertools import islice, pairwise

from tflogs.redact.normalize.line_tags import TAG_START

_TIME = rb"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?"
_RECORD = rb"[\n\x07](?=%%b)(%b)\S{0,6} \[[A-Z]+ ?\]" % _TIME  # at the start of a line, or behind its tag
# Each of these clocks is judged alone, since their zones may differ.
_CLOCKS = (
    re.compile(_RECORD % rb"\d{4}-"),
    re.compile(_RECORD % rb"\d{4}/"),  # the core's, up to 0.14
    re.compile(rb'"@timestamp":"(%b)' % _TIME),  # of a record in JSON
    re.compile(rb"%b(%b)" % (TAG_START, _TIME)),  # of a prefix or a wrapper
)
_TAB_BEFORE_A_LINE = re.compile(rb'\t(?:%b\S{0,6} \[[A-Z]|\{"@level"|%b|  +[-+~] )' % (_TIME, "│".encode()))
_TIMES_COMPARED, _BYTES_SEARCHED_FOR_TABS = 200, 1 << 16
_MIN_SIGNS = 3


def why_scrambled(lines: bytes) -> str | None:
    """Returns the cause and its remedy, given the redacted lines in which a file first shows Terraform."""
    if any(_runs_backwards(clock, lines) for clock in _CLOCKS):
        return "its newest line comes first; export it oldest first, or turn it round with `tac`"
    sample = lines[:_BYTES_SEARCHED_FOR_TABS]
    if len(_TAB_BEFORE_A_LINE.findall(sample)) >= 2 * sample.count(b"\n") + _MIN_SIGNS:
        return "tabs stand for its line breaks, as in the AWS CLI's `--output text`; take its lines out of the JSON"
    return None


def _runs_backwards(clock: re.Pattern[bytes], lines: bytes) -> bool:
    """Several writers can put a few lines out of order, but not most of them."""
    times = [found[1] for found in islice(clock.finditer(lines), _TIMES_COMPARED)]
    falls = sum(later < earlier for earlier, later in pairwise(times))
    rises = sum(later > earlier for earlier, later in pairwise(times))
    return falls >= 3 * rises + _MIN_SIGNS
