"""A Dask cluster as joblib's back end.

joblib's own waits forever for work that the scheduler has given up, and leaves a lone worker idle.
"""

import hashlib
import socket
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from distributed import KilledWorker
from distributed.client import ClosedClientError
from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from pipeline.base.errors import WorkerError


@cache
def _code_digest() -> str:
    """A digest of the sources, which tells even two commits with one version number apart."""
    sources = sorted(Path(str(files("pipeline"))).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _with_same_code(digest: str, work: Callable[[], Any]) -> Any:
    """Do the work, unless this worker has another phonepipe than the caller and might give other results."""
    if digest != _code_digest():
        raise WorkerError(
            f"A Dask worker on {socket.gethostname()} runs another version of phonepipe. "
            "Install this one there, and start the workers again."
        )
    return work()


class DaskBackend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Sends joblib's tasks to a Dask client.

    Each task holds all that it needs, so the scheduler can repeat it when a worker is lost.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Any, worker_count: int) -> None:
        super().__init__(nesting_level=0)
        self._executor = client.get_executor(pure=False)
        self._worker_count = worker_count

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(self._worker_count, 2)  # Given 1, joblib would do the work itself.

    def submit(self, func: Callable[[], Any], callback: Callable[[Future[Any]], None]) -> Future[Any]:
        try:
            future: Future[Any] = self._executor.submit(_with_same_code, _code_digest(), func)
        except Exception as error:  # In Dask's thread, it would go unseen.
            future = Future()
            future.set_exception(error)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        try:
            return out.result()
        except KilledWorker:
            raise WorkerError(
                "One piece of work killed several Dask workers in turn, perhaps for lack of memory."
            ) from None
        except CancelledError, ClosedClientError:
            raise WorkerError("The Dask scheduler was lost. Start it again, and repeat the command.") from None
