"""Runs a command as if nothing stood between it and its caller.

The command stays in the caller's process group, so the terminal and a kill of the group reach it as before. A signal
that came to this process alone is passed on, but not one that came to the group: Terraform has that one already, and
takes a second interrupt as the order to abandon its state. A witness process in the group tells the two apart.
"""

import errno
import os
import queue
import resource
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

from tflogs.agent.run.relay import Relay
from tflogs.agent.run.witness import Witness

_REQUESTS_TO_STOP = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (*_REQUESTS_TO_STOP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_SECONDS_BETWEEN_CHECKS = 0.1
_STDERR = 2
_SET_PARENT_DEATH_SIGNAL = 1  # an operation of prctl


class CommandEnding(NamedTuple):
    status: int  # negative for a signal
    interrupted: bool


class Supervisor:
    """Starts one command, passes signals on to it, and waits for it.

    A shim `poses_as_the_command`: it has its name, and a script that kills it, as Python does at a timeout, means the
    command. SIGKILL cannot be passed on, so Linux then sends it to the command when this process dies.
    """

    def __init__(self, *, poses_as_the_command: bool) -> None:
        self._poses_as_the_command = poses_as_the_command
        self._prctl = _find_prctl() if poses_as_the_command else None
        self._events: queue.SimpleQueue[int] = queue.SimpleQueue()
        signal.signal(signal.SIGIO, lambda number, _frame: self._events.put(number))
        self._ignored = [one for one in (*_PASSED_ON, signal.SIGCHLD) if signal.getsignal(one) is signal.SIG_IGN]
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # while it is ignored, the system keeps no exit status

    def start(
        self, command: Sequence[str], executable: str, environment: Mapping[str, str], relay: Relay | None
    ) -> int:
        """Starts the command, and returns its pid. After an OSError, it has not been started."""

        def set_signals_up() -> None:
            for number in self._ignored:
                signal.signal(number, signal.SIG_IGN)
            if self._prctl:
                self._prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)

        for number in _PASSED_ON:
            signal.signal(number, lambda number, _frame: self._events.put(number))
        self._relay = relay
        # It comes first, so that the newest process of the command's name is the command.
        self._witness = Witness(command, has_its_name=self._poses_as_the_command)
        start_process = partial(
            subprocess.Popen,
            env=environment,
            stdout=relay.stdout if relay else None,
            stderr=relay.stderr if relay else None,
            close_fds=False,
            preexec_fn=set_signals_up,
        )
        try:
            try:
                self._child = start_process(command, executable=executable)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                self._child = start_process(_through_a_shell(executable, command[1:]))
            self._witness.revive()  # the command has missed a signal that came before it
        finally:
            if relay:
                relay.hand_over()
        return self._child.pid

    def wait(self, check: Callable[[], None]) -> CommandEnding:
        """Waits for the command to end. `check` is called ten times a second, and at once after a SIGIO."""
        interrupted = False
        threading.Thread(target=self._wait_for_child, daemon=True).start()
        while (number := self._next_event(check)) != signal.SIGCHLD:
            interrupted |= number in _REQUESTS_TO_STOP
            if reached_others := self._witness.was_signalled():
                self._drop_repeats(number)
                self._witness.revive()
            if not reached_others or self._has_left_its_own_group():
                self._child.send_signal(number)
        self._witness.end()
        if self._relay:
            self._relay.wait()
        return CommandEnding(self._child.returncode, interrupted)

    def _has_left_its_own_group(self) -> bool:
        """Whether the command has made a new group, as `timeout` does, where it would have led this process's one."""
        try:
            return os.getpgrp() == os.getpid() and os.getpgid(self._child.pid) == self._child.pid
        except OSError:  # it has ended
            return False

    def _wait_for_child(self) -> None:
        self._child.wait()
        self._events.put(signal.SIGCHLD)

    def _next_event(self, check: Callable[[], None]) -> int:
        while True:
            with suppress(queue.Empty):
                if (number := self._events.get(timeout=_SECONDS_BETWEEN_CHECKS)) != signal.SIGIO:
                    return number
            with suppress(OSError):
                check()

    def _drop_repeats(self, number: int) -> None:
        """Drops queued copies of a signal. `timeout` signals its child and then the group, which is one request."""
        for other in [self._events.get() for _event in range(self._events.qsize())]:
            if other != number:
                self._events.put(other)


def _find_prctl() -> Callable[[int, int], int] | None:
    """Returns that function of Linux. None on other systems, and in a Python that was built without `ctypes`."""
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        prctl = ctypes.CDLL(None).prctl
        prctl.argtypes = (ctypes.c_int, ctypes.c_ulong)
        return prctl
    return None


def _through_a_shell(script: str, arguments: Sequence[str]) -> list[str]:
    """Returns the command for a script without `#!`. A job's shell runs such a script itself, and is mostly Bash."""
    return [shutil.which("bash") or "/bin/sh", "-c", 'exec "$@"', "sh", script, *arguments]


def fill_closed_streams() -> None:
    """Opens /dev/null for each standard stream that is closed, so that no other file gets its number.

    A command does not inherit these.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        pass
    os.close(descriptor)


def restore_locale() -> None:
    """Takes back the `LC_CTYPE` that Python sets for itself where there is no locale. A command would inherit it."""
    with suppress(OSError):
        pairs = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        os.environ.pop("LC_CTYPE", None)
        os.environ.update(pair.partition("=")[::2] for pair in pairs if pair.startswith("LC_CTYPE="))


def exit_like(status: int) -> NoReturn:
    """Ends this process as the command ended, by the same signal if it was one."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to take off
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)


def run_plainly(command: Sequence[str], environment: Mapping[str, str], executable: str | None = None) -> NoReturn:
    """Replaces this process with the command. If that cannot be run, exits as a shell would."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would be inherited
        signal.signal(number, signal.SIG_DFL)
    executable = executable or command[0]
    try:
        os.execvpe(executable, list(command), environment)
    except OSError as error:
        if error.errno == errno.ENOEXEC:
            in_a_shell = _through_a_shell(executable, command[1:])
            os.execve(in_a_shell[0], in_a_shell, environment)
        os.write(2, f"tflogs: {command[0]}: {error.strerror}\n".encode(errors="replace"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)
