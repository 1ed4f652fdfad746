"""Several calls of Terraform that log to one file of the job's."""

import pytest

from harness.servers import eventually
from tests.agent.run.support import CRASHED, HEALTHY
from tests.support import tflogs

OTHER = HEALTHY.with_name("ok-random-3.6.3-2.log")
# With `apply`, it stops in the middle of its log until the file `go` exists.
TERRAFORM = f"""
    case $1 in
    apply)
        head -n 20 {HEALTHY} >> "$TF_LOG_PATH"; touch started
        while [ ! -e go ]; do sleep 0.05; done
        tail -n +21 {HEALTHY} >> "$TF_LOG_PATH";;
    crash) cat {CRASHED} >> "$TF_LOG_PATH"; exit 1;;
    *) cat {OTHER} >> "$TF_LOG_PATH";;
    esac
"""


@pytest.fixture
def own(job):
    job.terraform(TERRAFORM)
    job.environment |= {"TF_LOG": "DEBUG", "TF_LOG_PATH": str(job.folder / "own.log")}
    return job.folder / "own.log"


def assert_counted_once(job, own, outcomes):
    """Also after an `ingest` of the job's file, which stores a script's own lines as a run without an end."""
    assert sorted(job.runs("outcome", "uncounted_reason")) == [(outcome, None) for outcome in outcomes]
    tflogs("ingest", own, "--store", job.store)
    assert sorted(outcome for outcome in job.runs("outcome") if outcome != "incomplete") == outcomes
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


@pytest.mark.parametrize(
    "script",
    [
        "terraform plan; bin/terraform crash",
        "bin/terraform crash; terraform plan",
        'echo "== plan" >> own.log; terraform plan; echo "== apply" >> own.log; bin/terraform crash',
    ],
)
def test_a_call_that_passes_the_shims_by_is_recorded_beside_one_that_does_not(job, own, script):
    job.run(job.to_store, "sh", "-c", script)
    assert_counted_once(job, own, ["crashed", "ok"])


@pytest.mark.parametrize(
    "change", ["echo done >> own.log", "sed 1d own.log > cut; cat cut cut > own.log", ": > own.log"]
)
def test_what_a_script_does_to_its_log_adds_no_run(job, own, change):
    job.run(job.to_store, "sh", "-c", f"terraform plan; sleep 2.5; {change}; terraform crash")
    assert sorted(job.runs("outcome")) == ["crashed", "ok"]


def test_a_scripts_default_level_gives_it_its_log(job):
    job.terraform(f'[ -z "$TF_LOG" ] || cat {HEALTHY} >> "$TF_LOG_PATH"')
    job.run(job.to_store, "sh", "-c", "export TF_LOG=${TF_LOG:-DEBUG} TF_LOG_PATH=own.log; terraform plan")
    assert (job.folder / "own.log").read_bytes() == HEALTHY.read_bytes()
    assert job.runs("outcome") == ["ok"]
