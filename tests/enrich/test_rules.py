"""Runs the example of every rule that knows Terraform's wording."""

import re

import pytest

from tests.support import enrich, pick
from tests.support import written as w
from tflogs.enrich import console_rules, enricher, log_rules, rule_matches
from tflogs.enrich.error_classes import ERROR_CLASSES, WEAK_EVIDENCE, classify
from tflogs.enrich.error_words import FALSE_LEADS
from tflogs.enrich.fingerprints import ACTION_ERRORS, fingerprint
from tflogs.enrich.signature import PANIC_CLASSES
from tflogs.tables import TABLES


@pytest.mark.parametrize("rule", log_rules.RULES, ids=lambda rule: rule.example[:50])
def test_log_rule_is_the_one_that_its_example_reaches(rule, monkeypatch):
    reached = []

    def spy(block):
        candidates = rule_matches.match_rules(block)
        reached.extend(one and (one[0], one[1].re.pattern) for one in candidates.matches)
        return candidates

    monkeypatch.setattr(enricher, "match_rules", spy)
    enrich(w.record(rule.example))
    assert reached == [(rule.handler, rule.pattern)]


@pytest.mark.parametrize("answer", log_rules.CALL_ANSWERED)
def test_each_answer_ends_a_call_unless_a_panic_gave_it(answer):
    lines = [f"{log_rules.CALL_RECEIVED.decode()}tf_req_id={name} tf_rpc={name}" for name in ("Read", "Plan", "Apply")]
    lines += [f"{answer.decode()}{fields}" for fields in ("tf_req_id=Read tf_req_duration_ms=7", "tf_req_id=Plan")]
    lines += [f"{answer.decode()}@caller=runtime/panic.go:770 tf_req_id=Apply"]
    spans = enrich(w.relayed("\n".join(lines)))["spans"]
    assert pick(spans, "name", "duration_ms") == [("Read", 7), ("Plan", 0), ("Apply", None)]


@pytest.mark.parametrize("sent", ["GRPCProvider: Close", "GRPCProvider.v6: Close"])
def test_only_the_core_names_a_call_that_it_sends(sent):
    log = w.record(sent) + w.relayed(sent) + w.record("GRPCProvider: returning cached schema")
    assert pick(enrich(log)["events"], "rpc") == ["Close", None, None]


INDENTED_CONSOLE = [
    " ╷",
    "\t│ Error: a",
    f" {'!' * 20} TERRAFORM CRASH {'!' * 20}",
    " Stack trace from the terraform-provider-a plugin:",
    "  + script = <<-EOT",
    "  # acme_box.a will be created",
]


@pytest.mark.parametrize(("sign", "line"), list(zip(console_rules.INDENTED_PREFILTERS, INDENTED_CONSOLE, strict=True)))
def test_indented_console_text_has_its_sign_and_ends_a_record(sign, line):
    assert re.search(sign, line)
    assert pick(enrich(w.record("a") + line)["events"], "message") == ["a", line]


@pytest.mark.parametrize("rule", console_rules.RULES, ids=lambda rule: rule.example[:50])
def test_console_rule_is_the_first_to_match_its_example_and_ends_a_record(rule):
    assert next(one for one in console_rules.RULES if re.match(one.pattern, rule.example)) is rule
    assert pick(enrich(w.record("a") + rule.example)["events"], "level") == ["DEBUG", None]


@pytest.mark.parametrize(
    ("name", "text"),
    [(name, text) for name, entry in [*ERROR_CLASSES.items(), *WEAK_EVIDENCE.items()] for text in entry.examples],
)
def test_error_class(name, text):
    assert classify(text) == name


@pytest.mark.parametrize("lead", FALSE_LEADS, ids=lambda lead: lead.example)
def test_false_lead(lead):
    assert re.search(lead.pattern, lead.example)
    assert classify(lead.example) == lead.error_class


@pytest.mark.parametrize(
    "text",
    ["runtime error: invalid memory address", "invalid character '<' looking for a value", "Invalid response from API"],
)
def test_not_all_that_is_invalid_is_the_configuration(text):
    assert classify(text) == "other"


def test_class_comes_from_the_detail_if_the_summary_has_none_and_never_from_a_name():
    assert classify("Client Error", "got status\ncode 429") == "throttling"
    assert classify('creating Queue (quota-alerts) in "timeout": no reason') == "other"


@pytest.mark.parametrize("name", ["quota-service", "api-throttle", "timeout-alarm", "conflict-resolver"])
@pytest.mark.parametrize(
    "text",
    [
        "Function not found: arn:aws:lambda:eu-west-1:1:function:{}",
        "GET https://api.example/repos/acme/{}: 404 []",
        "the field 'projects/shop/disks/{}' names a disk that does not exist",
        "release {} was not found",
        "UserName({}@example.com) does not exist",
        "no record for {}.example.com found",
    ],
)
def test_class_never_comes_from_a_name_without_quotes(text, name):
    assert classify(text.format(name)) == classify(text.format("shop")) == "not_found"


@pytest.mark.parametrize("summary", ACTION_ERRORS)
def test_fingerprint_of_a_failed_action_has_the_providers_summary(summary):
    failed = fingerprint(summary, "Command Execution Failed: It ended with 1.")
    assert failed == fingerprint(summary, "Command Execution\nFailed: It was stopped.")
    assert failed != fingerprint(summary, "Playbook Failed: It ended with 1.")


def test_fingerprint_ignores_ids_and_numbers_but_not_words():
    text = "creating EC2 Instance ({}): StatusCode: 400, RequestID: {}, waited {}s for subnet-{}"
    assert fingerprint(text.format("web", "abcDEF", 5, "0a1")) == fingerprint(text.format("db", "9f-1", 300, "77b"))
    assert fingerprint(text) != fingerprint(text.replace("EC2", "S3"))
    assert fingerprint("creating Role: denied") != fingerprint("deleting Role: denied")


@pytest.mark.parametrize("cause", ["A policy called {0} already exists", "Table already exists: {0}"])
def test_fingerprint_ignores_a_name_that_the_summary_gives_in_brackets(cause):
    summary = f"creating Box ({{0}}): {cause}"
    assert len({fingerprint(summary.format(name), "", "acme_box.a") for name in ("deployer", "Orders")}) == 1


@pytest.mark.parametrize("answer", ['{{"errors": ["{}"]}}', '{{"id":"a1","message":"{}"}}'])
def test_fingerprint_keeps_the_words_of_a_message_in_json(answer):
    messages = (r"Box \"a\" is over 5.0", r"Box \"two words\" is over 17", "The query is empty")
    one, same, other = (fingerprint(f"400 Bad Request: {answer.format(message)}") for message in messages)
    assert one == same != other


def test_fingerprint_ignores_the_name_in_such_a_message_about_a_conflict():
    one, other = (fingerprint(f'409: {{"errorMessage":"Client {name} already exists"}}') for name in ("shop", "wiki"))
    assert one == other


def test_fingerprint_keeps_the_causes_that_kubernetes_lists():
    causes = ("containers[0].image: Required value", "containers[0].port: Invalid value")
    assert len({fingerprint(f'Pod "a" is invalid: [spec.{cause}, spec.b: Required value]') for cause in causes}) == 2


def test_fingerprint_keeps_the_code_in_a_list_of_fields_whatever_their_order():
    lists = ("code=BadFormat, message=rules[0] is odd", "message=rules[1] is odd, code=BadFormat", "code=Missing, a=b")
    one, same, other = (fingerprint(f"Bad response statusCode [422]. Body: [{fields}]") for fields in lists)
    assert one == same != other


def test_fingerprint_keeps_a_code_that_the_summary_gives_in_brackets():
    one, other = (fingerprint(f"API error ({code}): {code}", "", "acme_box.a") for code in ("NOT_FOUND", "NO_ROOM"))
    assert one != other


@pytest.mark.parametrize("name", PANIC_CLASSES)
def test_panic_class(name):
    [crash] = enrich(w.relayed(w.trace(message=f"panic: {PANIC_CLASSES[name].example}")))["crashes"]
    assert crash["signature"] == f"v1:acme:{name}:createBox"


def test_the_column_of_error_classes_names_each():
    [column] = [column for column in TABLES["errors"].columns if column.name == "error_class"]
    named = set(column.meaning.split("`")[1::2])
    assert named == {*ERROR_CLASSES, "other"}, "mend _ERROR_CLASS in tables.py, then run `make generate`"


def test_a_scripts_words_give_its_error_no_class():
    detail = "Error running command 'curl -H Authorization: x':\nexit status 1. Output: 403 Forbidden"
    assert classify("local-exec provisioner error", detail) == "other"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('Status=400 Code="BoxCountLimitReached" Message="One is enough."', "quota"),
        ('Status: "Failed"\nCode: "BoxQuotaExceeded"', "quota"),
        ('Code="BoxOpeningTimedOut" Message="It took long."', "timeout"),
        ('{"code":"InUseBoxCannotBeDeleted","target":"quota"}', "conflict"),
        ('authorization.BoxesClient#Create: StatusCode=400 Code="InvalidBoxId"', "configuration"),
        ("reading /providers/Microsoft.Authorization/boxes/a: status 500", "other"),
        ("url=https://api.example/b/c,status=404", "not_found"),
        ("<Resource>/bucket/key/a</Resource><Code>NoSuchBucket</Code>", "not_found"),
        ("reason: already-exists", "conflict"),
        ("reason: throttling-exception", "throttling"),
        ("504 gateway time-out", "timeout"),
        ("unexpected state 'timeout'", "timeout"),
        ("error parsing /a/b/c/terraform.tfvars: no", "configuration"),
        ("Invalid response_type value", "configuration"),
        ('bucket "invalid_token_logs" is broken', "other"),
    ],
)
def test_class_comes_from_a_code_and_not_from_a_name_beside_it(text, name):
    assert classify(text) == name


@pytest.mark.parametrize(
    ("text", "one", "other", "is_same"),
    [
        ("a box with name {} is there", "ci", "deploy_bot", True),
        ("no rule for box {}: denied", "logs-eu", "media-2", True),
        ("no rule for box {}: denied", "00u1a", "[REDACTED]", True),
        ("no role for {}.example.com: denied", "ci@shop", "deploy@media-2.iam", True),
        ("no record {}.example.com: denied", "shop", "media-2.eu", True),
        ("denied on projects/{}.", "shop", "web-prod", True),
        ("last error: {}: no start", "i-0a1, i-0b2, i-0c3", "i-0d4", True),
        ("open ~/site/{}: no such file", "index.html", "404.html", True),
        ("no schema for {} in acme", "module.a.module.b.data.acme_box.c", "acme_lid.d", True),
        ('reading "box \\"{}\\"": denied', "logs", "media", True),
        ("dial tcp {}: refused", "[::1]:80", "127.0.0.1:80", True),
        ('making Box "a": Code="{}" Message="No."', "QuotaExceeded", "VersionNotSupported", False),
        ("api error {}: no", "InvalidS3BucketName", "InvalidS3Prefix", False),
        ("{} provisioner error", "local-exec", "remote-exec", False),
        ("failed {}: timed out", "pre-install", "post-upgrade", False),
        ("setting {}: wrong type", "root_disk", "data_disk", False),
    ],
)
def test_fingerprint_ignores_names_without_quotes_but_not_codes(text, one, other, is_same):
    assert (fingerprint(text.format(one)) == fingerprint(text.format(other))) == is_same
