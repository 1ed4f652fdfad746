"""How `tflogs` lists its commands, and how it tells of a mistake or a failure."""

from collections import UserDict
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from tflogs.cli.terminal import note
from tflogs.errors import TflogsError, UsageError


class _LazyCommands(UserDict[str, Any]):
    """Commands by name. Each is imported when it is asked for, since a job under `run` waits for every import."""

    def __getitem__(self, name: str) -> click.Command:
        command: click.Command = getattr(import_module(f"{__package__}.{self.data[name]}"), name)
        return command


class Commands(click.Group):
    """A group that lists its commands in sections, and reports a failure in one line."""

    def __init__(self, *arguments: Any, sections: Mapping[str, Sequence[str]], **attributes: Any) -> None:
        """`sections` has each command as `module.name`."""
        places = {heading: [path.split(".") for path in paths] for heading, paths in sections.items()}
        super().__init__(*arguments, **attributes)
        self.commands = _LazyCommands({name: module for section in places.values() for module, name in section})
        self._sections = {heading: [name for _module, name in section] for heading, section in places.items()}

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, names in self._sections.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{name:{width}}", self.commands[name].get_short_help_str(200)) for name in names])

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        if arguments[:1] == ["help"]:
            arguments = [*arguments[1:], "--help"]
        try:
            return super().parse_args(context, arguments)
        except click.NoSuchOption as error:
            if any(_has_option(command, error.option_name) for command in self.commands.values()):
                raise click.UsageError(f"Write {error.option_name} after the command.", context) from None
            raise

    def resolve_command(self, context: click.Context, arguments: list[str]) -> Any:
        word = arguments[0]
        if word not in self.commands and Path(word).is_file() and not context.resilient_parsing:
            context.fail(f"{word!r} is a file, not a command. `tflogs explain FILE` tells what happened in a log.")
        return super().resolve_command(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.NoSuchOption as error:
            if _has_option(self, error.option_name):
                raise click.UsageError(f"Write {error.option_name} before the command.", context) from None
            raise
        except BrokenPipeError:
            raise  # click ends quietly, as after `| head`
        except TflogsError as error:
            note(f"tflogs: {error}")
            context.exit(2 if isinstance(error, UsageError) else 1)
        except OSError as error:
            note(f"tflogs: {error.filename}: {error.strerror}" if error.filename else f"tflogs: {error}")
            context.exit(1)


def _has_option(command: click.Command, flag: str) -> bool:
    return any(flag in parameter.opts for parameter in command.params)
