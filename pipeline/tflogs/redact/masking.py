"""Applies the pattern rules: secrets by their names and shapes, quoted values, scripts and HTTP bodies."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from operator import itemgetter

from tflogs.redact.blocks import BODY_BLOCKS, GAP_BLOCKS, SECRET_BLOCKS, block_spans
from tflogs.redact.bodies import with_error_code
from tflogs.redact.dumps import DUMP_STARTS
from tflogs.redact.entropy import find_random_tokens
from tflogs.redact.entropy_hints import HINT_TRIGGERS, hints_anywhere, hints_in_free_text
from tflogs.redact.known import KnownValues
from tflogs.redact.matching import find_secrets
from tflogs.redact.names import outside_names
from tflogs.redact.policy import Policy, compile_user_pattern
from tflogs.redact.provider_errors import PROVIDER_ERROR_BLOCKS, PROVIDER_ERROR_RULES
from tflogs.redact.rules import BODY_RULES, SECRET_RULES, Rule
from tflogs.redact.scan import Scanner
from tflogs.redact.scripts import SCRIPT_BLOCKS, SCRIPT_ERRORS, SCRIPT_RULES
from tflogs.redact.state import State
from tflogs.redact.syntax import BODY_MASK, JSON_VALUE_MASK, SECRET_KEY, SECRET_MASK, Span, inside_quotes
from tflogs.redact.values import VALUE_BLOCKS, VALUE_RULES

# No option turns these off.
_FIXED_RULES = SECRET_RULES | VALUE_RULES | PROVIDER_ERROR_RULES
_FIXED_BLOCKS = SECRET_BLOCKS | GAP_BLOCKS | VALUE_BLOCKS | PROVIDER_ERROR_BLOCKS
_RULE_TABLES = (_FIXED_RULES, BODY_RULES, SCRIPT_RULES)
_OTHER_TABLES = (_FIXED_BLOCKS, BODY_BLOCKS, SCRIPT_BLOCKS, DUMP_STARTS, SCRIPT_ERRORS)
_TRIGGERS = [*dict.fromkeys(entry.trigger for table in _RULE_TABLES + _OTHER_TABLES for entry in table.values())]
_TRIGGERS += HINT_TRIGGERS
_SCANNER = Scanner(_TRIGGERS)
_MAX_BYTES_BACK = 4096
_QUOTE = ord('"')
_MAYBE_CLOSING_QUOTE = re.compile(rb'"(?:(?<!\\")|(?<=\\\\"))')
_OPEN_FIELD = re.compile(rb' diagnostic_\w+="(?>[^"\\]++|\\.)*+\Z')
_AFTER_A_QUOTE = re.compile(rb'(?<=[^\\]")(?:[,}\] ]++\Z|(?P<field> [\w.@]++=))')
_JSON_STRING = re.compile(inside_quotes(0).encode())


class Masker:
    """Masks whole lines under one policy. One scan finds every trigger, and each rule is tried only at its own."""

    def __init__(self, policy: Policy, *, masks_random_tokens: bool = True) -> None:
        self._policy, self._masks_random_tokens = policy, masks_random_tokens
        self._rules = _rules_by_trigger(not policy.keep_http_bodies, not policy.keep_script_output)
        self._blocks = _FIXED_BLOCKS | ({} if policy.keep_http_bodies else BODY_BLOCKS)
        self._blocks |= {} if policy.keep_script_output else SCRIPT_BLOCKS
        self._known = _known_values(policy.known_values) if policy.known_values else None
        self._user_patterns = [compile_user_pattern(pattern) for pattern in policy.patterns]

    def mask(self, lines: bytes, state: State) -> bytes:
        """Returns whole lines with their masks."""
        ends = dict(zip(_TRIGGERS, _SCANNER.hits(lines), strict=True))
        found = list(self._spans(lines, ends, state))
        spans = [span for span in found if span[2] != SECRET_MASK]
        spans += outside_names([span for span in found if span[2] == SECRET_MASK], lines)
        for pattern in self._user_patterns:
            spans += ((start, end, SECRET_MASK) for start, end in pattern.group_spans(lines) if start < end)
        return _replace(lines, spans)

    def _spans(self, lines: bytes, ends: Mapping[str, list[int]], state: State) -> Iterator[Span]:
        for trigger, rules in self._rules.items():
            if ends[trigger]:
                yield from find_secrets(rules, lines, ends[trigger])
        for name, block in self._blocks.items():
            if ends[block.trigger] or name in state.blocks:
                yield from block_spans(name, block, lines, ends[block.trigger], state.blocks)
        yield from state.scalars.spans(lines, ends[SECRET_KEY])
        if self._masks_random_tokens:
            hints = hints_anywhere(lines) if self._policy.kept else hints_in_free_text(lines, ends, state.blocks)
            yield from find_random_tokens(lines, hints)
        if not self._policy.keep_http_bodies:
            yield from state.dumps.spans(
                lines, sorted(end for one in DUMP_STARTS.values() for end in ends[one.trigger])
            )
        if not self._policy.keep_script_output:
            starts = ((end, kind) for kind, error in SCRIPT_ERRORS.items() for end in ends[error.trigger])
            yield from state.scripts.spans(lines, sorted(starts, key=itemgetter(0)))
        if self._known:
            yield from self._known.spans(lines)


@cache
def _rules_by_trigger(bodies: bool, scripts: bool) -> Mapping[str, list[Rule]]:
    rules: dict[str, list[Rule]] = {}
    for table in (_FIXED_RULES, BODY_RULES if bodies else {}, SCRIPT_RULES if scripts else {}):
        for rule in table.values():
            rules.setdefault(rule.trigger, []).append(rule)
    return rules


# A job has one set of values, and a redactor for each stream and label.
_known_values = lru_cache(maxsize=2)(KnownValues)


def _line_before(lines: bytes, position: int) -> bytes:
    return lines[max(position - _MAX_BYTES_BACK, 0) : position].rpartition(b"\n")[2]


def _is_in_quoted_field(lines: bytes, position: int) -> bool:
    return bool(_OPEN_FIELD.search(_line_before(lines, position)))


def _follows_a_string(lines: bytes, start: int, end: int) -> bool:
    """Tells whether a span is only the record's next member or field, after a message that ends like `password "`."""
    if not (after := _AFTER_A_QUOTE.match(lines, start, end)):
        return False
    before = _line_before(lines, start)
    is_closing_quote = len(before) < _MAX_BYTES_BACK and len(_MAYBE_CLOSING_QUOTE.findall(before)) % 2 == 0
    return is_closing_quote or not after["field"]


def _replace(lines: bytes, spans: Iterable[Span]) -> bytes:
    parts: list[bytes | memoryview] = []
    view, position, line_end, in_json = memoryview(lines), 0, 0, False
    for start, end, mask in sorted(spans, key=lambda span: (span[0], -span[1], span[2] == SECRET_MASK, span[2])):
        if end <= position or _follows_a_string(lines, start, end):
            continue
        # A mask that swallowed a closing quote would cost the whole JSON record.
        if _QUOTE in (secret := lines[start:end]) and mask != JSON_VALUE_MASK:
            if start >= line_end:
                in_json = lines.startswith(b'{"@', lines.rfind(b"\n", 0, start) + 1)
                line_end = lines.find(b"\n", start) + 1 or len(lines)
            in_field = not in_json and _is_in_quoted_field(lines, start)
            if (
                (in_json or in_field)
                and _MAYBE_CLOSING_QUOTE.search(secret)
                and (string := _JSON_STRING.match(lines, start, end))
            ):
                end = string.end()
        if end <= start:
            continue
        if position <= start:
            parts += (view[position:start], with_error_code(mask, secret) if mask == BODY_MASK else mask)
        position = max(position, end)
    return b"".join([*parts, view[position:]]) if parts else lines
