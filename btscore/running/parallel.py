"""Do a job's tasks here, on all local cores, or on a Dask cluster, and outlive lost workers."""

import gc
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from btscore.errors import InputError

Job = Any  # what all tasks share, sent to each worker once
Task = Sequence[int]
Work = Callable[[Job, Any], Any]  # given the job and a task

PATIENCE = 60  # seconds for which a cluster may have no worker
_LOOK_EVERY = 2  # seconds with no result, before asking whether a cluster is still there
_RESUME = "Finished settings are kept: repeat the sweep to resume."
_MOST_JOBS = ContextVar("most_jobs", default=sys.maxsize)


class Workers:
    """Does tasks in this process. Subclasses do them elsewhere."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def completed(self, work: Work, tasks: Iterable[Task]) -> Iterator[tuple[Any, Any]]:
        """Each task with its result, as it finishes; None for a number that kills its worker."""
        return ((task, work(self._job, task)) for task in tasks)

    def close(self) -> None:
        pass


def can_fork() -> bool:
    """Forking costs no imports. It is safe on Linux alone, unless the program chose otherwise."""
    default = multiprocessing.get_all_start_methods()[0]  # from Python 3.14, "forkserver"
    method = multiprocessing.get_start_method(allow_none=True)
    return sys.platform == "linux" and method in (None, "fork", default)


@contextmanager
def limited_to(jobs: int) -> Iterator[None]:
    """Within, no task gets more local processes than that. BLAS has one thread, as in a worker.

    Its other threads would spin after each small product.
    """
    token = _MOST_JOBS.set(jobs)
    try:
        with _one_thread():
            yield
    finally:
        _MOST_JOBS.reset(token)


def _one_thread() -> Any:
    """Limit the libraries that have more. After a fork, any limit starts OpenBLAS's threads."""
    from threadpoolctl import ThreadpoolController

    libraries = ThreadpoolController()
    threaded = [x["filepath"] for x in libraries.info() if x["num_threads"] != 1]
    return libraries.select(filepath=threaded).limit(limits=1)


def completed(
    job: Job, work: Work, tasks: Sequence[Task], *, jobs: int, scheduler: str | None
) -> Iterator[tuple[Any, Any]]:
    """`Workers.completed`, on workers that last as long as these tasks."""
    with workers_for(job, min(jobs, len(tasks)), scheduler) as workers:
        yield from workers.completed(work, tasks)


@contextmanager
def workers_for(job: Job, jobs: int, scheduler: str | None) -> Iterator[Workers]:
    """`jobs` local processes, or the cluster. A job that no process can take is done here."""
    if _Held.is_loading:
        raise InputError("A module that starts a sweep when imported cannot be sent to a worker.")
    workers = Workers(job)
    if scheduler is not None:
        workers = _Cluster(job, scheduler)
    elif (jobs := min(jobs, _MOST_JOBS.get())) > 1:
        with suppress(Exception):  # pickling, importing and starting processes fail in any way
            workers = _Processes(job, jobs)
    try:
        yield workers
    finally:
        workers.close()


class _Remote(Workers):
    _ahead: int  # how many tasks to have under way
    _death: type[Exception]  # what the tasks under way raise when a worker dies

    def completed(self, work: Work, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        waiting = deque(tasks)
        while waiting:
            suspects: list[Task] = []
            yield from self._until_a_death(work, waiting, suspects)
            for single in [task[at : at + 1] for task in suspects for at in range(len(task))]:
                guilty: list[Task] = []
                yield from self._until_a_death(work, deque([single]), guilty)
                yield from ((task, None) for task in guilty)

    def _until_a_death(
        self, work: Work, waiting: deque[Task], lost: list[Task]
    ) -> Iterator[tuple[Task, Any]]:
        running: dict[Future[Any], Task] = {}
        while running or (waiting and not lost):
            while waiting and not lost and len(running) < self._ahead:
                task = waiting.popleft()
                try:
                    running[self._submit(work, task)] = task
                except self._death:
                    lost.append(task)
            wait(running, _LOOK_EVERY, FIRST_COMPLETED)
            if not (done := [future for future in running if future.done()]):
                self._require_workers()
            for future in done:
                task = running.pop(future)
                if isinstance(future.exception(), self._death):
                    lost.append(task)
                else:
                    yield task, future.result()
        if lost:
            self._recover()

    def _submit(self, work: Work, task: Task) -> "Future[Any]":
        raise NotImplementedError

    def _require_workers(self) -> None:
        """Raise if no result can come any more."""

    def _recover(self) -> None:
        """Be ready for tasks again after a death."""


class _Processes(_Remote):
    """joblib's pool, whose workers never import the main script, and so need no guard in it."""

    _death = BrokenExecutor

    def __init__(self, job: Job, count: int) -> None:
        self._forks = can_fork()
        if not self._forks:
            from btscore._backtrader.pickling import pickled

            job = pickled(job)
        self._job, self._count, self._ahead = job, count, 2 * count
        self._open()

    def _open(self) -> None:
        from joblib.externals.loky import ProcessPoolExecutor
        from joblib.externals.loky.backend import get_context

        self._pool = ProcessPoolExecutor(
            self._count,
            context=multiprocessing.get_context("fork") if self._forks else get_context("loky"),
            initializer=_hold,
            initargs=(self._job, os.getpid()),
        )
        try:
            self._submit(_nothing, []).result()
        except BaseException:
            self.close()
            raise

    def _submit(self, work: Work, task: Task) -> "Future[Any]":
        with warnings.catch_warnings():  # about forking beside the threads of BLAS or Arrow
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            return self._pool.submit(_work_on_held, work, task)

    def _recover(self) -> None:
        self.close()
        try:
            self._open()
        except Exception as error:
            raise InputError(f"A worker died, and no other would start. {_RESUME}") from error

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


class _Held:
    """What a worker process keeps."""

    job: Job = None
    is_loading = False


def _hold(job: Job, parent: int) -> None:
    gc.freeze()  # the pool's collections would walk, and so copy, all that a fork brought along
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_die_with, args=[parent], daemon=True).start()
    _one_thread()
    _Held.job = job


def _die_with(parent: int) -> None:
    if os.name == "nt":  # where an orphan keeps the number of its parent
        return
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work_on_held(work: Work, task: Task) -> Any:
    if isinstance(_Held.job, bytes):  # loaded here, so that a failure reaches the parent
        _Held.is_loading = True
        _Held.job = pickle.loads(_Held.job)
        _Held.is_loading = False
        _one_thread()  # of the libraries that the job has brought in
    try:
        return work(_Held.job, task)
    finally:  # the process is killed, not closed
        sys.stdout.flush()


def _nothing(job: Job, task: Task) -> None:
    pass


class _Cluster(_Remote):
    def __init__(self, job: Job, address: str) -> None:
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise InputError(
                'A scheduler needs Dask: in the checkout, pip install ".[dask]"'
            ) from None
        self._address, self._death = address, KilledWorker
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError):
            raise InputError(f"No Dask scheduler answers at {address}.") from None
        # Dask logs a traceback for each try at a lost scheduler, where one message says it all.
        self._logger = logging.getLogger("distributed.client")
        self._level = self._logger.level
        self._logger.setLevel(logging.CRITICAL)
        try:
            self._send(job)
        except BaseException:
            self.close()
            raise

    def _send(self, job: Job) -> None:
        from btscore._backtrader.pickling import pickled

        self._require_workers()
        self._ahead = max(64, 4 * sum(self._client.nthreads().values()))
        self._executor = self._client.get_executor(pure=False)
        try:
            # A task, unlike scattered data, can be redone when the worker that holds it dies.
            self._job = self._client.submit(pickle.loads, pickled(job), pure=False)
            list(self.completed(_nothing, [[]]))
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The sweep cannot be sent to Dask's workers ({error}). Install the same btscore "
                "and libraries there, and name your strategy as FILE.py:Class."
            ) from None

    def completed(self, work: Work, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        try:
            yield from super().completed(work, tasks)
        except (CancelledError, OSError) as error:
            if isinstance(error, OSError):
                self._require_workers()
            raise self._lost() from error

    def _submit(self, work: Work, task: Task) -> "Future[Any]":
        try:
            return self._executor.submit(_work_alone, work, self._job, task)
        except Exception:
            self._require_workers()
            raise

    def _require_workers(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                if self._client.sync(self._client.scheduler.ncores, callback_timeout=PATIENCE):
                    return
            except Exception:  # each stage of a broken connection has an error of its own
                raise self._lost() from None
            if time.monotonic() > deadline:
                raise InputError(f"The Dask scheduler at {self._address} has no worker. {_RESUME}")
            time.sleep(0.2)

    def _lost(self) -> InputError:
        return InputError(f"The Dask scheduler at {self._address} was lost. {_RESUME}")

    def close(self) -> None:
        with suppress(Exception):
            self._client.close(timeout=5)
        self._logger.setLevel(self._level)


_one_backtest = threading.Lock()


def _work_alone(work: Work, job: Job, task: Task) -> Any:
    """A Dask worker may have threads, and Backtrader's caches are not safe for them."""
    with _one_backtest:
        return work(job, task)
