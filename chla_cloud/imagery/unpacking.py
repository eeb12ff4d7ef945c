"""TIFF's samples of 15 bits, which lie end to end with the highest bit first: eight in each fifteen bytes."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from chla_cloud.jit import kernel


@kernel
def unpack_15_bits(packed: np.ndarray, samples: np.ndarray) -> None:
    """Both are flat, and `packed` must hold all the `samples`."""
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
