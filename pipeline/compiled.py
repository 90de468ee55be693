"""Compiling scalar loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def compiled(*fastmath: str) -> Callable[[Kernel], Kernel]:
    """The kernel releases the GIL. `fastmath` names the liberties that LLVM may take with floats."""

    def decorate(function: Kernel) -> Kernel:
        options: dict[str, Any] = {"nogil": True, "fastmath": set(fastmath)}
        try:
            return cast("Kernel", numba.njit(cache=True, **options)(function))
        except RuntimeError:  # Neither the installation nor the home folder is writable, as in some containers.
            return cast("Kernel", numba.njit(**options)(function))

    return decorate
