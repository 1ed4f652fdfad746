"""Takes the lines of one error on the console apart, and judges whether they are an error at all."""

import re
from typing import NamedTuple

from tflogs.enrich.addresses import ADDRESS
from tflogs.enrich.error_reports import is_in_terraforms_words, split_summary

_LABEL = re.compile(r"\AError: *")
# CDKTF puts the construct's name after the address.
_WITH = re.compile(rf'with (?:({ADDRESS})(?: \([^()]+\))?|(\S*provider\["[^\s,]+)),?$')
_LOCATION = re.compile(r"on (\S.{0,300}?) line (\d{1,9})(?:, in .*)?:$")
_SOURCE = re.compile(r"on (?=.*:$).+ line \d|\d+:(?: |$)|[├│]")


class ConsoleError(NamedTuple):
    """The parts of an error as the console shows it."""

    text: str  # the summary and the detail, without the label, the place and the source lines
    summary: str
    detail: str
    address: str | None  # of the resource that it names
    node: str | None  # the provider that it names
    location: str | None  # `file:line`

    @property
    def is_vague(self) -> bool:
        """Whether nothing in it shows Terraform. Without a box, it may be part of a warning or another program's."""
        names_a_place = self.address or self.node or self.location
        return bool(self.summary) and not names_a_place and not is_in_terraforms_words(self.summary, self.detail)


def read_error(lines: list[str]) -> ConsoleError:
    """Returns the parts of an error, given its lines without their bars and indents."""
    first, *rest = lines
    words = [line for line in rest if not _WITH.match(line) and not _SOURCE.match(line)]
    text = _LABEL.sub("", "\n".join([first, *words]))
    summary, detail = map(str.strip, split_summary(text))
    return ConsoleError(text, summary, detail, *_place(rest))


def _place(lines: list[str]) -> tuple[str | None, str | None, str | None]:
    """Returns the resource or the provider that an error names, and its `file:line`. They follow its summary.

    A summary can have many paragraphs. Any place after the first is one that the detail quotes.
    """
    first = next((number for number, line in enumerate(lines) if _WITH.match(line) or _LOCATION.match(line)), 0)
    nearby = lines[first : first + 4]
    named, location = (next(filter(None, map(pattern.match, nearby)), None) for pattern in (_WITH, _LOCATION))
    address, node = named.groups() if named else (None, None)
    return address, node, f"{location[1]}:{location[2]}" if location else None
