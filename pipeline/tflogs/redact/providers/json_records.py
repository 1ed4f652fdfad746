"""Reduces the providers' records of a JSON log. Each stays one line of JSON."""

import re
from collections.abc import Collection
from functools import lru_cache

import msgspec

from tflogs.redact.bodies import with_error_code
from tflogs.redact.policy import Policy
from tflogs.redact.providers.messages import safe_continuation, safe_message
from tflogs.redact.providers.safe import ERROR_TEXT_FIELDS, SAFE_VALUES, SDK_FIELDS
from tflogs.redact.providers.state import ProviderState, provider_name
from tflogs.redact.scan import Scanner
from tflogs.redact.syntax import ANY_MASK, BODY_FIELD, BODY_MASK, TEXT_MASK, as_tree, compiled, inside_quotes, line_end


def _none_of(words: list[str]) -> str:
    """Returns a pattern for the shortest beginning of a text that starts with none of the words."""
    firsts = "".join(sorted({word[0] for word in words}))
    rests = {first: [word[1:] for word in words if word[0] == first] for first in firsts}
    deeper = [re.escape(first) + _none_of(rest) for first, rest in rests.items() if all(rest)]
    return f"(?:{'|'.join([f'[^{re.escape(firsts)}]', *deeper])})"


# Most records are the core's, or the plugin SDK's with a fixed message and safe fields. This finds the others.
_OTHER_MODULE = _none_of(["sdk.", 'provider"', "provider.stdio", 'plugin"', 'provisioner"', "terraform.ui", "tofu.ui"])
_OTHER_MEMBER = _none_of(
    [f'{key}":' for key in f"{SDK_FIELDS} tf_attribute_path description @timestamp timestamp".split()]
)
_SUSPECTS = Scanner(
    [
        rf'"@module": ?"{_OTHER_MODULE}|"@module":"sdk\.[^\n]*,"{_OTHER_MEMBER}|"@message":"unexpected data"'
        r'|Value\(\\"|ElementKeyValue\('  # an element of a set is named by its value
    ]
)

_STRING = rf'"{inside_quotes(0)}"'
_MESSAGE = re.compile(rf'"@message": ?"({inside_quotes(0)})"?'.encode())
_MODULE = re.compile(rb'"@module": ?"([^"]*+)"')
_CORE_MODULE = re.compile(rb"(?:provider|plugin|provisioner)(?:\.stdio)?|(?:terraform|tofu)\.ui")
_PROVIDER_ADDRESS = re.compile(rb'"tf_provider_addr": ?"([^"]*+)"|"([^" ]*+):std(?:out|err)":')
_BODY = re.compile(rb'body":"(?!")')
_SAFE_MEMBER = as_tree(
    {key: f'":"?{value}"?(?=[,}}])' for key, value in SAFE_VALUES.items()}
    | dict.fromkeys(ERROR_TEXT_FIELDS, f'":{_STRING}')
    | {"omitted": f'":"{ANY_MASK}"'}
)
_MAX_CACHED_BYTES = 400


class JsonRecords:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        bodies = rf'|{BODY_FIELD}":{_STRING}' if policy.keep_http_bodies else ""
        self._member = rf',"(?:{_SAFE_MEMBER}{bodies})'

    def reduce(self, lines: bytes, state: ProviderState, spared: Collection[int]) -> bytes:
        """Returns the lines without what is not known to be safe. Lines that end at `spared` offsets stay."""
        parts: list[bytes | memoryview] = []
        view, copied, end = memoryview(lines), 0, 0
        for hit in _SUSPECTS.hits(lines)[0]:
            if hit <= end:
                continue
            line_start, end = lines.rfind(b"\n", 0, hit - 1) + 1, line_end(lines, hit - 1)
            start = lines.find(b'{"', line_start, hit)
            # A provider's record that is too long is relayed as text, and has been dealt with as that.
            is_relayed = start > line_start and b"terraform-provider-" in lines[line_start:start]
            if start >= 0 and not is_relayed and end not in spared:
                parts += view[copied:start], self._reduce(lines[start:end], state)
                copied = end
        return b"".join([*parts, view[copied:]]) if parts else lines

    def _reduce(self, record: bytes, state: ProviderState) -> bytes:
        message, module = _MESSAGE.search(record), _MODULE.search(record)
        provider = _provider_of(module[1]) if module else None
        if not message or (provider is None and message[1] != b"unexpected data"):
            return record
        if self._policy.keep_provider_text and (address := _PROVIDER_ADDRESS.search(record)):
            provider = provider_name(address[address.lastindex or 0])
        before, after = record[: message.start()], record[message.end() :]
        if before.startswith(b'{"@caller') or b'"timestamp":' in after or provider is None:
            text = self._message(provider, message[1], starts_a_record=True)
        else:
            text = self._relayed(provider, message[1], state)
        if provider in self._policy.keep_provider_text:
            return record[: message.start(1)] + text + record[message.end(1) :]
        return self._with_safe_members(before, text, after)

    def _with_safe_members(self, before: bytes, message: bytes, after: bytes) -> bytes:
        first, last = _safe_head(self._member, before), b"".join(compiled(self._member).findall(after))
        mark = b""
        if len(first) < len(before) or len(last) + 1 < len(after):
            mark = TEXT_MASK
            if not self._policy.keep_http_bodies and (body := _BODY.search(after)):
                mark = BODY_MASK if b'status_code":20' in last else with_error_code(BODY_MASK, after[body.end() :])
        return b'%b"@message":"%b"%b%b}' % (first, message, last, mark and b',"omitted":"%b"' % mark)

    def _relayed(self, provider: str, escaped: bytes, state: ProviderState) -> bytes:
        """Returns what stays of a line that the provider printed without a logger."""
        if state.stays_whole(provider, _unescape(escaped), self._policy):
            return escaped
        return TEXT_MASK if state.is_in_piece else self._message(provider, escaped, starts_a_record=False)

    def _message(self, provider: str | None, escaped: bytes, *, starts_a_record: bool) -> bytes:
        is_dump = self._policy.keep_http_bodies and b"HTTP/" in escaped and rb"\r\n\r\n" in escaped
        if is_dump or provider in self._policy.keep_provider_text:
            return escaped
        return (_cached_message if len(escaped) <= _MAX_CACHED_BYTES else _safe_message)(escaped, starts_a_record)


@lru_cache(maxsize=256)
def _provider_of(module: bytes) -> str | None:
    return None if _CORE_MODULE.fullmatch(module) else provider_name(module)


@lru_cache(maxsize=1024)
def _safe_head(member: str, before: bytes) -> bytes:
    """Returns the opening brace and the safe members before a message, each with its comma after it."""
    return b"{" + b"".join(one[1:] + b"," for one in compiled(member).findall(b"," + before[1:]))


def _safe_message(escaped: bytes, starts_a_record: bool) -> bytes:
    first, *later = _unescape(escaped).split(b"\n")
    lines = [safe_message(first.rstrip(), starts_a_record=starts_a_record)]
    for line in map(safe_continuation, map(bytes.rstrip, later)):
        if line.strip() and not (line.strip() == TEXT_MASK and lines[-1].endswith(TEXT_MASK)):
            lines.append(line)
    return msgspec.json.encode(b"\n".join(lines).decode(errors="replace"))[1:-1]


_cached_message = lru_cache(maxsize=4096)(_safe_message)


def _unescape(escaped: bytes) -> bytes:
    try:
        return msgspec.json.decode(b'"%b"' % escaped, type=str).encode() if b"\\" in escaped else escaped
    except msgspec.DecodeError:
        return TEXT_MASK
