"""Reduces the free text of a provider's record to its opening words and its safe phrases."""

import re
from functools import lru_cache

from tflogs.redact.bodies import with_error_code
from tflogs.redact.providers.safe import SAFE_PHRASES, TRACE_HEADS, TRACE_LINES
from tflogs.redact.randomness import LETTERS, NOT_ENGLISH
from tflogs.redact.syntax import ANY_MASK, SECRET_MASK, TEXT_MASK, compiled

TRACE_HEAD = "|".join(head.pattern for head in TRACE_HEADS.values())
TRACE_LINE = rf" *(?:{'|'.join(line.pattern for line in TRACE_LINES.values())})"

_LEVEL = "(?:TRACE|DEBUG|INFO|WARN(?:ING)?|ERR(?:OR)?)"
# The header that a provider's own logger writes, in any of its usual parts.
_OWN_HEADER = (
    rf"(?>[\w-]{{1,40}} \(internal\) )?+(?>{_LEVEL} (?=\d))?+"
    rf"(?>\d{{4}}[-/]\d\d[-/]\d\d[T ][\d:.Z+-]{{8,24}}(?: |(?<= \d\d:\d\d:\d\d)$))?+"
    rf"(?>\w{{1,40}}\.go:\d+: )?+(?>\[{_LEVEL} ?\]:? *)?+(?>\[aws-sdk-go\] )?+(?>{_LEVEL}: )?+"
)
_PHRASE = rf" ({'|'.join(phrase.pattern for phrase in SAFE_PHRASES.values())}|{ANY_MASK})"
# Phrases are short and come early, and a dump of an object can fill megabytes.
_PHRASES_WITHIN = 2048
_MAX_CACHED_BYTES = 400
_MAX_WORDS = 30

_WORD = re.compile(
    rb" *+(\[REDACTED\]|(?>[A-Za-z]++[./_'-]?)++(?<=[A-Za-z])|[A-Z]{1,3}\d|Route53)(?:[,.]|\.\.\.)?(?= |: |:?$)"
)
_PRECEDES_A_SECRET = re.compile(rb"(?i)password|passphrase|secret|token|key|credentials?|value")
_ALPHANUMERIC = re.compile(rb"[^\s!-/:-@\[-`{-~]")


def safe_message(message: bytes, *, starts_a_record: bool) -> bytes:
    """Returns what may be stored of a message of one line.

    A line that is not known to start a record may lie in the middle of a value. It must show a header of its own, or
    read like the beginning of a sentence, to keep its words.
    """
    reduce = _reduce_cached if len(message) <= _MAX_CACHED_BYTES else _reduce
    return reduce(message, starts_a_record)


def safe_continuation(line: bytes) -> bytes:
    """Returns what may be stored of a message's second or later line."""
    return line if compiled(TRACE_LINE).match(line.rstrip()) else _only_phrases(line, 0, _phrases(line))


def _reduce(message: bytes, starts_a_record: bool) -> bytes:
    header, phrases = compiled(_OWN_HEADER).match(message), _phrases(message)
    start = header.end() if header else 0
    first_phrase = next((first for first, end in phrases if message[first:end] != SECRET_MASK), len(message))
    word_ends = _plain_words(message, start, first_phrase)
    if word_ends and (starts_a_record or start or _opens_a_sentence(message, word_ends)):
        start = word_ends[-1]
    return _only_phrases(message, start, phrases)


_reduce_cached = lru_cache(maxsize=4096)(_reduce)


def _opens_a_sentence(message: bytes, word_ends: list[int]) -> bool:
    """Tells whether several words begin with a capital and go on, or end before a colon or a bracket, as errors do."""
    rest = message[word_ends[-1] :]
    has_its_form = rest.startswith((b":", b" [")) or (bool(rest) and message[:1].isupper())
    return len(word_ends) > 1 and has_its_form and not message.startswith(b" ")


def _plain_words(message: bytes, position: int, end: int) -> list[int]:
    """Returns where each of the opening words ends."""
    ends: list[int] = []
    while len(ends) < _MAX_WORDS and (word := _WORD.match(message, position, end)) and _is_plain(word[1]):
        ends.append(position := word.end())
        if _PRECEDES_A_SECRET.fullmatch(word[1]):
            break
    return ends


@lru_cache(maxsize=4096)
def _is_plain(word: bytes) -> bool:
    """Tells a word, or a name made of words, from random letters."""
    parts = compiled(LETTERS).findall(word)
    if word == SECRET_MASK or len(word) <= 5:
        return True
    if sum(len(part) < 3 for part in parts) > 1 or len(parts) > 6:
        return False
    return all(
        len(part) <= (8 if part.isupper() else 15) and (len(part) < 5 or not compiled(NOT_ENGLISH).search(part.lower()))
        for part in parts
    )


def _phrases(text: bytes) -> list[tuple[int, int]]:
    """Returns where the safe phrases start and end."""
    spaced = b" " + text[:_PHRASES_WITHIN]
    found = ((phrase.start(), phrase.end() - 1) for phrase in compiled(_PHRASE).finditer(spaced))
    return [(start, end) for start, end in found if end < _PHRASES_WITHIN]


def _only_phrases(text: bytes, position: int, phrases: list[tuple[int, int]]) -> bytes:
    """Keeps the text up to `position`, and the phrases after it."""
    position = len(text[:position].rstrip(b" "))
    parts = [text[:position]]
    for start, end in phrases:
        if start >= position:
            parts += _omit(text[position:start], is_first=not position, before_more=True), text[start:end]
            position = end
    return b"".join([*parts, _omit(text[position:], is_first=not position, before_more=False)])


def _omit(gap: bytes, *, is_first: bool, before_more: bool) -> bytes:
    if len(gap) <= 4 and not _ALPHANUMERIC.search(gap):
        return gap
    if not gap.strip():
        return b" "
    lead = b": " if gap.startswith(b": ") else b"" if is_first else b" "
    return lead + with_error_code(TEXT_MASK, gap) + b" " * before_more
