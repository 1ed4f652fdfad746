"""A JSON record gives the event that its text form does, whatever its members hold."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tflogs.enrich.enricher import Enricher, Source

TIME = "2026-03-02T10:00:00.000000Z"
# What could be taken for the record's own punctuation.
TEXTS = st.lists(st.sampled_from(["a", "7", " ", '"', ",", ":", "\\", "{", "}", "é", "\u2028", "<", "@level"])).map(
    "".join
)
VALUES = st.recursive(
    TEXTS | st.integers(-9, 9) | st.booleans() | st.none() | st.just(TIME.replace("02", "09")),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS | st.just("@timestamp"), inner, max_size=3),
    max_leaves=6,
)
RECORDS = st.tuples(TEXTS, st.dictionaries(st.sampled_from(["a", "b.c", "@caller", "z,", "tf_rpc"]), VALUES))


def written(message, fields, separators, order):
    members = [("@level", "info"), ("@message", f"m{message}"), ("@timestamp", TIME)]
    order.shuffle(members)
    members[order.randint(1, 3) : 0] = fields.items()
    return json.dumps(dict(members), separators=separators, ensure_ascii=order.random() < 0.2)


def as_text(message, fields):
    def text_of(value):
        is_word = isinstance(value, str) and value.split() == [value] and '"' not in value
        return value if is_word else json.dumps(value, separators=(",", ":"), ensure_ascii=False)

    return f"m{message}" + ":" * bool(fields) + "".join(f" {key}={text_of(value)}" for key, value in fields.items())


def events_of(lines):
    events = Enricher(Source("s", "", {}, 0)).finish("\n".join(lines).encode()).events
    return [event for block in events for event in block.to_pylist()]


@settings(max_examples=300)
@given(st.lists(RECORDS, min_size=1, max_size=5), st.sampled_from([(",", ":"), (", ", ": ")]), st.randoms())
def test_any_record_gives_its_message_and_fields(records, separators, order):
    events = events_of(written(*record, separators, order) for record in records)
    assert [event["message"] for event in events] == [as_text(*record) for record in records]
    assert {(event["level"], event["time"].day) for event in events} == {("INFO", 2)}


@settings(max_examples=300)
@given(RECORDS, st.randoms())
def test_a_record_that_is_cut_anywhere_stays_as_it_is(record, order):
    whole = written(*record, (",", ":"), order)
    cut = whole[: order.randrange(1, len(whole))]
    assert [event["message"] for event in events_of([whole, cut, whole, cut])] == [as_text(*record), cut] * 2
