"""Sets Python up for a process that runs until it is stopped."""

import gc
import logging
import sys

from tflogs.text.log_format import LOG_FORMAT

# A request needs the interpreter several times, and by default would wait 5 ms for background work each time.
_THREAD_SWITCH_SECONDS = 0.0005
# Each open log keeps many objects, which Python would search for cycles after every 700 new ones.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def log_to_stderr() -> None:
    logging.basicConfig(format=LOG_FORMAT)
    logging.getLogger("tflogs").setLevel(logging.INFO)


def tune_interpreter() -> None:
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def set_up_process() -> None:
    """Sets up a process that a server has started, as the server itself is."""
    log_to_stderr()
    tune_interpreter()
