"""Using all cores, or a Dask cluster. Threads mostly suffice, as decoding, array work and the search free the GIL."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from threadpoolctl import threadpool_limits

from pipeline.base.errors import SettingError, WorkerError, import_extra

_AHEAD_PER_THREAD = 4
_CONNECT_SECONDS = 10
_CLUSTER: ContextVar[Any] = ContextVar("cluster", default=None)


def core_count() -> int:
    """How many cores this process may use."""
    import joblib  # Slow to import, and one file needs no workers.

    return int(joblib.cpu_count())


def is_on_cluster() -> bool:
    """Whether portable items go to a cluster."""
    return _CLUSTER.get() is not None


def worker_count() -> int:
    """How many portable items `parallel_map` works on at once."""
    client = _CLUSTER.get()
    return sum(client.nthreads().values()) if client else core_count()


def cores_per_item(count: int) -> int:
    """How many cores each of `count` portable items may use. A cluster gives each one."""
    return 1 if _CLUSTER.get() else max(core_count() // count, 1)


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    local: Literal["threads", "processes"] = "threads",
    portable: bool = False,
    in_order: bool = True,
) -> Iterator[Result]:
    """Apply `function` to each item on all cores, and yield the results in the order of the items.

    Args:
        local: Processes are for work in steps so small that it holds the GIL, such as a small network's.
        portable: Inside `cluster`, the work goes there. It must then be safe to repeat, need no memory of
            the caller's, and name its files by `reachable` paths.
        in_order: Without it, results may come as they are ready.
    """
    items = list(items)
    if portable and (client := _CLUSTER.get()):
        from pipeline.base.dask_backend import DaskBackend

        yield from _in_joblib(DaskBackend(client, worker_count()), function, items, in_order)
    elif len(items) <= 1:
        yield from map(function, items)
    elif local == "processes":
        yield from _in_joblib("loky", partial(_from_folder, Path.cwd(), function), items, in_order)
    else:
        yield from _in_threads(function, items)


def ahead[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], count: int) -> Iterator[Result]:
    """Map in `count` threads, which keep that many items ahead of the consumer. The items are taken as needed.

    >>> list(ahead(abs, iter([-1, -2, -3]), 2))
    [1, 2, 3]
    """
    pool = ThreadPoolExecutor(count)
    try:
        yield from _in_pool(pool, function, items, count)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send the work of the calls inside the `with` block to a Dask cluster.

    Args:
        address: The scheduler's, such as `tcp://head:8786`. Its workers must share the caller's files. None keeps
            the work on this machine.

    Raises:
        SettingError: The `dask` extra is missing, no scheduler answers, or it has no workers.

    >>> with pipeline.cluster(None):
    ...     list(parallel_map(abs, [-1, -2], portable=True))
    [1, 2]
    """
    if address is None:
        yield
        return
    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise SettingError(f"No Dask scheduler answers at {address}: {error}") from None
    token = _CLUSTER.set(client)
    try:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise SettingError(f"The scheduler has no workers. Start some with: dask worker {address}") from None
        yield
    finally:
        _CLUSTER.reset(token)
        # If the scheduler was lost, the end of the attempt to reconnect would bury our message in tracebacks.
        with distributed.utils.silence_logging_cmgr(logging.CRITICAL):
            client.close()


def reachable(path: Path) -> Path:
    """`path` as a worker can open it. Those of a cluster share our files, but not our working directory."""
    return path.absolute() if _CLUSTER.get() else path


class Threads(NamedTuple):
    """A pool of threads that stays open, for steps of a few milliseconds."""

    pool: ThreadPoolExecutor
    size: int

    def map[Result](self, function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        in_turn = self.size == 1 or len(items) == 1
        return list(map(function, items) if in_turn else self.pool.map(function, items))


@contextmanager
def threads(count: int | None = None) -> Iterator[Threads]:
    """Open a pool of `count` threads, by default one per core.

    Each has a single-threaded BLAS, so that elementwise work is shared too.
    """
    count = count or core_count()
    pool = ThreadPoolExecutor(count)
    try:
        with threadpool_limits(1, "blas"):
            yield Threads(pool, count)
    finally:
        pool.shutdown(cancel_futures=True)


def _from_folder[Item, Result](folder: Path, function: Callable[[Item], Result], item: Item) -> Result:
    """Call `function` in the caller's working directory, which may have changed since the worker started."""
    os.chdir(folder)
    return function(item)


def _in_threads[Item, Result](function: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
    """Map in a pool of threads.

    Unlike joblib's threads, these stay only a little ahead of the consumer, and finish their item on Ctrl-C.
    """
    with threads() as (pool, size):
        yield from _in_pool(pool, function, items, _AHEAD_PER_THREAD * size)


def _in_pool[Item, Result](
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: Iterable[Item], lead: int
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > lead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _in_joblib[Item, Result](
    backend: object, function: Callable[[Item], Result], items: list[Item], in_order: bool
) -> Iterator[Result]:
    import joblib
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    calls = map(joblib.delayed(function), items)
    try:
        yield from joblib.Parallel(
            n_jobs=-1, backend=backend, return_as="generator" if in_order else "generator_unordered"
        )(calls)
    except TerminatedWorkerError:
        raise WorkerError("A worker process was killed, perhaps for lack of memory.") from None
