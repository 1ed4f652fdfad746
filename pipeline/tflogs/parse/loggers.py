"""Reads the plugin layer's logger, which stands between a header and its message."""

import re

import numpy as np

from tflogs.parse.arrays.dictionary import Coded
from tflogs.parse.arrays.text import Flags, Ints, Text, Words, has_prefix

_LOGGER = re.compile(r"((?:provider|plugin|provisioner)(?:\.stdio)?):|((?:provider|plugin)\.terraform[\w.+-]*):?")
_OLD_PREFIX = b"plugin: "  # before 0.10, it stood where `plugin.` does now
_LONGEST_LOGGER = 127


def read_loggers(text: Text, starts: Ints, openings: Words, in_record: Flags) -> tuple[Coded, Ints, Ints]:
    """The logger at each start, the rows that have one, and where the messages of those begin."""
    rows = (in_record & (has_prefix(openings, b"provi") | has_prefix(openings, b"plugin"))).nonzero()[0]
    starts = starts[rows]
    if len(old := has_prefix(openings[rows], _OLD_PREFIX).nonzero()[0]):
        old = old[text.starts_with(starts[old], _OLD_PREFIX + b"terraform")]
        starts[old] += len(_OLD_PREFIX)
    words, picks = text.words(starts, starts + _LONGEST_LOGGER + 1)
    loggers = Coded.of(list(map(_logger, words))).take(picks)
    if len(old):
        loggers = loggers.overwritten(old, Coded.of([_logger(word, "plugin.") for word in words]).take(picks[old]))
    ends = starts + np.array(list(map(len, words)), np.int64).take(picks)
    ends, named = ends + (text.at(ends) == ord(" ")), loggers.is_valid
    return loggers.scatter(rows, len(openings)), rows[named], ends[named]


def _logger(word: bytes, prefix: str = "") -> str | None:
    match = _LOGGER.fullmatch(prefix + word.decode()) if len(word) <= _LONGEST_LOGGER else None
    return match[1] or match[2] if match else None
