"""Where a network runs: in NumPy, or on a PyTorch device."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.arrays import Array, Floats, filled, is_on_host, to_tensor
from pipeline.errors import SettingError
from pipeline.extras import import_extra


@dataclass(frozen=True)
class Device:
    """`of_torch` is PyTorch's name for it, or None for NumPy."""

    of_torch: str | None = None

    @property
    def is_cuda(self) -> bool:
        return str(self.of_torch).startswith("cuda")

    def put(self, array: Array) -> Array:
        """A tensor is taken to be here already."""
        return to_tensor(array, self.of_torch) if self.of_torch and is_on_host(array) else array

    def joined(self, arrays: Sequence[Floats]) -> Floats:
        """The arrays end to end, without a second copy of them all on the way."""
        first = self.put(arrays[0])
        whole, start = filled(first, (sum(map(len, arrays)), *first.shape[1:]), 0), 0
        for array in arrays:
            whole[start : start + len(array)] = self.put(array)
            start += len(array)
        return whole


HOST = Device()


def find_device(name: str, local_rank: int = 0) -> Device:
    """`cpu`, `cuda`, `cuda:N` or `torch-cpu`. Plain `cuda` is the GPU of this worker's `local_rank`."""
    if name == "cpu":
        return HOST
    if not (found := re.fullmatch(r"torch-cpu|cuda(?::(\d+))?", name)):
        raise SettingError(f"There is no device {name!r}. There are: cpu, cuda, cuda:N, torch-cpu.")
    torch = import_extra("torch", "torch", f"--device {name}")
    if name == "torch-cpu":
        return Device("cpu")
    return _gpu(torch, name, int(found[1] or local_rank))


def _gpu(torch: Any, name: str, index: int) -> Device:
    if index >= (count := torch.cuda.device_count()):
        cause = (
            f"finds {count or 'no'} CUDA device{'s' * (count > 1)}" if torch.version.cuda else "is built without CUDA"
        )
        raise SettingError(
            f"--device {name} asks for GPU {index}, but PyTorch {torch.__version__} {cause}. "
            "Leave --device out to use the processor."
        )
    torch.cuda.set_device(index)
    torch.set_float32_matmul_precision("high")  # TF32, where the card has it.
    return Device(f"cuda:{index}")
