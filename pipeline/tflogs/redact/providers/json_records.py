"""Reduces the providers' records of a JSON log. Each stays one line of JSON."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Any

import msgspec

from tflogs.redact.bodies import with_error_code
from tflogs.redact.console import JSON_RECORD_START
from tflogs.redact.policy import Policy
from tflogs.redact.providers.messages import TRACE_HEAD, safe_continuation, safe_message
from tflogs.redact.providers.safe import ERROR_TEXT_FIELDS, NAME_FIELDS, SAFE_VALUES, SDK_FIELDS
from tflogs.redact.providers.state import ProviderState, provider_name
from tflogs.redact.scan import Scanner
from tflogs.redact.syntax import ANY_MASK, BODY_FIELD, BODY_MASK, TEXT_MASK, compiled, inside_quotes, line_end

Record = dict[str, Any]


def _none_of(words: list[str]) -> str:
    """Returns a pattern for the shortest beginning of a text that starts with none of the words."""
    firsts = "".join(sorted({word[0] for word in words}))
    rests = {first: [word[1:] for word in words if word[0] == first] for first in firsts}
    deeper = [re.escape(first) + _none_of(rest) for first, rest in rests.items() if all(rest)]
    return f"(?:{'|'.join([f'[^{re.escape(firsts)}]', *deeper])})"


# Most records are the core's, or the plugin SDK's with a fixed message and safe fields. This finds the others.
_OTHER_MODULE = _none_of(["sdk.", 'provider"', "provider.stdio", 'plugin"', 'provisioner"', "terraform.ui", "tofu.ui"])
_OTHER_MEMBER = _none_of([f'{key}":' for key in f"{SDK_FIELDS} tf_attribute_path @timestamp timestamp".split()])
_SUSPECTS = Scanner(
    [
        rf'"@module": ?"{_OTHER_MODULE}',
        rf'"@module":"sdk\.[^\n]*,"{_OTHER_MEMBER}',
        r'"@module": "sdk\.',  # another program has written it anew, with spaces
        r'"@message": ?"unexpected data"',
        r'"@module": ?"(?:provider|plugin|provisioner)"[^\n]*"timestamp":',  # a provider that has no name of its own
        r'(?:[^A-Za-z0-9 ,./()"-]|\\")[A-Za-z0-9 ,./()-]*","@module":"sdk\.',  # a message with a value in it
        r'Value\(\\"|ElementKeyValue\(',  # an element of a set is named by its value
        r'[^}\n]\n|[^"]\}\n|\\"\}\n',  # a record that is cut; Hyperscan is far slower with these in one group
        rf"[^\n]{JSON_RECORD_START}",
    ]
)

_CORE_MODULE = re.compile(r"(?:provider|plugin|provisioner)(?:\.stdio)?|(?:terraform|tofu)\.ui")
_IS_BODY = re.compile(BODY_FIELD).fullmatch
_MEMBER = rf'"([\w@.:/-]{{1,200}})": ?("{inside_quotes(0)}"|\d++(?=,))'
_MESSAGE = rf'\{{(?:"@caller":"[^"]*+",)?"@level":"\w++","@message":"({inside_quotes(0)})'
_ALWAYS_SAFE = {*NAME_FIELDS, *ERROR_TEXT_FIELDS, "@message"}
_SAFE_IF_MATCHING = SAFE_VALUES | {"omitted": ANY_MASK}
_SCALARS = (str, int, float)
_MAX_CACHED_LENGTH = 400
_decode = msgspec.json.Decoder(Record).decode


class JsonRecords:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def reduce(self, lines: bytes, state: ProviderState, spared: Collection[int]) -> bytes:
        """Returns the lines without what is not known to be safe. Lines that end at `spared` offsets stay."""
        parts: list[bytes | memoryview] = []
        view, copied, end = memoryview(lines), 0, -1
        *hits, later_starts = _SUSPECTS.hits(lines)
        for hit in sorted(chain(*hits, _second_records(lines, later_starts))):
            if hit - 1 <= end:
                continue
            line_start, end = lines.rfind(b"\n", 0, hit - 1) + 1, line_end(lines, hit - 1)
            start = lines.find(b'{"', line_start, hit)
            # A provider's record that is too long is relayed as text, and has been dealt with as that.
            is_relayed = start > line_start and b"terraform-provider-" in lines[line_start:start]
            if start >= 0 and not is_relayed and end not in spared:
                parts += view[copied:start], self._reduce(lines[start:end], state)
                copied = end
        return b"".join([*parts, view[copied:]]) if parts else lines

    def _reduce(self, line: bytes, state: ProviderState) -> bytes:
        try:
            record = _decode(line)
        except (msgspec.DecodeError, RecursionError):
            if len(records := compiled(f"(?<=.)(?={JSON_RECORD_START})").split(line)) > 1:  # line breaks were lost
                return b"".join(self._reduce(one, state) for one in records)
            record = _whole_members(line)
            if "@module" not in record:
                return _without_cut_message(line)
        message, module = record.get("@message"), record.get("@module")
        # A provider that has no name logs under one of the core's, but only its records have a time of their own.
        provider = _provider_of(module, "timestamp" in record) if isinstance(module, str) else None
        if not isinstance(message, str) or (provider is None and message != "unexpected data"):
            return line
        if self._policy.keep_provider_text:
            provider = _provider_by_address(record) or provider
        if "@caller" in record or "timestamp" in record or provider is None:
            record["@message"] = self._message(provider, message, starts_a_record=True)
        elif not state.stays_whole(provider, message.encode(), self._policy, in_json_log=True):
            reduced = self._message(provider, message, starts_a_record=False)
            record["@message"] = TEXT_MASK.decode() if state.is_in_piece else reduced
        return msgspec.json.encode(record if provider in self._policy.keep_provider_text else self._safe_part(record))

    def _safe_part(self, record: Record) -> Record:
        """Takes out all but the safe members. If there were others, a member named `omitted` holds a mark."""
        count, (others, checks, bodies) = len(record), _sort_keys(tuple(record), self._policy.keep_http_bodies)
        body = "".join([str(record[key]) for key in bodies]) if bodies else ""
        for key in others:
            del record[key]
        for key, is_safe in checks:
            if not (isinstance(value := record[key], _SCALARS) and is_safe(value)):
                del record[key]
        if len(record) < count:
            mask = TEXT_MASK
            if body:
                is_success = record.get("http.status_code") == 200 or record.get("http.method")
                mask = BODY_MASK if is_success else with_error_code(BODY_MASK, body.encode())
            record["omitted"] = mask.decode()
        return record

    def _message(self, provider: str | None, message: str, *, starts_a_record: bool) -> str:
        is_dump = self._policy.keep_http_bodies and "HTTP/" in message and "\r\n\r\n" in message
        if is_dump or provider in self._policy.keep_provider_text:
            return message
        return (_cached_message if len(message) <= _MAX_CACHED_LENGTH else _safe_message)(message, starts_a_record)


def _second_records(lines: bytes, hits: list[int]) -> Iterator[int]:
    """Yields those beginnings of records that follow another record in their line, and not a prefix."""
    for earlier, hit in pairwise([0, *hits]):
        since_the_earlier = lines[max(earlier - len(b'{"@caller":'), 0) : hit]
        if since_the_earlier.rpartition(b"\n")[2].count(b'{"@') > 1:
            yield hit


def _without_cut_message(line: bytes) -> bytes:
    """Reduces a record that ends before it names its module, and so may be a provider's. It stays cut."""
    message = compiled(_MESSAGE).match(line)
    if not message or compiled(TRACE_HEAD).match(message[1]):
        return line
    return line[: message.start(1)] + safe_message(message[1], starts_a_record=True)


def _whole_members(line: bytes) -> Record:
    """Returns what can be read of a record that is cut or damaged."""
    record = {}
    for key, value in compiled(_MEMBER).findall(line):
        try:
            record[key.decode()] = msgspec.json.decode(value)
        except msgspec.DecodeError:
            record[key.decode()] = TEXT_MASK.decode()
    return record | {"omitted": TEXT_MASK.decode()}


@lru_cache(maxsize=256)
def _provider_of(module: str, has_own_time: bool) -> str | None:
    return None if _CORE_MODULE.fullmatch(module) and not has_own_time else provider_name(module.encode())


def _provider_by_address(record: Record) -> str:
    """A provider's standard output is logged under a key that names its binary."""
    outputs = (key for key in record if key.endswith((":stdout", ":stderr")))
    return provider_name(str(record.get("tf_provider_addr") or next(outputs, "")).encode())


@lru_cache(maxsize=256)
def _sort_keys(
    keys: tuple[str, ...], keeps_bodies: bool
) -> tuple[list[str], list[tuple[str, Callable[[object], bool]]], list[str]]:
    """Returns the keys that must go, the tests that some of the other values must pass, and the bodies that must go."""
    bodies = [key for key in keys if _IS_BODY(key)]
    tests = [(key, _test(_SAFE_IF_MATCHING[key])) for key in keys if key in _SAFE_IF_MATCHING.keys() - _ALWAYS_SAFE]
    kept = {*_ALWAYS_SAFE, *_SAFE_IF_MATCHING, *(bodies if keeps_bodies else ())}
    return [key for key in keys if key not in kept], tests, [] if keeps_bodies else bodies


@cache
def _test(pattern: str) -> Callable[[object], bool]:
    """The patterns describe a value as the log spells it, with its escapes."""

    @lru_cache(maxsize=256)
    def matches(value: object) -> bool:
        return bool(compiled(f'"?(?:{pattern})"?').fullmatch(msgspec.json.encode(value)))

    return matches


def _safe_message(message: str, starts_a_record: bool) -> str:
    first, *later = message.encode().split(b"\n")
    lines = [safe_message(first.rstrip(), starts_a_record=starts_a_record)]
    for line in map(safe_continuation, map(bytes.rstrip, later)):
        if line.strip() and not (line.strip() == TEXT_MASK and lines[-1].endswith(TEXT_MASK)):
            lines.append(line)
    return b"\n".join(lines).decode(errors="replace")


_cached_message = lru_cache(maxsize=4096)(_safe_message)
