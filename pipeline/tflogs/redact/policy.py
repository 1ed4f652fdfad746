"""What a user decides about redaction."""

from collections.abc import Collection
from functools import cache
from typing import Self

import msgspec

from tflogs.errors import UsageError
from tflogs.redact.line_pattern import LinePattern

_HTTP_BODIES, _SCRIPT_OUTPUT, _PROVIDER_TEXT = "http-bodies", "script-output", "provider-text:"


class Policy(msgspec.Struct, frozen=True):
    """The options of a redactor. The default stores only what is known to be safe."""

    keep_http_bodies: bool = False
    patterns: tuple[str, ...] = ()  # RE2; the groups are masked, or the whole match if there is none
    keep_provider_text: tuple[str, ...] = ()  # short names, such as `aws`
    keep_script_output: bool = False
    known_values: tuple[str, ...] = ()  # the secrets of one job
    drop_http_bodies: bool = False  # also from a log that was stored with them

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            compile_user_pattern(pattern)

    @property
    def kept(self) -> list[str]:
        """Names the text that is kept beyond the default. A chunk and a stored log each record this list."""
        names = {_PROVIDER_TEXT + provider for provider in self.keep_provider_text}
        if self.keep_http_bodies:
            names.add(_HTTP_BODIES)
        if self.keep_script_output:
            names.add(_SCRIPT_OUTPUT)
        return sorted(names)

    def keeping(self, kept: Collection[str]) -> Self:
        """Returns this policy, which also keeps what another policy's `kept` names."""
        providers = {name.removeprefix(_PROVIDER_TEXT) for name in kept if name.startswith(_PROVIDER_TEXT)}
        return msgspec.structs.replace(
            self,
            keep_http_bodies=(self.keep_http_bodies or _HTTP_BODIES in kept) and not self.drop_http_bodies,
            keep_script_output=self.keep_script_output or _SCRIPT_OUTPUT in kept,
            keep_provider_text=tuple(sorted(providers.union(self.keep_provider_text))),
        )


@cache
def compile_user_pattern(pattern: str) -> LinePattern:
    """Compiles a `--redact` pattern, or raises UsageError."""
    try:
        expression = LinePattern(pattern)  # a match over a line break would depend on where the input was cut
    except ValueError as error:
        raise UsageError(f"redaction pattern {pattern!r}: {error}") from None
    if expression.finds(b""):
        raise UsageError(f"redaction pattern {pattern!r} matches the empty string")
    return expression
