"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile once per machine, and release the GIL so that Dask's threads run side by side."""
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


@kernel
def copy_values(source: np.ndarray, target: np.ndarray) -> None:
    """Copy into the start of `target`. Unlike numba's slice assignment, this loop vectorises."""
    for i in range(source.size):
        target[i] = source[i]


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be taken in any order, so that they vectorise."""
    options = {"nogil": True, "cache": True, "error_model": "numpy", "fastmath": {"reassoc"}}
    return cast(Function, numba.njit(**options)(function))  # type: ignore[call-overload]
