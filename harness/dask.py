"""A real Dask cluster on loopback."""

import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.servers import free_port, running

_DASK = Path(sys.executable).with_name("dask")
_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster(folder, workers=2):
    """Yields its address and the workers' processes, which have this process's environment. No nanny revives one."""
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(name, ready, *arguments):
            log = folder / f"dask-{name}.log"
            return stack.enter_context(running([_DASK, *arguments, *_LOCAL], log, lambda: ready in log.read_text()))

        start("scheduler", "Scheduler at", "scheduler", "--port", str(port))
        worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", folder]
        yield address, [start(number, "Registered to", *worker) for number in range(workers)]
