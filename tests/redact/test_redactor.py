"""Redaction beyond the examples in its tables."""

import json

import pytest

from tests.support import EXAMPLE_NAMES, example, stored_bytes, tflogs
from tests.support import written as w
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_labels, redact_name, redact_text

BODY = '{\n "Code": "NoSuchKey",\n "v": "hidden2"\n}'
DUMP = f"---[ RESPONSE ]---\nHTTP/1.1 400 Bad\nSet-Cookie: a=hidden1\n\n{BODY}\n{'-' * 53}"


def as_json(text):
    fields = {"@module": "provider.terraform-provider-acme_v1.2.3_x5", "@timestamp": "2026-03-02T10:00:00.000000Z"}
    return json.dumps({"@level": "debug", "@message": text, **fields}, separators=(",", ":")) + "\n"


DUMP_FORMS = {
    "one record": w.relayed("Details:")[:-1] + "\n" + DUMP + "\n",
    "relayed by line": w.relayed(DUMP),
    "relayed between others": "".join(line + w.record("core") for line in w.relayed(DUMP).splitlines(keepends=True)),
    "one JSON record": as_json(DUMP.replace("\n", "\r\n")),
    "JSON records by line": "".join(map(as_json, DUMP.splitlines())),
}


@pytest.mark.parametrize("form", DUMP_FORMS)
def test_a_dump_loses_its_body_and_keeps_its_status_and_error_code(form):
    log = DUMP_FORMS[form] + w.relayed("[DEBUG] after")
    redacted = redact_text(log, Policy())
    assert "hidden" not in redacted
    assert all(kept in redacted for kept in ("400 Bad", "error NoSuchKey", "] after"))
    assert (redacted.count("\n"), redacted.count("core")) == (log.count("\n"), log.count("core"))
    kept = redact_text(log, Policy(keep_http_bodies=True))
    assert ("hidden1" in kept, "hidden2" in kept) == (False, True)


def test_a_panic_in_the_middle_of_a_dump_stays():
    trace = w.relayed(w.trace())
    assert redact_text(w.relayed("HTTP/1.1 200 OK\n\nbody") + trace, Policy()).endswith(trace)


@pytest.mark.parametrize("name", [name for name in EXAMPLE_NAMES if "secret" not in name])
def test_a_log_without_secrets_has_no_secret_masked(name):
    assert "[REDACTED]" not in redact_text(example(name).decode(), Policy())


@pytest.mark.parametrize(
    "line",
    [
        "module.token.aws_secretsmanager_secret.password: Creation complete after 1s",
        'vertex "data.vault_generic_secret.token": starting visit',
        "random_password.secret: applying the planned Create change",
        "example.com/terraform-provider-acme/secret.readSecret(0xc000010000)",
        "\t/src/internal/service/token/resource_token.go:12 +0x1f",
        "tf_resource_type=aws_secretsmanager_secret tf_req_id=3c9cedc5-ce3d x_amzn_requestid=yE7x5M0HoiBrw",
        "using terraform-provider-1password_v2.1.0: terraform-provider-secret: text",
        'Starting apply for google_secret.read["db-password:app"]',
    ],
)
def test_what_diagnosis_needs_stays(line):
    assert redact_text(w.record(line), Policy()) == w.record(line)


def test_no_secret_reaches_the_store_through_log_path_or_label(tmp_path, store):
    log = tmp_path / "ticket-4711.log"
    log.write_bytes(example("ok-secret-variable") + w.record("pin 1234 for ticket-4711").encode())
    rules = ["--redact", r"ticket-\d+", "--redact", r"pin (\d+)"]
    tflogs("ingest", log, "--store", store, *rules, "--label", "api_token=hidden", "--label", "url=https://a:hidden@b")
    stored = stored_bytes(store)
    assert not any(secret in stored for secret in (b"not-a-real-one", b"ticket-4711", b"pin 1234", b"hidden"))
    assert b"pin [REDACTED] for [REDACTED]" in stored


@pytest.mark.parametrize(("pattern", "cause"), [("a(", "missing )"), ("a*", "matches the empty string")])
def test_a_bad_pattern_stops_before_anything_is_stored(store, pattern, cause):
    assert cause in tflogs("ingest", "-", "--store", store, "--redact", pattern, status=2).stderr
    assert not store.exists()


def test_a_path_or_a_label_keeps_its_hashes_and_loses_its_secrets():
    path = "/cache/Znsq9mYTrQri7olBQQbzPqt51Kw/a80d8410158449318afcd9868a5d03fd/tf.log"
    assert redact_name(path, Policy()) == path
    labels = {"stack": path, "token": "sunflower7", "job_url": "https://ci:hunter22@ci.example/1"}
    expected = {"stack": path, "token": "[REDACTED]", "job_url": "https://ci:[REDACTED]@ci.example/1"}
    assert redact_labels(labels, Policy()) == expected
