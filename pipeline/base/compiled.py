"""Compiling scalar loops with Numba, which is slow to import."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys


class _OptionalCache(FunctionCache):
    """Keeps compiled code on disk if there is room. Numba's own cache fails the call otherwise."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Load compiled code with only the runtime. Numba would first import all that it can compile, and SciPy."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
        except OSError:
            # The index is written first, and may now name the code of an older version.
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]


def compiled[Kernel: Callable[..., Any]](*fastmath: str, vectorized: bool = False) -> Callable[[Kernel], Kernel]:
    """Compile a kernel that releases the GIL. `fastmath` names the liberties that LLVM may take with floats.

    A `vectorized` kernel becomes part of its callers and does not check divisors, so that their loops can use SIMD.
    """

    def decorate(function: Kernel) -> Kernel:
        errors = "numpy" if vectorized else "python"
        jit: Any = numba.njit
        kernel = jit(nogil=True, fastmath=set(fastmath), error_model=errors, forceinline=vectorized)(function)
        with suppress(RuntimeError):  # Neither the installation nor the home folder is writable, as in some containers.
            kernel._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
        return cast("Kernel", kernel)

    return decorate
