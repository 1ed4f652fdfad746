"""Rewrites the values of a command's flags."""

from collections.abc import Callable, Collection, Sequence


def with_flag_values(command: Sequence[str], flags: Collection[str], rewrite: Callable[[str], str]) -> list[str]:
    """Returns the command with each value of those flags rewritten, in `--flag VALUE` and in `--flag=VALUE`."""
    words = list(command)
    for index, word in enumerate(command[1:], 1):
        flag, _, value = word.partition("=")
        if command[index - 1] in flags:
            words[index] = rewrite(word)
        elif flag in flags and value:
            words[index] = f"{flag}={rewrite(value)}"
    return words
