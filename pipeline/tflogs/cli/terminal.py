"""Messages for a person."""

import click

from tflogs.text import counted, printable

__all__ = ["counted", "note", "printable"]


def note(message: str) -> None:
    click.echo(printable(message), err=True)
