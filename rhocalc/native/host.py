"""Calls from machine code back to Python, for rare work and for errors.

An exception in such a call unwinds every kernel, and is raised again where Python entered them.
"""

import ctypes
import threading
import zlib
from collections.abc import Callable
from typing import Any

from rhocalc.native.struct import ADDRESS, LENGTH, OBJECT, Struct

RAISED = -(2**63)  # the result of a call that ended in an exception
ARGUMENTS = 4  # whole numbers, after the first argument
HOSTED: dict[int, Callable[..., Any]] = {}  # by `host_key`
_HANDLERS: dict[int, Callable[..., Any]] = {}
_PENDING: dict[int, BaseException] = {}  # by thread
_ZEROS = memoryview(bytes(2**18))


def host_key(function: Callable[..., Any]) -> int:
    """A number for a function that is the same in every process."""
    return zlib.crc32(f"{function.__module__}.{function.__name__}".encode())


def hosted[F: Callable[..., Any]](function: F) -> F:
    """Let kernels call this Python function. It takes a struct and whole numbers, and may give one."""
    count = function.__code__.co_argcount - 1

    def handle(address: int, *numbers: int) -> Any:
        state: Struct = object_at(address)
        result = function(state, *numbers[:count])
        state.pin()
        return result

    HOSTED[host_key(function)], _HANDLERS[host_key(function)] = function, handle
    return function


def reserve(values: Any, length: int) -> None:
    """Make an array at least this long. New items are 0. The entry that leads here must say `grows`."""
    if length > len(values):
        # The first write to each page is dear, so a large array takes little more than it needs.
        spare = len(values) // (2 if len(values) < len(_ZEROS) else 8)
        lacking = values.itemsize * (max(length, len(values) + spare, 16) - len(values))
        for done in range(0, lacking, len(_ZEROS)):
            values.frombytes(_ZEROS[: lacking - done])


def _enlarge(address: int, length: int, *_: int) -> None:
    values, words = object_at(address + 8 * OBJECT), (ctypes.c_uint64 * 2).from_address(address)
    reserve(values, length)
    words[ADDRESS], words[LENGTH] = values.buffer_info()


def out_of_bounds(name: int, index: int, length: int, *_: int) -> None:
    raise IndexError(f"{ctypes.string_at(name).decode()} used index {index} of an array of {length}")


def guarded(call: Callable[..., Any], *arguments: Any) -> int:
    """Call Python on behalf of machine code, which cannot catch an exception."""
    try:
        return int(call(*arguments) or 0)
    except BaseException as error:
        _PENDING[threading.get_ident()] = error
        return RAISED


def raise_pending() -> None:
    """Raise the exception that unwound the kernels of this thread, if there was one."""
    if _PENDING and (error := _PENDING.pop(threading.get_ident(), None)):
        raise error


def object_at(address: int) -> Any:
    return ctypes.py_object.from_address(address).value


_HANDLERS |= {host_key(reserve): _enlarge, host_key(out_of_bounds): out_of_bounds}
SYMBOL = "rhocalc_call_python"
DISPATCH = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (3 + ARGUMENTS))(
    lambda key, *arguments: guarded(_HANDLERS[key], *arguments)
)
