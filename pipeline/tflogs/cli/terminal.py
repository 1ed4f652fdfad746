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
    """Gives a function that adds to it. Only a terminal shows one."""
    if not sys.stderr.isatty():
        yield lambda _amount: None
        return
    from tqdm import tqdm

    with tqdm(total=total, leave=False, **layout) as bar:
        yield lambda amount: bar.update(min(amount, total - bar.n))


def note(message: str) -> None:
    click.echo(printable(message), err=True)
