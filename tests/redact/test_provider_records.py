"""A provider's record keeps only what is known to be safe."""

import base64
import json
from random import Random
from string import ascii_letters, digits
from urllib.parse import quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import EXAMPLE_NAMES, enrich, example
from tests.support import written as w
from tflogs.enrich import console_rules
from tflogs.redact.policy import Policy
from tflogs.redact.providers.safe import SAFE_FIELDS, SAFE_PHRASES, TRACE_HEADS, TRACE_LINES
from tflogs.redact.redactor import Redactor, redact_text
from tflogs.redact.state import LogState

LOGGER = "provider.terraform-provider-acme_v1.2.3_x5"
TIME = "2026-03-02T10:00:00.000Z"
SDK = {"tf_rpc": "ReadResource", "tf_req_id": "3c9cedc5", "tf_resource_type": "acme_box", "@caller": "a/b.go:1"}


def hclog_field(key, value):
    if "\n" in value:
        return f"\n  {key}=\n" + "".join(f"  | {line}\n" for line in value.split("\n")) + "  "
    is_plain = value and all("-" <= character <= "~" and character not in '"\\' for character in value)
    return f" {key}={value if is_plain else json.dumps(value)}"


def as_text(message, fields=None, level="DEBUG", module="acme"):
    """A structured record, or with no fields the lines that a provider prints without a logger."""
    if fields is None:
        return "".join(w.record(f"{LOGGER}: {line}", level) for line in message.split("\n"))
    fields = {**SDK, "@module": module, **fields, "timestamp": TIME}
    return w.record(f"{LOGGER}: {message}:" + "".join(hclog_field(*field) for field in fields.items()), level)


def as_json(message, fields=None, level="DEBUG", module="acme"):
    common = {"@level": level.lower(), "@timestamp": TIME[:-1] + "000Z"}
    if fields is None:
        records = [{**common, "@message": line, "@module": LOGGER} for line in message.split("\n")]
    else:
        records = [{**common, **SDK, "@message": message, "@module": module, **fields, "timestamp": TIME}]
    return "".join(json.dumps(record, separators=(",", ":"), sort_keys=True) + "\n" for record in records)


FORMS = pytest.mark.parametrize("form", [as_text, as_json])


def stored(log, **options):
    """Also checks what holds for every log: the line count, any cut, and a second pass."""
    policy = Policy(**options)
    text, redactor = redact_text(log, policy), Redactor(policy)
    assert text.count("\n") == log.count("\n")
    assert b"".join([*map(redactor.feed, log.encode().splitlines(keepends=True)), redactor.finish()]).decode() == text
    assert redact_text(text, policy) == text
    for line in text.splitlines():
        assert not line.startswith('{"@') or json.loads(line)
    return text


NOTATIONS = {
    "quoted": lambda secret: (f'"{secret}"', secret),
    "Go struct": lambda secret: (f'&v1.Box{{Name:"a", Data:map[string]string{{"x":"{secret}"}}}}', secret),
    "Go map": lambda secret: (f"map[login:{secret} size:2]", secret),
    "JSON": lambda secret: (json.dumps({"a": [{"b": secret}]}), secret),
    "indented JSON": lambda secret: (json.dumps({"a": [secret]}, indent=2), secret),
    "YAML": lambda secret: (f"\na:\n  b: {secret}\nc: 1", secret),
    "a line of its own": lambda secret: (f"\n{secret}\n", secret),
    "XML": lambda secret: (f"<a><b>{secret}</b></a>", secret),
    "form": lambda secret: (f"a=1&b={quote_plus(secret)}", quote_plus(secret)),
    "pair": lambda secret: (f"login={secret}", secret),
    "query": lambda secret: (f"GET https://api.example/a?b={quote_plus(secret)}", quote_plus(secret)),
    "SQL": lambda secret: (f"SET login TO '{secret}'", secret),
    "base64": lambda secret: (encoded := base64.b64encode(secret.encode()).decode(), encoded),
    "hex": lambda secret: (secret.encode().hex(), secret.encode().hex()),
    "bytes": lambda secret: (f"[{(listed := ' '.join(map(str, secret.encode())))}]", listed),
    "Go bytes": lambda secret: (f"[]uint8{{{(listed := ', '.join(map(hex, secret.encode())))}}}", listed),
}
PLACES = {
    "after a colon": lambda value: (f"Creating the box: {value}", {}),
    "after the words": lambda value: (f"Creating the box {value}", {}),
    "at the start": lambda value: (value, {}),
    "in a field": lambda value: ("Creating the box", {"settings": value}),
    "in a field like the SDK's": lambda value: ("Creating the box", {"tf_settings": value}),
    "printed": lambda value: (f"2026/03/02 10:00:00 [INFO] Creating the box: {value}", None),
    "printed with no header": lambda value: (f"Creating the box: {value}", None),
}
WORDS = st.sampled_from(["copper", "meadow", "violet", "harbor", "lantern", "quartz"])
SECRETS = st.one_of(
    st.builds(lambda *parts: "".join(map(str, parts)).title(), WORDS, WORDS, st.integers(10, 9999)),
    st.integers().map(lambda seed: "".join(Random(seed).choices(ascii_letters + digits, k=20))),
    st.builds("{}{}{}".format, WORDS, st.sampled_from("!#%*+&;$"), WORDS),
)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(
    SECRETS,
    st.sampled_from(sorted(NOTATIONS)),
    st.sampled_from(sorted(PLACES)),
    st.sampled_from([as_text, as_json]),
    st.sampled_from(["TRACE", "DEBUG", "INFO", "WARN", "ERROR"]),
)
def test_a_secret_in_any_notation_is_never_stored(secret, notation, place, form, level):
    value, shown = NOTATIONS[notation](secret)
    log = w.begin() + form(*PLACES[place](value), level) + w.record("provider: plugin exited")
    assert shown in log
    text = stored(log)
    assert shown not in text
    assert text.endswith("provider: plugin exited\n")


@pytest.mark.parametrize("key", ["url", "tf_rpc", "timestamp", "diagnostic_detail"])
@pytest.mark.parametrize(
    "value",
    [
        '"a=1 {} b=2"',
        r'"a=\"1\" {} b=2"',
        '"{{"a": "b {}"}}"',  # as old versions quote
        '["a {}", b]',
        '[a, "b] c=1 {}"]',
    ],
)
def test_a_part_of_an_unknown_value_is_no_safe_field(key, value):
    settings = value.format(f"{key}=/hunter2")
    text = stored(as_text("Saving", {"settings": "X", "region": "eu-west-1"}).replace("=X", f"={settings}"))
    assert "hunter2" not in text
    assert "region=eu-west-1" in text


def test_a_safe_field_stays_behind_several_spaces():
    log = as_text("Saving", {"settings": "a b", "region": "eu-west-1"}).replace(" region", "   region")
    assert "region=eu-west-1" in stored(log)


@FORMS
def test_the_opening_words_and_the_safe_fields_stay_beside_a_mark(form):
    text = stored(form("Creating new SecretVersion: {a b}", {"login": "abc", "http.status_code": "429"}))
    assert all(kept in text for kept in ("Creating new SecretVersion", "[text omitted]", "429", *SDK.values()))
    assert "abc" not in text


@FORMS
@pytest.mark.parametrize("module", ["acme", "sdk.framework"])
@pytest.mark.parametrize(
    "fields",
    [
        {"login": "hunter2"},
        {"tf_attribute_path": 'AttributeName("a").ElementKeyValue(tftypes.String<"hunter2">)'},
        {"tf_attribute_path": 'a[Value("hunter2")]'},
        {"region": "hunter2", "method": "hunter2", "url": "hunter2", "status_code": "hunter2"},
    ],
)
def test_a_field_needs_a_safe_name_and_a_safe_value(form, module, fields):
    assert "hunter2" not in stored(form("Checking", fields, module=module))


@FORMS
@pytest.mark.parametrize("field", SAFE_FIELDS.values(), ids=SAFE_FIELDS)
def test_each_safe_field_stays(form, field):
    keys = [key for key in field.keys.split() if key[0] != "@" and key != "timestamp"] or ["tf_rpc"]
    log = form("Sending", dict.fromkeys(keys, field.example.replace('\\"', '"')))
    assert stored(log) == log


@FORMS
@pytest.mark.parametrize("phrase", SAFE_PHRASES.values(), ids=SAFE_PHRASES)
def test_each_safe_phrase_stays(form, phrase):
    assert f"[text omitted] {phrase.example}" in stored(form(f"[DEBUG] a1b2 {phrase.example}"))


@FORMS
@pytest.mark.parametrize("line", (TRACE_HEADS | TRACE_LINES).values(), ids=TRACE_HEADS | TRACE_LINES)
def test_each_line_of_a_trace_stays(form, line):
    assert stored(form(line.example)) == form(line.example)


@FORMS
def test_a_panics_message_stays_whole_and_what_follows_its_trace_does_not(form):
    panic = form(w.trace(message="panic: no such box\nin zone 2\n\tof 3"))
    assert stored(panic + form("{hunter2}")) == panic + form("[text omitted]")


@FORMS
def test_an_errors_summary_and_detail_stay(form):
    fields = {"diagnostic_summary": "No room in {a}", "diagnostic_detail": "Zone 2 is full.\n\nTry 3."}
    log = form("Response contains error diagnostic", fields, "ERROR", "sdk.proto")
    assert stored(log) == log


@FORMS
def test_an_option_keeps_the_text_of_one_provider_but_not_its_secrets_or_bodies(form):
    log = form("Creating {a1}", {"password": "hunter2", "http.request.body": "pin 1234", "size": "big one"})
    assert stored(log, keep_provider_text=("other",)) == stored(log)
    text = stored(log, keep_provider_text=("acme",))
    assert ["{a1}" in text, "big one" in text, "hunter2" in text, "1234" in text] == [True, True, False, False]


@FORMS
@pytest.mark.parametrize("body", ["pin 1234", "{\n pin 1234\n}"])
def test_an_option_keeps_bodies_and_nothing_else(form, body):
    log = form("HTTP Request Sent", {"login": "hunter2", "http.request.body": body})
    assert "[body omitted]" in stored(log)
    text = stored(log, keep_http_bodies=True)
    assert ["1234" in text, "hunter2" in text] == [True, False]


@FORMS
@pytest.mark.parametrize("options", [{}, {"keep_provider_text": ("acme",)}])
@pytest.mark.parametrize("first_piece", ["a" * 65_500, "[body omitted]"], ids=["whole", "from an older collector"])
def test_a_body_that_goes_on_in_the_next_record_is_left_out(form, options, first_piece):
    log = form(f'{{"@level":"debug","tf_http_res_body":"{first_piece}\nplain words go on: "}}\n[INFO] Next')
    text = redact_text(log, Policy(**options))
    assert ["plain words" in text, "[INFO] Next" in text] == [False, True]


@pytest.mark.parametrize("fields", [{"login": "hunter2"}, None])
def test_a_json_record_that_is_cut_anywhere_shows_no_more_than_a_whole_one(fields):
    line = as_json("Creating the box: {hunter2} now", fields)
    for end in range(len(line)):
        text = redact_text(line[:end], Policy())
        assert ("hunter" in text, redact_text(text, Policy())) == (False, text)


def test_a_time_alone_ends_a_dump_in_a_json_log():
    lines = ["POST /a HTTP/1.1", "", "hunter2", "2026/03/02 10:00:00 ", "HTTP/1.1 429 Too Many Requests"]
    records = ({"@level": "debug", "@message": line, "@module": LOGGER, "@timestamp": TIME} for line in lines)
    text = redact_text("".join(json.dumps(one, separators=(",", ":")) + "\n" for one in records), Policy())
    assert ("hunter2" in text, lines[-1] in text) == (False, True)


@pytest.mark.parametrize("rule", console_rules.RULES, ids=lambda rule: rule.example)
def test_the_console_is_not_taken_for_the_rest_of_a_providers_record(rule):
    alone = redact_text(rule.example + "\n", Policy())
    assert stored(as_text("[DEBUG] Waiting") + rule.example + "\n").endswith("Waiting\n" + alone)


@pytest.mark.parametrize("line", ["SIGQUIT: quit", "Terraform command 'apply' failed with exit code '11'."])
def test_nor_is_another_end_of_the_core(line):
    assert stored(as_text("[DEBUG] Waiting") + line + "\n").endswith(f"Waiting\n{line}\n")


@pytest.mark.parametrize("line", ["Error: no", "Warning: old", "Outputs:", "a.b: Creating..."])
def test_in_a_log_without_a_console_no_line_ends_a_providers_message(line):
    log = w.begin() + as_text(f"Read the template:\n{line}\nlogin: sunflower7\nsize: 2", {})
    redactor = Redactor(Policy(), LogState.without_console())
    text = (redactor.feed(log.encode()) + redactor.finish()).decode()
    assert "sunflower7" not in text
    assert "tf_rpc=ReadResource" in text
    assert stored(text) == text


@pytest.mark.parametrize("name", EXAMPLE_NAMES)
def test_the_tables_are_what_they_are_with_all_text_kept(name, monkeypatch):
    def tables():
        found = enrich(example(name))
        return found | {"events": [row | {"message": None} for row in found["events"]]}

    by_default = tables()
    everything = Policy(True, (), ("random", "null", "local", "terraform"), True)
    monkeypatch.setattr("tests.support.Policy", lambda: everything)
    assert tables() == by_default


@FORMS
def test_a_later_line_of_a_value_keeps_no_words_unless_it_opens_like_a_sentence(form):
    text = stored(form("[DEBUG] Setting key 'a' to 'b\nadmin sunflower 1\nCreating box 2\nfailed to serve: 3"))
    assert ("sunflower" in text, "Creating box" in text, "failed to serve" in text) == (False, True, True)


@FORMS
@pytest.mark.parametrize(
    "fields", [{"status": "429 Too Many Requests"}, {"request": "GET https://a.example/b?c=sunflower (status: 429)"}]
)
def test_a_status_in_words_stays_and_shows_the_throttling(form, fields):
    log = w.begin() + form("Received response", fields)
    assert "sunflower" not in stored(log)
    assert [span["kind"] for span in enrich(log)["spans"]] == ["throttle"]
