"""Using all cores. Threads mostly suffice, because decoding, array work and the search all release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD_PER_THREAD = 4


def core_count() -> int:
    import joblib  # Slow to import, and one file needs no workers.

    return int(joblib.cpu_count())


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in the order of the items, computed on all cores and only a little ahead of the consumer."""
    items = list(items)
    if len(items) <= 1:
        yield from map(function, items)
        return
    with threads() as (pool, size):
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _AHEAD_PER_THREAD * size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def process_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`parallel_map` in processes, for work in steps so small that it holds the GIL, such as a small network's."""
    import joblib

    # joblib hands large arrays over as memory maps, and keeps its workers for the next call.
    with threadpool_limits(1):
        workers = joblib.Parallel(n_jobs=-1 if len(items) > 1 else 1, return_as="generator")
        yield from workers(joblib.delayed(function)(item) for item in items)


class Threads(NamedTuple):
    """Standing threads for steps of a few milliseconds."""

    pool: ThreadPoolExecutor
    size: int

    def map(self, function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        in_turn = self.size == 1 or len(items) == 1
        return list(map(function, items) if in_turn else self.pool.map(function, items))


@contextmanager
def threads(count: int | None = None) -> Iterator[Threads]:
    """By default one per core, each with a single-threaded BLAS, so that elementwise work is shared too."""
    count = count or core_count()
    pool = ThreadPoolExecutor(count)
    try:
        with threadpool_limits(1):
            yield Threads(pool, count)
    finally:
        pool.shutdown(cancel_futures=True)
