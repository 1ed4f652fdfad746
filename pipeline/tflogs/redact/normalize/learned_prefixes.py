"""Learns a prefix that no table lists from the lines with which Terraform begins, and takes it off the lines below."""

import re

from tflogs.redact.normalize.line_tags import Line

_RECORD_TIME = r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:[\d:.Z+-]+ "
_ADDRESS = r'[a-z][\w-]*\.(?:[^ \n"]|"[^"\n]*")+'
# Terraform prints each of these as a whole line, before the values and traces of a step.
_OPENINGS = (
    rf"{_RECORD_TIME}\[INFO\] +(?:Terraform|OpenTofu) version: [\w. +-]*$",
    r'\{"@level":"info","@message":"(?:Terraform|OpenTofu) version: .*\}$',
    r"Initializing the backend\.\.\.$",
    r"(?:Terraform|OpenTofu) used the selected providers to [\w .:]*$",
    rf"{_ADDRESS}: (?:Creating|Reading|Modifying|Destroying|Refreshing state)\.\.\.(?: \[id=.*\])?$",
    r"No changes\. Your infrastructure matches the configuration\.$",
    r"Changes to Outputs:$",
    r"(?:Apply|Destroy) complete! Resources: [\w ,]+\.$",
)
_PREFIX_END = r"[ \t:|]"
LEARNING_PREFILTER = tuple(_PREFIX_END + opening for opening in _OPENINGS)
# The AWS CLI puts a tab before each message but the first.
_PREFIX = rf"(\t|\S.{{0,200}}?{_PREFIX_END})"
_BEFORE_OPENING = re.compile(rf"{_PREFIX}(?:{'|'.join(_OPENINGS)})".encode())
# A step may begin with an error. Other programs' messages end in the top of its box too, so this needs a first prefix.
_BEFORE_BOX = re.compile(f"{_PREFIX}╷$".encode())
# One Terraform quotes another in a record, an error, a value or a provisioner's output.
_QUOTES = re.compile(rf'{_RECORD_TIME}\[[A-Z]|│|^\| |-exec\): |Output: | = |"'.encode())
_MAX_PREFIXES = 100


class LearnedPrefixes:
    """The prefixes that one log has shown so far. A line has one of them if it differs only in numbers and padding."""

    def __init__(self) -> None:
        self.patterns: list[re.Pattern[bytes]] = []

    def remove(self, line: Line) -> Line:
        """Returns the line without its prefix, which it may be the first to show."""
        for pattern in self.patterns:
            if prefix := pattern.match(line.text):
                return line._replace(text=line.text[prefix.end() :])
        prefix = _BEFORE_OPENING.match(line.text) or (_BEFORE_BOX.match(line.text) if self.patterns else None)
        if not prefix or _QUOTES.search(prefix[1]) or len(self.patterns) == _MAX_PREFIXES:
            return line
        self.patterns.append(_pattern_of(prefix[1]))
        return line._replace(text=line.text[prefix.end(1) :])


def _pattern_of(prefix: bytes) -> re.Pattern[bytes]:
    """The spaces at a prefix's end are exact, since more are the line's own indent. An empty line may lack them."""
    words = [rb"\d++".join(map(re.escape, re.split(rb"\d+", word))) for word in prefix.split()]
    spaces = prefix[len(prefix.rstrip()) :]
    return re.compile(rb"\s++".join(words) + rb"(?:%b|$)" % spaces)
