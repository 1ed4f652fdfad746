"""Passes a command's stderr on, and keeps a copy of it.

Where stdout and stderr go to one place, stdout passes through here too, uncopied, so that their lines stay in order.
Each then has a pipe that holds a single write. A second write waits until the first is read, so at most one is pending
in each pipe, and epoll reports the two pipes in the order in which they were written.
"""

import fcntl
import os
import resource
import select
import signal
import struct
import termios
import threading
from contextlib import suppress

_STDOUT, _STDERR = 1, 2
_READ_BYTES = 1 << 16
# A process that the command left behind may hold the pipes open. The relay then goes on without being waited for.
_SECONDS_FOR_THE_REST = 0.3
_SECONDS_FOR_A_SLOW_READER = 5


def streams_are_merged() -> bool:
    """Whether this process's stdout and stderr go to one place."""
    try:
        return os.path.sameopenfile(_STDOUT, _STDERR)
    except OSError:
        return False


class Relay:
    """Relays in a process of its own, so that the output outlives a kill of this one. Make it before any thread."""

    def __init__(self, stderr_copy: int, *, keep_order: bool) -> None:
        self._copy = stderr_copy
        pipes = (keep_order and _pipes_for_one_write()) or {_STDERR: os.pipe()}
        self._targets = {readable: target for target, (readable, _writable) in pipes.items()}
        self.stdout = pipes[_STDOUT][1] if _STDOUT in pipes else None
        self.stderr = pipes[_STDERR][1]
        self._pid = os.fork()
        if not self._pid:
            try:
                _detach(keep={*self._targets, *self._targets.values(), stderr_copy})
                self._relay()
            finally:
                os._exit(0)
        self._standby = threading.Thread(target=self._stand_by, daemon=True)

    def hand_over(self) -> None:
        """Closes this process's ends of the pipes. Call it once the command has been started, or could not be."""
        for descriptor in filter(None, (self.stdout, self.stderr)):
            os.close(descriptor)
        self._standby.start()

    def wait(self) -> None:
        """Waits briefly for the last output to be passed on."""
        self._standby.join(_SECONDS_FOR_THE_REST)
        if self._standby.is_alive() and not select.select([], [_STDERR], [], 0)[1]:
            self._standby.join(_SECONDS_FOR_A_SLOW_READER)

    def _stand_by(self) -> None:
        """Takes over if the relay's process is killed: a broken pipe would kill the command."""
        if os.WIFSIGNALED(os.waitpid(self._pid, 0)[1]):
            self._relay()
        for readable in self._targets:
            os.close(readable)

    def _relay(self) -> None:
        with suppress(BrokenPipeError):  # the command is to find its output closed, as it would without tflogs
            if len(self._targets) > 1:
                self._relay_in_order()
                return
            [readable] = self._targets
            while self._pass_on(readable, _READ_BYTES):
                pass

    def _relay_in_order(self) -> None:
        still_open = set(self._targets)
        with select.epoll() as pipes:
            for readable in still_open:
                pipes.register(readable, select.EPOLLIN | select.EPOLLET)
            while still_open:
                for readable, event in pipes.poll():
                    # No more than is there now: a later write must wait for its turn.
                    [pending] = struct.unpack("i", fcntl.ioctl(readable, termios.FIONREAD, bytes(4)))
                    while pending > 0:
                        pending -= self._pass_on(readable, pending)
                    if event & select.EPOLLHUP:
                        still_open.discard(readable)

    def _pass_on(self, readable: int, size: int) -> int:
        data, target = os.read(readable, size), self._targets[readable]
        if target == _STDERR:
            with suppress(OSError):  # a full disk
                os.write(self._copy, data)
        _write_all(target, data)
        return len(data)


def _pipes_for_one_write() -> dict[int, tuple[int, int]] | None:
    """Makes a pipe for each stream that holds a single write. None where the system has none; Linux has."""
    try:
        pipes = {target: os.pipe2(os.O_DIRECT | os.O_CLOEXEC) for target in (_STDOUT, _STDERR)}
        for readable, _writable in pipes.values():
            fcntl.fcntl(readable, fcntl.F_SETPIPE_SZ, resource.getpagesize())
    except (OSError, AttributeError):
        return None
    return pipes


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except BrokenPipeError:
            raise
        except OSError:  # the command could not have written it either
            return


def _detach(keep: set[int]) -> None:
    """Leaves the job's process group, and closes all that another process may wait for."""
    os.setsid()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - keep:  # noqa: PTH208
        with suppress(OSError):
            os.close(descriptor)
