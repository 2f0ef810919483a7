"""Marking functions as kernels, and loading their machine code from the cache.

numba's own cache needs numba imported, which takes longer than most runs. So numba compiles a kernel once
to a self-contained object file, and later processes load that with llvmlite alone.
"""

import ctypes
import hashlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, Generic, TypeVar

from rhocalc.errors import RhoError
from rhocalc.files import cache_folder, replacing
from rhocalc.native.struct import S

F = TypeVar("F", bound=Callable[..., Any])

KERNELS: dict[Callable[..., Any], bool] = {}  # each with whether it is always inlined
_LOCK = threading.RLock()
_ENGINES: list[object] = []  # code lives only as long as its engine
_CHECKSUM = hashlib.sha256().digest_size


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Let compiled code call this function. It may use numbers, structs, `math` and other kernels."""
    KERNELS[function] = False
    return function


def inline[F: Callable[..., Any]](function: F) -> F:
    """A kernel that is small or hot enough to be copied into each caller."""
    KERNELS[function] = True
    return function


class Native(Generic[S]):
    """A function from a struct to an int, run as machine code with the GIL released."""

    def __init__(self, function: Callable[[S], int], what: str) -> None:
        self.function = function
        self.what = what
        self._call: Callable[[int], int] | None = None

    def __call__(self, state: S) -> int:
        return (self._call or self.load())(state.pin())

    def load(self) -> Callable[[int], int]:
        with _LOCK:
            if self._call is None:
                address = machine_code(self.function, "", self.what)
                self._call = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(address)
            return self._call


def cached(function: Callable[..., Any], source: str) -> bytes | None:
    """The object file of an earlier compilation, unless it is missing or damaged."""
    with suppress(OSError):
        content = _cache_file(function, source).read_bytes()
        if hashlib.sha256(content[_CHECKSUM:]).digest() == content[:_CHECKSUM]:
            return content[_CHECKSUM:]
    return None


def machine_code(function: Callable[..., Any], source: str, what: str) -> int:
    """The address of a function, compiled if need be. `source` is its text, if that was generated."""
    import llvmlite.binding as llvm

    with _LOCK:
        code = cached(function, source)
        if code is None:
            print(f"rhocalc: compiling {what}; this happens once", file=sys.stderr, flush=True)
            from rhocalc.native.compiler import object_file

            code = object_file(function, target_machine())
            try:
                cache_folder().mkdir(parents=True, exist_ok=True)
                with replacing(_cache_file(function, source)) as scratch:
                    scratch.write_bytes(hashlib.sha256(code).digest() + code)
            except OSError, RhoError:
                advice = "so the next run will compile again; set RHOCALC_CACHE to another folder"
                print(f"rhocalc: {cache_folder()} cannot be written, {advice}", file=sys.stderr)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _ENGINES.append(engine)
        return int(engine.get_function_address("entry"))


def target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu, features, opt=3, codemodel="jitdefault", jit=True)


@cache
def _processor() -> tuple[str, str]:
    import llvmlite.binding as llvm

    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _cache_file(function: Callable[..., Any], source: str) -> Path:
    ingredients: dict[Any, None] = dict.fromkeys(sorted(Path(__file__).parent.glob("*.py")))
    _collect(function, ingredients)
    digest = hashlib.sha256(repr((function.__name__, source, _processor())).encode())
    for one in ingredients:
        digest.update(
            one.read_bytes() if isinstance(one, Path) else b"" if callable(one) else repr(one).encode()
        )
    return cache_folder() / f"{function.__name__}-{digest.hexdigest()[:32]}.o"


def _collect(function: Callable[..., Any], found: dict[Any, None]) -> None:
    """What a function's machine code depends on: kernels, source files and constants."""
    found[function] = None
    for thing in (function, *(hint for hint in function.__annotations__.values() if hasattr(hint, "arrays"))):
        if module := sys.modules.get(thing.__module__):
            found[_path(module.__file__)] = None
    for name in function.__code__.co_names:
        used = function.__globals__.get(name)
        if isinstance(used, int | float):
            found[name, used] = None
        elif isinstance(used, FunctionType) and used in KERNELS and used not in found:
            _collect(used, found)


_path = cache(Path)
