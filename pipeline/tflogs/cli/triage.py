"""The options for known crashes."""

import re

import click

from tflogs.cli.settings import F, LinesType, option


def _key(text: str) -> str:
    """Checks the form of a key, since one in another form would match nothing, in silence."""
    if not re.fullmatch(r"v\d+:.+|[0-9a-f]{16}|([^\s/@]+/)?[^\s/@]+@\S+", text):
        raise click.BadParameter(
            f"{text!r} is neither a signature, as `tflogs crashes` prints it, nor an error's fingerprint, nor "
            "PROVIDER@VERSION, such as aws@5.1.0 or hashicorp/aws@5.1.0"
        )
    return text


def _muted(_context: click.Context, _parameter: click.Parameter, keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(_key(key.strip()) for key in keys if key.strip())


def _tickets(_context: click.Context, _parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if not re.fullmatch(r"[^=]+=https?://\S+", pair):
            raise click.BadParameter(f"{pair!r} is not SIGNATURE=URL, with an http:// or https:// URL")
    return {_key(key): url for key, url in (pair.split("=", 1) for pair in pairs)}


def triage_options(command: F) -> F:
    """Adds `--mute` and `--ticket`, which give the command `muted` and `tickets`."""
    mute = option(
        "--mute",
        "muted",
        type=LinesType(),
        multiple=True,
        callback=_muted,
        metavar="SIGNATURE",
        help="Raise no alert or warning for this signature, error fingerprint or release PROVIDER@VERSION; repeatable.",
    )
    ticket = option(
        "--ticket",
        "tickets",
        type=LinesType(),
        multiple=True,
        callback=_tickets,
        metavar="SIGNATURE=URL",
        help="Show this link with a signature, an error fingerprint or the release PROVIDER@VERSION; repeatable.",
    )
    return mute(ticket(command))
