"""What the commands that run until they are stopped have in common."""

import functools
import signal
from collections.abc import Callable
from typing import Any

from tflogs.server.runtime import log_to_stderr


def as_service(command: Callable[..., None]) -> Callable[..., None]:
    """Sends the command's log to stderr, and lets Ctrl-C end it at once until it sets a handler of its own.

    Python's handler raises KeyboardInterrupt, which a library that is being loaded can swallow or report as another
    error. To be ended at any point is safe, as a kill is. This goes above the decorators that load libraries.
    """

    @functools.wraps(command)
    def service(**arguments: Any) -> None:
        before = signal.signal(signal.SIGINT, signal.SIG_DFL)
        log_to_stderr()
        try:
            command(**arguments)
        finally:
            if signal.getsignal(signal.SIGINT) == signal.SIG_DFL:
                signal.signal(signal.SIGINT, before)

    return service
