"""Operations that Python and machine code spell differently. The compiler holds the other spelling."""

import ctypes
from typing import Any

from rhocalc.native.struct import Struct

ROUTINE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


def word(number: int) -> int:
    """The low 64 bits, unsigned. Wrap both operands: numba takes a mix of signs to a float."""
    return number & 0xFFFFFFFFFFFFFFFF


def invoke(address: int, state: Struct, first: int, second: int) -> float:
    """Call the routine at an address, so that one compiled kernel serves every theory."""
    return float(ROUTINE(address)(state.pin(), first, second))


def prefetch(values: Any, index: int) -> None:
    """Start loading `values[index]` into the cache. Any index is safe."""
