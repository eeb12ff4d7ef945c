"""Order statistics without sorting."""

import numpy as np

from chla_cloud.float_bits import from_key, to_key
from chla_cloud.jit import kernel, subkernel, summing_kernel

EQUAL_WEIGHT = 1e-9  # of the whole; nearer than this, a quantile falls between two values


@kernel
def small_median(values: np.ndarray, count: int) -> float:
    """Of the first `count` values, which it may sort."""
    if count > 24:
        lower, upper = ranked_pair(
            values, count, count // 2, np.float64(values[0]), 0.1 * abs(np.float64(values[0]))
        )
        return upper if count % 2 else (lower + upper) / 2
    for i in range(1, count):
        value, j = values[i], i
        while j and values[j - 1] > value:
            values[j] = values[j - 1]
            j -= 1
        values[j] = value
    return (values[(count - 1) // 2] + values[count // 2]) / 2


@subkernel
def _probe(values: np.ndarray, count: int, pivot: float) -> tuple[int, float, float]:
    """How many values are at most the pivot, the largest of them, and the smallest of the rest."""
    limit, least, most = _keys(values, pivot)
    total, below, above = np.int32(0), least, most
    for i in range(count):
        key = to_key(values[i])
        total = np.int32(total + np.int32(key <= limit))
        below, above = max(below, key if key <= limit else least), min(above, most if key <= limit else key)
    return total, from_key(below), from_key(above)  # type: ignore[return-value]


@subkernel
def _keys(values: np.ndarray, pivot: float) -> tuple[int, int, int]:
    real = values.dtype.type
    return to_key(real(pivot)), to_key(real(-np.inf)), to_key(real(np.inf))


@kernel
def ranked_pair(
    values: np.ndarray, count: int, rank: int, guess: float, spacing: float
) -> tuple[float, float]:
    """The values of ranks `rank - 1` and `rank` among the first `count`, by counting, which vectorises.

    It is quick if they lie near `guess`, with about `spacing` between neighbours, and right in any case.
    """
    low, high, fewer, more = -np.inf, np.inf, 0, count
    pivot, low_pull, high_pull, step = guess, 1.0, 1.0, 1.2 * max(spacing, 1e-30)
    while True:
        total, below, above = _probe(values, count, pivot)
        if total == rank:
            return below, above
        # The ends move to real values, so that ties are passed in one step. An end that stays loses pull.
        if total < rank:
            low, fewer, low_pull, high_pull = above, total, 1.0, high_pull / 2
        else:
            high, more, low_pull, high_pull = below, total, low_pull / 2, 1.0
        if low >= high:
            return low, low
        if np.isinf(low) or np.isinf(high):
            pivot = low + (rank - fewer) * step if total < rank else high - (more - rank) * step
            step, low_pull, high_pull = 2 * step, 2.0, 2.0
        else:
            before, after = (rank - fewer) * min(low_pull, 1), (more - rank) * min(high_pull, 1)
            pivot = low + (high - low) * before / (before + after)
        if not values.dtype.type(pivot) < high:
            pivot = (
                low
                if not np.isinf(low)
                else np.nextafter(values.dtype.type(high), values.dtype.type(-np.inf))
            )


@kernel
def weighted_quantile(values: np.ndarray, weights: np.ndarray, count: int, share: float) -> float:
    """With equal weights, numpy's `averaged_inverted_cdf`, and so the usual median."""
    whole, high, _ = _weigh(values, weights, count, np.inf)
    wanted, slack = share * whole, EQUAL_WEIGHT * whole
    low, lighter, heavier = _weigh(values, weights, count, -np.inf)[2], 0.0, whole
    while low < high:
        fraction = min(max((wanted - lighter) / (heavier - lighter), 0.1), 0.9)
        pivot = low + (high - low) * fraction
        weight, below, above = _weigh(
            values, weights, count, pivot if values.dtype.type(pivot) < high else low
        )
        if abs(weight - wanted) <= slack:
            return (below + above) / 2
        if weight < wanted:
            low, lighter = above, weight
        else:
            high, heavier = below, weight
    return low


@summing_kernel
def _weigh(values: np.ndarray, weights: np.ndarray, count: int, pivot: float) -> tuple[float, float, float]:
    limit, least, most = _keys(values, pivot)
    total, below, above = 0.0, least, most
    for i in range(count):
        key, weight = to_key(values[i]), weights[i]
        total += weight if key <= limit else 0.0
        below, above = max(below, key if key <= limit else least), min(above, most if key <= limit else key)
    return total, from_key(below), from_key(above)
