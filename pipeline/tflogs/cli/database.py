"""Opens the store for a command that only reads it."""

import signal
import threading
from typing import TYPE_CHECKING

import click

from tflogs.cli.tuning import tune_for_streaming

if TYPE_CHECKING:
    from tflogs.store.query import Database


def open_database(location: str) -> "Database":
    """Opens one snapshot of the store. Call it before importing anything that loads Arrow."""
    _end_at_once_on_ctrl_c()
    tune_for_streaming()
    from tflogs.store.delta import DeltaStore
    from tflogs.store.query import Database

    return Database(DeltaStore.existing(location))


def _end_at_once_on_ctrl_c() -> None:
    """Lets SIGINT end the process, which has nothing to clean up. DuckDB can work for minutes without heeding it."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
