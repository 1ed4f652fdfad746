"""Applies the secret rules. The result does not depend on how the input was cut, and a second pass changes nothing."""

import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from functools import cache

import msgspec
import re2

from tflogs.failures import UsageError
from tflogs.redact.blocks import BODY_BLOCKS, SECRET_BLOCKS, BlockReader
from tflogs.redact.dressing import SIGNS_OF_DRESSING, Undresser
from tflogs.redact.dumps import DUMP_STARTS, DumpReader
from tflogs.redact.lines import LineAssembler
from tflogs.redact.matching import find_secrets
from tflogs.redact.rules import BODY_RULES, SECRET_RULES
from tflogs.redact.syntax import Span, inside_quotes, secret_mask
from tflogs.scan import Scanner, within_lines

_TABLES = (SECRET_RULES, BODY_RULES, SECRET_BLOCKS, BODY_BLOCKS, DUMP_STARTS)
_TRIGGERS = list(dict.fromkeys(entry.trigger for table in _TABLES for entry in table.values()))
_SCANNER = Scanner(_TRIGGERS, SIGNS_OF_DRESSING)
_MAYBE_CLOSING_QUOTE = re.compile(rb'"(?:(?<!\\")|(?<=\\\\"))')
_JSON_STRING = re.compile(inside_quotes(0).encode())


class Policy(msgspec.Struct, frozen=True):
    """What a user decides about redaction."""

    keep_http_bodies: bool = False
    patterns: tuple[str, ...] = ()  # RE2; the groups are masked, or the whole match if there is none

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            _compile_user_pattern(pattern)


class Redactor:
    """Takes one log's bytes in order, and returns its clean, redacted lines."""

    def __init__(self, policy: Policy) -> None:
        bodies = not policy.keep_http_bodies
        self._assembler = LineAssembler()
        self._undresser = Undresser()
        self._rules = [*SECRET_RULES.values(), *(BODY_RULES.values() if bodies else ())]
        blocks = [*SECRET_BLOCKS.values(), *(BODY_BLOCKS.values() if bodies else ())]
        self._blocks = [(block.trigger, BlockReader(block)) for block in blocks]
        self._dumps = DumpReader() if bodies else None
        self._user_patterns = [_compile_user_pattern(pattern) for pattern in policy.patterns]

    def feed(self, data: bytes) -> bytes:
        lines = self._assembler.feed(data)
        if self._undresser.holds_back or (hits := _SCANNER.hits_unless_signs(lines)) is None:
            hits = _SCANNER.hits(lines := self._undresser.feed(lines))
        return self._mask(lines, hits)

    def finish(self) -> bytes:
        lines = self._undresser.finish(self._assembler.finish())
        return self._mask(lines, _SCANNER.hits(lines))

    def continue_from(self, earlier: "Redactor") -> None:
        """Stay inside any key or body that another file ended in."""
        self._blocks, self._dumps = deepcopy((earlier._blocks, earlier._dumps))

    def _mask(self, lines: bytes, hits: list[list[int]]) -> bytes:
        if not lines:
            return lines
        ends = dict(zip(_TRIGGERS, hits, strict=True))
        spans = find_secrets(self._rules, lines, ends)
        for trigger, reader in self._blocks:
            spans += reader.spans(lines, ends[trigger])
        if self._dumps:
            dump_ends = sorted(end for start in DUMP_STARTS.values() for end in ends[start.trigger])
            spans += self._dumps.spans(lines, dump_ends)
        for pattern in self._user_patterns:
            spans += _find_user_secrets(pattern, lines)
        return _replace(lines, spans)


def compile_rules() -> None:
    """The first text would do it."""
    redact_bytes(b"token", Policy())


def redact_text(text: str, policy: Policy) -> str:
    """Redact a short value that is stored beside a log, such as its path."""
    return redact_bytes(text.encode(errors="replace"), policy).decode()


def redact_bytes(data: bytes, policy: Policy) -> bytes:
    redactor = Redactor(policy)
    return redactor.feed(data) + redactor.finish() if data else data


def redact_labels(labels: Mapping[str, str], policy: Policy) -> dict[str, str]:
    """A value is redacted after its key, which may say that it is a secret."""
    return {key: redact_text(f"{key}={value}", policy).partition("=")[2] for key, value in labels.items()}


@cache
def _compile_user_pattern(pattern: str) -> "re.Pattern[bytes]":
    try:
        expression = within_lines(pattern)  # a match over a line break would depend on where the input was cut
    except re2.error as error:
        raise UsageError(f"redaction pattern {pattern!r}: {error.args[0].decode()}") from None
    if expression.search(b""):
        raise UsageError(f"redaction pattern {pattern!r} matches the empty string")
    return expression


def _find_user_secrets(pattern: "re.Pattern[bytes]", lines: bytes) -> Iterator[Span]:
    for match in pattern.finditer(lines):
        for start, end in map(match.span, range(1, pattern.groups + 1) if pattern.groups else [0]):
            if start < end:
                yield start, end, secret_mask(b"")


def _replace(lines: bytes, spans: Iterable[Span]) -> bytes:
    parts: list[bytes] = []
    position = line_end = 0
    in_json = False
    for start, end, mask in sorted(spans, key=lambda span: (span[0], -span[1], span[2])):
        if start >= line_end:
            in_json = lines.startswith(b'{"@', lines.rfind(b"\n", 0, start) + 1)
            line_end = lines.find(b"\n", start) + 1 or len(lines)
        if end <= position:
            continue
        # A mask that swallowed a closing quote would cost the whole JSON record.
        if (
            in_json
            and _MAYBE_CLOSING_QUOTE.search(lines[start:end])
            and (string := _JSON_STRING.match(lines, start, end))
        ):
            end = string.end()
        if start >= position:
            parts += (lines[position:start], mask)
        position = max(position, end)
    return b"".join([*parts, lines[position:]]) if parts else lines
