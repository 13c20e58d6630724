"""Do a job's tasks here, on all local cores, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any

from threadpoolctl import threadpool_limits

from btscore.errors import InputError

Job = Any  # what all tasks share, sent to each worker once
Work = Callable[[Job, range], Any]
Submit = Callable[[Work, range], "Future[Any]"]

_held: list[Job] = []  # in a worker process


def completed(
    job: Job, work: Work, tasks: Sequence[range], *, jobs: int, scheduler: str | None
) -> Generator[tuple[range, Any], None, None]:
    """Each task with its result, as it finishes."""
    if not tasks:
        return
    if scheduler is None and min(jobs, len(tasks)) == 1:
        yield from ((task, work(job, task)) for task in tasks)
        return
    pool = _local(job, min(jobs, len(tasks))) if scheduler is None else _cluster(job, scheduler)
    waiting, running = iter(tasks), dict["Future[Any]", range]()
    with pool as (submit, ahead):
        while True:
            running |= {submit(work, task): task for task in islice(waiting, ahead - len(running))}
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


@contextmanager
def _local(job: Job, workers: int) -> Iterator[tuple[Submit, int]]:
    # Forking costs no imports, and brings along strategies defined in a script or a notebook.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(workers, context, initializer=_hold, initargs=(job,))
    try:
        with warnings.catch_warnings():  # about forking beside the threads of BLAS or Arrow
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            yield lambda work, task: pool.submit(_work_on_held, work, task), 2 * workers
    except BrokenExecutor:
        raise InputError("A worker process died. A sweep resumes if you run it again.") from None
    finally:
        for child in set(multiprocessing.active_children()) - others:
            child.terminate()
        pool.shutdown(cancel_futures=True)


def _hold(job: Job) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_die_with_parent, daemon=True).start()
    threadpool_limits(1)
    _held.append(job)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work_on_held(work: Work, task: range) -> Any:
    return work(_held[0], task)


@contextmanager
def _cluster(job: Job, address: str) -> Iterator[tuple[Submit, int]]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError('A scheduler needs Dask: in the checkout, pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {address} has no worker.") from None
        # A task, unlike scattered data, can be redone when the worker that holds it dies.
        sent = client.submit(lambda: job, pure=False)
        executor = client.get_executor(pure=False)
        ahead = max(64, 4 * sum(client.nthreads().values()))
        try:
            yield lambda work, task: executor.submit(_work_alone, work, sent, task), ahead
        except KilledWorker:
            raise InputError(
                "One task killed several Dask workers. Finished settings are kept."
            ) from None


_one_backtest = threading.Lock()


def _work_alone(work: Work, job: Job, task: range) -> Any:
    """A Dask worker may have threads, and Backtrader's caches are not safe for them."""
    with _one_backtest:
        return work(job, task)
