"""Applies the allow-list to the providers' records of one log."""

from tflogs.redact.dumps import DUMP_STARTS, DumpReader
from tflogs.redact.policy import Policy
from tflogs.redact.providers.json_records import JsonRecords
from tflogs.redact.providers.state import ProviderState
from tflogs.redact.providers.text_records import TextRecords
from tflogs.redact.scan import Scanner

_ANY_JSON, _ANY_TEXT = Scanner([r'\{"@']), Scanner([r'^(?:[^{]|\{[^"]|\{"[^@])'])
_DUMP_SCANNER = Scanner([start.trigger for start in DUMP_STARTS.values()])


class ProviderRecords:
    def __init__(self, policy: Policy) -> None:
        self._keeps_bodies = policy.keep_http_bodies
        self._text, self._json = TextRecords(policy), JsonRecords(policy)

    def reduce(self, lines: bytes, state: ProviderState, dumps: DumpReader) -> bytes:
        """Returns whole lines without what is not known to be safe. `dumps` finds the bodies that are to stay."""
        numbers = self._body_lines(lines, dumps) if self._keeps_bodies else set()
        has_json = _ANY_JSON.finds(lines)
        if not has_json or state.in_record or state.lines_in_doubt or _ANY_TEXT.finds(lines):
            lines = self._text.reduce(lines, state, _ends_of(numbers, lines))
        return self._json.reduce(lines, state, _ends_of(numbers, lines)) if has_json else lines

    def _body_lines(self, lines: bytes, dumps: DumpReader) -> set[int]:
        numbers, number, position = set(), 0, 0
        for start, _end, _mask in dumps.spans(lines, sorted(end for ends in _DUMP_SCANNER.hits(lines) for end in ends)):
            number, position = number + lines.count(b"\n", position, start), start
            numbers.add(number)
        return numbers


def _ends_of(numbers: set[int], lines: bytes) -> set[int]:
    """Returns the offsets at which the lines with those numbers end."""
    ends, end = set(), -1
    for number, line in enumerate(lines.split(b"\n") if numbers else ()):
        end += len(line) + 1
        if number in numbers:
            ends.add(end)
    return ends
