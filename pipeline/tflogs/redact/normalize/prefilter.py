"""Finds the lines that may have framing. Most logs have none, and pass through in bulk."""

from itertools import chain

from tflogs.redact.normalize.learned_prefixes import LEARNING_PREFILTER
from tflogs.redact.normalize.powershell import PROGRAM_NAME
from tflogs.redact.normalize.prefixes import PREFIX_PREFILTER
from tflogs.redact.normalize.terragrunt import TERRAGRUNT_PREFILTER
from tflogs.redact.normalize.wrappers import WRAPPER_PREFILTER
from tflogs.redact.scan import Scanner

# A control character, or the first byte of a BOM or of a colour that is spelt out.
MAYBE_CONTROL = r"[\x00-\x08\x0b-\x1f\xef^]"
_CONTROL_PREFILTER = (r"[\x00-\x08\x0b-\x1f]", r"\xef\xbb\xbf", r"\^\[\[")
_PREFILTER = Scanner(
    _CONTROL_PREFILTER
    + PREFIX_PREFILTER
    + WRAPPER_PREFILTER
    + TERRAGRUNT_PREFILTER
    + LEARNING_PREFILTER
    + (PROGRAM_NAME,)
)

# A text with nothing but records and their indented lines has none of these, which is far quicker to see.
_IN_TIME = r"\d:.TZ+\-"
_UNUSUAL_STARTS = (
    r"[^2{ \n]",  # neither a time, nor JSON, nor an indent
    rf"2[{_IN_TIME}]{{0,18}} ",  # too short for a record's time
    rf"2[{_IN_TIME}]*\.\d{{7}}",  # too exact for it
    rf"2[{_IN_TIME}]*(?:[^{_IN_TIME} ]| [^\[]| \[[^A-Z])",  # no level follows it
    r'\{[^"]|\{"[^@]|\{"@t',  # JSON that is no record
    r" [ \t]*\*",  # an item of Terragrunt's report
)
_UNUSUAL = Scanner([MAYBE_CONTROL, f"^(?:{'|'.join(_UNUSUAL_STARTS)})"])


def may_have_framing(lines: bytes) -> bool:
    return _UNUSUAL.finds(lines) and _PREFILTER.finds(lines)


def signs_of_framing(lines: bytes) -> list[int]:
    """Returns where each sign of framing ends, in order."""
    return sorted(chain.from_iterable(_PREFILTER.hits(lines)))
