"""What `ingest` takes, what it refuses, and that a log counts once."""

import gzip
import random
import re
import tarfile
import zipfile

import pytest

from tests.support import contents, example, pick, query, rows, stored_bytes, tflogs
from tests.support import written as w
from tflogs.wire.zstd import zstd

CRASHED, HEALTHY = example("crashed-random-3.7.2"), example("ok-plan-then-apply")


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def outcomes(store):
    return sorted(pick(query(store, "select outcome from runs"), "outcome"))


def listing(store):
    return {path: path.stat().st_mtime_ns for path in store.rglob("*") if path.is_file()}


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd.compress])
def test_standard_input(store, pack):
    tflogs("ingest", "-", "--store", store, stdin=pack(CRASHED))
    assert query(store, "select source, outcome from runs") == [{"source": "-", "outcome": "crashed"}]


def test_a_log_counts_once_under_any_name_and_in_any_archive(tmp_path, store):
    logs = write(tmp_path / "logs", {"a.log": CRASHED, "b/c.gz": gzip.compress(CRASHED), "d": zstd.compress(CRASHED)})
    zipped(logs / "e.zip", {"job.txt": CRASHED, "inner.gz": gzip.compress(CRASHED)})
    assert pick(rows("ingest", logs, "--store", store), "new", "known") == [(1, 4)]
    before = listing(store)
    assert "Nothing new" in tflogs("ingest", logs, "--store", store, "--redact", "Terraform", "--label", "a=b").stdout
    assert listing(store) == before
    assert outcomes(store) == ["crashed"]


def test_a_log_that_is_damaged_far_from_its_start_leaves_no_rows(tmp_path, store):
    numbers = random.Random(1)
    long = HEALTHY + "".join(w.record(f"step {numbers.random()} " + "x" * 900) for _line in range(20_000)).encode()
    logs = write(tmp_path / "logs", {"a.log": CRASHED, "b.gz": gzip.compress(long, 1)[:-200], "c.log": long})
    assert "b.gz: the archive is cut short" in tflogs("ingest", logs, "--store", store, "--jobs", 1, status=1).stderr
    stored = query(
        store, "select count(*) as n, count(distinct source_id) as logs from events where message like 'step%'"
    )
    assert stored == [{"n": 20_000, "logs": 1}]
    assert outcomes(store) == ["crashed", "ok", "ok"]


def test_the_file_of_one_day_holds_no_value_of_another(tmp_path, store):
    first, second = (w.begin() + w.record(f"call: http.url=https://{name}.example") for name in ("early", "late"))
    second = second.replace("2026-03-02", "2026-03-03")
    logs = write(
        tmp_path / "logs", {"a.log": first.encode(), "b.log": second.encode(), "c.log": f"\n{first}{second}".encode()}
    )
    tflogs("ingest", logs, "--store", store)
    days = [stored_bytes(day) for day in sorted(store.glob("events/day=*"))]
    assert [(b"early" in day, b"late." in day) for day in days] == [(True, False), (False, True)]


def test_a_ci_archive_counts_each_job_once_and_passes_over_other_jobs(tmp_path, store):
    job = b"Set up job\n" + CRASHED
    files = {"0_deploy.txt": job, "deploy/1_Set up job.txt": b"Set up job\n", "deploy/2_Apply.txt": CRASHED}
    tflogs("ingest", zipped(tmp_path / "logs.zip", files | {"1_lint.txt": b"all fine\n"}), "--store", store)
    assert pick(query(store, "select source from runs"), "source") == [f"{tmp_path}/logs.zip/0_deploy.txt"]


def test_an_unpacked_ci_archive_counts_each_job_once_if_the_shell_lists_it(tmp_path, store):
    logs = write(tmp_path / "logs", {"0_deploy.txt": b"Set up job\n" + CRASHED, "deploy/2_Apply.txt": CRASHED})
    tflogs("ingest", *logs.iterdir(), "--store", store)
    assert outcomes(store) == ["crashed"]


def test_a_ci_archive_counts_each_job_once_if_its_files_were_compressed(tmp_path, store):
    files = {"0_deploy.txt.gz": b"Set up job\n" + CRASHED, "deploy/2_Apply.txt.gz": CRASHED}
    tflogs(
        "ingest",
        write(tmp_path / "logs", {name: gzip.compress(text) for name, text in files.items()}),
        "--store",
        store,
    )
    assert outcomes(store) == ["crashed"]


def test_an_empty_log_of_a_job_does_not_hide_its_steps(tmp_path, store):
    tflogs("ingest", write(tmp_path / "logs", {"0_deploy.txt": b"", "deploy/2_Apply.txt": CRASHED}), "--store", store)
    assert outcomes(store) == ["crashed"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_two_members_of_one_name_are_two_logs(tmp_path, store):
    with zipfile.ZipFile(zipped(tmp_path / "logs.zip", {"tf.log": CRASHED}), "a") as archive:
        archive.writestr("tf.log", HEALTHY)
    tflogs("ingest", tmp_path / "logs.zip", "--store", store, "--jobs", 2)
    assert outcomes(store) == ["crashed", "ok", "ok"]


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_tar_archives_that_were_joined_are_all_read(tmp_path, store, mode):
    with (tmp_path / "joined").open("wb") as joined:
        for log in write(tmp_path / "logs", {"a.log": CRASHED, "b.log": HEALTHY}).iterdir():
            with tarfile.open(fileobj=joined, mode=mode) as archive:
                archive.add(log, log.name)
    tflogs("ingest", tmp_path / "joined", "--store", store)
    assert outcomes(store) == ["crashed", "ok", "ok"]


def test_a_tar_whose_header_is_zeroed_is_named(tmp_path, store):
    with tarfile.open(path := tmp_path / "logs.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for log in write(tmp_path / "logs", {"a.log": CRASHED, "b.log": HEALTHY}).iterdir():
            second = archive.offset
            archive.add(log, log.name)
    path.write_bytes(path.read_bytes()[:second] + bytes(512) + path.read_bytes()[second + 512 :])
    assert "logs.tar: the archive is cut short or damaged" in tflogs("ingest", path, "--store", store, status=1).stderr


@pytest.mark.parametrize("damage", ["first name", "both names", "version"])
def test_a_damaged_zip_is_named_and_the_log_beside_it_is_kept(tmp_path, store, damage):
    data = bytearray(zipped(tmp_path / "whole.zip", {"é.log": HEALTHY}).read_bytes())
    if damage == "version":
        data[data.rindex(b"PK\x01\x02") + 6] = 255
    else:
        data = data.replace("é.log".encode(), b"\xff\xff.log", 1 if damage == "first name" else 2)
    logs = write(tmp_path / "logs", {"a.log": CRASHED, "bad.zip": data})
    assert "bad.zip" in tflogs("ingest", logs, "--store", store, status=1).stderr
    assert outcomes(store) == ["crashed"]


def test_the_zeros_that_a_truncation_leaves_do_not_cost_the_first_line(store):
    tflogs("ingest", "-", "--store", store, stdin=bytes(5 << 20) + CRASHED)
    assert query(store, "select outcome, uncounted_reason from runs") == [
        {"outcome": "crashed", "uncounted_reason": None}
    ]


@pytest.mark.parametrize("names", [("20260301_prod.txt", "prod/20260302_apply.txt"), ("1_prod.txt", "prod/2_tf.log")])
def test_other_numbered_files_are_not_taken_for_steps(tmp_path, store, names):
    tflogs("ingest", write(tmp_path / "logs", dict(zip(names, (HEALTHY, CRASHED), strict=True))), "--store", store)
    assert outcomes(store) == ["crashed", "ok", "ok"]


@pytest.mark.parametrize("length", [70, 4096, len(CRASHED) - 2000, len(CRASHED) + 900])
def test_a_grown_file_gives_the_tables_of_the_whole(tmp_path, store, length):
    whole = CRASHED + HEALTHY
    write(tmp_path / "logs", {"job.log": whole[:length], "other.log": example("failed-random-3.6.3")})
    tflogs("ingest", tmp_path / "logs", "--store", store)
    write(tmp_path / "logs", {"job.log": whole})
    assert pick(rows("ingest", tmp_path / "logs", "--store", store), "grown", "known") == [(1, 1)]
    tflogs("ingest", tmp_path / "logs", "--store", tmp_path / "fresh")
    assert contents(store) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("names", ["ab", "ba"])
@pytest.mark.parametrize("together", [True, False])
def test_a_part_and_its_whole_count_once_in_any_order(tmp_path, store, names, together):
    log = example("ok-secret-variable") + example("ok-secret-variable").replace(b"3.7.2", b"3.7.3")
    write(tmp_path, {"a": log[: log.rindex(b"not-a-real-one") + 4], "b": log})
    for batch in [names] if together else names:
        tflogs("ingest", *(tmp_path / name for name in batch), "--store", store)
    assert outcomes(store) == ["ok", "ok"]


@pytest.mark.parametrize(
    ("before", "names", "new", "grown", "known"),
    [("", "abc", 1, 0, 2), ("", "cba", 1, 0, 2), ("", "bac", 1, 0, 2), ("a", "bc", 0, 1, 1), ("a", "cb", 0, 1, 1)],
)
def test_the_summary_counts_a_part_and_its_whole_once_in_any_order(tmp_path, store, before, names, new, grown, known):
    whole = CRASHED + HEALTHY + CRASHED
    write(tmp_path, {"a": CRASHED, "b": CRASHED + HEALTHY, "c": whole})
    if before:
        tflogs("ingest", tmp_path / before, "--store", store)
    summary = rows("ingest", *(tmp_path / name for name in names), "--store", store)
    assert pick(summary, "new", "grown", "known") == [(new, grown, known)]
    assert pick(summary, "bytes", "runs", "crashes") == [(len(whole), 4, 2)]


@pytest.mark.parametrize("end", ["\n\nIt is \uff01", "\n\n  on main.tf line 1:\n   1: x = f()\n    ├"])
def test_a_part_without_times_that_ends_inside_a_character_counts_once(tmp_path, store, end):
    start = f"a.b: Creating...\n\nError: Invalid function argument{end}".encode()
    write(tmp_path, {"whole": start + "───\n\nIt has failed.\n".encode(), "part": start[:-1]})
    tflogs("ingest", tmp_path / "whole", "--store", store)
    assert pick(rows("ingest", tmp_path / "part", "--store", store), "new", "known") == [(0, 1)]


IN_GITHUB = b"".join(b"2026-01-02T03:04:05.1234567Z " + line for line in CRASHED.splitlines(keepends=True))
AS_JSON = example("crashed-random-3.7.2-json")
# Up to 0.14 the core's times have no milliseconds, so a log has none before its first plugin starts.
OLD = example("crashed-terraform-0.12")
OLD_IN_JENKINS = b"".join(b"03:04:05  " + line for line in OLD.splitlines(keepends=True))
FIRST_PLUGIN_LINE = re.search(rb"^\d{4}-\S+ ", OLD, re.M)
CUTS = {
    "after the first time with milliseconds": (OLD, FIRST_PLUGIN_LINE.end()),
    "before any time with milliseconds": (OLD_IN_JENKINS, OLD_IN_JENKINS.index(b"\n03:04", 500) + 5),
    "after a time": (CRASHED, CRASHED.rindex(b"[DEBUG]")),
    "after a prefix": (IN_GITHUB, IN_GITHUB.rindex(b"Z [DEBUG]")),
    "in a provider's JSON": (AS_JSON, AS_JSON.rindex(b'"tf_rpc"') + 3),
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("first", ["the whole", "the part"])
def test_a_part_that_ends_inside_a_line_counts_once(tmp_path, store, cut, first):
    log, length = CUTS[cut]
    write(tmp_path, {"the part": log[:length], "the whole": log})
    tflogs("ingest", tmp_path / first, "--store", store)
    if first == "the whole":
        tflogs("ingest", tmp_path / "the part", "--store", store)
    else:
        tflogs("collect", tmp_path / "the whole", "--once", "--state", tmp_path / "state", "--store", store)
    assert outcomes(store) == ["crashed"]


OTHER_RULES = {"another mask": (CRASHED, "random_id"), "a prefix": (IN_GITHUB, r"Starting (\w+)")}


@pytest.mark.parametrize("rules", OTHER_RULES)
@pytest.mark.parametrize("first", ["the whole", "the part"])
def test_a_part_counts_once_after_the_stored_text_was_redacted_by_other_rules(tmp_path, store, rules, first):
    log, pattern = OTHER_RULES[rules]
    write(tmp_path, {"the part": log[: log.rindex(b"\n", 0, -1) + 1], "the whole": log})
    tflogs("ingest", tmp_path / first, "--store", store)
    tflogs("reprocess", "--redact", pattern, "--store", store)
    if first == "the whole":
        tflogs("ingest", tmp_path / "the part", "--store", store)
    else:
        tflogs("collect", tmp_path / "the whole", "--once", "--state", tmp_path / "state", "--store", store)
    assert outcomes(store) == ["crashed"]


def test_consoles_without_times_that_differ_behind_a_mask_are_two(store):
    for ending in (b"is wrong\n", b"has run out\n"):
        log = b"Initializing the backend...\n" * 5 + b"Error: password=hunter2secret " + ending
        tflogs("ingest", "-", "--store", store, stdin=log)
    assert outcomes(store) == ["failed", "failed"]


def test_consoles_without_times_that_differ_in_an_unfinished_line_are_two(tmp_path, store):
    for ending in (b"Error: no room for it", b"Error: no time"):
        tflogs("ingest", "-", "--store", store, stdin=b"Initializing the backend...\n" * 3 + ending)
    assert outcomes(store) == ["failed", "failed"]


def test_logs_that_only_start_alike_are_two_even_at_one_path(tmp_path, store):
    for ending in (b"one", b"other", b"third\n", b"x\n" * 50):
        tflogs("ingest", write(tmp_path, {"job.log": CRASHED + ending}) / "job.log", "--store", store)
    assert query(store, "select count(distinct run_id) n from crashes") == [{"n": 4}]


BAD_FILES = {
    "cut.gz": (gzip.compress(HEALTHY)[:-200], "cut short"),
    "cut.zst": (zstd.compress(HEALTHY)[:-200], "cut short"),
    "cut.zip": (b"PK\x03\x04" + HEALTHY, "cut short or damaged"),
    "program": (b"\x7fELF" + bytes(500) + HEALTHY, "binary"),
    "noise": (random.Random(1).randbytes(9000), "binary"),
    "zeros": (bytes(9000), "binary"),
    "no-bom.log": (HEALTHY.decode().encode("utf-16-le"), "byte order mark"),
    "notes.md": (b"# Terraform\n\nRun terraform apply.\n", "not a Terraform or OpenTofu log"),
    "server.log": (b"2026/03/02 10:00:00 [INFO] listening on :80\n" * 9, "not a Terraform or OpenTofu log"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause_and_the_others_are_stored(tmp_path, store, name):
    logs = write(tmp_path / "logs", {name: BAD_FILES[name][0], "z.log": CRASHED})
    [message] = tflogs("ingest", logs, "--store", store, status=1).stderr.splitlines()
    assert f"{logs / name}: " in message
    assert BAD_FILES[name][1] in message
    assert outcomes(store) == ["crashed"]


def test_a_missing_file_and_an_archive_without_logs_are_named(tmp_path, store):
    archive = zipped(tmp_path / "a.zip", {"notes.txt": b"hello"})
    errors = tflogs("ingest", tmp_path / "gone.log", archive, "--store", store, status=1).stderr
    assert "gone.log: No such file" in errors
    assert "a.zip: no Terraform or OpenTofu log" in errors


def test_fragments_are_runs_and_an_empty_file_is_no_error(tmp_path):
    write(tmp_path, {"box": w.box("No room").encode(), "trace": w.trace().encode(), "empty": b"", ".git/x": b"\0"})
    for _twice in range(2):  # the second time, the store lies in the folder
        tflogs("ingest", tmp_path, "--store", tmp_path / "store")
    assert outcomes(tmp_path / "store") == ["crashed", "failed"]


def test_lines_that_end_in_cr_alone_are_refused_and_not_misread(store):
    log = example("crashed-random-3.7.2").replace(b"\n", b"\r")
    assert "-: its lines end in CR alone" in tflogs("ingest", "-", "--store", store, stdin=log, status=1).stderr
