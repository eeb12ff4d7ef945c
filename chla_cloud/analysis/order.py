"""Order statistics without sorting."""

import numpy as np
from numpy import uint64

from chla_cloud.jit import kernel


@kernel
def select(values: np.ndarray, rank: int) -> float:
    """The value of that rank. Afterwards none before it is larger, and none after it smaller."""
    low, high = 0, len(values)
    while high - low > 1:
        a, b, c = values[low], values[(low + high) // 2], values[high - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        below = _move_below(values, low, high, pivot, False)
        if rank < below:
            high = below
        elif below > low:
            low = below
        else:
            # The pivot is the least: its ties are taken off together, so that they cost one pass.
            low = _move_below(values, low, high, pivot, True)
            if rank < low:
                break
    return values[rank]


@kernel
def _move_below(values: np.ndarray, low: int, high: int, pivot: float, ties_too: bool) -> int:
    # Always swapping leaves no branch to mispredict; unsigned indices leave no test for negative ones.
    edge = uint64(low)
    for i in range(uint64(low), uint64(high)):
        value = values[i]
        values[i] = values[edge]
        values[edge] = value
        edge += uint64((value < pivot) | (ties_too & (value == pivot)))
    return np.int64(edge)  # type: ignore[return-value]


@kernel
def median(values: np.ndarray) -> float:
    """Leaves the values split round the upper middle one."""
    count = len(values)
    if count <= 2:
        return np.nan if count == 0 else (values[0] + values[-1]) / 2
    upper = select(values, count // 2)
    return upper if count % 2 else (values[: count // 2].max() + upper) / 2
