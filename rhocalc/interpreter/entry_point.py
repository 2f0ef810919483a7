"""The address at which the event loop calls the interpreter.

The kernels start as Python, so that a short run never waits for the compiler. Both forms take the same path.
"""

import ctypes
import time

from rhocalc.interpreter.reactions.requests import interpret
from rhocalc.native.host import guarded, object_at
from rhocalc.native.kernel import cached, machine_code
from rhocalc.native.primitives import DELEGATE

PATIENCE = 1.5  # seconds in the Python form, after which compiling is likely to pay


class EntryPoint:
    def __init__(self) -> None:
        self._compiled = 0
        self._spent = 0.0
        self._has_looked = False
        self._callback = DELEGATE(self._as_python)

    def address(self, is_large: bool = False) -> int:
        """Machine code is used if an earlier run left some, or if the work is large or has gone on long."""
        if not self._compiled and (
            is_large or self._spent > PATIENCE or (not self._has_looked and cached(interpret, "", grows=True))
        ):
            self._compiled = machine_code(interpret, "", "the interpreter", grows=True)
        self._has_looked = True
        return self._compiled or ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def _as_python(self, address: int, request: int, argument: int) -> int:
        start, state = time.perf_counter(), object_at(address)
        result = guarded(interpret, state, request, argument)
        state.pin()
        self._spent += time.perf_counter() - start
        return result


ENTRY_POINT = EntryPoint()
