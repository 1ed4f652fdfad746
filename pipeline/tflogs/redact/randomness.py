"""Tells random characters, such as a key or a generated password, from words, names, ids and code.

A text is cut into runs: of letters, of digits, or one sign. A run's weight says how much commoner its kind is in random
text than in ordinary text, in bits, and the weights of a text add up. They are rounded from counts in generated
passwords, and in the names, patterns and examples of AWS's APIs and of a provider's code.
"""

from typing import NamedTuple

from tflogs.redact.syntax import compiled


class Kind(NamedTuple):
    pattern: str
    weight: int
    example: str


# Signs that seldom stand between letters, but in a password. JSON escapes three of them.
RARE_SIGNS = "!#$%&*+<>?@^~"
RARE_SIGN = rf"[{RARE_SIGNS}]|\\u00(?:26|3c|3e)"
HEX_ID = r"(?:0x)?[\da-f]{4,}|[\dA-F]{4,}|\d+T\d+Z?"
LETTERS = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
# Letters in an order that English hardly has.
NOT_ENGLISH = (
    r"[^aeiouy]{6}|q[^ul]|[jvz][^aeiouyzpms]|[^aeiouybdnz][jz]|[^aeiouynsc][qx]|x[^aeiouycthp]|[iuwy][yw]|uu|yy"
)

# The first kind that fits holds. All other runs are of letters.
KINDS = {
    "part of a pattern": Kind(r"[aA]-[zZfF]|[01]-9|(?i:yyyy|mm-dd|hh:mm)|\[(?:[a-z][A-Z]|[A-Z][a-z])\]", -8, "a-z"),
    "id in hex, or a time": Kind(rf"(?<![^\W_])(?:{HEX_ID})(?![^\W_])", -5, "3c9cedc5"),
    "escape, or Go's method": Kind(r"%[2-7][\dA-F]|%2[ef]|&[lg]t;|\.\(\*", -2, "%2F"),
    "tag, or Go's pointer": Kind(r"</?[A-Za-z]{1,6}>|\*[a-z]\w{0,30}\.(?=[A-Z])", -4, "</p>"),
    "rare sign": Kind(RARE_SIGN, 4, "#"),
    "long number": Kind(r"\d{4,}", -5, "65535"),
    "number": Kind(r"\d{2,3}", 0, "53"),
    "digit": Kind(r"\d", 2, "7"),
    "word of two letters": Kind(r"(?:A[st]|By|I[dfnps]|No|O[fnr]|To|Up)(?![a-z])", -1, "Id"),
    "separator": Kind(r"[-.,:/_]", -1, "/"),
    "other sign": Kind(r"[^A-Za-z]", 0, "("),
}
_RUN = "|".join([*(f"({kind.pattern})" for kind in KINDS.values()), LETTERS])
_WEIGHT_OF_GROUP = dict(enumerate((kind.weight for kind in KINDS.values()), 1))
# Few words begin with two consonants other than these.
_FIRST_CONSONANTS = "[bcfgps][lr]|[cpstw]h|[dtw]r|s[cmnpqtw]|[dt]w|kn"
_UNSPEAKABLE = rf"{NOT_ENGLISH}|^[^aeiouy]{{3}}$|^(?!{_FIRST_CONSONANTS})[^aeiouy]{{2}}"


def weight_of(text: bytes) -> int:
    """Returns how much likelier the text is as random characters than as a part of a log, in bits."""
    runs = compiled(_RUN).finditer(text)
    return sum(_WEIGHT_OF_GROUP[run.lastindex] if run.lastindex else _weight_of_letters(run[0]) for run in runs)


def _weight_of_letters(letters: bytes) -> int:
    # Capitals are as often an abbreviation, so it takes more of them to make a word.
    length = len(letters) - 2 * letters.isupper()
    if length < 3:
        return 2
    if length < 8 and compiled(_UNSPEAKABLE).search(letters.lower()):
        return 3 if letters[:1].isupper() else 2
    return -1 if length == 3 else -3 if length < 6 else -8
