"""A `LinePattern` matches what RE2 itself matches."""

import random

import pytest
import re2
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tflogs.redact.known import KnownValues
from tflogs.redact.line_pattern import LinePattern

ATOMS = [
    *r"a k É é 1 _ - ] } {,2} . \. \- \n \t \x41 \x{e9} \101 \Qa.\E \d \D \w \W \s \S \pL \PL".split(),
    r"\p{Greek}",
    r"\p{^Lu}",
    *r"[a-k] [^a] []a] [^]] [a-] [\w-.] [^\W_] [\s\S] [\x00-\x20] [\n] [^\n] [é-ü] [\pL\d] [^\pL] [a&&b] [[]".split(),
    *r"[[:digit:]] [[:^alpha:]] [^[:punct:]] [[:space:][:xdigit:]] [[:ascii:]] [[:cntrl:]] [[:print:]]".split(),
]
REPEATS = ["", "", "", "?", "+", "*", "+?", "{2}", "{1,2}"]
PIECES = st.builds("{}{}".format, st.sampled_from(ATOMS), st.sampled_from(REPEATS)) | st.sampled_from(
    ["^", "$", r"\b", "(?i)", "(?s)", "(?U)", "(?-i)"]
)
PATTERNS = st.recursive(
    st.lists(PIECES, min_size=1, max_size=3).map("".join),
    lambda inner: st.builds(
        str.format, st.sampled_from(["{}|{}", "({}){}", "(?i:{}){}", "{}(?P<name>{})?"]), inner, inner
    ),
    max_leaves=3,
)
TEXT = "a ka.K A1_-]\n{,2}} éÉü1 α\tb&[\x0b\n\naa11 é1é\r\nAk-. a"  # noqa: RUF001


@settings(max_examples=600)
@given(PATTERNS)
def test_any_pattern_masks_what_it_masks_in_re2(pattern):
    options = re2.Options()
    options.log_errors, options.never_nl = False, True
    try:
        reference = re2.compile(b"(?m)" + pattern.encode(), options)
    except re2.error:
        assume(False)
    text = TEXT.encode()
    assume(all(match[0] for match in reference.finditer(text)))  # engines differ in how they go on after an empty one
    groups = range(1, reference.groups + 1) or [0]
    wanted = [match.span(group) for match in reference.finditer(text) for group in groups if match.start(group) >= 0]
    assert list(LinePattern(pattern).group_spans(text)) == wanted


def test_offsets_count_bytes_also_in_text_that_is_not_utf_8():
    assert list(LinePattern("((é)b)c").group_spans(b"\xff\xc3\xa9bc")) == [(1, 4), (1, 3)]


def test_a_pattern_that_makes_backtracking_explode_ends():
    assert not LinePattern("(a+)+$").finds(b"a" * 100_000 + b"!")


@pytest.mark.parametrize("pattern", ["a(", "a)", "[a", "[b-a]", r"(a)\1", "(?=a)", "[[:no:]]", r"\p{No1}", "a\\", "*"])
def test_what_re2_refuses_is_refused(pattern):
    with pytest.raises(ValueError, match=r"\w"):
        LinePattern(pattern)


def test_a_job_may_hold_more_secret_text_than_one_pattern_can():
    rng = random.Random(1)
    values = ["x" + rng.randbytes(size).hex() for size in [100] * 150 + [100_000]]
    text = "".join(f"a {value} b\n" for value in values).encode()
    covered = {place for start, end, _mask in KnownValues(values).spans(text) for place in range(start, end)}
    assert len(covered) == sum(map(len, values))
