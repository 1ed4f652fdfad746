"""The options that decide what is masked and what is kept."""

import functools
import re
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import click

from tflogs.cli.settings import F, LinesType, add_options, option

if TYPE_CHECKING:
    from tflogs.redact.policy import Policy


class Redaction(NamedTuple):
    """The options as given. A `Policy` loads the pattern libraries, for which a wrapped job must not wait."""

    redact: tuple[str, ...]
    keep_http_bodies: bool
    keep_provider_text: tuple[str, ...]
    keep_script_output: bool

    def policy(self, *, drop_http_bodies: bool = False) -> "Policy":
        from tflogs.redact.policy import Policy

        return Policy(
            self.keep_http_bodies,
            self.redact,
            self.keep_provider_text,
            self.keep_script_output,
            drop_http_bodies=drop_http_bodies,
        )


def _provider_names(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    """Takes `helm`, `hashicorp/helm` or a list with commas, and returns short names."""
    given = [name for value in values for name in re.split(r"[\s,]+", value) if name]
    names = tuple(name.lower().rpartition("/")[2].removeprefix("terraform-provider-") for name in given)
    for name in names:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,63}", name):
            raise click.BadParameter(f"{name!r} is not a provider's name, such as aws")
    return names


_OPTIONS = (
    option(
        "--redact",
        type=LinesType(),
        multiple=True,
        metavar="PATTERN",
        help="Also mask this RE2 pattern, or only its groups if it has any; repeatable.",
    ),
    option(
        "--keep-provider-text",
        multiple=True,
        callback=_provider_names,
        metavar="PROVIDER",
        help="Store all that this provider logs; repeatable. It can hold secrets that no rule knows.",
    ),
    option(
        "--keep-script-output",
        is_flag=True,
        help="Store scripts' commands and output. They can hold secrets that no rule knows.",
    ),
    option("--keep-http-bodies", is_flag=True, help="Store HTTP bodies. They can hold secrets that no rule knows."),
)


def redaction_options(command: F) -> F:
    """Gives the command one argument, `redaction`."""

    @functools.wraps(command)
    def with_redaction(*arguments: Any, **values: Any) -> Any:
        # `run` has none of the values when its settings could not be read.
        given = {name: values.pop(name) for name in Redaction._fields if name in values}
        return command(*arguments, redaction=Redaction(**given) if given else None, **values)

    return cast("F", add_options(with_redaction, _OPTIONS))
