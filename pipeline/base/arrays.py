"""Array types and devices, so that one piece of code runs on NumPy arrays and on PyTorch tensors.

Such code keeps to the operators, methods and functions that both libraries have, and is typed as NumPy.
"""

import re
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from pipeline.base.errors import SettingError, import_extra

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Bytes = NDArray[np.uint8]


_HOST_TYPES = (np.ndarray, np.generic, float, int)


def is_on_host(array: object) -> bool:
    """Whether `array` is NumPy's or a plain number. A tensor is not, wherever it lies."""
    return isinstance(array, _HOST_TYPES)


def namespace(array: object) -> Any:
    """The library of `array`: `numpy` or `torch`."""
    return np if isinstance(array, _HOST_TYPES) else sys.modules["torch"]


def to_host[Array: NDArray[Any]](array: Array) -> Array:
    """`array` as a NumPy array, copied from its device if need be."""
    return array if is_on_host(array) else cast("Array", cast("Any", array).cpu().numpy())


def on_device_of[Array: NDArray[Any]](other: NDArray[Any], array: Array) -> Array:
    """A NumPy `array`, put where `other` is."""
    return array if is_on_host(other) else to_tensor(array, other.device)


def to_tensor[Array: NDArray[Any]](array: Array, device: object) -> Array:
    """Copy `array` to a tensor on `device`. Integers are widened, as PyTorch indexes with no narrow ones."""
    torch = sys.modules["torch"]
    dtype = torch.int64 if array.dtype.kind == "i" else None
    return cast("Array", torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=device))


def number(scalar: Any) -> Any:
    """`scalar` as a Python number. A tensor stays one, as reading it would make the host wait for its device."""
    return scalar.item() if isinstance(scalar, _HOST_TYPES[:2]) else scalar


def take_rows[Array: NDArray[Any]](array: Array, rows: Ints) -> Array:
    """`array[rows]`, for which NumPy has a much faster way."""
    return cast("Array", array.take(rows, axis=0) if isinstance(array, np.ndarray) else array[rows])


def copy_of[Array: NDArray[Any]](array: Array) -> Array:
    """Copy an array on its own device."""
    return cast("Array", namespace(array).asarray(array, copy=True))


def filled(like: Floats, shape: int | tuple[int, ...], value: float) -> Floats:
    """A new array with the type of `like`, and in its place."""
    sizes = (shape,) if isinstance(shape, int) else shape
    return cast("Floats", namespace(like).full(sizes, value, dtype=like.dtype, device=like.device))


def affine(left: Floats, right: Floats, offset: Floats, scales: tuple[float, float] = (1, 1)) -> Floats:
    """`scales[0] * left @ right + scales[1] * offset`, which PyTorch does in one pass."""
    if not is_on_host(left):
        return cast("Floats", namespace(left).addmm(offset, left, right, alpha=scales[0], beta=scales[1]))
    result = left @ right
    if scales[0] != 1:
        result *= scales[0]
    result += offset if scales[1] == 1 else scales[1] * offset
    return result


def fused[Function: Callable[..., Any]](function: Function) -> Function:
    """Have PyTorch compile a function, which must leave its arguments as they are, when they are in bfloat16.

    Beside products that fast, separate passes over memory would take most of the time.
    """

    @cache
    def compiled(device_type: str) -> Any:
        can_compile = device_type != "meta" and sys.platform != "win32" and shutil.which("g++")
        return sys.modules["torch"].compile(function, dynamic=False) if can_compile else function

    @wraps(function)
    def dispatch(first: Any, *others: Any) -> Any:
        is_fast = not is_on_host(first) and first.dtype == namespace(first).bfloat16
        return (compiled(first.device.type) if is_fast else function)(first, *others)

    return cast("Function", dispatch)


@dataclass(frozen=True)
class Device:
    """Where arrays live and are computed. `of_torch` is PyTorch's name for it, or None for NumPy."""

    of_torch: str | None = None

    @property
    def is_cuda(self) -> bool:
        return str(self.of_torch).startswith("cuda")

    def put[Array: NDArray[Any]](self, array: Array) -> Array:
        """Move `array` to this device. A tensor is taken to be here already."""
        return to_tensor(array, self.of_torch) if self.of_torch and is_on_host(array) else array

    def joined(self, arrays: Sequence[Floats]) -> Floats:
        """Concatenate `arrays` on this device, without a second copy of them all on the way."""
        first = self.put(arrays[0])
        whole, start = filled(first, (sum(map(len, arrays)), *first.shape[1:]), 0), 0
        for array in arrays:
            whole[start : start + len(array)] = self.put(array)
            start += len(array)
        return whole


HOST = Device()


def has_bfloat16(device: Device) -> bool:
    """Whether the device multiplies bfloat16 in hardware. NumPy has no such type."""
    if not device.of_torch:
        return False
    torch = sys.modules["torch"]
    if device.is_cuda:
        return bool(torch.cuda.get_device_capability(device.of_torch) >= (8, 0))
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def find_device(name: str, local_rank: int = 0) -> Device:
    """The device named `cpu`, `cuda`, `cuda:N` or `torch-cpu`. Plain `cuda` is the GPU of this `local_rank`."""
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
