"""Messages for a person."""

import re

import click

# Control characters, and those that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda character: character[0].encode("unicode_escape").decode(), text)


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
