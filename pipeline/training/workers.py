"""The workers that share each batch: this process alone, or all that torchrun started."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NoReturn

from pipeline.base.arrays import HOST, Device, Floats, find_device
from pipeline.base.errors import WorkerError, import_extra
from pipeline.base.parallel import core_count

_PATIENCE = timedelta(hours=12)
"""The others wait while the leader realigns. A dead worker shows at once, by its closed connection."""


@dataclass(frozen=True)
class Workers:
    """The workers as one of them sees them. Without a `thread_count`, it uses all cores."""

    device: Device = HOST
    thread_count: int | None = None
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def add_up(self, arrays: Sequence[Floats]) -> None:
        """Replace each array with its sum over all workers."""

    def wait(self) -> None:
        """Return when all workers have come this far."""


ALONE = Workers()
ONE_THREAD = Workers(thread_count=1)


@dataclass(frozen=True)
class _TorchWorkers(Workers):
    torch: Any = field(default=None, repr=False)

    def add_up(self, arrays: Sequence[Floats]) -> None:
        with _workers_present():
            sums = [self.torch.distributed.all_reduce(self.torch.as_tensor(each), async_op=True) for each in arrays]
            for pending in sums:
                pending.wait()

    def wait(self) -> None:
        with _workers_present():
            self.torch.distributed.barrier()


def is_under_torchrun() -> bool:
    """Tell whether torchrun started this process as one of several."""
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1


@contextmanager
def joined_workers(device_name: str = "cpu") -> Iterator[Workers]:
    """Join any other workers of a torchrun job for the length of the block, on the device of that name."""
    if not is_under_torchrun():
        yield Workers(find_device(device_name))
        return
    torch = import_extra("torch", "torch", "Training under torchrun")
    device = find_device(device_name, int(os.environ["LOCAL_RANK"]))
    distributed = torch.distributed
    distributed.init_process_group("nccl" if device.is_cuda else "gloo", timeout=_PATIENCE)
    thread_count = max(core_count() // int(os.environ["LOCAL_WORLD_SIZE"]), 1)
    # When one worker dies, torchrun ends the others with this signal.
    handler = signal.signal(signal.SIGTERM, _give_up)
    try:
        yield _TorchWorkers(device, thread_count, distributed.get_rank(), distributed.get_world_size(), torch)
    finally:
        signal.signal(signal.SIGTERM, handler)
        distributed.destroy_process_group()


@contextmanager
def _workers_present() -> Iterator[None]:
    try:
        yield
    except RuntimeError:
        _give_up()


def _give_up(*_signal: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise WorkerError(
        "Another worker has stopped, or the job was told to. The same command resumes from the last checkpoint."
    ) from None
