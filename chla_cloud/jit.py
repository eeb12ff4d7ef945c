"""How every kernel is compiled: once per machine, and releasing the GIL so that threads run side by side.

numba keeps its cache beside the source, or in the user's cache folder where that is read-only.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    return _compiled(function, cache=True)


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be taken in any order, so that they vectorise."""
    return _compiled(function, cache=True, fastmath={"reassoc"})


def subkernel(function: Function) -> Function:
    """A function that only kernels call. It compiles sooner, and is cached within them."""
    return _compiled(function, no_cpython_wrapper=True)


@subkernel
def copy_values(source: np.ndarray, target: np.ndarray) -> None:
    """Copy into the start of `target`. Unlike numba's slice assignment, this loop vectorises."""
    for i in range(source.size):
        target[i] = source[i]
