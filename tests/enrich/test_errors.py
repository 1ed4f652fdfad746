"""Which errors a run had, and which of their tellings are one error."""

import json

import pytest

from tests.support import enrich, pick
from tests.support import written as w
from tflogs.enrich.fingerprints import BEFORE_A_CODE, PLAIN_NAMES
from tflogs.wire.protocol import Process

APPLYING = w.begin() + w.walk() + w.started()


def by_provider(summary, detail="", rpc="ApplyResourceChange", name="acme"):
    """A provider's record of an error, with nothing escaped, as Terraform 1.5 writes it."""
    fields = f'diagnostic_summary="{summary}" diagnostic_detail="{detail}" tf_rpc={rpc}'
    logger = f"provider.terraform-provider-{name}_v1.2.3_x5"
    return w.record(f"{logger}: Response contains error diagnostic: {fields} timestamp=2026-03-02T10:00:00Z", "ERROR")


def by_core(summary, address="acme_box.a"):
    return w.record(f'vertex "{address}" error: {summary}', "ERROR")


UNREAD = by_provider("Cannot read", "The box was not found.", "ReadDataSource")
INVALID = by_provider("Invalid Attribute Value", "The list is empty.", "ValidateDataSourceConfig")


@pytest.mark.parametrize(
    ("log", "outcome", "errors"),
    [
        (APPLYING + UNREAD + w.exited(), "ok", []),
        (APPLYING + INVALID + w.exited(), "ok", []),
        (APPLYING + INVALID + by_core("Invalid Attribute Value") + w.exited(), "failed", ["configuration"]),
        (APPLYING + UNREAD, "incomplete", []),
        (APPLYING + UNREAD + by_core("No room") + w.exited(), "failed", ["other"]),
        (APPLYING + UNREAD + by_core("Cannot read", "data.acme_box.a") + w.exited(), "failed", ["not_found"]),
        (w.started() + UNREAD + w.exited(), "failed", ["not_found"]),
        (w.begin(version="1.0.11") + w.walk() + w.started() + UNREAD + w.exited(), "failed", ["not_found"]),
    ],
)
def test_a_failed_read_is_tolerated_if_the_core_would_have_told_of_it(log, outcome, errors):
    tables = enrich(log)
    assert (pick(tables["runs"], "outcome"), pick(tables["errors"], "error_class")) == ([outcome], errors)


@pytest.mark.parametrize(
    ("end", "outcome", "resources"),
    [
        ("Success! 1 passed, 0 failed.\n", "ok", []),
        (w.box("Resource precondition failed", address="acme_box.b"), "failed", [["acme_box.b"]]),
        (by_core("No room", "acme_box.b"), "failed", [["acme_box.b"]]),
        ("", "incomplete", []),
    ],
)
def test_a_failed_condition_in_a_test_is_an_error_only_on_the_console(end, outcome, resources):
    failed = by_core("Resource precondition failed") + w.record("Planning encountered errors, so plan is not applyable")
    tables = enrich(w.begin("test") + w.walk("Plan") + w.started() + failed + w.exited() + end)
    assert (pick(tables["runs"], "outcome"), pick(tables["errors"], "resources")) == ([outcome], resources)


@pytest.mark.parametrize(
    ("end", "process", "outcome", "errors"),
    [
        ("Success! 1 passed, 0 failed.\n", None, "ok", 0),
        ("", Process("terraform", exit_code=0), "ok", 0),
        (w.box("No room") + "Success! 1 passed, 0 failed.\n", None, "failed", 1),
        ("Failure! 0 passed, 1 failed.\n", None, "failed", 1),
    ],
)
def test_an_expected_failure_that_a_verbose_test_prints_is_no_error(end, process, outcome, errors):
    log = w.begin("test") + w.started() + w.box("Invalid value for variable") + w.exited() + end
    tables = enrich(log, process=process)
    assert (pick(tables["runs"], "outcome"), len(tables["errors"])) == ([outcome], errors)


INCONSISTENT = "Provider produced inconsistent result after apply"
TOO_OFTEN, TAKEN = "Too many requests.", "The name already exists."


def inconsistent(name):
    source = f'provider[\\"registry.terraform.io/corp/{name}\\"]'
    return w.box(INCONSISTENT, f'When applying changes to {name}_box.a, provider "{source}" produced a new value')


@pytest.mark.parametrize(
    "told",
    [by_core(INCONSISTENT) + by_core(INCONSISTENT, "beta_box.a"), inconsistent("acme") + inconsistent("beta")],
)
def test_one_summary_from_two_providers_is_two_errors(told):
    errors = enrich(APPLYING + w.started(42, name="beta") + told)["errors"]
    assert pick(errors, "provider", "resources") == [("acme", ["acme_box.a"]), ("beta", ["beta_box.a"])]


def test_one_summary_with_details_of_two_classes_is_two_errors():
    details = {"acme_box.a": TOO_OFTEN, "acme_box.b": TAKEN, "acme_box.c": TOO_OFTEN}
    log = APPLYING + "".join(by_provider("Failed", text) + by_core("Failed", name) for name, text in details.items())
    console = "".join(w.box("Failed", text, name) for name, text in details.items())
    assert pick(enrich(log + console)["errors"], "error_class", "resources") == [
        ("throttling", ["acme_box.a", "acme_box.c"]),
        ("conflict", ["acme_box.b"]),
    ]
    # The log alone does not show which resource had which.
    assert pick(enrich(log)["errors"], "error_class", "resources") == [("throttling", []), ("conflict", [])]


@pytest.mark.parametrize(
    "text",
    [
        "making Box (a): Throttling\n\tstatus code: 400",
        'making Box (Group: "net"\nName: "a"\nLid: "b"): already exists',
        'making Box: Code="NoRoom" Message="Try later."',
    ],
)
def test_a_summary_that_the_log_does_not_escape_is_one_error(text):
    columns = ("summary", "detail", "error_class", "resource", "provider")
    expected = pick(enrich(APPLYING + by_core(text))["errors"], *columns)
    assert pick(enrich(APPLYING + by_provider(text) + by_core(text))["errors"], *columns) == expected


def test_the_console_completes_a_detail_that_redaction_has_cut():
    log = APPLYING + by_provider("Failed", f"No box.\n\n{TAKEN}")
    assert pick(enrich(log + w.exited())["runs"], "outcome") == ["failed"]
    log += by_core("Failed")
    assert pick(enrich(log)["errors"], "detail") == ["No box.\n\n[text omitted]"]
    log += w.box("Failed", f"No box.\n\n{TAKEN}", "acme_box.a")
    assert pick(enrich(log)["errors"], "error_class") == ["conflict"]


@pytest.mark.parametrize(("names", "blamed"), [(["acme"], ("acme", "1.2.3")), (["acme", "beta"], (None, None))])
def test_a_failed_start_belongs_to_the_provider_that_did_not_start(names, blamed):
    causes = (f'failed to instantiate provider\n"registry.terraform.io/corp/{name}": bad format\n' for name in names)
    errors = enrich(APPLYING + w.box("Failed to load plugin schemas", "".join(causes)))["errors"]
    assert pick(errors, "provider", "provider_version") == [blamed]


@pytest.mark.parametrize(
    "node", ["action.beta_ping.a (instance)", "module.m[0].action.beta_ping.a triggered by acme_box.a (apply - after)"]
)
def test_a_failed_action_belongs_to_the_provider_of_its_type(node):
    told = by_core("Error when invoking action", node) + w.box("Error when invoking action", "No answer: it is down.")
    errors = enrich(APPLYING + w.started(42, name="beta") + told)["errors"]
    assert pick(errors, "provider", "resources", "detail") == [("beta", [], "No answer: it is down.")]


@pytest.mark.parametrize(
    ("console", "summaries"),
    [
        ("Error: No program\n\nProgram: a\nError: exec: not found\n\nError: No room\n", ["No program", "No room"]),
        ("Error: No program\nProgram: a\nError: No room\n", ["No program", "No room"]),
    ],
    ids=["as printed", "without empty lines"],
)
def test_without_colours_a_line_inside_a_paragraph_of_the_detail_begins_no_error(console, summaries):
    assert pick(enrich(APPLYING + console)["errors"], "summary") == summaries


@pytest.mark.parametrize(
    ("exit_code", "stderr", "summaries"),
    [(1, "", ["Tests failed"]), (1, w.box("Test assertion failed"), ["Test assertion failed"]), (0, "", [])],
    ids=["-json", "text", "passed"],
)
def test_failed_tests_have_one_error_even_if_only_stdout_shows_it(exit_code, stderr, summaries):
    tables = enrich(w.begin("test"), process=Process("terraform", "test", exit_code=exit_code), stderr=stderr)
    assert pick(tables["errors"], "summary", "error_class") == [(summary, "configuration") for summary in summaries]


@pytest.mark.parametrize(
    ("summary", "one", "other", "is_same"),
    [
        ("Request failed", "context deadline exceeded", "the box already exists", False),
        ("Request failed", "context deadline exceeded", "the answer has no id", False),
        ("Request failed", "context deadline exceeded", "timed out after 5m", True),
        ("Request failed", "the answer has no id", "", True),
        ("Request timed out", "the box already exists", "", True),
    ],
)
def test_a_class_that_only_the_detail_shows_is_part_of_the_fingerprint(summary, one, other, is_same):
    first, second = (pick(enrich(w.box(summary, detail))["errors"], "fingerprint") for detail in (one, other))
    assert (first == second) == is_same


@pytest.mark.parametrize("form", BEFORE_A_CODE.values())
def test_an_apis_code_in_the_detail_is_part_of_the_fingerprint(form):
    codes = form.format(word="Sleepy", number=9021), form.format(word="Grumpy", number=9005)
    details = [f"{code}\nMessage: {name}" for code in codes for name in ("north", "south")]
    a, same_as_a, b, same_as_b = (enrich(w.box("No box", detail))["errors"][0]["fingerprint"] for detail in details)
    assert a == same_as_a != b == same_as_b


def test_the_code_of_a_database_is_part_of_the_fingerprint():
    log = "".join(by_core(f"{code}: SQL compilation error:") for code in ("001003 (42000)", "001420 (22023)"))
    assert len(set(pick(enrich(APPLYING + log)["errors"], "fingerprint"))) == 2


@pytest.mark.parametrize(
    ("form", "faults"),
    [
        ("failed to create box {}", 1),
        ("Error creating box {} for organization a", 1),
        ("Error reading box {}", 3),
    ],
)
def test_a_plain_name_in_a_providers_usual_place_is_no_part_of_the_fingerprint(form, faults):
    told = (by_core(form.format(name), "acme_box.this") for name in ("members", "billing", "web-eu"))
    assert len({enrich(APPLYING + one)["errors"][0]["fingerprint"] for one in told}) == faults


@pytest.mark.parametrize("tell", [by_core, w.box])
def test_the_places_through_which_an_error_was_passed_are_not_its_summary(tell):
    text = "[ERROR] acme/box.go:30:\n[ERROR] acme/service.go:41: Resource a-1 GetBox Failed!!!"
    assert pick(enrich(APPLYING + tell(text))["errors"], "summary") == [text.split("\n")[1]]


@pytest.mark.parametrize("summaries", PLAIN_NAMES.values(), ids=lambda summaries: summaries[0])
def test_a_name_that_looks_like_a_word_is_no_part_of_a_fingerprint(summaries):
    assert len({enrich(w.box(summary))["errors"][0]["fingerprint"] for summary in summaries}) == 1


def test_the_resource_is_found_below_a_summary_of_many_paragraphs():
    summary = "making Box: the API said:\n\nStatus: 500\nCode: 7\nId: 1\n\nResponse:\n\nnone\n\n"
    log = f'Error: {summary}\n  with acme_box.a,\n  on main.tf line 3, in resource "acme_box" "a":\n'
    assert pick(enrich(log)["errors"], "resources", "locations") == [(["acme_box.a"], ["main.tf:3"])]


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        ("", "An error without a summary"),
        ("\nno room\nRequest: 7", "no room"),
        ("1 error occurred:\n\t* no room\n", "no room"),
        ("2 errors occurred:\n\t* no room\n\t* no lid\n", "no room"),
        ("---\nid: acme-7f\nsummary: no room\nseverity: error\n---", "no room"),
    ],
)
def test_a_summary_whose_first_line_tells_nothing(text, summary):
    plain = f"Error: {text}\n\n  with acme_box.a,\n"
    boxed = "╷\n" + "".join(f"│ {line}\n" for line in plain.splitlines()) + "╵\n"
    for told in (by_core(text), plain, boxed, by_core(text) + plain):
        tables = enrich(APPLYING + told + w.exited())
        assert pick(tables["runs"], "outcome") == ["failed"]
        assert pick(tables["errors"], "summary", "resource") == [(summary, "acme_box.a")]


def test_without_colours_the_log_shows_that_a_paragraph_of_the_detail_begins_no_error():
    told = by_provider("Client Error", "No box.\\n\\nError: 429 Too Many Requests") + by_core("Client Error")
    console = "Error: Client Error\n\n  with acme_box.a,\n\nNo box.\n\nError: 429 Too Many Requests\n\nError: No room\n"
    errors = enrich(APPLYING + told + console)["errors"]
    assert pick(errors, "summary", "error_class") == [("Client Error", "throttling"), ("No room", "other")]


@pytest.mark.parametrize(("severity", "errors"), [("Error", [("Client Error", "throttling")]), ("Warning", [])])
def test_a_diagnostic_in_json_output_is_one_whatever_its_detail_says(severity, errors):
    record = {
        "@level": "error",
        "@message": f"{severity}: Client Error",
        "@module": "terraform.ui",
        "@timestamp": "2026-03-02T10:00:00Z",
        "diagnostic": {"detail": "No box.\n\nError: 429 Too Many Requests"},
    }
    assert pick(enrich(json.dumps(record))["errors"], "summary", "error_class") == errors


LISTED = "1 error occurred:\n\t* no room\n"


@pytest.mark.parametrize(
    ("version", "told"),
    [
        ("1.0.11", w.record(f"acme_box.a: apply errored, but we go on: {LISTED}")),
        ("1.5.7", by_provider(LISTED) + by_core(LISTED)),
        ("1.9.8", by_provider(LISTED.encode("unicode_escape").decode()) + by_core(LISTED)),
    ],
)
def test_an_error_below_a_heading_is_the_same_in_the_log_and_on_the_console(version, told):
    log = (
        w.begin(version=version)
        + w.walk()
        + w.started()
        + told
        + w.box("1 error occurred:\n│ \t* no room", "", "acme_box.a")
    )
    assert pick(enrich(log)["errors"], "summary", "resource", "provider") == [("no room", "acme_box.a", "acme")]


def named(text, name, address="acme_box.{}"):
    """An error about a resource of that name, as the provider, the core and the console tell it."""
    summary, address = text.format(name), address.format(name)
    return by_provider(summary) + by_core(summary, address.replace('"', '\\"')) + w.box(summary, "", address)


@pytest.mark.parametrize("address", ["acme_box.{}", 'acme_box.a["{}"]', "module.{}[0].acme_box.this"])
@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("making Box {}: denied", ["logs", "timeout", "deploy_bot", "web-2"]),
        ("no lid named {}.", ["logs", "media"]),
        ("{} is broken", ["deploy_bot", "quota_alerts"]),
    ],
)
def test_the_name_of_its_resource_is_no_part_of_an_errors_fingerprint_or_class(text, names, address):
    apart = [row for name in names for row in enrich(APPLYING + named(text, name, address))["errors"]]
    assert len(set(pick(apart, "fingerprint", "error_class"))) == 1
    [together] = enrich(APPLYING + "".join(named(text, name, address) for name in names))["errors"]
    assert (together["fingerprint"], together["resources"]) == (apart[0]["fingerprint"], pick(apart, "resource"))


@pytest.mark.parametrize("told", [by_core("making Box timeout: denied", "acme_box.timeout"), ""])
def test_the_events_of_an_error_have_the_class_of_its_row(told):
    tables = enrich(APPLYING + told + w.box("making Box timeout: denied", "", "acme_box.timeout"))
    assert set(filter(None, pick(tables["events"], "error_class"))) == set(pick(tables["errors"], "error_class"))


def test_the_name_of_its_resource_neither_joins_two_errors_nor_splits_one():
    summary, details = "making Box timeout", {"acme_box.timeout[0]": "Access denied", "acme_box.timeout[1]": "HTTP 429"}
    log = "".join(by_provider(summary, detail) for detail in details.values())
    console = "".join(w.box(summary, detail, address) for address, detail in details.items())
    for told in (console, log + console):
        errors = pick(enrich(APPLYING + told)["errors"], "error_class", "resources")
        assert errors == [("auth", ["acme_box.timeout[0]"]), ("throttling", ["acme_box.timeout[1]"])]


@pytest.mark.parametrize("name", ["api", "error", "box", "lid", "acme_box_lid", "denied"])
def test_a_resource_that_is_named_like_a_word_of_its_error_changes_no_fingerprint(name):
    text = "making box lid data for acme_box_lid: api error denied"
    errors = (enrich(named(text, name, address))["errors"] for address in ("module.a.data.acme_box_lid.{}", "a_b.c"))
    assert len({row["fingerprint"] for rows in errors for row in rows}) == 1


def test_the_diff_of_fmt_does_not_take_in_the_records_of_the_next_command():
    diff = "--- old/a.tf\n+++ new/a.tf\n@@ -1 +1 @@\n-a=1\n+a = 1\n"
    log = APPLYING + w.record(
        "provider.terraform-provider-acme_v1.2.3_x5: Response contains error diagnostic: diagnostic_severity=ERROR\n"
        "  diagnostic_detail=\n  | AccessDenied\n  | Ask for access.\n"
        '   diagnostic_summary="Cannot read" tf_rpc=ReadResource timestamp=2026-03-02T10:00:00.000Z',
        "ERROR",
    )
    assert pick(enrich(diff + log)["errors"], "summary", "error_class") == [("Cannot read", "auth")]


def test_a_failed_refresh_with_one_cause_is_an_error():
    console = "Initializing the backend...\nError refreshing state: decryption failed for all provided methods\n"
    assert pick(enrich(console)["errors"], "summary") == [console.splitlines()[1]]


def test_an_error_belongs_to_the_provider_that_the_graph_gives_its_resource():
    node = '"acme_box.a" (*terraform.NodeApplyableResourceInstance)'
    log = (
        w.begin()
        + w.walk()
        + w.record(f'ProviderTransformer: {node} needs provider["registry.terraform.io/corp/fork"]')
    )
    log += w.started() + w.started(42, name="fork") + w.box("No room", address="acme_box.a")
    assert pick(enrich(log)["errors"], "provider") == ["fork"]


@pytest.mark.parametrize(
    "form",
    [
        "writing key 'a': Unexpected response code: {} ()",
        "addBox (status {}): {{}}",
        "no box (Service: Box, Status Code: {})",
        "GET https://a.example/b: {} []",
    ],
)
def test_statuses_of_different_classes_are_different_errors(form):
    told = "".join(by_core(form.format(status), f"acme_box.n{status}") for status in (401, 403, 404))
    errors = enrich(APPLYING + told)["errors"]
    assert pick(errors, "error_class", "resources") == [
        ("auth", ["acme_box.n401", "acme_box.n403"]),
        ("not_found", ["acme_box.n404"]),
    ]
    assert len(set(pick(errors, "fingerprint"))) == 2


@pytest.mark.parametrize("form", ["updating monitor ({}): bad JSON", "writing key '{}': response code: 404"])
def test_a_name_that_reads_like_a_class_is_no_part_of_a_fingerprint(form):
    names = ["High CPU", "API timeout alert", "Disk quota low", "HTTP 403 errors"]
    errors = [row for name in names for row in enrich(APPLYING + by_core(form.format(name)))["errors"]]
    assert (len(errors), len(set(pick(errors, "fingerprint")))) == (4, 1)


@pytest.mark.parametrize("address", ["registry.terraform.io/corp/acme", "example.com/corp/terraform-provider-acme"])
def test_a_json_log_has_an_error_for_each_class_of_detail_with_its_provider(address):
    header = {"@level": "error", "@message": "Response contains error diagnostic", "@module": "sdk.proto"}
    header |= {"@timestamp": "2026-03-02T10:00:01.000000Z", "timestamp": "2026-03-02T10:00:01.000Z"}
    fields = {"tf_provider_addr": address, "diagnostic_severity": "ERROR", "diagnostic_summary": "No box"}
    records = (header | fields | {"diagnostic_detail": f"HTTP {code}"} for code in (403, 404))
    told = "".join(json.dumps(record, separators=(",", ":"), sort_keys=True) + "\n" for record in records)
    errors = enrich(APPLYING + told + by_core("No box"))["errors"]
    assert pick(errors, "provider", "error_class") == [("acme", "auth"), ("acme", "not_found")]


def test_the_code_in_a_json_answer_tells_two_errors_apart():
    def refused(code):
        return w.box("creating Box: unexpected status 400 with response: {", f'  "code": "{code}",\n}}')

    errors = enrich(refused("SizeNotAllowed") + refused("VersionNotSupported"))["errors"]
    assert len(set(pick(errors, "fingerprint"))) == 2


def test_a_line_that_the_oci_provider_ends_with_a_space_was_not_wrapped():
    assert pick(enrich("Error: 500-InternalError \nService: Box \n\n  with acme_box.a,\n")["errors"], "summary") == [
        "500-InternalError"
    ]
