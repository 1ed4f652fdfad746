"""Keeps log text from acting as anything but text, and puts figures into words."""

import re

# Control characters, and those that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#$]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda character: character[0].encode("unicode_escape").decode(), text)


def one_line(text: str, most: int = 300) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= most else line[: most - 1] + "…"


def spreadsheet_text(text: str) -> str:
    text = printable(text)
    return f"'{text}" if _FORMULA.match(text) else text


def without_mentions(text: str) -> str:
    """A space without width keeps `@name` from calling anyone."""
    return re.sub(r"(?<![A-Za-z0-9])@", "@\u200b", text)


def markdown_text(text: str) -> str:
    """For use within a line or a table's cell."""
    return without_mentions(_MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split()))))


def markdown_block(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text).rstrip()}\n{fence}"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def percent(share: float) -> str:
    """A rate above zero never reads as 0.0%."""
    return "<0.01%" if 0 < share < 0.0001 else f"{share:.2%}" if 0 < share < 0.001 else f"{share:.1%}"


def memory_size(size: int) -> str:
    """In the binary units in which a container's limit is set."""
    return f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{size / (1 << 20):.0f} MiB"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"
