"""Operations that Python and machine code spell differently. The compiler holds the other spelling."""

import ctypes
import struct
from typing import Any

from rhocalc.native.host import raise_pending
from rhocalc.native.struct import Struct

ROUTINE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
DELEGATE = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)


class Table(tuple[float, ...]):
    """Floats that a kernel reads as a global. In machine code they are a constant array."""


def word(number: int) -> int:
    """The low 64 bits, unsigned. Wrap both operands: numba takes a mix of signs to a float."""
    return number & 0xFFFFFFFFFFFFFFFF


def pattern(number: float) -> int:
    """The bits of a float, as a word."""
    return int.from_bytes(struct.pack(">d", number))


def signed_bits(number: float) -> int:
    """The bits of a float, as a signed number."""
    return int.from_bytes(struct.pack(">d", number), signed=True)


def from_bits(bits: int) -> float:
    """The float that has these `signed_bits`."""
    return float(struct.unpack(">d", bits.to_bytes(8, signed=True))[0])


def high_product(a: int, b: int) -> int:
    """The upper half of the 128-bit product of two words."""
    return a * b >> 64


def invoke(address: int, state: Struct, first: int, second: int) -> float:
    """Call the routine at an address, so that one compiled kernel serves every theory."""
    return float(ROUTINE(address)(state.pin(), first, second))


def delegate(address: int, state: int, first: int, second: int) -> int:
    """Call a kernel that was compiled apart, on the struct at `state`. Its exceptions pass through."""
    result = int(DELEGATE(address)(state, first, second))
    raise_pending()
    return result


def prefetch(values: Any, index: int) -> None:
    """Start loading `values[index]` into the cache. Any index is safe."""
