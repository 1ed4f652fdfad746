"""Measures the memory of a running Terraform and its plugins, and reads its container's limit. Linux only.

Elsewhere the files that it reads do not exist, and every figure is None.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tflogs.agent.run.watched import tool_of

_PROC = Path("/proc")
# Version 1 writes "no limit" as a number close to 2 ** 63.
_NO_LIMIT_FROM = 1 << 53


class ProcessTree:
    """Who is whose child. Only the processes that are new since the last `refresh` are read."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}
        self.children: defaultdict[int, list[int]] = defaultdict(list)

    def refresh(self) -> None:
        pids = []
        with suppress(OSError):
            pids = [int(name) for name in os.listdir(_PROC) if name.isdecimal()]  # noqa: PTH208 (it is quicker)
        self._parents = {pid: self._parents[pid] if pid in self._parents else _parent_of(pid) for pid in pids}
        self.children.clear()
        for pid, parent in self._parents.items():
            self.children[parent].append(pid)

    def descendants(self, root: int) -> Iterator[int]:
        """Yields the root, and then its descendants level by level."""
        found = [root]
        for pid in found:
            yield pid
            found += (child for child in self.children[pid] if child not in found)


class MemoryMeter:
    """The peaks of one call of Terraform. The kernel keeps each process's peak, but only while it lives."""

    def __init__(self, pid: int) -> None:
        self._root, self._cgroup = pid, Cgroup.find(_PROC / "self")
        self._core: int | None = None
        self._kills_before = self._cgroup.oom_kills() if self._cgroup else None
        self.core_peak: int | None = None
        self.plugin_peaks: dict[int, int] = {}
        self.limit = self._cgroup.limit() if self._cgroup else None
        self.oom_kills: int | None = None

    def sample(self, tree: ProcessTree) -> None:
        # The command may be a version manager's wrapper around the real program.
        if not (self._core and _is_terraform(self._core)):
            self._core = next(filter(_is_terraform, tree.descendants(self._root)), None)
        if not self._core:
            return
        # Up to 0.15, Terraform runs itself again as its own child. One that a provisioner runs has other arguments.
        arguments = _read(self._core, "cmdline")
        copies = [pid for pid in tree.children[self._core] if _read(pid, "cmdline") == arguments]
        for core in (self._core, *copies):
            if peak := _peak_of(core):
                self.core_peak = max(self.core_peak or 0, peak)
            for child in tree.children[core]:
                if b"terraform-provider-" in _read(child, "cmdline").partition(b"\0")[0] and (peak := _peak_of(child)):
                    self.plugin_peaks[child] = peak

    def count_kills(self) -> None:
        if self._cgroup and self._kills_before is not None and (kills := self._cgroup.oom_kills()) is not None:
            self.oom_kills = max(kills - self._kills_before, 0)


class Cgroup:
    """A memory cgroup of version 1 or 2."""

    def __init__(self, folder: Path, mount: Path, version: int) -> None:
        self._folder, self._mount, self._version = folder, mount, version

    @classmethod
    def find(cls, process: Path) -> "Cgroup | None":
        """Finds the cgroup of the process that has this folder in /proc."""
        memberships, mounts = _text(process / "cgroup"), _text(process / "mountinfo")
        # A system that mounts both versions has the memory controller in version 1.
        for version, member, filesystem in (
            (1, r"^\d+:(?:\w+,)*memory(?:,\w+)*:(/.*)", r"cgroup \S+ \S*\bmemory\b"),
            (2, r"^0::(/.*)", r"cgroup2 "),
        ):
            if not (own := re.search(member, memberships, re.MULTILINE)):
                continue
            # A container may see only its own part of the hierarchy, mounted as if it were the whole.
            for root, mount in re.findall(rf"^\S+ \S+ \S+ (\S+) (\S+) .* - {filesystem}", mounts, re.MULTILINE):
                if Path(own[1]).is_relative_to(root):
                    return cls(mount / Path(own[1]).relative_to(root), Path(mount), version)
        return None

    def limit(self) -> int | None:
        """Returns the lowest limit of this cgroup and those above it."""
        if self._version == 1:
            limits = [_number(self._folder / "memory.stat", "hierarchical_memory_limit ")]
        else:
            folders = [one for one in (self._folder, *self._folder.parents) if one.is_relative_to(self._mount)]
            limits = [_number(folder / "memory.max") for folder in folders]
        return min((limit for limit in limits if limit and limit < _NO_LIMIT_FROM), default=None)

    def oom_kills(self) -> int | None:
        """Counts its processes that the kernel has killed for memory, whether the cgroup or the machine ran out."""
        return _number(self._folder / ("memory.oom_control" if self._version == 1 else "memory.events"), "oom_kill ")


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _number(path: Path, label: str = "") -> int | None:
    found = re.search(rf"^{label}(\d+)$", _text(path), re.MULTILINE)
    return int(found[1]) if found else None


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 (it is quicker)
            return file.read()
    except OSError:
        return b""


def _parent_of(pid: int) -> int:
    fields = _read(pid, "stat").rpartition(b") ")[2].split()
    return int(fields[1]) if fields else 0


def _peak_of(pid: int) -> int | None:
    kilobytes = re.search(rb"\nVmHWM:\s*(\d+) kB", _read(pid, "status"))
    return int(kilobytes[1]) << 10 if kilobytes else None


def _is_terraform(pid: int) -> bool:
    """Whether a process's executable is Terraform, and not a script of that name. setup-terraform adds `-bin`."""
    try:
        return bool(tool_of((_PROC / str(pid) / "exe").readlink().name.removesuffix("-bin")))
    except OSError:
        return False
