"""Puts counts, lists, shares and durations into words."""


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun, such as `1 run` or `1,200 runs`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: list[str], max_names: int = 5) -> str:
    """The first names, and how many more there are."""
    shown, rest = ", ".join(names[:max_names]), len(names) - max_names
    return f"{shown} and {rest:,} more" if rest > 0 else shown


def percent(share: float) -> str:
    """A share as a percentage. One above zero never reads as 0.0%."""
    if 0 < share < 0.0001:
        return "<0.01%"
    return f"{share:.2%}" if 0 < share < 0.001 else f"{share:.1%}"


def duration(seconds: float) -> str:
    """A length of time in the units that suit it, such as `250 ms` or `3 min 49 s`."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def memory_size(size: int) -> str:
    """A number of bytes in the binary units in which a container's limit is set."""
    return f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{size / (1 << 20):.0f} MiB"
