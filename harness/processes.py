"""What a running process and its living children have used, on Linux."""

import os
import re
from pathlib import Path

import psutil


def children_of(pid):
    return [child.pid for child in psutil.Process(pid).children()]


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children_of(pid)))


def peak_megabytes(pid):
    """Not `ru_maxrss`, which starts at that of the parent."""
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return (int(peak[1]) * 1024 / 1e6 if peak else 0) + sum(map(peak_megabytes, children_of(pid)))
