"""Redacts a log. The result does not depend on how the input was cut, and a second pass changes nothing."""

import re
from collections.abc import Mapping

from tflogs.redact.console import RECORD_HEADER
from tflogs.redact.lines import LineAssembler
from tflogs.redact.masking import Masker
from tflogs.redact.normalize.line_tags import without_tags
from tflogs.redact.policy import Policy
from tflogs.redact.providers.records import ProviderRecords
from tflogs.redact.state import LogState, State
from tflogs.redact.streams import StreamRedactor
from tflogs.redact.syntax import TEXT_MASK, compiled, line_end

_FOLDER_AND_WORKSPACE = re.compile(r"[^:]+:[\w.-]+")
_MAX_BYTES_UP_TO_A_HEADER = 200
_USUAL_RECORD = (
    b"2000-01-01T00:00:00.000Z [DEBUG] provider.terraform-provider-a: "
    b"Request sent: url=/?token=a timestamp=2000-01-01T00:00:00.000Z\n"
)


class Redactor:
    """Takes one log's bytes in order, and returns its clean, redacted lines."""

    def __init__(
        self, policy: Policy, state: LogState | None = None, *, patterns_only: bool = False, is_name: bool = False
    ) -> None:
        """With the `state` in which other text ended, it stays inside any key, body or record that was open there.

        `patterns_only` is for a part of a log whose providers' records have been reduced already. With `is_name`,
        a token is not masked merely for looking random.
        """
        self.state = state or LogState.at_the_start()
        self._assembler = LineAssembler()
        self._providers = None if patterns_only else ProviderRecords(policy)
        self._masker = Masker(policy, masks_random_tokens=not is_name)
        self._streams = StreamRedactor(self._redact, State, self.state.plain, self.state.others)

    def feed(self, data: bytes) -> bytes:
        lines = self._assembler.feed(data)
        return lines and self._streams.feed(self._without_rest_of_a_line(lines))

    def finish(self) -> bytes:
        return self._streams.feed(self._assembler.finish(), last=True)

    def _without_rest_of_a_line(self, lines: bytes) -> bytes:
        """Leaves out a first line whose beginning is lost: it can read like anything. A record is another writer's."""
        if not self.state.begins_inside_a_line:
            return lines
        self.state.begins_inside_a_line, end = False, line_end(lines, 0)
        is_a_record = compiled(RECORD_HEADER).search(lines, 0, min(end, _MAX_BYTES_UP_TO_A_HEADER))
        return lines if is_a_record else TEXT_MASK + lines[end:]

    def _redact(self, lines: bytes, state: State) -> bytes:
        if lines and self._providers:
            lines = self._providers.reduce(lines, state.providers, state.dumps)
        return lines and self._masker.mask(lines, state)


def compile_rules() -> None:
    """Compiles the rules that every log needs now, so that the first one does not wait for it."""
    redact_bytes(_USUAL_RECORD, Policy())


def redact_text(text: str, policy: Policy) -> str:
    """Redacts a short text that was taken from a log."""
    return without_tags(redact_bytes(text.encode(errors="replace"), policy)).decode()


def redact_name(name: str, policy: Policy) -> str:
    """Redacts a path or a label. Their hashes and ids stay, since they tell logs, stacks and jobs apart."""
    redactor = Redactor(policy, is_name=True)
    return without_tags(redactor.feed(name.encode(errors="replace")) + redactor.finish()).decode()


def redact_bytes(data: bytes, policy: Policy) -> bytes:
    redactor = Redactor(policy)
    return redactor.feed(data) + redactor.finish() if data else data


def redact_labels(labels: Mapping[str, str], policy: Policy) -> dict[str, str]:
    """Redacts each value together with its key, which may say that it is a secret."""
    return {key: redact_label(key, value, policy) for key, value in labels.items()}


def redact_label(key: str, value: str, policy: Policy) -> str:
    if key == "stack" and _FOLDER_AND_WORKSPACE.fullmatch(value):  # `secrets:prod` is no key with its secret
        return ":".join(redact_name(part, policy) for part in value.split(":"))
    return redact_name(f"{key}={value}", policy).partition("=")[2]
