"""Logs as containers, log shippers, CI systems and archives save them."""

import csv
import gzip
import io
import json
import tarfile
import zipfile
from itertools import chain, zip_longest

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.enrich.test_chunking import cut
from tests.support import contents, enrich, example, pick, query, rows, saving, tflogs
from tests.support import written as w
from tflogs.load import inputs
from tflogs.parse import units
from tflogs.redact.normalize import normalizer
from tflogs.redact.normalize.learned_prefixes import LearnedPrefixes
from tflogs.redact.normalize.line_tags import SKIPPED, Line, without_tags
from tflogs.redact.normalize.prefixes import PREFIXES
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import Redactor, redact_bytes
from tflogs.wire.zstd import zstd

CRASH, HEALTHY = example("crashed-random-3.7.2"), example("ok-random-3.6.3-1")
CONSOLE = example("crashed-random-3.7.2-no-log")
KEY = "-----BEGIN RSA PRIVATE KEY-----\nMIIEhidden1\nMIIEhidden2\n-----END RSA PRIVATE KEY-----\n"
DUMP = w.record("provider.terraform-provider-a_v1.0.0: read it: {") + '  Pin: "hidden4"\n}\n'
SECRETS = (w.begin() + w.record("password=hidden3") + w.record("key:") + KEY + DUMP + w.record("the end")).encode()


def without_lines(tables):
    numbers = dict.fromkeys(("line", "log_line", "first_line"))
    return {name: sorted(repr(row | numbers) for row in table) for name, table in tables.items()}


@pytest.mark.parametrize("name", ["crashed-random-3.7.2", "crashed-random-3.7.2-json", "crashed-terraform-0.12"])
@pytest.mark.parametrize("form", saving.WRAPPERS)
def test_a_wrapped_log_gives_the_same_tables(form, name):
    assert enrich(saving.saved(saving.WRAPPERS[form], example(name))) == enrich(example(name))


@pytest.mark.parametrize("form", saving.SPLITTING)
def test_split_lines_are_joined_where_their_first_part_stands(form):
    log = saving.saved_in_parts(saving.SPLITTING[form], CRASH, 50)
    tables = enrich(log)
    assert without_lines(tables) == without_lines(enrich(CRASH))
    assert all(b"2026-" in log.splitlines()[event["line"] - 1][28:] for event in tables["events"] if event["level"])


@pytest.mark.parametrize("form", saving.SPLITTING)
def test_a_secret_is_masked_however_it_is_split_and_whatever_the_other_stream_says(form):
    log = saving.saved_in_parts(saving.SPLITTING[form], SECRETS, 7, between="a.b: Still creating...")
    lines = without_tags(redact_bytes(log, Policy())).splitlines(keepends=True)
    assert b"".join(line for line in lines if b"Still" not in line) == redact_bytes(SECRETS, Policy())


@pytest.mark.parametrize("width", [79, 119, 4096])
@pytest.mark.parametrize("name", ["crashed-random-3.7.2", "crashed-random-3.7.2-json", "crashed-core"])
def test_lines_that_powershell_has_broken_are_joined(name, width):
    assert without_lines(enrich(saving.by_powershell(example(name), width))) == without_lines(enrich(example(name)))


def test_a_secret_is_masked_wherever_powershell_breaks_its_line():
    for padding in range(79):
        log = (w.begin() + w.record(f"{'a' * padding} -var 'login=hidden1 hidden2' token={'hidden' * 30}")).encode()
        stored = redact_bytes(saving.by_powershell(log, 79), Policy())
        assert without_tags(stored).strip() == redact_bytes(log, Policy()).strip()
        assert b"hid" not in stored


def in_a_job(prefix, saved_by_powershell):
    return saving.saved(prefix.__add__, saved_by_powershell.decode("utf-16").encode())


JOB_PREFIXES = {
    **{name: one.example for name, one in PREFIXES.items() if name not in ("Kubernetes (CRI)", "GitLab section")},
    "Azure's stderr": "2026-01-02T03:04:05.1234567Z ##[error]",
    "Buildkite": "\x1b_bk;t=1767323045123\x07",
}
GITHUB = JOB_PREFIXES["GitHub Actions, Azure Pipelines"]


@pytest.mark.parametrize("name", ["crashed-random-3.7.2", "crashed-random-3.7.2-json", "crashed-core"])
@pytest.mark.parametrize("prefix", [GITHUB, JOB_PREFIXES["GitLab"]])
def test_powershell_behind_a_prefix_gives_the_same_tables(prefix, name):
    expected = enrich(saving.saved(prefix.__add__, example(name)))
    assert without_lines(enrich(in_a_job(prefix, saving.by_powershell(example(name))))) == without_lines(expected)


@pytest.mark.parametrize("system", JOB_PREFIXES)
def test_a_secret_is_masked_wherever_powershell_breaks_its_line_behind_a_prefix(system):
    for padding in range(0, 79, 3):
        words = f"{'a' * padding} > 03:04:05 -var 'login=hidden1 hidden2' token={'hidden' * 30}"
        log = (w.begin() + w.record(words)).encode()
        stored = redact_bytes(in_a_job(JOB_PREFIXES[system], saving.by_powershell(log, 79)), Policy())
        assert without_tags(stored).strip() == redact_bytes(log, Policy()).strip()


def test_a_long_line_that_powershell_did_not_break_is_not_its_width():
    log = (w.begin() + w.record(f"{'a' * 80} -var 'login=hidden1 hidden2'")).encode()
    step = in_a_job(GITHUB, saving.by_powershell(log)).splitlines(keepends=True)
    stdout = f"{GITHUB}{'Reading the long name of a module. ' * 9}Done.\n".encode()
    stored = redact_bytes(b"".join([*step[:-2], stdout, *step[-2:]]), Policy())
    assert b"hidden2" in step[-1]
    assert b"hidden" not in stored


@pytest.mark.parametrize("next_line", ["Error: No room\n", "╷\n", "Apply complete!\n", "acme_box.a: Creating...\n"])
def test_a_long_word_on_standard_output_does_not_swallow_terraforms_next_line(next_line):
    stdout = saving.saved(GITHUB.__add__, f"https://example.com/{'a/' * 100}\n{next_line}".encode())
    stored = redact_bytes(in_a_job(GITHUB, saving.by_powershell(w.begin().encode())) + stdout, Policy())
    assert without_tags(stored).endswith(f"/\n{next_line}".encode())


def test_no_saved_form_lets_a_secret_through():
    prefixed = {name: prefix.example.__add__ for name, prefix in PREFIXES.items()}
    stored = {
        name: redact_bytes(saving.saved(form, SECRETS), Policy()) for name, form in (saving.WRAPPERS | prefixed).items()
    }
    assert [name for name, text in stored.items() if b"hidden" in text or b"the end" not in text] == []


@pytest.mark.parametrize("first", [b"Stack trace from", b"panic: "])
def test_a_paste_may_begin_on_the_line_of_its_fence(first):
    paste = CONSOLE[CONSOLE.index(first) :]
    assert enrich(b"```" + paste + b"```\n")["crashes"] == enrich(paste)["crashes"] != []


UNLISTED_PREFIXES = {
    "a parallel branch of Jenkins": "[2026-01-02T03:04:05.123Z] [prod] ",
    "Jenkins' elapsed time": "00:00:05.{number:03}  ",
    "Bamboo": "build\t02-Jan-2026 03:04:05\t",
    "BuildKit": "#12 {number}.456 ",
    "Drone": "[apply:L{number}:3s] ",
    "a logger that pads": "2026-01-02 03:04:05,123 INFO {number:>4} | ",
}


def behind(prefix, log):
    lines = log.decode().splitlines()
    return "".join(f"{prefix.format(number=number)}{line}\n" for number, line in enumerate(lines)).encode()


@pytest.mark.parametrize("name", ["crashed-random-3.7.2", "crashed-random-3.7.2-json", "crashed-core"])
@pytest.mark.parametrize("system", UNLISTED_PREFIXES)
def test_a_log_behind_an_unlisted_prefix_gives_the_same_tables(system, name):
    tables, expected = enrich(behind(UNLISTED_PREFIXES[system], example(name))), enrich(example(name))
    for table in ("runs", "provider_runs", "crashes", "errors", "plugins"):
        assert tables[table] == expected[table]
    assert pick(tables["events"], "line", "message") == pick(expected["events"], "line", "message")


def test_a_console_behind_an_unlisted_prefix_keeps_its_crash_and_no_secret():
    console = b"Initializing the backend...\nnull_resource.a (local-exec): hidden\n" + CONSOLE
    log = behind("[terraform : apply] ", console)
    assert without_tags(redact_bytes(log, Policy())) == redact_bytes(console, Policy())
    assert b"hidden" not in redact_bytes(log, Policy())
    assert pick(enrich(log)["runs"], "outcome") == ["crashed"]


STEPS = {
    "a saved plan": "null_resource.a: Creating...\nnull_resource.a (local-exec): hidden\n" + w.box("No room"),
    "a change": 'module.a["b c"].null_resource.d: Modifying... [id=1]\n' + w.box("No room"),
    "an error": w.box("No room"),
    "outputs": 'Apply complete! Resources: 0 added, 0 changed, 0 destroyed.\n\nOutputs:\n\na = "hidden"\n',
    "new outputs": 'Changes to Outputs:\n  + a = "hidden"\n',
}


@pytest.mark.parametrize("step", STEPS)
def test_each_step_may_have_a_prefix_of_its_own(step):
    first, second = b"Initializing the backend...\n", STEPS[step].encode()
    log = behind("[terraform : init] ", first) + behind("[terraform : next] ", second)
    assert without_tags(redact_bytes(log, Policy())) == redact_bytes(first + second, Policy())
    assert b"hidden" not in redact_bytes(log, Policy())


@pytest.mark.parametrize("line", ["prod: Apply complete! Resources: 1 added.", "[INFO] app.example.com: Creating..."])
def test_a_scripts_own_message_teaches_no_prefix(line):
    assert LearnedPrefixes().remove(Line(line.encode())) == Line(line.encode())


def test_a_parallel_step_does_not_end_the_masking_of_anothers_value():
    log = (
        b"[app] Terraform used the selected providers to plan.\n[db] a_b.c: Creating...\n"
        b'[app]   + resource "a_b" "d" {\n[app]       + input = <<-EOT\n[app]             hidden\n'
        b"[db] a_b.c: Still creating... [10s elapsed]\n[app]             hidden\n[app]         EOT\n[app]     }\n"
    )
    stored = redact_bytes(log, Policy())
    assert b"hidden" not in stored
    assert b"Still creating" in stored
    assert redact_bytes(stored, Policy()) == stored


def test_a_line_without_a_prefix_goes_on_from_the_line_above():
    log = b'[init] Initializing the backend...\n[plan] Changes to Outputs:\n  + a = "hidden"\n'
    assert b"hidden" not in redact_bytes(log, Policy())


def test_the_tab_that_the_aws_cli_puts_before_each_line():
    assert without_tags(redact_bytes(behind("\t", SECRETS), Policy())) == redact_bytes(SECRETS, Policy())


@pytest.mark.parametrize("ending", [b"\n\n", b"\r\n\n", b"\r\n\r\n"])
@pytest.mark.parametrize("log", [CRASH, CONSOLE, HEALTHY + SECRETS], ids=["crash", "console", "secrets"])
def test_a_log_with_an_empty_line_below_each_gives_the_same_tables(log, ending):
    assert without_lines(enrich(log.replace(b"\n", ending))) == without_lines(enrich(log))


@pytest.mark.parametrize("size", [3000, 3001, 5000])
def test_double_spacing_is_followed_from_block_to_block_until_it_ends(size):
    text, redactor = CRASH.replace(b"\n", b"\n\n") + b"one\ntwo\n\n" + CONSOLE, Redactor(Policy())
    stored = b"".join(redactor.feed(text[at : at + size]) for at in range(0, len(text), size)) + redactor.finish()
    assert without_tags(stored) == redact_bytes(CRASH + b"one\ntwo\n\n" + CONSOLE, Policy())


def test_double_spacing_in_a_short_box_and_after_a_break():
    box = w.box("local-exec provisioner error", "Error running command 'a': exit status 1. Output:\nhidden").encode()
    spaced = box.replace(b"\n", b"\n\n")
    stored = redact_bytes(spaced + b"one\ntwo\nthree\n" + spaced, Policy())
    assert without_tags(stored) == redact_bytes(box + b"one\ntwo\nthree\n" + box, Policy())
    assert b"hidden" not in stored


def test_the_emptied_lines_of_an_erased_run_are_no_double_spacing():
    stored = CRASH + (SKIPPED + b"\n\n") * 20
    assert redact_bytes(stored, Policy()).endswith((SKIPPED + b"\n\n") * 20)


def test_parallel_steps_of_cloud_build_have_runs_of_their_own():
    steps = behind('Step #1 - "a": ', CRASH).splitlines(True), behind("Step #2: ", HEALTHY).splitlines(True)
    runs = enrich(b"".join(chain.from_iterable(zip_longest(*steps, fillvalue=b""))))["runs"]
    assert pick(runs, "outcome", "uncounted_reason") == [("crashed", None), ("ok", None)]


@pytest.mark.parametrize(
    "quote", ["a.b (local-exec): ", "│ ", "Γöé ", "? [db] ", "  | ", "exit status 1. Output: ", w.record("out: ")[:-1]]
)
def test_what_quotes_another_terraform_is_no_prefix(quote):
    line = Line(f"{quote}Initializing the backend...".encode())
    assert LearnedPrefixes().remove(line) == line


ECHOES = {
    "debug logging": behind("##[debug]", b"Set output stderr = " + CRASH),
    "an older wrapper": behind("##[debug]", b"stderr: " + CRASH),
    "workflow commands": b"".join(
        command + CRASH.replace(b"\n", b"%0A") + b"\n" for command in (b"::debug::stderr: ", b"::set-output name=a::")
    ),
}


@pytest.mark.parametrize("echo", ECHOES)
@pytest.mark.parametrize("prefix", ["", "2026-01-02T03:04:05.1234567Z "])
def test_what_github_repeats_of_a_step_counts_once(prefix, echo):
    assert enrich(behind(prefix, CRASH + ECHOES[echo])) == enrich(CRASH)


LINES = [
    "##[debug]a", "::debug::a", '{"msg":"##[debug]a","level":"info","time":"1"}',
    *(prefix + text for prefix in ("#1 ", "#22 ", "#1 [a] ") for text in ("Initializing the backend...", "> a", "")),
    *(form(text, stream, first=first, last=last)
      for form in saving.SPLITTING.values() for text in ("password=", "hidden", w.record("a")[:-1])
      for stream, first, last in (("stderr", True, False), ("stderr", False, True), ("stdout", True, True))),
    *(prefix.example + text for prefix in PREFIXES.values() for text in ("", "Error: no")),
    *(f"10:00:00.000 {level} [{unit}] tofu: {text}" for unit in "ab" for level, text in (
        ("INFO  ", "TF_LOG: OpenTofu version: 1.9.0"), ("STDERR", "│ Error: no"), ("STDOUT", "a.b: Creating..."))),
    '* Failed to execute "tofu apply" in ./a', "10:00:00.000 ERROR  tofu invocation failed in ./a stderr=",
    "  │ Error: no", "│ Error: no", "", "\u276f\u276f Run Summary", '{"log":"cut', '{"log":"two\\nlines"}',
    *w.begin().splitlines(), "\x1b[1m\r\x1b[0m\r", "a\r\r", "\ufeff> a", "[/live/a] │ Error: no",
    *(prefix.example + w.record("a")[:-1] for prefix in PREFIXES.values()),
    "terraform : Error: no", "At line:1 char:1", "+ terraform", "a" * 79, "\x1b[1m" + "a" * 70 + " ",
]  # fmt: skip


@settings(max_examples=200)
@given(st.lists(st.sampled_from(LINES), min_size=1, max_size=30), st.data())
def test_any_mix_keeps_its_lines_and_depends_on_no_cut_and_on_no_second_pass(lines, data):
    log = "".join(line + "\n" for line in lines).encode()
    redactor, pieces = Redactor(Policy()), cut(log, data.draw)
    chunks = [*map(redactor.feed, pieces), redactor.finish()]
    assert b"".join(chunks) == redact_bytes(log, Policy())
    assert b"".join(chunks).count(b"\n") == len(lines)
    assert [redact_bytes(chunk, Policy()) for chunk in chunks] == chunks
    assert enrich(*pieces) == enrich(log)


def test_the_prefilter_passes_no_line_that_has_framing(monkeypatch):
    more = ["20:00:00 [Pipeline] sh", "2026-01-02 [X] Initializing the backend...", "a ^[[1mb", "a \ufeffb"]
    more += ['  * Failed to execute "tofu apply" in ./a\n  Error: no']
    more += [form(w.record("a")[:-1]) for form in saving.WRAPPERS.values()]
    logs = [f"{line}\n".encode() for line in LINES + more]
    prefiltered = [redact_bytes(log, Policy()) for log in logs]
    monkeypatch.setattr(normalizer, "may_have_framing", lambda _lines: True)
    monkeypatch.setattr(normalizer, "signs_of_framing", lambda lines: list(range(1, len(lines) + 1)))
    assert prefiltered == [redact_bytes(log, Policy()) for log in logs]


def test_a_message_of_many_lines_is_read_as_those_lines():
    log = json.dumps({"log": (HEALTHY + CRASH).decode(), "date": 1.7e9}) + "\n"
    tables = enrich(log)
    assert without_lines(tables) == without_lines(enrich(HEALTHY + CRASH))
    assert set(pick(tables["events"], "line")) == {1}


def test_an_object_that_is_cut_short_gives_the_text_that_it_has():
    log = saving.saved(saving.docker, (w.begin() + w.record("half of it")).encode())
    assert enrich(log[: log.index(b" of it")])["events"][-1]["message"] == "half"


@pytest.mark.parametrize("body", ['{"message":"Error: no","code":404}', '{"log":{"a":1}}', '{"msg":"a","level":"b"}'])
def test_an_object_that_no_shipper_wrote_stays(body):
    assert redact_bytes(f"{body}\n".encode(), Policy()).decode() == f"{body}\n"


def of_pods(**logs):
    each = [[f"[pod/{pod}/main] ".encode() + line for line in log.splitlines(True)] for pod, log in logs.items()]
    return b"".join(line for lines in zip_longest(*each, fillvalue=b"") for line in lines)


def test_containers_that_write_side_by_side_have_runs_of_their_own():
    tables = enrich(of_pods(web=b"GET /\nError: gone\n" * 50, a=CRASH, b=HEALTHY))
    assert pick(tables["runs"], "first_line", "outcome", "uncounted_reason") == [(2, "crashed", None), (3, "ok", None)]


def test_past_the_limit_of_held_lines_no_run_is_counted_twice(monkeypatch):
    monkeypatch.setattr(units, "MAX_HELD_BYTES", 6000)
    assert enrich(of_pods(a=CRASH)) == enrich(CRASH)
    tables = enrich(of_pods(a=CRASH, b=HEALTHY))
    assert "crashed" in pick(tables["runs"], "outcome")
    assert all(pick(tables["runs"], "uncounted_reason"))


def crash_days(store):
    return query(store, "select strftime(timezone('UTC', seen_at), '%Y-%m-%d %H:%M:%S') as at from crashes")


TIMED = {
    name: lambda text, prefix=prefix: prefix.example + text
    for name, prefix in PREFIXES.items()
    if "<time>" in prefix.pattern
}
TIMED |= saving.WRAPPERS | {"Buildkite": lambda text: f"\x1b_bk;t=1767323045123\x07{text}"}


@pytest.mark.parametrize("form", TIMED)
def test_a_console_takes_its_time_from_the_prefix(form):
    tables = enrich(saving.saved(TIMED[form], CONSOLE))
    times = [tables["crashes"][0]["seen_at"], tables["events"][0]["time"], tables["runs"][0]["started_at"]]
    assert {time.isoformat()[:19] for time in times} == {"2026-01-02T03:04:05"}


def test_the_time_of_a_prefix_is_the_same_after_collect_and_reprocess(tmp_path, store):
    (log := tmp_path / "job.log").write_bytes(saving.saved(saving.gitlab, CONSOLE))
    tflogs("collect", log, "--once", "--state", tmp_path / "state", "--store", store)
    before = contents(store)
    tflogs("reprocess", "--store", store)
    assert crash_days(store) == [{"at": "2026-01-02 03:04:05"}]
    assert contents(store) == before


@pytest.mark.parametrize(
    "time", ["2026-02-30T10:00:00.000Z", "2026-04-31T10:00:00.000Z", "2026-03-02T10:00:00.000+9900"]
)
def test_an_impossible_date_is_no_time(time):
    assert enrich(f"{time} [INFO]  Terraform version: 1.9.8\n")["events"][0]["time"] is None
    assert enrich(f"[{time}] Error: no\n")["events"][0]["time"] is None


def tar_of(files, mode="w"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def zip_of(name, data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(name, data)
    return packed.getvalue()


ARTIFACTS = {
    "./z.log": CRASH,
    "notes.txt": b"hello\n",
    "plan.out": zip_of("tfplan", b"x"),
    "a/b.gz": gzip.compress(HEALTHY),
}
TARS = {mode: tar_of(ARTIFACTS, mode) for mode in ("w", "w:gz", "w:xz", "w:bz2")} | {
    "zstd": zstd.compress(tar_of(ARTIFACTS))
}


@pytest.mark.parametrize("packing", TARS)
def test_the_logs_in_a_tar_archive_are_stored(tmp_path, store, packing):
    (archive := tmp_path / "artifacts").write_bytes(TARS[packing])
    tflogs("ingest", archive, "--store", store)
    runs = query(store, "select source, outcome from runs order by 2")
    assert pick(runs, "source", "outcome") == [(f"{archive}/z.log", "crashed"), (f"{archive}/a/b.gz", "ok")]


BAD_TARS = {
    "cut in a file": (TARS["w"][:5000], "cut short"),
    "cut between files": (tar_of({"a": CRASH[:512], "b": CRASH})[:1024], "cut short"),
    "cut and compressed": (TARS["w:gz"][:-4], "cut short"),
    "no log": (tar_of({"a": b"hello"}), "no Terraform or OpenTofu log"),
    "nested": (tar_of({"inner.tgz": TARS["w:gz"]}), "inner.tgz: a tar archive can be read only as a file of its own"),
    "bomb": (tar_of({"a": bytes(2 << 20)}, "w:bz2"), "500 times its size"),
    "long header": (tar_of({"a" * (5 << 20): b""}, "w:gz"), "header is too long"),
}


@pytest.mark.parametrize("case", BAD_TARS)
def test_a_bad_tar_archive_is_named_with_its_cause(tmp_path, store, monkeypatch, case):
    monkeypatch.setattr(inputs, "HARMLESS_BYTES", 1 << 20)
    (archive := tmp_path / "bad.tar").write_bytes(BAD_TARS[case][0])
    (good := tmp_path / "good.log").write_bytes(HEALTHY)
    assert BAD_TARS[case][1] in tflogs("ingest", archive, good, "--store", store, status=1).stderr
    assert pick(query(store, "select outcome from runs"), "outcome") == ["ok"]


def as_csv(log, *columns, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows([*columns, line] for line in log.decode().splitlines())
    return text.getvalue().encode()


def newest_first(log):
    return b"".join(reversed(log.splitlines(keepends=True)))


NO_LOGS = {
    "newest first": (newest_first(CRASH), "newest line comes first"),
    "newest first, of 0.12": (newest_first(example("crashed-terraform-0.12")), "newest line comes first"),
    "Ansible's console": (
        b'TASK [Apply] ***\nfatal: [web]: FAILED! => {"stderr": "\\nError: provider\\n"}\n',
        "run the playbook under `tflogs run`",
    ),
    "newest first, in JSON": (newest_first(example("crashed-random-3.7.2-json")), "newest line comes first"),
    "newest first, from containers": (newest_first(behind("[pod/a/b] ", CRASH)), "newest line comes first"),
    "a console, newest first": (
        newest_first(behind("2026-01-02T03:04:05.{number:07}Z ", CONSOLE)),
        "newest line comes first",
    ),
    "tabs for line breaks": (CRASH.replace(b"\n", b"\t"), "tabs stand for its line breaks"),
    "a console in a JSON document": (
        json.dumps([{"message": line} for line in w.box("No room").splitlines()], indent=4).encode(),
        "inside JSON or CSV",
    ),
    "CSV of Logs Insights": (as_csv(CRASH, "2026-01-02 03:04:05.123"), "inside JSON or CSV"),
    "quoted CSV": (as_csv(CRASH, "2026-01-02T03:04:05.123Z", "ci-7", quoting=csv.QUOTE_ALL), "inside JSON or CSV"),
    "CSV with no time": (as_csv(HEALTHY, "ci-7"), "inside JSON or CSV"),
    "CSV of a console": (as_csv(CONSOLE, "2026-01-02 03:04:05.123"), "inside JSON or CSV"),
    "CloudWatch as text": (behind("EVENTS\t1767323045123\t", CRASH.replace(b"\n", b"\t1\n")), "inside JSON or CSV"),
    "binary": (bytes(range(8)) * 200 + b"\n" + CRASH, "a binary file"),
    "UTF-16 without a mark": (CRASH.decode().encode("utf-16-le"), "needs a byte order mark"),
    "CR alone": (CRASH.replace(b"\n", b"\r"), "end in CR alone"),
    "an error after 1 MiB": (b"1234567\n" * (1 << 17) + b"Error: no\n", "not a Terraform or OpenTofu log"),
    "a JSON document": (json.dumps({"events": [{"message": CRASH.decode()}]}, indent=4).encode(), "inside JSON or CSV"),
    "unknown JSON lines": (saving.saved(lambda text: json.dumps({"body": text}), CRASH), "inside JSON or CSV"),
    "an error of Terragrunt's own": (
        b"03:04:05.123 ERROR  Error: Unsupported attribute\n03:04:05.123 ERROR    on /live/terragrunt.hcl line 1:\n"
        b"03:04:05.123 ERROR  error occurred:\n\n* /live/terragrunt.hcl:1,21-26: Unsupported attribute; No such.\n",
        "Terragrunt failed on its own configuration",
    ),
    "another container": (saving.saved(saving.docker, b"GET /\n"), "not a Terraform or OpenTofu log"),
}


@pytest.mark.parametrize("case", NO_LOGS)
def test_ingest_collect_and_explain_refuse_the_same_files_for_the_same_cause(tmp_path, store, case):
    (log := tmp_path / "job.log").write_bytes(NO_LOGS[case][0])
    for command in (["ingest"], ["collect", "--once", "--state", tmp_path / "state"], ["explain"]):
        assert NO_LOGS[case][1] in tflogs(*command, log, "--store", store, status=1).stderr


def test_json_above_a_log_does_not_hide_it(tmp_path):
    (log := tmp_path / "job.log").write_bytes(b'{\n  "note": "goroutine 1 [running]:"\n}\n' + CRASH)
    assert pick(rows("explain", log), "outcome") == ["crashed"]


def test_explain_reads_a_wrapped_log(tmp_path):
    (log := tmp_path / "job.log").write_bytes(saving.saved(saving.docker, CRASH))
    assert pick(rows("explain", log), "outcome") == ["crashed"]


def with_masked_braces(log):
    return log.replace(b"{", b"***").replace(b"}", b"***")


@pytest.mark.parametrize("name", ["crashed-random-3.7.2", "crashed-random-3.7.2-json", "crashed-core"])
def test_braces_that_github_has_masked_change_no_run_and_no_signature(name):
    clean, masked = enrich(example(name)), enrich(with_masked_braces(example(name)))
    for table, columns in {"runs": ["command", "outcome"], "crashes": ["signature", "line"]}.items():
        assert pick(masked[table], *columns) == pick(clean[table], *columns) != []
    assert masked["provider_runs"] == clean["provider_runs"]


@pytest.mark.parametrize(
    "line",
    [
        w.record('CLI command args: []string{"import", "a_b.c", "sunflower"}'),
        w.record('CLI command args: []string{"plan", "-var", "sunflower"}'),
        '{"@level":"debug","@message":"Read","@module":"acme","login":"sunflower","tf_rpc":"ReadResource"}\n',
        '{"@level":"info","@timestamp":"2026-01-02T03:04:05Z","outputs":{"a":{"value":"sunflower"}},"type":"outputs"}\n',
    ],
)
def test_braces_that_github_has_masked_let_no_secret_through(line):
    assert b"sunflower" not in redact_bytes(with_masked_braces(line.encode()), Policy())


@pytest.mark.parametrize("is_shown", [True, False], ids=["logged", "logger off"])
def test_what_terratest_repeats_of_a_failed_command_counts_once(is_shown):
    prefix, lines = "TestNet 2026-03-02T10:00:00Z {}: ", CONSOLE.decode().splitlines(keepends=True)
    failure = "FatalError{Underlying: error while running command: exit status 1; "
    log = prefix.format("retry.go:91") + "/opt/terraform [apply -auto-approve]\n"
    log += "".join(prefix.format("logger.go:66") + line for line in lines) * is_shown
    log += f"{prefix.format('retry.go:99')}Returning due to fatal error: {failure}{''.join(lines)}"
    if is_shown:
        log += "=== NAME  TestNet\n        \tError:      \tReceived unexpected error:\n"
        log += "".join(f"        \t            \t{line}" for line in [failure + lines[0], *lines[1:]])
    tables, alone = enrich(log + "--- FAIL: TestNet (3.00s)\n"), enrich(CONSOLE)
    assert pick(tables["runs"], "outcome") == ["crashed"]
    for table, column in {"crashes": "signature", "errors": "fingerprint"}.items():
        assert pick(tables[table], column) == pick(alone[table], column)


def test_a_later_step_is_no_part_of_what_terratest_repeats():
    prefix = "TestNet 2026-03-02T10:00:00Z a.go:1: "
    shown = ['Error: failed parsing key "a" with value b\n', "PASS=sunflower\n"]
    failure = "apply returned an error: error while running command: exit status 1; "
    log = "".join(prefix + line for line in shown) + prefix + failure + "".join(shown)
    assert b"sunflower" not in redact_bytes(log.encode(), Policy())
    assert len(enrich(log.encode() + CONSOLE)["crashes"]) == 1
