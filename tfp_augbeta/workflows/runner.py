"""Run one job on many tasks: on this machine's cores, or on any executor."""

import gc
import os
import pickle
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from multiprocessing import Pipe
from typing import Any

import cloudpickle
import loky

from tfp_augbeta.backend.cores import limit_threads
from tfp_augbeta.errors import FitError, FitWarning, InputError
from tfp_augbeta.inference.progress import reporting
from tfp_augbeta.inference.settings import whole_number
from tfp_augbeta.workflows.journal import Journal

_THREAD_LIMITS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
)
# loky restarts a worker that grows by 300 MB, which a few compiled programs can take.
_WORKER_SETTINGS = {"CUDA_VISIBLE_DEVICES": "-1", "LOKY_MAX_MEMORY_LEAK_SIZE": "2e9"}
_MOST_WAITING = 1024  # Tasks are submitted as others finish, so a long run's queue stays bounded.
_WAITING_BYTES = 2**29  # A remote executor holds a copy of the job for each waiting task.
_unpacking = threading.Lock()
# A fit that ends in one of these is a row. Any other, such as a lack of memory, stops the run.
FAILURES = (ArithmeticError, FitError, ValueError)


@dataclass(frozen=True)
class Runner:
    """A runner of tasks on an executor, or else on `workers` processes that it starts and ends."""

    executor: Executor | None
    workers: int | None
    progress: bool | None
    device: str

    def __post_init__(self) -> None:
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise InputError(
                "executor must be a concurrent.futures executor, such as Dask's "
                f"client.get_executor(), not {self.executor!r}. For local cores, give workers=."
            )
        if self.executor is None and self.device != "cpu":
            raise InputError(
                "Local workers run on the CPU, as they cannot share an accelerator. For "
                f"device={self.device!r}, give executor=concurrent.futures.ThreadPoolExecutor(1)."
            )
        if self.workers is not None:
            whole_number("workers", self.workers, 1, 1024)
            if self.executor is not None:
                raise InputError("An executor has its own workers. Leave workers out.")

    def run(
        self,
        stage: str,
        job: Callable[[Any], Any],
        keys: Sequence[str],
        task_of: Callable[[str], Any],
        journal: Journal,
    ) -> list[Any]:
        """Return `job(task_of(key))` for each key, running only those that the journal lacks.

        Each result must be serialisable as JSON.
        """
        left = [key for key in keys if not journal.has(key, task_of)]
        if left:
            packed = _packed(job)
            # Threads share the warning filters, so each that restores them must find this one.
            with (
                _stop_explained(journal, keys),
                reporting(self.progress) as report,
                _quiet(),
                self._pool(len(left)) as pool,
            ):
                report(stage, len(keys) - len(left), len(keys))
                finished = _as_finished(pool, packed, left, task_of)
                for done, (key, result) in enumerate(finished, len(keys) - len(left) + 1):
                    journal.add(key, task_of, result)
                    report(stage, done, len(keys))
        return [journal.results[key] for key in keys]

    @contextmanager
    def _pool(self, tasks: int) -> Iterator[Executor]:
        if self.executor is not None:
            yield self.executor
            return
        # Unlike the standard pool, loky never imports the caller's script again.
        workers = min(self.workers or loky.cpu_count(), tasks)
        lifeline, held = Pipe(duplex=False)
        pool = loky.ProcessPoolExecutor(
            workers,
            initializer=_start_worker,
            initargs=(max(loky.cpu_count() // workers, 1), lifeline),
            env=dict.fromkeys(_THREAD_LIMITS, "1") | _WORKER_SETTINGS,
        )
        with lifeline, held:
            try:
                with _ctrl_c_ignored():
                    pool.submit(int)  # The first task starts every worker.
                yield pool
            finally:
                pool.shutdown(kill_workers=True)


@contextmanager
def _stop_explained(journal: Journal, keys: Sequence[str]) -> Iterator[None]:
    """Say how to go on after Ctrl-C or the death of a worker."""
    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"The run was interrupted. {journal.how_to_resume(keys)}") from None
    except BrokenExecutor as error:
        # Only a worker that could not start or read its task leaves a cause.
        raise FitError(
            f"A worker was killed or crashed. {journal.how_to_resume(keys)} If memory ran short, "
            "use fewer workers."
        ) from error.__cause__


@contextmanager
def _ctrl_c_ignored() -> Iterator[None]:
    """Ignore Ctrl-C while workers start, so that they inherit this; terminals signal them too."""
    handler = signal.getsignal(signal.SIGINT)
    # Only the main thread can set a handler, and only one from Python can be put back.
    if handler is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _as_finished(
    pool: Executor, packed: bytes, keys: Sequence[str], task_of: Callable[[str], Any]
) -> Iterator[tuple[str, Any]]:
    room = max(min(_MOST_WAITING, _WAITING_BYTES // len(packed)), 2 * loky.cpu_count())
    waiting: dict[Future[Any], str] = {}
    unsent = iter(keys)
    try:
        while True:
            for key in islice(unsent, room - len(waiting)):
                waiting[pool.submit(_work, packed, task_of(key))] = key
            if not waiting:
                return
            done = wait(waiting, return_when=FIRST_COMPLETED).done
            # Results come before errors, so that all that has finished is kept.
            for future in sorted(done, key=lambda future: future.exception() is not None):
                yield waiting.pop(future), future.result()
    finally:
        for future in waiting:
            future.cancel()


def _packed(job: Callable[[Any], Any]) -> bytes:
    try:
        return cloudpickle.dumps(job)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"The model or one of your functions cannot be sent to a worker: {error}. "
            "Create that object inside the function."
        ) from None


@lru_cache(maxsize=2)
def _unpacked(packed: bytes) -> Callable[[Any], Any]:
    """Unpickle a job once in each process, since a second copy of a family would compile again."""
    return pickle.loads(packed)


def _work(packed: bytes, task: Any) -> Any:
    with _unpacking:
        job = _unpacked(packed)
    with _quiet():
        return job(task)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence fit warnings, since a fit's problems are reported in its rows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        yield


def _end_with_parent(lifeline: Any) -> None:
    """End this worker when the parent's end of the pipe closes, as it does even after a kill."""
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(1)


def _start_worker(threads: int, lifeline: Any) -> None:
    """Set up a worker, freezing TensorFlow's objects so loky's garbage collection skips them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    from tfp_augbeta.backend import runtime  # noqa: F401

    limit_threads(threads)
    gc.freeze()


def reason(error: Exception) -> str:
    """Describe the error that left a task with no estimates."""
    ours = isinstance(error, InputError | FitError)
    return str(error) if ours else f"{type(error).__name__}: {error}"
