"""Records the consoles of `terragrunt run --all` that the tests read: `python -m harness.record_terragrunt`.

Each has three units. `net` succeeds, the provider panics in `db`, and `app`, which waits for `net`, fails.
"""

import gzip
import subprocess
import tempfile
from pathlib import Path

from harness import conda, terraform

CONSOLES = Path(__file__).parent.parent / "tests" / "redact" / "terragrunt"
UNITS = {
    "net": terraform.HEALTHY + 'output "name" { value = random_pet.name.id }\n',
    "db": terraform.PANICKING,
    "app": terraform.FAILING,
}
NEW, OLD = "1.0.6", "0.67.16"
DEBUG = {"TF_LOG": "DEBUG"}
# Terragrunt's version, its options and its environment.
RECORDINGS: dict[str, tuple[str, list[str], dict[str, str]]] = {
    "debug": (NEW, [], DEBUG),
    "all-levels": (NEW, ["--log-level", "debug"], DEBUG | {"TZ": "Asia/Kolkata"}),
    "no-log": (NEW, [], {}),
    "key-value": (NEW, ["--log-format", "key-value"], DEBUG),
    "json": (NEW, ["--log-format", "json"], DEBUG),
    "bare": (NEW, ["--log-format", "bare"], DEBUG),
    "old-debug": (OLD, [], DEBUG),
    "old-no-log": (OLD, [], {}),
    "old-key-value": (OLD, ["--terragrunt-disable-log-formatting"], DEBUG),
}


def record(version: str, options: list[str], environment: dict[str, str]) -> bytes:
    terragrunt = conda.install(f"terragrunt=={version}") / "bin" / "terragrunt"
    run_all = ["run-all", "--terragrunt-non-interactive"] if version == OLD else ["run", "--all", "--non-interactive"]
    with tempfile.TemporaryDirectory() as scratch:
        project = terraform.Project(Path(scratch, "home"), "terraform==1.15.5", {"random": "3.7.2"}, terraform.HEALTHY)
        for name, configuration in UNITS.items():
            (unit := Path(scratch, "live", name)).mkdir(parents=True)
            (unit / "main.tf").write_text(configuration)
            (unit / "terragrunt.hcl").write_text('dependency "net" { config_path = "../net" }' if name == "app" else "")
        console = subprocess.run(
            [terragrunt, *run_all, "apply", *options],
            cwd=Path(scratch, "live"),
            env=project.environment | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        ).stdout
    return console.replace(scratch.encode(), b"/builds").replace(str(conda.TOOLS).encode(), b"/opt")


if __name__ == "__main__":
    CONSOLES.mkdir(exist_ok=True)
    for name, recording in RECORDINGS.items():
        (CONSOLES / f"{name}.log.gz").write_bytes(gzip.compress(record(*recording), mtime=0))
