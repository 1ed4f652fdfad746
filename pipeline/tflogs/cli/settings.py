"""Where an option's value comes from: the command line, else `TFLOGS_<NAME>`, else `tflogs.toml`."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from tflogs.failures import UsageError

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_FILE = Path("tflogs.toml")


class LinesType(click.types.StringParamType):
    """A repeatable option whose values may hold spaces: its variable has one value a line."""

    envvar_list_splitter = "\n"


def option(flag: str, *names: str, **attributes: Any) -> Callable[[F], F]:
    variable = "TFLOGS_" + _key(flag).upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **attributes)


def load_defaults(path: Path, commands: Mapping[str, click.Command]) -> dict[str, dict[str, Any]]:
    """A top-level key holds for each command with that option, and a key under `[command]` for that one."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    return _defaults(path, commands, settings, {}, ())


def _defaults(
    path: Path,
    commands: Mapping[str, click.Command],
    settings: dict[str, Any],
    inherited: dict[str, Any],
    groups: tuple[str, ...],
) -> dict[str, dict[str, Any]]:
    """The same within a group: `[dashboards]` holds for its commands, and `[dashboards.push]` for that one."""
    known = {key for command in commands.values() for key in _keys(command)}
    # A name can be both a command and an option, and then only a table means the command.
    sections = {
        name: value
        for name, value in settings.items()
        if name in commands and (isinstance(value, dict) or _key(name) not in known)
    }
    shared = {key: value for key, value in settings.items() if key not in sections}
    _check(path, shared, known, f" under [{'.'.join(groups)}]" if groups else "")
    shared = inherited | shared
    defaults: dict[str, dict[str, Any]] = {}
    for name, command in commands.items():
        own, section = sections.get(name, {}), ".".join((*groups, name))
        if not isinstance(own, dict):
            raise UsageError(f"{path}: {name!r} is a command; write its settings under [{section}]")
        if isinstance(command, click.Group):
            defaults[name] = _defaults(path, command.commands, own, shared, (*groups, name))
            continue
        options = _options(command)
        _check(path, own, set(options), f" under [{section}]")
        chosen = {options[_key(key)]: value for key, value in (shared | own).items() if _key(key) in options}
        defaults[name] = {str(option.name): _as_arguments(option, value) for option, value in chosen.items()}
    return defaults


def _keys(command: click.Command) -> set[str]:
    if isinstance(command, click.Group):
        return {key for member in command.commands.values() for key in _keys(member)}
    return set(_options(command))


def _key(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def _options(command: click.Command) -> dict[str, click.Option]:
    return {_key(one.opts[0]): one for one in command.params if isinstance(one, click.Option)}


def _check(path: Path, settings: dict[str, Any], known: set[str], place: str) -> None:
    """A misspelt key must not pass in silence: it may be the one that keeps a secret out of the store."""
    for key in settings:
        if _key(key) not in known:
            raise UsageError(f"{path}: unknown setting {key!r}{place}; there are {', '.join(sorted(known))}")


def _as_arguments(option: click.Option, value: Any) -> str | list[str]:
    if not option.multiple:
        return str(value)
    if isinstance(value, dict):
        return [f"{key}={item}" for key, item in value.items()]
    return [str(item) for item in (value if isinstance(value, list) else [value])]
