"""Where an option's value comes from: the command line, else `TFLOGS_<NAME>`, else `tflogs.toml`."""

import math
import os
import tomllib
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from tflogs.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_FILE = Path("tflogs.toml")
# Under this key in click's `meta`, `run` finds why its settings could not be read. It then runs the job without them.
BAD_SETTINGS = "tflogs.bad_settings"
_PREFIX = "TFLOGS_"


class LinesType(click.types.StringParamType):
    """A repeatable option whose values may hold spaces: its variable has one value a line."""

    def split_envvar_value(self, text: str) -> list[str]:
        return [line.removesuffix("\r") for line in text.split("\n") if line.strip()]


class NumberRange(click.FloatRange):
    """A number within bounds. Unlike `click.FloatRange` it refuses `nan`, which passes every bound."""

    def convert(self, value: Any, parameter: click.Parameter | None, context: click.Context | None) -> float:
        number: float = super().convert(value, parameter, context)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", parameter, context)
        return number


class _Setting(click.Option):
    """An option that is also a setting. Its errors name the place that the value came from, where it can be fixed."""

    _source: ParameterSource | None = None

    def consume_value(self, context: click.Context, given: Mapping[str, Any]) -> tuple[Any, ParameterSource]:
        value, self._source = super().consume_value(context, given)
        if self._source is ParameterSource.DEFAULT_MAP:
            value = _as_arguments(self, value)
        return value, self._source

    def resolve_envvar_value(self, context: click.Context) -> str | None:
        """Drops the line end that a secret's file, a YAML block or an env file from Windows leaves on a value."""
        return (super().resolve_envvar_value(context) or "").rstrip("\r\n") or None

    def get_error_hint(self, context: click.Context | None) -> str:
        if self._source is ParameterSource.ENVIRONMENT:
            return str(self.envvar)
        if self._source is ParameterSource.DEFAULT_MAP and context:
            return f"{_key(self.opts[0])!r} in {context.find_root().params.get('config') or DEFAULT_FILE}"
        return repr(self.opts[0])


def add_options(command: F, options: Sequence[Callable[[Any], Any]]) -> F:
    """Adds options to a command, which lists them in that order."""
    for add in reversed(options):
        command = add(command)
    return command


def option(flag: str, *names: str, **attributes: Any) -> Callable[[F], F]:
    """Like `click.option`, for an option that a variable or the settings file can also give."""
    variable = _PREFIX + _key(flag).upper()
    return click.option(flag, *names, cls=_Setting, envvar=variable, show_envvar=True, **attributes)


def misspelt_variables(commands: click.Group, invoked: str) -> dict[str, str]:
    """Maps each `TFLOGS_` variable that is close to a setting's to the one that was likely meant.

    Other unknown variables pass, since Kubernetes sets some for any service that is named tflogs.
    """
    given = [name.removeprefix(_PREFIX) for name in os.environ if name.startswith(_PREFIX)]
    if {key.upper() for key in _keys(commands.commands[invoked])}.issuperset(given):
        return {}  # without importing the other commands
    known = {key.upper() for key in (*_keys(commands), *_options(commands))}
    return {_PREFIX + name: _PREFIX + meant for name in given if name not in known and (meant := _near(name, known))}


def _near(name: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(name, known, 1, cutoff=0.8)), None)


def load_defaults(path: Path, commands: Mapping[str, click.Command]) -> dict[str, Mapping[str, Any]]:
    """Reads the settings file into click's `default_map`.

    A top-level key holds for each command with that option, and a key under `[command]` for that one.
    """
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    except RecursionError:
        raise UsageError(f"{path}: its lists or tables are nested too deeply") from None
    return _defaults(path, commands, settings, {}, ())


def _defaults(
    path: Path,
    commands: Mapping[str, click.Command],
    settings: dict[str, Any],
    inherited: dict[str, Any],
    groups: tuple[str, ...],
) -> dict[str, Mapping[str, Any]]:
    """The defaults of one group. `[dashboards]` holds for all its commands, and `[dashboards.push]` for that one."""
    known = {key for command in commands.values() for key in _keys(command)}
    # A name can be both a command and an option, and then only a table means the command.
    sections = {
        name: value
        for name, value in settings.items()
        if name in commands and (isinstance(value, dict) or _key(name) not in known)
    }
    shared = {key: value for key, value in settings.items() if key not in sections}
    _check(path, shared, known, f" under [{'.'.join(groups)}]" if groups else "", commands)
    shared = inherited | shared
    defaults: dict[str, Mapping[str, Any]] = {}
    for name, command in commands.items():
        own, section = sections.get(name, {}), ".".join((*groups, name))
        if not isinstance(own, dict):
            raise UsageError(f"{path}: {name!r} is a command; write its settings under [{section}]")
        if isinstance(command, click.Group):
            defaults[name] = _defaults(path, command.commands, own, shared, (*groups, name))
            continue
        options = _options(command)
        _check(path, own, set(options), f" under [{section}]")
        defaults[name] = ChainMap(_by_parameter(own, options), _by_parameter(shared, options))
    return defaults


def _by_parameter(settings: dict[str, Any], options: dict[str, click.Option]) -> dict[str, Any]:
    """Returns the settings that those options take, by the names of their parameters."""
    return {str(options[_key(key)].name): value for key, value in settings.items() if _key(key) in options}


def merge_sections(defaults: Mapping[str, ChainMap[str, Any]], commands: Iterable[str]) -> dict[str, Any]:
    """Merges the defaults of some commands. A section wins over the top level, and over the sections before it."""
    top_level: dict[str, Any] = {}
    sections: dict[str, Any] = {}
    for name in commands:
        if name in defaults:
            own, inherited = defaults[name].maps
            sections |= own
            top_level |= inherited
    return top_level | sections


def _keys(command: click.Command) -> set[str]:
    if isinstance(command, click.Group):
        return {key for member in command.commands.values() for key in _keys(member)}
    return set(_options(command))


def _key(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def _options(command: click.Command) -> dict[str, click.Option]:
    """A command's settings by key. A plain option, such as one that erases, is for the command line alone."""
    return {_key(one.opts[0]): one for one in command.params if isinstance(one, _Setting)}


def _check(path: Path, settings: dict[str, Any], known: set[str], place: str, sections: Iterable[str] = ()) -> None:
    """Refuses unknown keys. A misspelt one may be the one that keeps a secret out of the store."""
    for key in settings:
        if _key(key) not in known:
            meant = _near(_key(key), [*known, *sections])
            hint = f"did you mean {meant!r}?" if meant else f"there are {', '.join(sorted(known))}"
            raise UsageError(f"{path}: unknown setting {key!r}{place}; {hint}")


def _as_arguments(option: click.Option, value: Any) -> str | list[str]:
    """Turns a TOML value into the text that the command line would have given.

    Only the command that runs does so, since a top-level list may be meant for another.
    """
    if not option.multiple:
        return _as_text(value, "it takes one value", is_switch=option.is_flag)
    if isinstance(value, dict) and "=" in (option.metavar or ""):
        return [f"{key}={_as_text(item, f'{key!r} takes one value', is_switch=True)}" for key, item in value.items()]
    return [_as_text(item, "it takes a list of strings") for item in (value if isinstance(value, list) else [value])]


def _as_text(value: Any, refusal: str, *, is_switch: bool = False) -> str:
    if isinstance(value, list | dict):
        raise click.BadParameter(refusal)
    if isinstance(value, bool) and not is_switch:
        raise click.BadParameter("it is no switch, and takes neither true nor false")
    try:
        return str(value)
    except ValueError:  # Python writes no number with thousands of digits
        raise click.BadParameter("the number is too large") from None
