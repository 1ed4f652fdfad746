"""Reads the variables of a saved plan, which its `apply` is not given again.

A plan is a zip file. Its member `tfplan` is a protobuf message, in which the variables come right after the version.
"""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_VARIABLES, _NAME, _VALUE, _MSGPACK = 2, 1, 2, 1  # field numbers in Terraform's planfile.proto
_HAS_LENGTH = 2  # the wire type of strings and messages


def plan_variables(path: Path, max_bytes: int) -> dict[str, str]:
    """Returns each variable's value as MessagePack, in hex. Any other file, or an encrypted plan, has none."""
    variables = {}
    not_a_plan = (OSError, EOFError, KeyError, IndexError, RuntimeError, zipfile.BadZipFile, zlib.error)
    with suppress(*not_a_plan), zipfile.ZipFile(path) as plan, plan.open("tfplan") as member:
        for number, content in _fields(member.read(max_bytes)):
            if number == _VARIABLES:
                entry = dict(_fields(content))
                variables[entry[_NAME].decode(errors="replace")] = dict(_fields(entry[_VALUE]))[_MSGPACK].hex()
    return variables


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the number and the content of each field that is no integer."""
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        length, position = _varint(message, position)
        if tag & 7 == _HAS_LENGTH:
            yield tag >> 3, message[position : (position := position + length)]


def _varint(message: bytes, position: int) -> tuple[int, int]:
    """Returns an integer of up to ten bytes, and where it ends."""
    value = 0
    for count in range(10):
        value |= (message[position + count] & 0x7F) << 7 * count
        if message[position + count] < 0x80:
            break
    return value, position + count + 1
