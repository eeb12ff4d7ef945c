"""From a TIFF block's inflated bytes to its samples."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from chla_cloud.jit import kernel

LANES = 16


@kernel
def unpack_15_bits(packed: np.ndarray, samples: np.ndarray) -> None:
    """They lie end to end with the highest bit first, eight in each fifteen bytes.

    Both arrays are flat, and `packed` must hold all the `samples`.
    """
    for group in range(samples.size // 8):
        _unpack_group(packed.ctypes.data + np.uint64(15 * group), samples.ctypes.data + np.uint64(16 * group))  # type: ignore[call-arg]


@intrinsic
def _unpack_group(typing_context: Any, source: Any, target: Any) -> Any:
    """From and to these addresses. The compiler does not find this shuffle, and takes five times the instructions."""

    def emit(context: Any, builder: Any, signature: Any, addresses: Any) -> None:
        def vector(bits: int) -> ir.VectorType:
            return ir.VectorType(ir.IntType(bits), 8)

        def load_bytes(start: int) -> Any:
            address = builder.add(addresses[0], addresses[0].type(start))
            return builder.load(builder.inttoptr(address, vector(8).as_pointer()), align=1)

        # Each sample gets a word of the three bytes that it may touch, the lowest first, and one to spare.
        wanted = [min(15 * sample // 8 + byte, 14) for sample in range(8) for byte in (2, 1, 0, 0)]
        places = [byte if byte < 8 else byte + 1 for byte in wanted]  # byte 7 is loaded twice
        shuffled = builder.shuffle_vector(
            load_bytes(0), load_bytes(7), ir.VectorType(ir.IntType(32), 32)(places)
        )
        shifts = vector(32)([9 - 15 * sample % 8 for sample in range(8)])
        words = builder.lshr(builder.bitcast(shuffled, vector(32)), shifts)
        samples = builder.trunc(builder.and_(words, vector(32)([0x7FFF] * 8)), vector(16))
        builder.store(samples, builder.inttoptr(addresses[1], vector(16).as_pointer()), align=2)

    return types.void(types.uintp, types.uintp), emit


@kernel
def undo_differencing(block: np.ndarray) -> None:
    """Each sample is stored as its difference from the one on its left."""
    in_groups = block.shape[1] // LANES * LANES
    for row in range(block.shape[0]):
        line, total = block[row], block.dtype.type(0)
        for first in range(0, in_groups, LANES):
            total = _add_up_group(line.ctypes.data + np.uint64(first * block.itemsize), total)  # type: ignore[call-arg]
        for i in range(in_groups, line.size):
            total = line[i] = block.dtype.type(total + line[i])


@intrinsic
def _add_up_group(typing_context: Any, address: Any, total: Any) -> Any:
    """Running sums of the samples at an address, from `total` on, in four shifts. Returns the last."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, places = ir.VectorType(arguments[1].type, LANES), ir.VectorType(ir.IntType(32), LANES)
        pointer = builder.inttoptr(arguments[0], vector.as_pointer())
        sums = builder.load(pointer, align=1)
        for shift in (1, 2, 4, 8):
            earlier = places([lane - shift if lane >= shift else LANES for lane in range(LANES)])
            sums = builder.add(sums, builder.shuffle_vector(sums, vector(None), earlier))
        start = builder.insert_element(vector(None), arguments[1], ir.IntType(32)(0))
        builder.store(builder.add(sums, builder.shuffle_vector(start, start, places(None))), pointer, align=1)
        return builder.add(arguments[1], builder.extract_element(sums, ir.IntType(32)(LANES - 1)))

    return total(types.uintp, total), emit
