"""The options for known crashes."""

import re

import click

from tflogs.cli.settings import F, LinesType, option


def _tickets(_context: click.Context, _parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if not re.fullmatch(r"[^=]+=https?://\S+", pair):
            raise click.BadParameter(f"{pair!r} is not SIGNATURE=URL, with an http:// or https:// URL")
    return dict(pair.split("=", 1) for pair in pairs)


def triage_options(command: F) -> F:
    """Passes `muted` and `tickets`."""
    mute = option(
        "--mute",
        "muted",
        type=LinesType(),
        multiple=True,
        metavar="SIGNATURE",
        help="Raise no alert or warning for this crash, or for the regression PROVIDER@VERSION; repeatable.",
    )
    ticket = option(
        "--ticket",
        "tickets",
        type=LinesType(),
        multiple=True,
        callback=_tickets,
        metavar="SIGNATURE=URL",
        help="Show this link with a crash, or with the regression PROVIDER@VERSION; repeatable.",
    )
    return mute(ticket(command))
