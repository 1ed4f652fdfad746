"""Sets up a real Terraform or OpenTofu project that needs no network, and makes it misbehave."""

import os
import platform
import re
import shutil
import subprocess
import time
from pathlib import Path

from harness import conda

PLATFORM = f"{platform.system().lower()}_{'amd64' if platform.machine() == 'x86_64' else 'arm64'}"

HEALTHY = 'resource "random_pet" "name" {}\nresource "random_id" "suffix" { byte_length = 4 }\n'
FAILING = 'resource "random_integer" "port" {\n  min = 10\n  max = 1\n}\n'
PANICKING = 'resource "random_id" "suffix" { byte_length = -1 }\n'
PANICKING_ELSEWHERE = 'resource "random_shuffle" "zones" {\n  input = ["a"]\n  result_count = -1\n}\n'
CORE_PANICKING = 'data "terraform_remote_state" "shared" { backend = true ? null : "local" }\n'
# Writing to a FIFO blocks, so the provider is in the middle of a call until something ends it.
BLOCKING = 'resource "local_file" "out" {\n  filename = "pipe"\n  content = "x"\n}\n'


class Project:
    """`tool` is like `terraform==1.9.8` or `opentofu==1.11.5`; `providers` maps names to versions."""

    def __init__(self, folder: Path, tool: str, providers: dict[str, str], configuration: str) -> None:
        self.folder = folder
        name, _, version = tool.partition("==")
        self.binary = conda.install(tool) / "bin" / {"opentofu": "tofu"}.get(name, name)
        self._before_mirrors = version.startswith(("0.11", "0.12"))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "main.tf").write_text(configuration)
        os.mkfifo(folder / "pipe")
        mirror = f'provider_installation {{\n  filesystem_mirror {{\n    path = "{folder}/mirror"\n  }}\n}}\n'
        (folder / "rc").write_text("" if self._before_mirrors else mirror)
        for provider, provider_version in providers.items():
            self.add_provider(
                "registry.opentofu.org" if name == "opentofu" else "registry.terraform.io", provider, provider_version
            )
        self.environment = {
            "PATH": f"{self.binary.parent}:{os.environ['PATH']}",
            "HOME": str(folder),
            "TF_CLI_CONFIG_FILE": str(folder / "rc"),
            "CHECKPOINT_DISABLE": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        init = ["init", "-get-plugins=false"] if self._before_mirrors else ["init"]
        subprocess.run([self.binary, *init], cwd=folder, env=self.environment, check=True, capture_output=True)

    def add_provider(self, host: str, name: str, version: str) -> None:
        package = conda.install(f"terraform-provider-{name}=={version}")
        built = max(
            (path for path in package.rglob("terraform-provider-*") if path.is_file()),
            key=lambda path: path.stat().st_size,
        )
        place = ".terraform/plugins" if self._before_mirrors else f"mirror/{host}/hashicorp/{name}/{version}"
        target = (
            self.folder / place / PLATFORM / f"terraform-provider-{name}_v{version}_x{4 if self._before_mirrors else 5}"
        )
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built, target)


def wait_for_blocked_provider(log_text, timeout: float = 60) -> int:
    """The pid of the provider that is applying BLOCKING. `log_text` returns the log so far."""
    deadline = time.monotonic() + timeout
    while "local_file.out: applying the planned" not in (text := log_text()):
        assert time.monotonic() < deadline, f"the apply never began:\n{text[-2000:]}"
        time.sleep(0.05)
    time.sleep(0.3)
    return int(re.findall(r"plugin started: path=\S+provider-local\S+ pid=(\d+)", text)[-1])
