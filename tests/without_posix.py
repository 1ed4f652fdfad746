"""Runs each argument as a tflogs command, while tflogs sees only those parts of the standard library that Windows has.

Other libraries see the real system, since they have a build for each.
"""

import builtins
import json
import os
import re
import signal
import socket
import sys

MISSING_MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty", "uvloop"}
MISSING_NAMES = {
    os: r"fork|getuid|geteuid|setsid|nice|killpg|pread|pwrite|fchmod|chown|mkfifo|statvfs|sysconf|uname"
    r"|wait[34]|sched_\w+|register_at_fork|fdatasync|getloadavg|O_DIRECTORY|O_NOFOLLOW|O_NONBLOCK|O_CLOEXEC",
    signal: r"SIG(?!(ABRT|FPE|ILL|INT|SEGV|TERM|_DFL|_IGN)$)\w+|alarm|pause|pthread_\w+|sigwait\w*|setitimer",
    socket: r"AF_UNIX|SO_REUSEPORT|send_fds|recv_fds",
    sys: r"abiflags",
}


class AsOnWindows:
    def __init__(self, module):
        vars(self)["_module"] = module

    def __getattr__(self, name):
        if re.fullmatch(MISSING_NAMES[self._module], name):
            raise AttributeError(f"Windows has no {self._module.__name__}.{name}")
        pretended = {(sys, "platform"): "win32", (os, "name"): "nt"}
        return pretended.get((self._module, name)) or getattr(self._module, name)

    def __setattr__(self, name, value):
        setattr(self._module, name, value)


def restricted_import(name, globals=None, *arguments, real_import=builtins.__import__, **options):
    if not (globals or {}).get("__name__", "").startswith("tflogs"):
        return real_import(name, globals, *arguments, **options)
    if name in MISSING_MODULES:
        raise ModuleNotFoundError(f"Windows has no {name}")
    module = real_import(name, globals, *arguments, **options)
    return AsOnWindows(module) if module in MISSING_NAMES else module


if __name__ == "__main__":
    builtins.__import__ = restricted_import
    from click.testing import CliRunner

    from tflogs.cli.main import main

    results = [CliRunner().invoke(main, json.loads(command), catch_exceptions=False) for command in sys.argv[1:]]
    print(json.dumps([(result.exit_code, result.stderr) for result in results]))
