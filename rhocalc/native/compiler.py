"""Compiles a kernel, with numba and LLVM, to an object file that can be loaded without numba."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, get_type_hints

import llvmlite.binding as llvm
import numba
from numba import extending, types
from numba.core import config
from numba.core.typing.templates import AbstractTemplate, infer_global

from rhocalc.native import host, intrinsics, layouts  # noqa: F401 - importing `intrinsics` defines them
from rhocalc.native.registry import KERNELS
from rhocalc.native.struct import Record

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_PYTHON_RUNTIME = re.compile(r"_?Py|numba_|NRT_")
_registered: set[Any] = set()
_libraries: dict[str, Any] = {}  # of each compiled kernel, by its symbol


def object_file(function: Callable[..., Any], machine: Any, grows: bool) -> bytes:
    """Unless arrays may grow during the call, LLVM is told that their addresses never change."""
    _define_new(_register, KERNELS)
    _define_new(layouts.define_hosted, host.HOSTED.values())
    _define_new(layouts.define_record, Record.__subclasses__())
    *arguments, result = map(layouts.numba_type, get_type_hints(function).values())
    with _unoptimised():
        (compiled,) = numba.njit(result(*arguments), **_OPTIONS)(function).overloads.values()
    _libraries[compiled.fndesc.mangled_name] = compiled.library
    module = llvm.parse_assembly(_entry(compiled.fndesc.mangled_name, arguments, result))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # Linking is left until now, or numba would optimise each kernel again for every level of callers.
    while called := [f.name for f in module.functions if f.is_declaration and f.name in _libraries]:
        for name in called:
            code = _libraries[name].get_llvm_str()
            module.link_in(
                llvm.parse_assembly(code if grows else code.replace(layouts.ADDRESS_MARK, "invariant.load"))
            )
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name != "entry" and not symbol.is_declaration:
            symbol.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    if needed := [f.name for f in module.functions if _PYTHON_RUNTIME.match(f.name)]:
        raise TypeError(f"{function.__name__} allocates or calls Python, which a kernel must not: {needed}")
    return bytes(machine.emit_object(module))


def _define_new[T](define: Callable[[T], None], things: Iterable[T]) -> None:
    for thing in set(things) - _registered:
        define(thing)
        _registered.add(thing)


@contextmanager
def _unoptimised() -> Iterator[None]:
    """The linked module is optimised as a whole, so numba's own passes would only double the wait."""
    level = config.OPT
    config.OPT = type(level)(0)
    try:
        yield
    finally:
        config.OPT = level


def _entry(symbol: str, arguments: list[Any], result: Any) -> str:
    """A C function around numba's convention of a status and two outputs. Numba's own would need Python."""
    kinds = [{types.int64: "i64", types.float64: "double"}.get(kind, "ptr") for kind in (result, *arguments)]
    given = ", ".join(f"{kind} %a{n}" for n, kind in enumerate(kinds[1:]))
    return f"""
        declare i32 @"{symbol}"(ptr, ptr, {given})
        define {kinds[0]} @entry({given}) {{
          %result = alloca {kinds[0]}
          %exception = alloca ptr
          %status = call i32 @"{symbol}"(ptr %result, ptr %exception, {given})
          %raised = icmp ne i32 %status, 0
          br i1 %raised, label %fault, label %done
        fault:
          ret {kinds[0]} {host.RAISED if result == types.int64 else "0x7FF8000000000000"}
        done:
          %value = load {kinds[0]}, ptr %result
          ret {kinds[0]} %value
        }}"""


def _register(function: Callable[..., Any]) -> None:
    """Compile a kernel when it is first called, and just once for all widths of its integers."""
    dispatcher = numba.njit(forceinline=KERNELS[function], **_OPTIONS)(function)

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, given: tuple[Any, ...], keywords: Any) -> Any:
            wide = tuple(types.int64 if isinstance(t, types.Integer) and t.signed else t for t in given)
            dispatcher.compile(wide)
            return dispatcher.overloads[wide].signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compiled = dispatcher.overloads[signature.args]
        _libraries[compiled.fndesc.mangled_name] = compiled.library
        return context.call_internal(builder, compiled.fndesc, signature, arguments)

    infer_global(function, types.Function(Call))
    extending.lower_builtin(function, types.VarArg(types.Any))(call)
