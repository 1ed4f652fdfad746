"""Unpacks programs that conda-forge lacks from Debian's packages, without installing or starting anything."""

import fcntl
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.conda import TOOLS, UnavailableError, need_program


def unpack(package: str) -> Path:
    """Return the folder that holds the package's files. It must need no other package."""
    need_program(package)
    root = TOOLS / f"debian-{package}"
    TOOLS.mkdir(exist_ok=True, parents=True)
    with (TOOLS / ".debian.lock").open("w") as lock, tempfile.TemporaryDirectory(dir=TOOLS) as work:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            if not shutil.which("apt-get"):
                raise UnavailableError(f"apt-get is needed to fetch {package}")
            lists = TOOLS / ".debian-lists"
            apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={work}"]
            (lists / "partial").mkdir(parents=True, exist_ok=True)
            subprocess.run([*apt, "update"], check=True)
            subprocess.run([*apt, "download", package], cwd=work, check=True)
            subprocess.run(["dpkg", "--extract", *Path(work).glob("*.deb"), f"{work}/root"], check=True)
            Path(work, "root").rename(root)
    return root
