"""Marks functions as kernels, and loads their machine code from the cache.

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
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any

lazy import llvmlite
lazy import llvmlite.binding as llvm

from rhocalc.errors import RhoError
from rhocalc.files import cache_folder, replacing
from rhocalc.native import host
from rhocalc.native.registry import CHECKED, KERNELS
from rhocalc.native.struct import Record, Struct
lazy from rhocalc.native.compiler import object_file

__all__ = ["KERNELS", "Native", "cached", "inline", "kernel", "machine_code"]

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


class Native[S: Struct]:
    """A function from a struct to an int, run as machine code with the GIL released.

    Unless it `grows`, no array may move while it runs, which lets it keep their addresses in registers.
    """

    def __init__(self, function: Callable[[S], int], what: str, grows: bool = False) -> None:
        self.function = function
        self.what = what
        self.grows = grows
        self._call: Callable[[int], int] | None = None

    def __call__(self, state: S) -> int:
        return (self._call or self.load())(state.pin())

    def load(self) -> Callable[[int], int]:
        """The function, over the address of a struct that is pinned."""
        with _LOCK:
            if self._call is None:
                address = machine_code(self.function, "", self.what, self.grows)
                entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(address)

                def call(state: int) -> int:
                    result: int = entry(state)
                    host.raise_pending()
                    return result

                self._call = call
            return self._call


def cached(function: Callable[..., Any], source: str, grows: bool = False) -> bytes | None:
    """The object file of an earlier compilation, unless it is missing or damaged."""
    with suppress(OSError):
        content = _cache_file(function, source, grows).read_bytes()
        if hashlib.sha256(content[_CHECKSUM:]).digest() == content[:_CHECKSUM]:
            return content[_CHECKSUM:]
    return None


def machine_code(function: Callable[..., Any], source: str, what: str, grows: bool = False) -> int:
    """The address of a function, compiled if need be. `source` is its text, if that was generated."""
    with _LOCK:
        llvm.add_symbol(host.SYMBOL, ctypes.cast(host.DISPATCH, ctypes.c_void_p).value)
        code = cached(function, source, grows)
        if code is None:
            print(f"rhocalc: compiling {what}; this happens once", file=sys.stderr, flush=True)
            code = object_file(function, _target_machine(), grows)
            try:
                cache_folder().mkdir(parents=True, exist_ok=True)
                with replacing(_cache_file(function, source, grows)) as scratch:
                    scratch.write_bytes(hashlib.sha256(code).digest() + code)
            except OSError, RhoError:
                advice = "so the next run will compile again; set RHOCALC_CACHE to another folder"
                print(f"rhocalc: {cache_folder()} cannot be written, {advice}", file=sys.stderr)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _ENGINES.append(engine)
        return int(engine.get_function_address("entry"))


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = _processor()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=3, codemodel="jitdefault", jit=True)


@cache
def _processor() -> tuple[str, str, str]:
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@cache
def _compiler_versions() -> tuple[str, bytes]:
    """numba's version is read from its file, since importing numba or its metadata is slow."""
    spec = find_spec("numba")
    assert spec and spec.origin
    return llvmlite.__version__, Path(spec.origin).with_name("_version.py").read_bytes()


def _cache_file(function: Callable[..., Any], source: str, grows: bool) -> Path:
    ingredients: dict[Any, None] = dict.fromkeys(sorted(Path(__file__).parent.glob("*.py")))
    _collect(function, ingredients)
    settings = function.__name__, source, grows, CHECKED, _processor(), _compiler_versions()
    digest = hashlib.sha256(repr(settings).encode())
    for one in ingredients:
        digest.update(
            one.read_bytes() if isinstance(one, Path) else b"" if callable(one) else repr(one).encode()
        )
    return cache_folder() / f"{function.__name__}-{digest.hexdigest()[:32]}.o"


def _collect(function: Callable[..., Any], found: dict[Any, None]) -> None:
    """Find what a function's machine code depends on: kernels, source files, layouts and constants."""
    found[function] = None
    if module := sys.modules.get(function.__module__):
        found[_path(module.__file__)] = None
    for hint in function.__annotations__.values():
        if isinstance(hint, type) and issubclass(hint, Struct):
            found[_layout(hint)] = None
    for name in function.__code__.co_names:
        used = function.__globals__.get(name)
        if isinstance(used, int | float):
            found[name, used] = None
        elif isinstance(used, type) and issubclass(used, Record):
            found[name, used.fields] = None
        elif isinstance(used, FunctionType) and used not in KERNELS:
            found[name, host.host_key(used)] = None
        elif isinstance(used, FunctionType) and used not in found:
            _collect(used, found)


@cache
def _layout(kind: type[Struct]) -> str:
    return repr((kind.scalars, kind.arrays, {name: _layout(inner) for name, inner in kind.nested.items()}))


_path = cache(Path)
