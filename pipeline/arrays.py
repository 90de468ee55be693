"""Array types, and the little that it takes to run one piece of code on NumPy arrays and on PyTorch tensors.

Such code keeps to the operators, methods and functions that both libraries have, and is typed as NumPy.
"""

import sys
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

Array = TypeVar("Array", bound=NDArray[Any])

_HOST_TYPES = (np.ndarray, np.generic, float, int)


def is_on_host(array: object) -> bool:
    """False for a tensor, wherever it lies."""
    return isinstance(array, _HOST_TYPES)


def namespace(array: object) -> Any:
    return np if isinstance(array, _HOST_TYPES) else sys.modules["torch"]


def to_host(array: Array) -> Array:
    return array if is_on_host(array) else cast("Array", cast("Any", array).cpu().numpy())


def beside(other: NDArray[Any], array: Array) -> Array:
    """A NumPy `array`, put where `other` is."""
    return array if is_on_host(other) else to_tensor(array, other.device)


def to_tensor(array: Array, device: object) -> Array:
    """Always a copy. Integers are widened, as PyTorch indexes with no narrow ones."""
    torch = sys.modules["torch"]
    dtype = torch.int64 if array.dtype.kind == "i" else None
    return cast("Array", torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=device))


def number(scalar: Any) -> Any:
    """A Python number, unless reading it would make the host wait for a device."""
    return scalar.item() if isinstance(scalar, _HOST_TYPES[:2]) else scalar


def take_rows(array: Array, rows: Ints) -> Array:
    """`array[rows]`, for which NumPy has a much faster way."""
    return cast("Array", array.take(rows, axis=0) if isinstance(array, np.ndarray) else array[rows])


def copy_of(array: Array) -> Array:
    return cast("Array", namespace(array).asarray(array, copy=True))


def filled(like: Floats, shape: int | tuple[int, ...], value: float) -> Floats:
    """A new array with the type of `like`, and in its place."""
    sizes = (shape,) if isinstance(shape, int) else shape
    return cast("Floats", namespace(like).full(sizes, value, dtype=like.dtype, device=like.device))
