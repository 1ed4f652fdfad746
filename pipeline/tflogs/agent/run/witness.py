"""A process that shows whether a signal came to its supervisor alone, or to the command as well.

It dies of any signal, and ends with the supervisor. It is in their process group and has the command's arguments, so
a `pkill` that finds both the supervisor and the command finds it too. No `pkill tflogs` does.
"""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

# A CI agent that signals each process of a job in turn takes no longer than this.
_SECONDS_BETWEEN_COPIES = 0.2
# Bash and BusyBox would ignore SIGQUIT.
_SCRIPT = 'trap exit QUIT; printf %s "$0" > /proc/self/comm; read -r nothing'


class Witness:
    """Without a shell to start, it sees no signal."""

    def __init__(self, command: Sequence[str], *, has_its_name: bool) -> None:
        """`has_its_name` is for a supervisor that has the command's name itself."""
        name = Path(command[0]).name if has_its_name else "witness"
        self._arguments = ["/bin/sh", "-c", _SCRIPT, name, *command]
        self._process = self._start()

    def was_signalled(self) -> bool:
        """Waits briefly for the copy of a signal that the supervisor has got."""
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_BETWEEN_COPIES)
        return self._is_dead()

    def revive(self) -> None:
        """Starts it again if it is dead, for the next signal."""
        if self._is_dead():
            self.end()
            self._process = self._start()

    def end(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()

    def _is_dead(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def _start(self) -> subprocess.Popen[bytes] | None:
        try:
            return subprocess.Popen(
                self._arguments,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={},
            )
        except OSError:
            return None
