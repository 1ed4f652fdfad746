"""What the runner reads from a log and from the kernel."""

import pytest

from tests.agent.run.support import HEALTHY
from tests.support import example
from tflogs.agent.run.log_summary import INTERLEAVED, LOG_LEVEL, LogSummary, UsedRelease
from tflogs.agent.run.memory import Cgroup
from tflogs.agent.run.trace_filter import KEPT, TraceFilter

STAMP = "2026-01-02T03:04:05.678Z"
DROPPED = [
    'vertex "random_id.a (expand)": visit complete',
    'vertex "module.net.var.name": visit complete',
    'vertex "module.net (close)": visit complete',
    r'vertex "provider[\"registry.terraform.io/hashicorp/random\"]": visit complete',
    'vertex "random_id.a": starting visit (*terraform.NodeValidatableResource)',
    "writeChange: recorded NoOp change for random_id.a",
    "Completed graph transform *terraform.RootTransformer with new graph:\n  root - terraform.graphNodeRoot\n------",
]


@pytest.mark.parametrize("message", [*KEPT.values(), r'vertex "module.a[\"x.y\"].data.b_c.d[\"e\"]": visit complete'])
def test_only_the_trace_records_of_resources_are_kept_however_the_log_is_cut(message):
    kept = [f"{STAMP} [TRACE] {message}\n", "2026/01/02 03:04:05 [DEBUG] one\n  and its second line\n"]
    log = "".join(f"{STAMP} [TRACE] {noise}\n" for noise in DROPPED).join(["", *kept, ""]).encode()
    assert TraceFilter().feed(log).decode() == "".join(kept)
    assert b"".join(map(TraceFilter().feed, log.splitlines(keepends=True))).decode() == "".join(kept)


def summary_of(log):
    summary = LogSummary()
    summary.feed(log)
    return summary


@pytest.mark.parametrize(
    ("name", "core", "provider"),
    [
        ("ok-random-3.6.3-1", ("terraform", "1.9.8"), ("random", "3.6.3", "hashicorp")),
        ("ok-opentofu-json", ("opentofu", "1.11.5"), ("random", "3.7.2", "hashicorp")),
        ("ok-terraform-0.12", ("terraform", "0.12.31"), ("random", "2.3.0", None)),
    ],
)
def test_a_log_shows_its_releases(name, core, provider):
    summary = summary_of(example(name))
    assert summary.releases == {UsedRelease("core", *core), UsedRelease("provider", *provider)}
    assert summary.uncounted_reason("apply", "DEBUG") is None


def test_why_a_run_cannot_count():
    log = HEALTHY.read_bytes()
    head, exited, rest = log.partition(b"plugin exited\n")
    inner = log.splitlines(keepends=True)[0]
    assert summary_of(log + log).uncounted_reason("apply", "DEBUG") is None
    assert summary_of(head.replace(b"using plugin", b"\n" + inner) + exited + rest).uncounted_reason("apply", "") == (
        INTERLEAVED
    )
    unheard = inner + f"{STAMP} [DEBUG] created provider logger: level=error\n".encode()
    assert summary_of(unheard).uncounted_reason("apply", "DEBUG") == LOG_LEVEL
    assert [summary_of(b"").uncounted_reason(command, "error") for command in ("plan", "fmt")] == [LOG_LEVEL, None]


UNLIMITED = "9223372036854771712"
V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"


@pytest.mark.parametrize(
    ("memberships", "root", "filesystem", "files", "expected"),
    [
        ("0::/", "/", V2, {"memory.max": "512\n", "memory.events": "oom 3\noom_kill 2\noom_group_kill 1\n"}, (512, 2)),
        ("0::/pod/job", "/", V2, {"pod/memory.max": "256\n", "pod/job/memory.max": "max\n"}, (256, None)),
        ("0::/job", "/", V2, {"job/memory.max": "max\n", "job/memory.events": "oom_kill 0\n"}, (None, 0)),
        (
            "5:cpu:/\n4:memory:/docker/1f\n0::/",
            "/docker/1f",
            V1,
            {
                "memory.stat": "hierarchical_memory_limit 128\n",
                "memory.oom_control": "under_oom 0\noom_kill 1\n",
            },
            (128, 1),
        ),
        ("4:memory:/job", "/", V1, {"job/memory.stat": f"hierarchical_memory_limit {UNLIMITED}\n"}, (None, None)),
    ],
    ids=["v2 container", "v2 limit above", "v2 no limit", "v1 container", "v1 no limit"],
)
def test_the_limit_and_the_kills_of_a_cgroup(tmp_path, memberships, root, filesystem, files, expected):
    mounts = f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 {root} {tmp_path} rw,nosuid shared:4 - {filesystem}\n"
    for name, text in {"self/cgroup": memberships, "self/mountinfo": mounts, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    cgroup = Cgroup.find(tmp_path / "self")
    assert (cgroup.limit(), cgroup.oom_kills()) == expected
