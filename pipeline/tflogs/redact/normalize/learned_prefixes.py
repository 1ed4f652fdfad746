"""Learns a prefix that no table lists from the lines with which Terraform begins, and takes it off the lines below."""

import re

from tflogs.redact.normalize.line_tags import Line
from tflogs.redact.syntax import BAR

_RECORD_TIME = r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:[\d:.Z+-]+ "
_ADDRESS = r'(?:module|data|[a-z][\w-]*_\w+)\.(?:[^ \n"]|"[^"\n]*")+'
# Terraform prints each of these as a whole line, before the values and traces of a step.
_OPENINGS = (
    rf"{_RECORD_TIME}\[INFO\] +(?:Terraform|OpenTofu) version: [\w. +-]*$",
    r'\{"@level":"info","@message":"(?:Terraform|OpenTofu) version: .*\}$',
    r"Initializing the backend\.\.\.$",
    r"(?:Terraform|OpenTofu) used the selected providers to [\w .:]*$",
    rf"{_ADDRESS}: (?:Creating|Reading|Modifying|Destroying|Refreshing state)\.\.\.(?: \[id=.*\])?$",
)
# A step may begin with these too. But scripts quote them in their own messages, so they teach no first prefix.
_LATER_OPENINGS = (*_OPENINGS, "╷$", "Changes to Outputs:$", r"(?:Apply|Destroy) complete! Resources: [\w ,]+\.$")
_PREFIX_END = r"[ \t:|]"
LEARNING_PREFILTER = tuple(_PREFIX_END + opening for opening in _OPENINGS)
# The AWS CLI puts a tab before each message but the first.
_PREFIX = rf"(\t|\S.{{0,200}}?{_PREFIX_END})"
_BEFORE_OPENING = re.compile(rf"{_PREFIX}(?:{'|'.join(_OPENINGS)})".encode())
_BEFORE_LATER_OPENING = re.compile(rf"{_PREFIX}(?:{'|'.join(_LATER_OPENINGS)})".encode())
# One Terraform quotes another in a record, an error, a value or a provisioner's output. An emoji is no bar.
_QUOTES = re.compile(rf'{_RECORD_TIME}\[[A-Z]|│|^(?!\xf0){BAR} |-exec\): |Output: | = |"'.encode())
_MAX_PREFIXES = 100


class LearnedPrefixes:
    """The prefixes that one log has shown so far. A line has one of them if it differs only in numbers and padding."""

    def __init__(self) -> None:
        self.patterns: list[re.Pattern[bytes]] = []
        self._latest = 0  # the number of the latest line's prefix; a line without one goes on from that line

    def remove(self, line: Line) -> Line:
        """Returns the line without its prefix, which it may be the first to show."""
        text = self._without_prefix(line.text)
        if not self.patterns:
            return line
        # Each prefix may be that of a parallel step, whose lines must not end the masking of another's value.
        return line._replace(text=text, stream=line.stream + (b"%d" % self._latest if self._latest else b""))

    def _without_prefix(self, text: bytes) -> bytes:
        for number, pattern in enumerate(self.patterns):
            if prefix := pattern.match(text):
                self._latest = number
                return text[prefix.end() :]
        prefix = (_BEFORE_LATER_OPENING if self.patterns else _BEFORE_OPENING).match(text)
        if not prefix or _QUOTES.search(prefix[1]) or len(self.patterns) == _MAX_PREFIXES:
            return text
        self._latest = len(self.patterns)
        self.patterns.append(_pattern_of(prefix[1]))
        return text[prefix.end(1) :]


def _pattern_of(prefix: bytes) -> re.Pattern[bytes]:
    """The spaces at a prefix's end are exact, since more are the line's own indent. An empty line may lack them."""
    words = [rb"\d++".join(map(re.escape, re.split(rb"\d+", word))) for word in prefix.split()]
    spaces = prefix[len(prefix.rstrip()) :]
    return re.compile(rb"\s++".join(words) + rb"(?:%b|$)" % spaces)
