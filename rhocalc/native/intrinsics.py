"""Tells numba what the primitives and the vector lanes are in machine code."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.imputils import lower_constant

from rhocalc.native import lanes, primitives
from rhocalc.native.layouts import INT, define, item_address, tagged, unwind_if_raised


def _invoke(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    shape = ir.FunctionType(ir.DoubleType(), [argument.type for argument in arguments[1:]])
    return builder.call(builder.inttoptr(arguments[0], shape.as_pointer()), arguments[1:])


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    flag = ir.IntType(32)
    shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
    address = item_address(context, builder, signature.args[0], arguments[0], arguments[1], span=0)
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), flag(0), flag(3), flag(1)])
    return context.get_dummy_value()


def _word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return arguments[0]


def _high_product(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    product = builder.mul(*(builder.zext(word, ir.IntType(128)) for word in arguments))
    return builder.trunc(builder.lshr(product, ir.IntType(128)(64)), ir.IntType(64))


def _delegate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    shape = ir.FunctionType(INT, [INT] * 3)
    result = builder.call(builder.inttoptr(arguments[0], shape.as_pointer()), arguments[1:])
    return unwind_if_raised(context, builder, result)


def _cast_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


def _fma(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.fma(*arguments)


define(math.fma, lambda a, b, c: types.float64(*[types.float64] * 3), _fma)
define(primitives.delegate, lambda at, state, a, b: types.int64(*[types.int64] * 4), _delegate)
define(primitives.signed_bits, lambda number: types.int64(types.float64), _cast_bits)
define(primitives.from_bits, lambda bits: types.float64(types.int64), _cast_bits)
define(
    primitives.invoke, lambda at, state, a, b: types.float64(types.int64, state, *[types.int64] * 2), _invoke
)
define(primitives.prefetch, lambda values, index: types.none(values, types.int64), _prefetch)
define(primitives.high_product, lambda a, b: types.int64(types.uint64, types.uint64), _high_product)
define(primitives.pattern, lambda number: types.uint64(types.float64), _cast_bits)
define(primitives.word, lambda number: types.uint64(types.uint64), _word)


class TableType(types.CPointer):  # type: ignore[misc]
    pass


def _table(context: Any, builder: Any, kind: TableType, table: primitives.Table) -> Any:
    floats = ir.Constant(ir.ArrayType(ir.DoubleType(), len(table)), list(table))
    return builder.bitcast(cgutils.global_constant(builder, "table", floats), context.get_value_type(kind))


extending.register_model(TableType)(extending.models.PointerModel)
extending.typeof_impl.register(primitives.Table)(lambda table, context: TableType(types.float64))
lower_constant(TableType)(_table)

_VECTOR = ir.VectorType(ir.DoubleType(), 4)


class LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = LanesType("lanes")
extending.register_model(LanesType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _gather(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = ir.Constant(_VECTOR, ir.Undefined)
    for position, value in enumerate(arguments):
        vector = builder.insert_element(vector, value, ir.IntType(32)(position))
    return vector


def _vector_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = item_address(context, builder, signature.args[0], arguments[0], arguments[1], span=4)
    return builder.bitcast(address, _VECTOR.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = builder.load(_vector_at(context, builder, signature, arguments), align=8)
    return tagged(builder, vector, signature.args[0].name)


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _vector_at(context, builder, signature, arguments)
    tagged(builder, builder.store(arguments[2], address, align=8), signature.args[0].name)
    return context.get_dummy_value()


def _at_most(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<=", *arguments), ir.IntType(4))
    return builder.ctpop(builder.zext(bits, ir.IntType(64)))


def _lanewise(operation: Callable[..., Any], instruction: str) -> None:
    extending.type_callable(operation)(lambda context: lambda x, y: _LANES if x == y == _LANES else None)
    extending.lower_builtin(operation, _LANES, _LANES)(
        lambda _, builder, __, args: getattr(builder, instruction)(*args)
    )


def _ceiling(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    shape = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, "llvm.ceil.v4f64"), arguments)


_lanewise(operator.add, "fadd")
_lanewise(operator.mul, "fmul")
define(lanes.lanes, lambda a, b, c, d: _LANES(*[types.float64] * 4), _gather)
define(lanes.ceiling, lambda x: _LANES(x), _ceiling)
define(lanes.store, lambda values, at, x: types.none(values, types.int64, x), _store)
define(lanes.at_most, lambda x, y: types.int64(x, y), _at_most)
define(lanes.load, lambda values, at: _LANES(values, types.int64), _load)
define(
    lanes.lane,
    lambda x, position: types.float64(x, types.int64),
    lambda _, builder, __, args: builder.extract_element(*args),
)
