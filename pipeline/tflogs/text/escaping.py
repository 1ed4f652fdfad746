"""Keeps log text from acting as anything but text in a terminal, a spreadsheet, Markdown or a chat."""

import re
import shlex

# Control characters, and those that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#$]")


def printable(text: str) -> str:
    """Writes control characters as escapes, such as `\\x1b`. Tabs and line feeds stay."""
    return _UNSAFE.sub(lambda character: character[0].encode("unicode_escape").decode(), text)


def one_line(text: str, max_length: int = 300) -> str:
    """Makes the text one printable line, and cuts it if it is too long."""
    line = printable(" ".join(text.split()))
    return line if len(line) <= max_length else line[: max_length - 1] + "…"


def spreadsheet_text(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    text = printable(text)
    return f"'{text}" if _FORMULA.match(text) else text


def store_flag(location: str) -> str:
    """What to append to a suggested command, so that it reads this store wherever it is pasted."""
    return f" --store {shlex.quote(location)}"


def without_mentions(text: str) -> str:
    """Keeps `@name` from notifying anyone, by a space without width after the `@`."""
    return re.sub(r"(?<![A-Za-z0-9])@", "@\u200b", text)


def markdown_text(text: str) -> str:
    """Escapes text for a line or a table's cell in Markdown."""
    return without_mentions(_MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split()))))


def markdown_block(text: str) -> str:
    """Puts text in a code block, with a fence longer than any row of backticks in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text).rstrip()}\n{fence}"
