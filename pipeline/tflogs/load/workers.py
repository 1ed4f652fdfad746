"""Runs tasks in processes of this machine, or on a Dask cluster. A task writes files; only its caller commits them."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol, TypeVar

from tflogs.enrich.reading import compile_triggers
from tflogs.errors import TflogsError
from tflogs.redact.redactor import compile_rules
from tflogs.store.delta import DeltaStore

Result_co = TypeVar("Result_co", covariant=True)

# Bytes do not predict work exactly, so a worker that is done early should find more to do.
_TASKS_PER_WORKER = 3
# Each process needs some 250 MB, and more of them would wait for the one that commits.
_MAX_PROCESSES_BY_DEFAULT = 8
_SECONDS_TO_JOIN, _SECONDS_BETWEEN_LOOKS = 30, 5


class WorkerTask(Protocol[Result_co]):
    """Work that can be pickled. `work` estimates its size, in any unit that all tasks share."""

    @property
    def work(self) -> int: ...

    def stage(self, store: DeltaStore) -> Result_co: ...


class Workers(NamedTuple):
    task_count: int  # how many tasks keep them busy
    map: Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]

    def stage_all(
        self, tasks: Sequence[WorkerTask[Result_co]], store: DeltaStore, done: Callable[[int], object]
    ) -> Iterator[Result_co]:
        """Yields the results in the order of the tasks. `done` is told a task's place when its result is here."""
        order, tail = list(range(len(tasks))), slice(-2 * self.task_count, None)
        # A large task that began last would keep the other workers waiting.
        order[tail] = sorted(order[tail], key=lambda place: -tasks[place].work)
        waiting: dict[int, Result_co] = {}
        due = 0
        for place, result in zip(order, self.map(partial(_stage, store), [tasks[one] for one in order]), strict=True):
            done(place)
            waiting[place] = result
            while due in waiting:
                yield waiting.pop(due)
                due += 1


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _MAX_PROCESSES_BY_DEFAULT)


def open_workers(scheduler: str | None, jobs: int) -> AbstractContextManager[Workers | None]:
    """Starts workers, or gives None for work in this process. Open the store after it: deltalake survives no fork."""
    return _cluster(scheduler) if scheduler else _processes(jobs) if jobs > 1 else nullcontext()


def _stage(store: DeltaStore, task: WorkerTask[Result_co]) -> Result_co:
    return task.stage(store)


@contextmanager
def _processes(count: int) -> Iterator[Workers]:
    # A forked process has the libraries loaded already, and the rules compiled.
    compile_rules()
    compile_triggers()
    gc.freeze()  # a collection would write to each page that the processes share
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(count, context, end_with_parent) as pool:
        try:
            pool.submit(int).result()  # the first task starts them all
            yield Workers(count * _TASKS_PER_WORKER, pool.map)
        except BaseException as error:
            for process in multiprocessing.active_children():
                process.kill()
            if isinstance(error, BrokenProcessPool):
                raise TflogsError("a worker process was killed; if memory is short, lower --jobs") from None
            raise


def end_with_parent() -> None:
    """Makes a worker process exit when its parent does, and leave Ctrl-C to the parent."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(scheduler: str) -> Iterator[Workers]:
    if not find_spec("distributed"):
        raise TflogsError("--scheduler needs Dask: install tflogs with its `dask` extra")
    from distributed import CancelledError, Client, KilledWorker

    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it logs tracebacks for what is worded below
    try:
        client = Client(scheduler, timeout=_SECONDS_TO_JOIN, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TflogsError(f"{scheduler}: cannot reach a Dask scheduler: {error}") from None

    def map_in_order(function: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
        # Dask would look inside a task that is a tuple, and reuse the result of an equal one.
        calls = [partial(_if_same_release, _release(), function, task) for task in tasks]
        futures = [client.submit(call, pure=False, priority=-place) for place, call in enumerate(calls)][::-1]
        while futures:
            while not is_done(futures[-1]):
                client.wait_for_workers(1, _SECONDS_TO_JOIN)  # else Dask waits for ever once the last has gone
            yield futures.pop().result()

    def is_done(future: Any) -> bool:
        with suppress(TimeoutError):
            future.exception(timeout=_SECONDS_BETWEEN_LOOKS)
        return bool(future.done())

    with client:
        try:
            client.wait_for_workers(1, _SECONDS_TO_JOIN)
            yield Workers(sum(client.nthreads().values()) * _TASKS_PER_WORKER, map_in_order)
        except (KilledWorker, TimeoutError) as error:
            raise TflogsError(f"{scheduler}: {error}") from None
        except CancelledError:
            raise TflogsError(f"{scheduler}: the Dask scheduler has gone, or has cancelled the work") from None


def _release() -> str:
    from importlib.metadata import version

    return version("tflogs")


def _if_same_release(clients: str, function: Callable[[Any], Any], task: Any) -> Any:
    """Runs a task, unless this worker has another release of tflogs, and so other rules."""
    if (own := _release()) != clients:
        raise TflogsError(f"a Dask worker has tflogs {own}, and this machine {clients}")
    return function(task)
