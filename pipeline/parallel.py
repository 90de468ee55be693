"""Using all cores: processes for independent files, threads for array work on shared memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    import joblib  # Slow to import, and one file needs no workers.

    return int(joblib.cpu_count())


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in the order of the items, computed on all cores and only a little ahead of the consumer."""
    items = list(items)
    if len(items) <= 1:
        yield from map(function, items)
        return
    import joblib

    with threadpool_limits(1):
        workers = joblib.Parallel(n_jobs=-1, prefer="threads", return_as="generator")
        yield from workers(joblib.delayed(function)(item) for item in items)


class Threads(NamedTuple):
    """Standing threads for steps of a few milliseconds."""

    pool: ThreadPoolExecutor
    size: int

    def map(self, function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        return list(self.pool.map(function, items))


@contextmanager
def threads() -> Iterator[Threads]:
    """One thread per core, each with a single-threaded BLAS, so that elementwise work is shared too."""
    with threadpool_limits(1), ThreadPoolExecutor(core_count()) as pool:
        yield Threads(pool, core_count())
