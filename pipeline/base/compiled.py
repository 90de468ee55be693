"""Compiling scalar loops with Numba, which is slow to import."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    """Keeps compiled code on disk if there is room. Numba's own cache fails the call otherwise."""

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
        except OSError:
            # The index is written first, and may now name the code of an older version.
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]


def compiled(*fastmath: str) -> Callable[[Kernel], Kernel]:
    """Compile a kernel that releases the GIL. `fastmath` names the liberties that LLVM may take with floats."""

    def decorate(function: Kernel) -> Kernel:
        kernel: Any = numba.njit(nogil=True, fastmath=set(fastmath))(function)
        with suppress(RuntimeError):  # Neither the installation nor the home folder is writable, as in some containers.
            kernel._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
        return cast("Kernel", kernel)

    return decorate
