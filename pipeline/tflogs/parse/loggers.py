"""Reads the logger's name that the plugin layer writes between a header and its message."""

import re
from typing import NamedTuple

import numpy as np

from tflogs.parse.arrays.bits import has_prefix
from tflogs.parse.arrays.dictionary import DictionaryColumn
from tflogs.parse.arrays.text import PaddedText
from tflogs.parse.arrays.types import Flags, Ints, Words

_LOGGER = re.compile(r"((?:provider|plugin|provisioner)(?:\.stdio)?):|((?:provider|plugin)\.terraform[\w.+-]*):?")
_OLD_PREFIX = b"plugin: "  # before 0.10, it stood where `plugin.` does now
_MAX_LOGGER_BYTES = 127


class Loggers(NamedTuple):
    column: DictionaryColumn
    rows: Ints  # that have a logger
    message_starts: Ints  # in those rows


def read_loggers(text: PaddedText, starts: Ints, first_words: Words, is_log_record: Flags) -> Loggers:
    """Reads the logger, if any, at the offset where each record's header ends."""
    rows = (is_log_record & (has_prefix(first_words, b"provi") | has_prefix(first_words, b"plugin"))).nonzero()[0]
    starts = starts[rows]
    if len(old := has_prefix(first_words[rows], _OLD_PREFIX).nonzero()[0]):
        old = old[text.starts_with(starts[old], _OLD_PREFIX + b"terraform")]
        starts[old] += len(_OLD_PREFIX)
    tokens, indices = text.tokens(starts, starts + _MAX_LOGGER_BYTES + 1)
    loggers = DictionaryColumn.of(list(map(_logger, tokens))).take(indices)
    if len(old):
        renamed = DictionaryColumn.of([_logger(token, prefix="plugin.") for token in tokens])
        loggers = loggers.overwritten(old, renamed.take(indices[old]))
    ends = starts + np.array(list(map(len, tokens)), np.int64).take(indices)
    ends += text.at(ends) == ord(" ")
    has_logger = loggers.is_valid
    return Loggers(loggers.scatter(rows, len(first_words)), rows[has_logger], ends[has_logger])


def _logger(token: bytes, prefix: str = "") -> str | None:
    match = _LOGGER.fullmatch(prefix + token.decode()) if len(token) <= _MAX_LOGGER_BYTES else None
    return (match[1] or match[2]) if match else None
