"""Floats as integers that sort the same way. In kernels, only integer minima and maxima vectorise."""

from typing import Any

import numpy as np
from numba.extending import overload


def to_key(value: Any) -> Any:
    raise NotImplementedError("for kernels only")


def from_key(key: Any) -> Any:
    raise NotImplementedError("for kernels only")


def _twins(bits: int) -> tuple[Any, Any, Any]:
    """The float, the integer, and the bits to flip in a negative number."""
    real, whole = (np.float32, np.int32) if bits == 32 else (np.float64, np.int64)
    return real, whole, np.iinfo(whole).max


@overload(to_key)
def _to_key(value: Any) -> Any:
    (real, whole, magnitude), sign = _twins(value.bitwidth), value.bitwidth - 1

    def convert(value: Any) -> Any:
        bits = real(value).view(whole)
        return whole(bits ^ whole(whole(bits >> sign) & magnitude))

    return convert


@overload(from_key)
def _from_key(key: Any) -> Any:
    (real, whole, magnitude), sign = _twins(key.bitwidth), key.bitwidth - 1

    def convert(key: Any) -> Any:
        return whole(key ^ whole(whole(key >> sign) & magnitude)).view(real)

    return convert
