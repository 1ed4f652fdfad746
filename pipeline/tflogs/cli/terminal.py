"""Messages for a person."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from tflogs.text import counted, printable

__all__ = ["counted", "note", "printable", "progress_bar"]


@contextmanager
def progress_bar(total: float, **layout: Any) -> Iterator[Callable[[float], object]]:
    """Shows a progress bar if standard error is a terminal, and yields the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _amount: None
        return
    from tqdm import tqdm

    with tqdm(total=total, leave=False, **layout) as bar:
        yield lambda amount: bar.update(min(amount, total - bar.n))


def note(message: str) -> None:
    """Prints a message on standard error, so that it stays out of a piped result."""
    click.echo(printable(message), err=True)
