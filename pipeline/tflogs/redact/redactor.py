"""Applies the secret rules. The result does not depend on how the input was cut, and a second pass changes nothing."""

import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from functools import cache

import re2

from tflogs.line_tags import without_tags
from tflogs.redact.blocks import BODY_BLOCKS, SECRET_BLOCKS, BlockReader
from tflogs.redact.bodies import BEFORE_ERROR_CODE, keep_error_codes
from tflogs.redact.dumps import DUMP_STARTS, DumpReader
from tflogs.redact.lines import LineAssembler
from tflogs.redact.matching import find_secrets, outside_headers
from tflogs.redact.policy import Policy, compile_user_pattern
from tflogs.redact.rules import AUTH_HEADER, BODY_RULES, SECRET_RULES, Rule
from tflogs.redact.scalars import SCALAR_SIGN, ScalarReader
from tflogs.redact.streams import Streams
from tflogs.redact.syntax import SECRET_KEY, SECRET_MASK, Span, inside_quotes
from tflogs.scan import Scanner

_TABLES = (SECRET_RULES, BODY_RULES, SECRET_BLOCKS, BODY_BLOCKS, DUMP_STARTS)
_TRIGGERS = [*dict.fromkeys(entry.trigger for table in _TABLES for entry in table.values())]
_TRIGGERS += BEFORE_ERROR_CODE, SCALAR_SIGN
_SCANNER = Scanner(_TRIGGERS)
_QUOTE = ord('"')
_MAYBE_CLOSING_QUOTE = re.compile(rb'"(?:(?<!\\")|(?<=\\\\"))')
_JSON_STRING = re.compile(inside_quotes(0).encode())


class Redactor:
    """Takes one log's bytes in order, and returns its clean, redacted lines."""

    def __init__(self, policy: Policy) -> None:
        self._assembler = LineAssembler()
        self._plain = _Masker(policy)
        self._streams = Streams(lambda lines, masker: masker.mask(lines), lambda: _Masker(policy), self._plain, {})

    def feed(self, data: bytes) -> bytes:
        lines = self._assembler.feed(data)
        return lines and self._streams.feed(lines)

    def finish(self) -> bytes:
        return self._streams.feed(self._assembler.finish(), last=True)

    def continue_from(self, earlier: "Redactor") -> None:
        """Stay inside any key or body that another file ended in."""
        self._plain.continue_from(earlier._plain)


class _Masker:
    def __init__(self, policy: Policy) -> None:
        bodies = not policy.keep_http_bodies
        self._rules = _rules_by_trigger(bodies)
        blocks = [*SECRET_BLOCKS.values(), *(BODY_BLOCKS.values() if bodies else ())]
        self._blocks = [(block.trigger, BlockReader(block)) for block in blocks]
        self._scalars = ScalarReader()
        self._dumps = DumpReader() if bodies else None
        self._user_patterns = [compile_user_pattern(pattern) for pattern in policy.patterns]
        if policy.known_values:
            self._user_patterns.append(compile_user_pattern("|".join(map(re2.escape, policy.known_values))))

    def continue_from(self, earlier: "_Masker") -> None:
        self._blocks, self._scalars, self._dumps = deepcopy((earlier._blocks, earlier._scalars, earlier._dumps))

    def mask(self, lines: bytes) -> bytes:
        hits = _SCANNER.hits(lines)
        ends = dict(zip(_TRIGGERS, hits, strict=True))
        spans: list[Span] = []
        for trigger, rules in self._rules.items():
            if ends[trigger]:
                spans += find_secrets(rules, lines, ends[trigger])
                if trigger == AUTH_HEADER:
                    ends[SECRET_KEY] = outside_headers(ends[SECRET_KEY], lines, spans)
        for trigger, reader in self._blocks:
            spans += reader.spans(lines, ends[trigger])
        spans += self._scalars.spans(lines, ends[SECRET_KEY] if ends[SCALAR_SIGN] else [])
        if self._dumps:
            dump_ends = sorted(end for start in DUMP_STARTS.values() for end in ends[start.trigger])
            spans += self._dumps.spans(lines, dump_ends)
        for pattern in self._user_patterns:
            spans += _find_user_secrets(pattern, lines)
        keep_error_codes(spans, lines, ends[BEFORE_ERROR_CODE])
        return _replace(lines, spans)


def compile_rules() -> None:
    """The first text would do it."""
    redact_bytes(b"token", Policy())


def redact_text(text: str, policy: Policy) -> str:
    """Redact a short value that is stored beside a log, such as its path."""
    return without_tags(redact_bytes(text.encode(errors="replace"), policy)).decode()


def redact_bytes(data: bytes, policy: Policy) -> bytes:
    redactor = Redactor(policy)
    return redactor.feed(data) + redactor.finish() if data else data


def redact_labels(labels: Mapping[str, str], policy: Policy) -> dict[str, str]:
    """A value is redacted after its key, which may say that it is a secret."""
    return {key: redact_text(f"{key}={value}", policy).partition("=")[2] for key, value in labels.items()}


@cache
def _rules_by_trigger(bodies: bool) -> Mapping[str, list[Rule]]:
    rules: dict[str, list[Rule]] = {AUTH_HEADER: []}  # headers come before the keys inside them
    for rule in (*SECRET_RULES.values(), *(BODY_RULES.values() if bodies else ())):
        rules.setdefault(rule.trigger, []).append(rule)
    return rules


def _find_user_secrets(pattern: "re.Pattern[bytes]", lines: bytes) -> Iterator[Span]:
    for match in pattern.finditer(lines):
        for start, end in map(match.span, range(1, pattern.groups + 1) if pattern.groups else [0]):
            if start < end:
                yield start, end, SECRET_MASK


def _replace(lines: bytes, spans: Iterable[Span]) -> bytes:
    parts: list[bytes | memoryview] = []
    view, position, line_end, in_json = memoryview(lines), 0, 0, False
    for start, end, mask in sorted(spans, key=lambda span: (span[0], -span[1], span[2])):
        if end <= position:
            continue
        # A mask that swallowed a closing quote would cost the whole JSON record.
        if _QUOTE in (secret := lines[start:end]):
            if start >= line_end:
                in_json = lines.startswith(b'{"@', lines.rfind(b"\n", 0, start) + 1)
                line_end = lines.find(b"\n", start) + 1 or len(lines)
            if in_json and _MAYBE_CLOSING_QUOTE.search(secret) and (string := _JSON_STRING.match(lines, start, end)):
                end = string.end()
        if start >= position:
            parts += (view[position:start], mask)
        position = max(position, end)
    return b"".join([*parts, view[position:]]) if parts else lines
