"""Compares the redacted texts of two logs, which may differ in their masks and in a cut last line."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tflogs.load.wrapped_runs import WRAPPED_PLACEHOLDER, placeholder_for
from tflogs.redact.normalize.line_tags import without_tags
from tflogs.redact.syntax import ANY_MASK
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import open_raw, skip_lines

_TIME_WITH_MILLISECONDS = re.compile(rb"\d\d:\d\d:\d\d\.\d{3}")
_TIME_WITH_SECONDS = re.compile(rb"\d\d:\d\d:\d\d")
_MAX_BYTES_SEARCHED = 1 << 20
_MASK = re.compile(ANY_MASK.encode())
_MASK_START, _BROKEN_CHARACTER = b"[", "\ufffd".encode()


def ends_inside(objects: ObjectStore, file: str | Path, wrapped: str | Path, first_line: int) -> bool:
    """Tells whether the text of a file has a line with that number, and from there on the start of a wrapped log."""
    with open_raw(objects, wrapped) as wrapped_lines, open_raw(objects, file) as file_lines:
        skip_lines(file_lines, first_line - 1)
        return bool(file_lines.peek()) and _lines_agree(wrapped_lines, file_lines)


def starts_with(objects: ObjectStore, longer: str | Path, shorter: str | Path, skipped_lines: int) -> bool:
    """Tells whether one redacted text begins with another, after some lines."""
    with open_raw(objects, longer) as longer_file, open_raw(objects, shorter) as shorter_file:
        skip_lines(longer_file, skipped_lines)
        return _lines_agree(longer_file, shorter_file)


def _lines_agree(longer_lines: Iterator[bytes], shorter_lines: Iterable[bytes]) -> bool:
    """Tells whether the lines of one redacted text begin with those of another.

    The two may have been redacted by other rules: those of another release, or other `--redact` patterns. So if they
    share a time that only one run has, their lines need only agree as far as both show them.

    An unfinished last line may differ if the texts share any time, since up to 0.14 the core logs only whole seconds.
    """
    shares_a_time, shares_a_second, is_exact = False, False, True
    for part in shorter_lines:
        whole = next(longer_lines, b"")
        shares_a_second = shares_a_second or _share_a_second(whole, part)
        if whole.startswith(part):
            shares_a_time = shares_a_time or has_time(part)
        elif not part.endswith(b"\n"):
            same = next((at for at, byte in enumerate(whole) if byte != part[at]), len(whole))
            shares_a_time = shares_a_time or has_time(part[:same])
            # Half a prefix, a JSON record or a secret is stored otherwise than the whole, in any way.
            is_cut = shares_a_second or _differs_by_a_cut(whole, part, same)
            return shares_a_time or (is_exact and is_cut)
        elif whole and differs_by_redaction(whole, part):
            is_exact = False
            shares_a_time = shares_a_time or any(has_time(_MASK.split(line)[0]) for line in (whole, part))
        else:
            return False
    return is_exact or shares_a_time


def has_time(text: bytes) -> bool:
    return bool(_TIME_WITH_MILLISECONDS.search(text))


def begins_with_a_time(objects: ObjectStore, raw: str | Path, size: int) -> bool:
    """Tells whether so many first bytes of a text have a time. Else they are a banner that any number of jobs print."""
    with open_raw(objects, raw) as file:
        return has_time(file.read(min(size, _MAX_BYTES_SEARCHED)))


def _share_a_second(one: bytes, other: bytes) -> bool:
    """Tells whether the first time of day in one line is in the other too."""
    time = _TIME_WITH_SECONDS.search(one)
    return bool(time and time[0] in other)


def differs_by_redaction(one: bytes, other: bytes) -> bool:
    """Tells whether two stored lines agree, without their tags, up to where one of them is masked or emptied."""
    one, other = (without_tags(line.removesuffix(b"\n")) for line in (one, other))
    if one == other or not (one and other):
        return True
    if one.startswith(WRAPPED_PLACEHOLDER) or other.startswith(WRAPPED_PLACEHOLDER):
        placeholders = {placeholder_for(one), placeholder_for(other)}
        return len(placeholders) == 1 or WRAPPED_PLACEHOLDER in placeholders
    masks = [mask.start() for line in (one, other) if (mask := _MASK.search(line))]
    return bool(masks) and one[: min(masks)] == other[: min(masks)]


def _differs_by_a_cut(whole: bytes, part: bytes, same: int) -> bool:
    """Tells whether a line and an unfinished one differ, after `same` bytes, only in a mask or a broken character."""
    is_masked = whole.startswith(_MASK_START, same) or part.startswith((_MASK_START, _BROKEN_CHARACTER), same)
    ends_in_half_a_character = part.endswith(_BROKEN_CHARACTER) and not part[same : -len(_BROKEN_CHARACTER)].strip()
    return is_masked or ends_in_half_a_character
