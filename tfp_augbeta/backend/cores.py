"""Run a fit's compiled programs in a pool of threads."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

_POOL_NAME = "tfp-augbeta-core"
_threads: int | None = None


def limit_threads(count: int) -> None:
    """Limit this process's threads, as a worker must when other workers share the cores."""
    global _threads
    _threads = count


def host_threads(count: int, name: str = "") -> ThreadPoolExecutor:
    """Start threads whose operations run on the CPU.

    TensorFlow's choice of device is local to a thread, and a new thread would choose any GPU.
    """
    from tfp_augbeta.backend.runtime import HOST, tf

    return ThreadPoolExecutor(count, name, lambda: tf.device(HOST).__enter__())


@cache
def _usable_cores() -> int:
    """Count the cores that this process may use, which a container's CPU quota can limit."""
    import loky

    return loky.cpu_count()


@cache
def _pool(_process: int, threads: int) -> ThreadPoolExecutor:
    return host_threads(threads, _POOL_NAME)


def on_all_cores[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Map in threads; a compiled program releases the interpreter while it runs."""
    items, threads = list(items), _threads or _usable_cores()
    # A thread that waited on its own pool could leave none free.
    if 1 in (threads, len(items)) or threading.current_thread().name.startswith(_POOL_NAME):
        return list(map(function, items))
    return list(_pool(os.getpid(), threads).map(function, items))
