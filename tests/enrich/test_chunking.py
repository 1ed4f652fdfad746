"""The tables do not depend on how a log is cut, or on how it was saved."""

import re
from functools import cache
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.redact.test_rules import DUMPS, MANY_LINES, ONE_LINE, unmarked
from tests.support import EXAMPLE_NAMES, enrich, example
from tests.support import written as w
from tflogs.enrich import console_rules, log_rules
from tflogs.redact.normalize.prefixes import PREFIXES
from tflogs.redact.normalize.terragrunt import FORMATS
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import Redactor, redact_bytes


def prefixed(prefix):
    return lambda log: b"".join(prefix.encode() + line for line in log.splitlines(keepends=True))


def gitlab_parts(log):
    """GitLab may write one line in parts. This adds lines, so it does so only at the end."""
    lines = prefixed("2026-01-02T03:04:05.123456Z 01E ")(log.rstrip())
    return lines[:-9] + b"\n2026-01-02T03:04:05.123457Z 01E+" + lines[-9:]


TERRAGRUNT_STARTS = [start.replace("[prod/vpc] ", "").replace("prefix=prod/vpc ", "") for start in FORMATS.values()]
SAVED_FORMS = {
    "CRLF": lambda log: log.replace(b"\n", b"\r\n"),
    "BOM": lambda log: b"\xef\xbb\xbf" + log,
    "PowerShell": lambda log: log.decode().replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": lambda log: ("\ufeff" + log.decode()).encode("utf-16-be"),
    "colours": lambda log: re.sub(rb"(?m)^(.+)$", b"\x1b[1;31m\\1\x1b[0m", log),
    "colours from gh": lambda log: re.sub(rb"(?m)^(.+)$", rb"^[[1;31m\1^[[0m", log),
    "Buildkite": prefixed("\x1b_bk;t=1767323045123\x07"),
    "no last line break": bytes.rstrip,
    "GitLab in parts": gitlab_parts,
    "Terragrunt on GitHub": prefixed(PREFIXES["gh run view --log"].example + "03:04:05.123 STDERR tofu: "),
    **{f"Terragrunt {number}": prefixed(start) for number, start in enumerate(TERRAGRUNT_STARTS)},
    **{name: prefixed(prefix.example) for name, prefix in PREFIXES.items()},
}
LOGS = ["crashed-random-3.7.2", "crashed-terraform-0.12", "crashed-random-3.7.2-json", "crashed-random-3.7.2-no-log"]
# Lines that change some state, to be put in any order.
PIECES = [
    *(w.record(rule.example) for rule in log_rules.RULES),
    *(rule.example + "\n" for rule in console_rules.RULES),
    *(unmarked(text).removesuffix("\n") + "\n" for text, _mask in ONE_LINE[::4] + MANY_LINES + DUMPS),
    *(w.begin(), w.started(), w.started(42), w.exited(), w.exited(42, "exit status 2"), w.lost(), w.box("No room")),
    *(w.relayed(w.trace()), w.trace(), "Stack trace from the terraform-provider-acme_v1.2.3_x5 plugin:\n"),
    *("2026/03/02 11:00:00 [INFO] Terraform version: 0.12.31\n", "2026/03/02 11:00:00 [TRACE] local\n  more\n"),
    *(w.record(log_rules.NOTICES[0]), "!" * 20 + " TERRAFORM CRASH " + "!" * 20 + "\n", "text ", "\n", "a = <<EOT\n"),
    '{"@level":"info","@message":"two\\nlines","@timestamp":"2026-03-02T10:00:00.000000+05:30"}\n',
]


@cache
def tables_of(name):
    return enrich(example(name))


def without_times(tables):
    times = dict.fromkeys(("time", "seen_at", "started_at", "ended_at"))
    return {name: [row | times for row in rows] for name, rows in tables.items()}


def cut(data, draw):
    line_ends = [match.end() for match in re.finditer(b"\n", data)]
    place = st.integers(0, len(data)) | st.sampled_from(line_ends or [0])
    return [data[start:end] for start, end in pairwise([0, *sorted(draw(st.lists(place, max_size=12))), len(data)])]


@settings(max_examples=60)
@given(st.sampled_from(EXAMPLE_NAMES), st.sampled_from([bytes, *SAVED_FORMS.values()]), st.data())
def test_any_cutting_of_a_real_log_gives_the_same_tables(name, save, data):
    assert enrich(*cut(save(example(name)), data.draw)) == enrich(save(example(name)))


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=40), st.data())
def test_any_cutting_of_any_mix_of_lines_gives_the_same_tables(pieces, data):
    log = "".join(pieces).encode()
    assert enrich(*cut(log, data.draw)) == enrich(log)


@pytest.mark.parametrize("name", ["crashed-random-3.7.2", "crashed-core", "ok-plan-then-apply"])
def test_a_line_at_a_time_gives_the_same_tables(name):
    assert enrich(*example(name).splitlines(keepends=True)) == tables_of(name)


def test_a_box_after_a_damaged_json_record_is_read_alike_however_it_is_cut():
    lines = [PIECES[-1], '{"@level":"cut\n', "more\n", "│ Error: a\n"]
    assert enrich(*lines) == enrich("".join(lines))


def test_a_byte_at_a_time_leaks_no_secret():
    log = "".join(unmarked(text) + "\n" for text, _mask in ONE_LINE + MANY_LINES + DUMPS).encode("utf-16")
    whole, bytewise = Redactor(Policy()), Redactor(Policy())
    parts = [bytewise.feed(log[index : index + 1]) for index in range(len(log))]
    assert b"".join(parts) + bytewise.finish() == whole.feed(log) + whole.finish()


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_saved_form_gives_the_same_tables(name, form):
    """A console without a log takes its times from the prefix."""
    comparable = without_times if "no-log" in name else dict
    assert comparable(enrich(SAVED_FORMS[form](example(name)))) == comparable(tables_of(name))


@pytest.mark.parametrize("name", LOGS[:3])
def test_text_above_the_log_changes_no_finding(name):
    above = b"Run terraform apply\n2019/01/01 00:00:00 starting the job\nError: cache not found\n\n"
    tables, clean = enrich(above + example(name)), tables_of(name)
    for table in ("runs", "provider_runs", "crashes", "errors", "plugins", "spans"):
        assert [row | {"log_line": 0} for row in tables[table]] == [row | {"log_line": 0} for row in clean[table]]


@given(st.lists(st.sampled_from(["  │ Error: a", "  │ b", "word", "", "╷", w.record("c")[:-1], "\tx"]), min_size=1))
def test_every_line_is_in_an_event(lines):
    messages = "\n".join(event["message"] for event in enrich("\n".join(lines))["events"])
    assert messages.split() == "\n".join(lines).replace(w.record("")[:-1], "").split()


@pytest.mark.parametrize("quoting", [w.record("x: ").rstrip("\n"), "null_resource.a (local-exec): ", "│ ", "  | "])
def test_a_ci_log_that_terraform_quotes_keeps_its_place(quoting):
    log = f"{w.record('y:')}{quoting}{PREFIXES['gh run view --log, any names'].example}panic: no\n".encode()
    assert redact_bytes(log, Policy(keep_script_output=True)) == log
