"""Several calls of Terraform that log to one file of the job's."""

import pytest

from harness.servers import eventually
from tests.agent.run.support import CRASHED, HEALTHY
from tests.support import tflogs

# With `apply`, it stops in the middle of its log until the file `go` exists.
TERRAFORM = f"""
    case $1 in
    apply)
        head -n 20 {HEALTHY} >> "$TF_LOG_PATH"; touch started
        while [ ! -e go ]; do sleep 0.05; done
        tail -n +21 {HEALTHY} >> "$TF_LOG_PATH";;
    crash) cat {CRASHED} >> "$TF_LOG_PATH"; echo "Error: Plugin did not respond"; exit 1;;
    esac
"""


@pytest.fixture
def own(job):
    job.terraform(TERRAFORM)
    job.environment |= {"TF_LOG": "DEBUG", "TF_LOG_PATH": str(job.folder / "own.log")}
    return job.folder / "own.log"


def assert_counted_once(job, own, outcomes):
    """Also after an `ingest` of the job's file."""
    assert sorted(job.runs("outcome", "uncounted_reason")) == [(outcome, None) for outcome in outcomes]
    tflogs("ingest", own, "--store", job.store)
    assert sorted(job.runs("outcome")) == outcomes
    assert not list(job.scratch.iterdir())


@pytest.mark.parametrize(
    "first", [["terraform", "apply"], ["sh", "-c", "terraform apply"], ["sh", "-c", "bin/terraform apply"]]
)
@pytest.mark.parametrize("second", [["terraform", "crash"], ["sh", "-c", "terraform crash"]])
def test_two_jobs_side_by_side_record_only_their_own_calls(job, own, first, second):
    with job.start([*job.to_store, "--label=stack=first"], *first) as process:
        eventually((job.folder / "started").exists)
        job.run([*job.to_store, "--label=stack=second"], *second)
        (job.folder / "go").touch()
        process.communicate()
    assert sorted(job.runs("stack", "outcome")) == [("first", "ok"), ("second", "crashed")]
    assert own.stat().st_size == HEALTHY.stat().st_size + CRASHED.stat().st_size
    assert_counted_once(job, own, ["crashed", "ok"])


def test_a_second_script_records_a_call_that_passes_the_shims_by(job, own):
    with job.start([*job.to_store, "--label=stack=first"], "terraform", "apply") as first:
        eventually((job.folder / "started").exists)
        script = "touch go; while [ ! -e first-is-over ]; do sleep 0.05; done; : > own.log; bin/terraform crash"
        with job.start([*job.to_store, "--label=stack=second"], "sh", "-c", script) as second:
            first.communicate()
            (job.folder / "first-is-over").touch()
            second.communicate()
    assert ("second", "crashed") in job.runs("stack", "outcome")


def test_a_run_whose_shared_log_is_emptied_enters_no_rate(job, own):
    with job.start(job.to_store, "terraform", "apply") as process:
        eventually((job.folder / "started").exists)
        job.run(job.to_store, "terraform", "crash")
        own.write_bytes(b"")
        (job.folder / "go").touch()
        assert b"part of the log is lost: the file in TF_LOG_PATH" in process.communicate()[1]
    assert [outcome for outcome, reason in job.runs("outcome", "uncounted_reason") if not reason] == ["crashed"]


@pytest.mark.parametrize(
    "script", ["terraform crash | tee -a own.log", "TF_LOG_PATH=one.log terraform crash; cat one.log >> own.log"]
)
def test_what_a_script_adds_to_its_log_is_no_further_run(job, own, script):
    job.run(job.to_store, "sh", "-c", script)
    assert job.runs("outcome") == ["crashed"]


def test_a_script_that_unsets_the_usual_variables_gets_no_log_of_the_core(job):
    job.terraform('echo "$TF_LOG$TF_LOG_CORE"')
    assert job.run(job.to_store, "sh", "-c", "unset TF_LOG TF_LOG_PATH; bin/terraform plan")[0] == b"\n"
