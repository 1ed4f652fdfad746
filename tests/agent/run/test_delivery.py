"""What decides a run reaches the server within the job's ten seconds."""

import json
import time

import msgspec
import pytest

from tests.agent.run.support import CRASHED, HEALTHY
from tests.support import example, pick, query, tflogs
from tests.support.chunks import chunks_of, deliver
from tests.support.servers import http_server
from tflogs.agent.run.digest import DECISIVE, digest_of
from tflogs.agent.shipper import Shipper
from tflogs.agent.spool import Spool
from tflogs.load.consumer import InboxConsumer
from tflogs.store.delta import DeltaStore
from tflogs.wire import protocol
from tflogs.wire.client import RefusedError
from tflogs.wire.protocol import DIGEST_NUMBER, Chunk, Process, pack, unpack

CHATTER = b'2026-01-02T03:04:05.678Z [DEBUG] ReferenceTransformer: "var.a" references: []\n'


def test_a_job_waits_for_a_server_that_restarts(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"')
    statuses = iter([502] * 8)
    with http_server(lambda request, _body: (next(statuses, 204), b"")) as url:
        assert job.run(["--server", url], "terraform", "apply") == (b"", b"", 0)
    assert job.spooled() == []


@pytest.mark.parametrize("seconds_to_start", [0, 2])
def test_a_server_that_stays_down_holds_the_job_up_for_less_than_ten_seconds(job, nowhere, seconds_to_start):
    # On a busy runner, a short job ends before its worker is ready.
    slow = f"import os, time; os.setsid = lambda real=os.setsid: (real(), time.sleep({seconds_to_start}))"
    (job.folder / "sitecustomize.py").write_text(slow)
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"; echo')
    with job.start(["--server", nowhere], "terraform", "apply", PYTHONPATH=str(job.folder)) as process:
        process.stdout.readline()
        _, stderr = process.communicate(timeout=10)
    assert (stderr.count(b"\n"), b"warning: cannot reach" in stderr, unpack(job.spooled()[-1]).header.last) == (
        1,
        True,
        True,
    )


def test_a_job_sends_its_crash_before_its_backlog(job):
    lines = CRASHED.read_bytes().splitlines(keepends=True)
    (job.folder / "log").write_bytes(b"".join([*lines[:70], CHATTER * 60_000, *lines[70:]]))
    job.terraform('cat log >> "$TF_LOG_PATH"; exit 1')
    taken = []

    def answer(request, body):
        """Away while the job runs, and gone again after two chunks."""
        if request.path != protocol.CHUNKS_PATH or len(taken) == 2:
            return 401, b""
        if not taken and unpack(body).header.number != DIGEST_NUMBER:
            return 503, b""
        taken.append(unpack(body))
        return 204, b""

    with http_server(answer) as url:
        job.run(["--server", url], "terraform", "apply")
    deliver(folder := DeltaStore.existing_or_new(job.store), *taken)
    InboxConsumer(folder, idle_seconds=0).drain()
    assert job.runs("outcome", "exit_code", "uncounted_reason") == [("crashed", 1, None)]
    assert folder.list("inbox") == []
    tflogs("collect", "--once", "--state", job.state, *job.to_store)
    assert (job.runs("outcome", "exit_code"), job.count("crashes")) == ([("crashed", 1)], 1)
    assert job.count("events") == 60_000 + CRASHED.read_text().count("Z [")


def wrapped(name, exit_code):
    """An example as `tflogs run` sends it, with much that decides nothing after each line of its own."""
    records, _, stderr = example(name).partition(b"\n\n!!!!")
    lines = records.splitlines(keepends=True)
    padded = b"".join(line + CHATTER * 60 * (b"ReferenceTransformer" in line) for line in lines)
    *chunks, last = chunks_of(padded + b"\n" * (not padded.endswith(b"\n")), lines=25, process=Process("terraform"))
    header = msgspec.structs.replace(last.header, process=Process("terraform", exit_code=exit_code))
    return [*chunks, Chunk(header, last.log, stderr and b"!!!!" + stderr)]


def decided(store):
    return [
        query(store, f"select {columns} from {table} order by all")
        for table, columns in {
            "runs": "outcome, exit_code, uncounted_reason, command, applied_creates",
            "provider_runs": "provider, provider_version, crashed, counted, changed",
            "crashes": "signature, resource, rpc, phase",
            "errors": "fingerprint",
        }.items()
    ]


@pytest.mark.parametrize(
    ("name", "exit_code"),
    [("ok-random-3.6.3-1", 0), ("failed-random-3.7.2", 1), ("crashed-random-3.1.0", 1), ("crashed-core", 11)],
)
def test_a_digest_decides_a_run_as_its_chunks_do_wherever_the_backlog_is_cut(tmp_path, name, exit_code):
    chunks = wrapped(name, exit_code)
    deliver(whole := DeltaStore.existing_or_new(tmp_path / "whole"), *chunks)
    InboxConsumer(whole).drain()
    for arrived in (1, len(chunks) // 2, len(chunks) - 1):
        deliver(folder := DeltaStore.existing_or_new(tmp_path / str(arrived)), digest_of(chunks), *chunks[:arrived])
        InboxConsumer(folder).drain()
        assert pick(query(folder.location, "select * from runs"), "uncounted_reason") == ["open"]
        InboxConsumer(folder, idle_seconds=0).drain()
        assert decided(folder.location) == decided(whole.location)


def test_a_digest_whose_backlog_has_come_is_dropped(store):
    chunks = wrapped("crashed-random-3.1.0", 1)
    deliver(folder := DeltaStore.existing_or_new(store), digest_of(chunks), *chunks)
    InboxConsumer(folder).drain()
    assert (folder.list("inbox"), query(store, "select count(*) n from crashes")) == ([], [{"n": 1}])


@pytest.mark.parametrize("record", DECISIVE.values())
def test_a_digest_keeps_what_decides_and_little_else(record):
    line = f"2026-01-02T03:04:05.678Z {record}\n  and its second line\n".encode()
    digest = digest_of(chunks_of(CHATTER * 1000 + line + CHATTER * 1000, lines=700))
    assert (line in digest.log, digest.log.count(CHATTER)) == (True, 500)


@pytest.mark.parametrize(("line", "is_kept"), [(b"SIGSEGV: segmentation violation\n", True), (b"SIGNER: ci\n", False)])
def test_only_a_real_signal_begins_a_trace_in_a_digest(line, is_kept):
    assert (line in digest_of(chunks_of(CHATTER * 1000 + line + CHATTER * 1000, lines=700)).log) == is_kept


def test_a_server_that_knows_no_digests_gets_the_backlog(tmp_path):
    chunks, spool, numbers = wrapped("ok-random-3.6.3-1", 0), Spool(tmp_path), []

    class OldServer:
        idle = flush = staticmethod(lambda: None)

        def send(self, body):
            if (number := unpack(body).header.number) == DIGEST_NUMBER:
                raise RefusedError("not a chunk")
            numbers.append(number)

    shipper = Shipper(spool, OldServer)
    for chunk in chunks:
        spool.add(chunk)
        spool.body(chunk.header.source_id, chunk.header.number)  # so that it is not merged with the next
    assert shipper.end_by(time.monotonic() + 60, {"a" * 16: pack(digest_of(chunks))}) is None
    assert numbers == list(range(len(chunks)))
    spool.close()


def advisory(provider, version, **more):
    component = "core" if provider == "terraform" else "provider"
    summary = f"{provider} {version} crashes."
    return {"component": component, "provider": provider, "provider_version": version, "summary": summary} | more


def test_a_job_is_told_in_one_line_of_the_advisories_for_its_releases(job):
    job.terraform(f'cat {HEALTHY} >> "$TF_LOG_PATH"; read -r asked')
    advisories = [
        advisory("random", "3.6.3", provider_namespace="hashicorp"),
        advisory("random", "3.6.3", provider_namespace="acme"),
        advisory("random", "3.7.2"),
        advisory("terraform", "1.9.8", summary="Terraform fails.\n::error::"),
    ]

    def answer(request, _body):
        if request.path == protocol.BRIEF_ADVISORIES_PATH:
            return 200, json.dumps(advisories).encode()
        process.stdin.close()
        return 204, b""

    with http_server(answer) as url, job.start(["--server", url], "terraform", "apply") as process:
        assert process.stderr.read() == b"tflogs: advisory: random 3.6.3 crashes. Terraform fails. ::error::\n"


def test_a_crash_message_links_to_the_page_that_the_server_names(job):
    job.terraform(f'cat {CRASHED} >> "$TF_LOG_PATH"; exit 1')
    link = "https://tflogs.example/sources/ab12"
    cause = json.dumps({"sentences": ["It panicked."], "url": link}).encode()

    def answer(request, _body):
        return (200, cause) if request.path == protocol.CAUSE_PATH else (204, b"")

    with http_server(answer) as url:
        _, stderr, _ = job.run(["--server", url], "terraform", "apply", GITHUB_STEP_SUMMARY="summary.md")
    assert stderr.decode() == f"tflogs: It panicked.\ntflogs: Details: {link}\n"
    assert f"<{link}>" in (job.folder / "summary.md").read_text()
