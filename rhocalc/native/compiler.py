"""Compiles a kernel, with numba and LLVM, to an object file that can be loaded without numba.

numba only types each kernel and writes its LLVM code. Optimising and generating machine code are left until
all the kernels are linked, since doing that for each one as well would double the wait.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, get_type_hints

import llvmlite.binding as llvm
from numba import extending, types
from numba.core import codegen, compiler
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global

from rhocalc import limits
from rhocalc.native import host, intrinsics, layouts  # noqa: F401 - importing `intrinsics` defines them
from rhocalc.native.registry import KERNELS
from rhocalc.native.struct import Record

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_PYTHON_RUNTIME = re.compile(r"_?Py|numba_|NRT_|_ZN")
_registered: set[Any] = set()
_sources: dict[str, list[str]] = {}  # the LLVM code of each kernel, by its symbol


class _Transcript(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A numba library that keeps the code which it is given as text, and does nothing else."""

    def __init__(self, name: str) -> None:
        super().__init__(cpu_target.target_context.codegen(), name)
        self.texts: list[str] = []

    def add_ir_module(self, module: Any) -> None:
        self.texts.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        """numba implements some of its built-in functions as libraries of their own."""
        super().add_linking_library(library)  # which has it link in what it needs
        text = library.get_llvm_str()
        for function in llvm.parse_assembly(text).functions:
            if not function.is_declaration:
                _sources.setdefault(function.name, [text])


def object_file(function: Callable[..., Any], machine: Any, grows: bool) -> bytes:
    """Unless arrays may grow during the call, LLVM is told that their addresses never change."""
    _define_new(_register, KERNELS)
    _define_new(layouts.define_hosted, host.HOSTED.values())
    _define_new(layouts.define_record, Record.__subclasses__())
    *arguments, result = map(layouts.numba_type, get_type_hints(function).values())
    with limits.bulk():
        symbol = _lowered(function, tuple(arguments), result).fndesc.mangled_name
    module = llvm.parse_assembly(_entry(symbol, arguments, result))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    while called := [f.name for f in module.functions if f.is_declaration and f.name in _sources]:
        for text in dict.fromkeys(text for name in called for text in _sources[name]):
            module.link_in(
                llvm.parse_assembly(text if grows else text.replace(layouts.ADDRESS_MARK, "invariant.load"))
            )
    for one in (*module.functions, *module.global_variables):
        if one.name != "entry" and not one.is_declaration:
            one.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    if needed := [f.name for f in module.functions if f.is_declaration and _PYTHON_RUNTIME.match(f.name)]:
        raise TypeError(f"{function.__name__} allocates or calls Python, which a kernel must not: {needed}")
    return bytes(machine.emit_object(module))


@cache
def _lowered(function: Callable[..., Any], arguments: tuple[Any, ...], result: Any = None) -> Any:
    flags, library = compiler.Flags(), _Transcript(function.__name__)
    options = _OPTIONS | {"nopython": True, "forceinline": KERNELS.get(function, False)}
    cpu_target.options.parse_as_flags(flags, options)
    flags.no_compile = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    lowered = compiler.compile_extra(*contexts, function, arguments, result, flags, {}, library=library)
    _sources[lowered.fndesc.mangled_name] = library.texts
    return lowered


def _define_new[T](define: Callable[[T], None], things: Iterable[T]) -> None:
    for thing in set(things) - _registered:
        define(thing)
        _registered.add(thing)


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
    """Have numba lower a kernel when it is first called, and just once for all widths of its integers."""

    def widened(kind: Any) -> Any:
        return types.int64 if isinstance(kind, types.Integer) and kind.signed else types.unliteral(kind)

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, given: tuple[Any, ...], keywords: Any) -> Any:
            return _lowered(function, tuple(map(widened, given))).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.call_internal(builder, _lowered(function, signature.args).fndesc, signature, arguments)

    infer_global(function, types.Function(Call))
    extending.lower_builtin(function, types.VarArg(types.Any))(call)
