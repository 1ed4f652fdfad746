"""Records `examples/logs` anew with real Terraform and OpenTofu: python -m harness.record_examples"""

import gzip
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import conda
from harness import terraform as tf

EXAMPLES = Path(__file__).parent.parent / "examples" / "logs"
TERRAFORM, NEWEST, OLD, TOFU = "terraform==1.9.8", "terraform==1.15.5", "terraform==0.12.31", "opentofu==1.11.5"
APPLY = ("apply", "-auto-approve")
WITH_SECRET = 'variable "db_password" {}\n' + tf.HEALTHY


class Job(NamedTuple):
    """A name starts with what happens in the job."""

    name: str
    tool: str
    providers: dict[str, str]
    configuration: str
    level: str = "DEBUG"
    console: bool = False  # the job's console instead of a TF_LOG_PATH file
    commands: tuple[tuple[str, ...], ...] = (APPLY,)
    signal: str | None = None  # "provider" is killed, or the whole "job" is cancelled


def random(version: str) -> dict[str, str]:
    return {"random": version}


JOBS = [
    *(Job(f"ok-random-3.1.0-{n}", TERRAFORM, random("3.1.0"), tf.HEALTHY) for n in (1, 2, 3)),
    *(Job(f"ok-random-3.6.3-{n}", TERRAFORM, random("3.6.3"), tf.HEALTHY) for n in (1, 2, 3)),
    Job(
        "ok-plan-then-apply",
        TERRAFORM,
        random("3.6.3"),
        tf.HEALTHY,
        commands=(("plan", "-out=plan"), ("apply", "plan")),
    ),
    Job("ok-opentofu-json", TOFU, random("3.7.2"), tf.HEALTHY, "JSON"),
    Job("ok-trace-console", NEWEST, random("3.7.2"), tf.HEALTHY, "TRACE", console=True),
    Job(
        "ok-secret-variable",
        TERRAFORM,
        random("3.7.2"),
        WITH_SECRET,
        commands=((*APPLY, "-var", "db_password=not-a-real-one"),),
    ),
    Job("ok-terraform-0.12", OLD, random("2.3.0"), tf.HEALTHY, "TRACE"),
    Job("failed-random-3.6.3", TERRAFORM, random("3.6.3"), tf.FAILING, console=True),
    Job("failed-random-3.7.2", NEWEST, random("3.7.2"), tf.FAILING),
    Job("interrupted-job-cancelled", TERRAFORM, {"local": "2.5.3"}, tf.BLOCKING, console=True, signal="job"),
    Job("crashed-random-3.1.0", TERRAFORM, random("3.1.0"), tf.PANICKING),
    Job("crashed-random-3.7.2", TERRAFORM, random("3.7.2"), tf.PANICKING, console=True),
    Job("crashed-random-3.7.2-json", NEWEST, random("3.7.2"), tf.PANICKING, "JSON"),
    Job("crashed-random-3.7.2-shuffle", TOFU, random("3.7.2"), tf.PANICKING_ELSEWHERE),
    Job("crashed-random-3.7.2-no-log", TERRAFORM, random("3.7.2"), tf.PANICKING, "", console=True),
    Job("crashed-terraform-0.12", OLD, random("2.3.0"), tf.PANICKING, "TRACE", console=True),
    Job("crashed-provider-killed", TERRAFORM, {"local": "2.5.3"}, tf.BLOCKING, signal="provider"),
    Job("crashed-core", TERRAFORM, {}, tf.CORE_PANICKING, console=True, commands=(("plan",),)),
]


def record(job: Job, folder: Path) -> bytes:
    project = tf.Project(folder, job.tool, job.providers, job.configuration)
    log = folder / "job.log"
    environment = {**project.environment, "TF_LOG": job.level, "TZ": "CET-1"}
    if not job.console:
        environment["TF_LOG_PATH"] = str(log)
    with log.open("ab") as file:
        for command in job.commands:
            output = file if job.console else subprocess.DEVNULL
            with subprocess.Popen(
                [project.binary.name, *command],
                cwd=folder,
                env=environment,
                stdout=output,
                stderr=output,
                process_group=0,
            ) as process:
                if job.signal:
                    provider = tf.wait_for_blocked_provider(log.read_text)
                    os.kill(
                        *((provider, signal.SIGKILL) if job.signal == "provider" else (-process.pid, signal.SIGTERM))
                    )
    text = log.read_bytes().replace(bytes(folder), b"/home/runner/work/infra")
    return text.replace(bytes(project.binary.parent), b"/usr/local/bin").replace(bytes(conda.TOOLS), b"/opt")


if __name__ == "__main__":
    for job in JOBS:
        with tempfile.TemporaryDirectory() as scratch:
            text = record(job, Path(scratch))
        is_large = len(text) > 60_000
        path = EXAMPLES / f"{job.name}.log{'.gz' if is_large else ''}"
        path.write_bytes(gzip.compress(text, mtime=0) if is_large else text)
        print(path.name)
