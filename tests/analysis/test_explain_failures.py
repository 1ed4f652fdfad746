"""What `tflogs explain` says of runs that hang, fail, are throttled or run out of memory."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.maintenance.support import ship
from tests.support import enrich, pick, query, rows, tflogs
from tests.support import written as w
from tflogs.wire.protocol import Chunk, Header, Process

APPLYING = w.begin() + w.walk() + w.started()
MIB = 1 << 20


@pytest.fixture(autouse=True)
def _no_store_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def explain(log, *arguments):
    return tflogs("explain", "-", *arguments, stdin=log).stdout


def explain_wrapped(store, log, process, *arguments, last=True):
    labels = {"runner": "ci-1", "stack": "net"}
    header = Header("ab" * 16, 0, "ci-1:net", len(log), [1], labels, last=last, process=process)
    ship(store, [Chunk(header, log.encode())])
    return tflogs("explain", f"{header.source_id}-1", "--store", store, *arguments).stdout


def visit(name, at="00:00.000"):
    return w.record(f'vertex "acme_box.{name}": starting visit (*terraform.NodeApplyableResourceInstance)', "TRACE", at)


def create(name, at="00:00.000"):
    return w.record(f"acme_box.{name}: applying the planned Create change", at=at)


def done(name, at):
    return w.record(f'vertex "acme_box.{name}": visit complete', "TRACE", at)


def said(text, at):
    return w.record(f"provider.terraform-provider-acme_v1.2.3_x5: {text}", at=at)


def test_a_resource_is_timed_from_when_it_leaves_the_queue():
    refresh = w.record("NodeAbstractResourceInstance.refresh for acme_box.b", "TRACE", "00:07.000")
    log = visit("a") + visit("b") + create("a", "00:05.000") + done("a", "00:06.000") + refresh + done("b", "00:09.000")
    assert pick(enrich(log)["spans"], "name", "action", "duration_ms") == [
        ("acme_box.a", "create", 1000),
        ("acme_box.b", "refresh", 2000),
    ]


def test_a_resource_that_waits_for_a_slot_is_not_in_flight():
    text = explain(APPLYING + visit("stuck") + visit("queued") + create("stuck"))
    assert "Still in flight:\n  acme_box.stuck (create), since line 8\n\n" in text + "\n"
    assert "may have finished" not in text


def test_an_open_run_is_measured_to_now(store):
    began = datetime.now(UTC) - timedelta(hours=2, minutes=10, seconds=5)
    log = (APPLYING + visit("a") + create("a")).replace("2026-03-02T10:00:00", f"{began:%FT%T}")
    text = explain_wrapped(store, log, Process("terraform", "apply"), last=False)
    assert "still open after 2 h 10 min" in text
    assert "acme_box.a (create), since line 7, for 2 h 10 min" in text
    assert "Nothing has been logged for 2 h 10 min" in text


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (w.begin() + w.record('command: asking for input: "Do you want to?"'), "ends at a prompt"),
        ("Plan: 1 to add\nDo you want to perform these actions?\n\n  Enter a value: ", "ends at a prompt"),
        (w.begin() + w.record("backend/local: starting Apply operation", "INFO"), "its level does not show"),
    ],
)
def test_a_log_that_cannot_show_its_end_is_not_said_to_hang_or_panic(log, expected):
    text = explain(log)
    assert expected in text
    assert "hangs" not in text
    assert "panicked" not in text


def test_request_cancelled_may_hide_a_crash_unless_the_log_would_show_one():
    assert "may hide a crash" in explain(w.box("Request cancelled"))
    assert "may hide a crash" not in explain(APPLYING + w.box("Request cancelled") + w.exited())


def test_each_place_of_a_repeated_error_is_listed():
    boxes = (w.box("No room", f"  on a.tf line {line}, in resource:", f"acme_box.n{line}") for line in range(1, 7))
    text = explain("".join(boxes))
    assert all(f"acme_box.n{line}" in text and f"a.tf:{line}" in text for line in range(1, 7))


THROTTLED = {
    "status": (
        "Received HTTP Response: tf_req_id={} tf_http_res_status_code=429",
        "Sending HTTP Request: tf_req_id={}",
    ),
    "code": (
        "HTTP Response Received: tf_req_id={} http.status_code=400\n  http.response.body=\n"
        "  | <Error><Code>Throttling</Code></Error>\n   rpc.method=IAM/GetRole",
        "retrying request IAM/GetRole, attempt 2: tf_req_id={}",
    ),
    "old AWS SDK": (
        "[aws-sdk-go] DEBUG: Validate Response ec2/Get{} failed, attempt 0/25, error RequestLimitExceeded: slow down",
        "[aws-sdk-go] DEBUG: Retrying Request ec2/Get{}, attempt 1",
    ),
}


@pytest.mark.parametrize("form", THROTTLED)
def test_waits_that_overlap_cost_their_time_once(form):
    answer, retry = THROTTLED[form]
    records = [
        said(answer.format("A"), "00:01.000"),
        said(answer.format("B"), "00:02.000"),
        said(retry.format("A"), "00:05.000"),
        said(retry.format("B"), "00:08.000"),
    ]
    tables = enrich(APPLYING, *records)
    assert tables == enrich(APPLYING + "".join(records))
    assert pick(tables["events"], "error_class")[-4:] == ["throttling", "throttling", None, None]
    assert [span["duration_ms"] for span in tables["spans"] if span["kind"] == "throttle"] == [4000, 6000]
    assert "Waiting to retry took 7.0 s." in explain(APPLYING + "".join(records))


def test_googles_retry_ends_a_wait():
    refused = said("[DEBUG] Google API Response Details:", "00:01.000") + said("HTTP/2.0 429 Too Many", "00:01.000")
    retried = said("[DEBUG] Retry Transport: Finished waiting 2s before next retry", "00:03.000")
    assert "Waiting to retry took 2.0 s." in explain(APPLYING + refused + retried)


ONE_REFUSAL = {
    "Google": (
        "HTTP/2.0 429 Too Many Requests",
        "[DEBUG] Dismissed an error as retryable based on error code: googleapi: got HTTP/2.0 429 Too Many Requests",
        "[DEBUG] Dismissed an error as retryable. Retryable error code 429 - with body: HTTP/2.0 429 Too Many Requests",
        "[DEBUG] Retry Transport: Finished waiting 2s before next retry",
    ),
    "Compute Engine": (
        "HTTP/2.0 403 Forbidden",
        "[DEBUG] Dismissed an error as retryable based on error code 403 and error message 'Quota exceeded for `a`",
        "[DEBUG] Retry Transport: Finished waiting 2s before next retry",
    ),
    "old AWS SDK": (
        "HTTP/1.1 429 Too Many Requests",
        '[DEBUG] [aws-sdk-go] {"__type":"ThrottlingException"}',
        "[DEBUG] [aws-sdk-go] DEBUG: Validate Response ec2/GetA failed, attempt 0/25, error ThrottlingException: slow",
        "[DEBUG] [aws-sdk-go] DEBUG: Retrying Request ec2/GetA, attempt 1",
    ),
}


@pytest.mark.parametrize("form", ONE_REFUSAL)
def test_a_refusal_that_is_logged_several_times_is_one_wait(form):
    *answer, retry = ONE_REFUSAL[form]
    spans = enrich(APPLYING + "".join(said(line, "00:01.000") for line in answer) + said(retry, "00:03.000"))["spans"]
    assert [span["duration_ms"] for span in spans if span["kind"] == "throttle"] == [2000]


def test_azures_own_sdk_shows_a_refusal():
    assert "refused 1 request" in explain(APPLYING + said("   RESPONSE Status: 429 Too Many Requests", "00:01.000"))


def test_a_pause_that_the_provider_announces_is_its_cost():
    pause = said("[DEBUG] Rate limit 5000 reached, sleeping for 41m3.2s (until 10:41) before retrying", "00:01.000")
    assert "Waiting to retry took 41 min 3 s." in explain(APPLYING + pause)


def test_a_wait_whose_end_the_log_hides_has_no_length():
    assert "does not show how long" in explain(APPLYING + said("HTTP/2.0 429 Too Many Requests", "00:01.000"))


@pytest.mark.parametrize(("kills", "answer"), [(1, "It was memory"), (0, "It was not memory"), (None, "as when the")])
def test_was_it_memory(store, kills, answer):
    measured = {"core_peak_bytes": 80 * MIB, "plugin_peak_bytes": {41: 430 * MIB}, "memory_limit_bytes": 512 * MIB}
    process = Process("terraform", "apply", exit_code=1, oom_kills=kills, **measured)
    text = explain_wrapped(store, APPLYING + w.exited(error="signal: killed") + w.lost(), process)
    assert answer in text
    assert "Peaks: Terraform 80 MiB, acme 430 MiB\n  The container's limit is 512 MiB" in text
    assert query(store, "select oom_killed from runs") == [{"oom_killed": None if kills is None else kills > 0}]


@pytest.mark.parametrize("month_of_good_runs", ["03", "01"])
def test_what_changed_since_the_stacks_last_good_run(tmp_path, store, month_of_good_runs):
    def ingest(name, day, commit, version, end="", stack="net"):
        log = w.begin() + w.walk() + w.started(version=version) + end + w.exited(version=version)
        month = month_of_good_runs if day < 3 else "03"
        (tmp_path / name).write_text(log.replace("03-02", f"{month}-0{day}"))
        labels = {"repository": "acme/infra", "stack": stack, "job": "deploy", "commit": commit, "runner": "ci-1"}
        tflogs(
            "ingest", tmp_path / name, *(f"--label={key}={value}" for key, value in labels.items()), "--store", store
        )

    ingest("older", 1, "aaa", "1.0.0")
    ingest("good", 2, "bbb", "1.1.0")
    ingest("elsewhere", 3, "ccc", "1.2.0", stack="dns")
    ingest("bad", 4, "ddd", "1.2.0", end=w.box("No room"))
    ingest("later", 5, "eee", "1.3.0")
    [run_id] = pick(query(store, "select run_id from runs where outcome = 'failed'"), "run_id")
    [told] = rows("explain", run_id, "--store", store)
    assert told["since_last_good_run"][1:] == [
        "Provider acme: 1.1.0 → 1.2.0",
        "Commit: bbb → ddd",
        "Unchanged: Core, Runner.",
    ]
    assert "In repository acme/infra, stack net, job deploy\n" in tflogs("explain", run_id, "--store", store).stdout


def test_a_bug_report_for_an_error_that_is_the_providers_fault():
    detail = (
        "When applying changes to module.payroll.acme_box.salaries, provider produced an unexpected new value.\n\n"
        "This is a bug in the provider, which should be reported in the provider's own issue tracker."
    )
    log = APPLYING + w.box("Provider produced inconsistent result after apply", detail) + w.box("No room") + w.exited()
    assert "with --issue writes a bug report" in explain(log)
    report = explain(log, "--issue")
    assert "When applying changes to acme_box.example," in report
    assert "- Resource type: acme\\_box" in report
    assert "- Provider version: 1.2.3" in report
    assert [private for private in ("payroll", "salaries", "No room") if private in report] == []


def test_left_out_text_is_placed_in_the_original_with_the_option_that_keeps_it(tmp_path):
    (tmp_path / "job.log").write_text(
        APPLYING + said('HTTP Request Sent:\n  http.request.body=\n  | {"a": 1}', "00:01.000")
    )
    text = tflogs("explain", "job.log").stdout
    assert "HTTP bodies: 1 record, at line 7 of job.log. `--keep-http-bodies` keeps this." in text


@pytest.mark.parametrize(
    ("log", "option"),
    [
        (said("Read box: map[pin:1234]", "00:01.000"), "--keep-provider-text acme"),
        ("acme_box.a (local-exec): pin 1234\n", "--keep-script-output"),
    ],
)
def test_the_option_that_explain_names_does_keep_the_text(log, option):
    assert f"at line 6 of standard input. `{option}` keeps this." in explain(APPLYING + log)
    kept = explain(APPLYING + log, *option.split())
    assert "1234" in kept
    assert "Left out" not in kept


def test_a_failed_apply_shows_how_much_of_its_plan_was_done():
    log = APPLYING + "Plan: 2 to add, 0 to change, 0 to destroy.\n" + create("a") + create("b")
    text = explain(log + w.box("No room", address="acme_box.b") + w.exited())
    assert "Changes:\n  Planned: 2 creates, 0 updates, 0 deletes\n  Applied: 1 create, 0 updates, 0 deletes\n" in text
    assert "Changes:" not in explain(APPLYING + w.exited())


def test_a_stored_run_says_why_it_enters_no_rate(store):
    text = explain_wrapped(store, APPLYING, Process("terraform", "apply"))
    assert "Outside the crash rates:\n  no_run_end: The run's end is unknown" in text
    assert "Outside the crash rates" not in explain(APPLYING)
