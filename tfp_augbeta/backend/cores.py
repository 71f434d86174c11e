"""Run a fit's compiled programs in a pool of threads. Nothing here imports TensorFlow."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

_POOL_NAME = "tfp-augbeta-core"
_threads = os.process_cpu_count()


def limit_threads(count: int) -> None:
    """Limit this process's threads, as a worker must when other workers share the cores."""
    global _threads
    _threads = count


@cache
def _pool(_process: int, threads: int | None) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, _POOL_NAME)


def on_all_cores[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Map in threads; a compiled program releases the interpreter while it runs."""
    items = list(items)
    # A thread that waited on its own pool could leave none free.
    if 1 in (_threads, len(items)) or threading.current_thread().name.startswith(_POOL_NAME):
        return list(map(function, items))
    return list(_pool(os.getpid(), _threads).map(function, items))
