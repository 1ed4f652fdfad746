"""How `tflogs` lists its commands, and how it tells of a mistake or a failure."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from tflogs.cli.terminal import note
from tflogs.errors import TflogsError, UsageError


class Commands(click.Group):
    """A group that lists its commands in sections, and reports a failure in one line."""

    def __init__(self, *arguments: Any, sections: Mapping[str, Sequence[click.Command]], **attributes: Any) -> None:
        super().__init__(*arguments, **attributes)
        self._sections = sections
        for command in (command for commands in sections.values() for command in commands):
            self.add_command(command)

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, commands in self._sections.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{one.name:{width}}", one.get_short_help_str(200)) for one in commands])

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
