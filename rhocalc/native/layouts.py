"""Tells numba what structs, arrays and records are in machine code, and how to call Python from there."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr

from rhocalc.native import host
from rhocalc.native.registry import CHECKED
from rhocalc.native.struct import ADDRESS, ARRAY_WORDS, LENGTH, Record, Struct

INT = ir.IntType(64)
ADDRESS_MARK = "rhocalc.address"  # on each load of an array's address


class ArrayType(types.Type):  # type: ignore[misc]
    """It points at the words that describe an array, so it stays right when the array grows."""

    def __init__(self, dtype: str) -> None:
        super().__init__(f"array of {dtype}")
        self.item = getattr(types, dtype)


class StructType(types.Type):  # type: ignore[misc]
    def __init__(self, layout: type[Struct]) -> None:
        super().__init__(f"{layout.__module__}.{layout.__name__}")
        self.fields: dict[str, tuple[int, Any]] = {}
        offset = 1
        for name, (dtype, _) in layout.arrays.items():
            self.fields[name], offset = (offset, ArrayType(dtype)), offset + ARRAY_WORDS
        for name, hint in (layout.nested | layout.scalars).items():
            self.fields[name], offset = (offset, numba_type(hint)), offset + 1


class RecordType(types.Type):  # type: ignore[misc]
    def __init__(self, layout: type[Record], array: ArrayType) -> None:
        super().__init__(f"{layout.__module__}.{layout.__name__} in {array}")
        self.fields, self.array = layout.fields, array


@cache
def numba_type(hint: type) -> Any:
    return StructType(hint) if issubclass(hint, Struct) else {int: types.int64, float: types.float64}[hint]


def define(primitive: Callable[..., Any], typer: Callable[..., Any], lowering: Callable[..., Any]) -> None:
    """Give a Python function a type and a spelling in machine code."""
    extending.type_callable(primitive)(lambda context: typer)
    extending.lower_builtin(primitive, types.VarArg(types.Any))(lowering)


def tagged(builder: Any, access: Any, region: str) -> Any:
    """Tell LLVM that a load or a store never overlaps one in another region."""
    module = builder.module
    kind = module.add_metadata([region, module.add_metadata(["rhocalc"]), INT(0)])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, INT(0)]))
    return access


def _word(builder: Any, base: Any, position: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(base, [INT(8 * position)], inbounds=True), kind.as_pointer())


def _load_address(builder: Any, base: Any, position: int, kind: Any) -> Any:
    address = tagged(builder, builder.load(_word(builder, base, position, kind)), "address")
    address.set_metadata(ADDRESS_MARK, builder.module.add_metadata([]))
    return address


def item_address(context: Any, builder: Any, kind: ArrayType, values: Any, index: Any, span: int = 1) -> Any:
    """The address of `span` items. With a span of 0, the index is not checked."""
    if CHECKED and span:
        length = _load_address(builder, values, LENGTH, INT)
        outside = builder.or_(
            builder.icmp_signed("<", index, INT(0)),
            builder.icmp_signed(">", index, builder.sub(length, INT(span))),
        )
        with builder.if_then(outside, likely=False):
            name = context.insert_const_string(builder.module, context.fndesc.qualname)
            call_python(context, builder, host.out_of_bounds, name, index, length)
    first = _load_address(builder, values, ADDRESS, context.get_value_type(kind.item).as_pointer())
    return builder.gep(first, [index])


def _load_item(context: Any, builder: Any, kind: ArrayType, values: Any, index: Any) -> Any:
    return tagged(builder, builder.load(item_address(context, builder, kind, values, index)), kind.name)


def _store_item(context: Any, builder: Any, kind: ArrayType, values: Any, index: Any, item: Any) -> Any:
    tagged(builder, builder.store(item, item_address(context, builder, kind, values, index)), kind.name)
    return context.get_dummy_value()


def unwind_if_raised(context: Any, builder: Any, result: Any) -> Any:
    with builder.if_then(builder.icmp_signed("==", result, INT(host.RAISED)), likely=False):
        context.call_conv.return_exc(builder)
    return result


def call_python(context: Any, builder: Any, function: Callable[..., Any], first: Any, *numbers: Any) -> Any:
    shape = ir.FunctionType(INT, [INT] * (2 + host.ARGUMENTS))
    dispatch = cgutils.get_or_insert_function(builder.module, shape, host.SYMBOL)
    dispatch.attributes.add("cold")
    padding = [INT(0)] * (host.ARGUMENTS - len(numbers))
    arguments = [INT(host.host_key(function)), builder.ptrtoint(first, INT), *numbers, *padding]
    return unwind_if_raised(context, builder, builder.call(dispatch, arguments))


def define_hosted(function: Callable[..., Any]) -> None:
    def typer(state: Any, a: Any = None, b: Any = None, c: Any = None, d: Any = None) -> Any:
        return types.int64(state, *[types.int64 for given in (a, b, c, d) if given is not None])

    define(function, typer, lambda context, builder, _, args: call_python(context, builder, function, *args))


def define_record(layout: type[Record]) -> None:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, arguments)

    define(layout, lambda values, at: RecordType(layout, values)(values, types.int64), build)


# ---- Arrays

extending.register_model(ArrayType)(extending.models.OpaqueModel)


def _on_arrays(
    operation: Callable[..., Any], typer: Callable[..., Any], lowering: Callable[..., Any]
) -> None:
    extending.type_callable(operation)(lambda context: typer)
    extending.lower_builtin(operation, ArrayType, types.VarArg(types.Any))(lowering)


def _reserve(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    short = builder.icmp_signed(">", arguments[1], _load_address(builder, arguments[0], LENGTH, INT))
    with builder.if_then(short, likely=False):
        call_python(context, builder, host.reserve, *arguments)
    return context.get_dummy_value()


_on_arrays(
    operator.getitem,
    lambda values, at: values.item(values, types.int64) if type(values) is ArrayType else None,
    lambda context, builder, signature, args: _load_item(context, builder, signature.args[0], *args),
)
_on_arrays(
    operator.setitem,
    lambda values, at, x: types.none(values, types.int64, values.item) if type(values) is ArrayType else None,
    lambda context, builder, signature, args: _store_item(context, builder, signature.args[0], *args),
)
_on_arrays(
    len,
    lambda values: types.int64(values) if type(values) is ArrayType else None,
    lambda _, builder, __, args: _load_address(builder, args[0], LENGTH, INT),
)
define(host.reserve, lambda values, length: types.none(values, types.int64), _reserve)


# ---- Structs

extending.register_model(StructType)(extending.models.OpaqueModel)


class _StructFields(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> Any:
        return owner.fields[name][1] if name in owner.fields else None


def _get_field(context: Any, builder: Any, owner: StructType, base: Any, name: str) -> Any:
    position, kind = owner.fields[name]
    if type(kind) is ArrayType:
        return _word(builder, base, position, ir.IntType(8))
    if type(kind) is StructType:
        return _load_address(builder, base, position, context.get_value_type(kind))
    address = _word(builder, base, position, context.get_value_type(kind))
    return tagged(builder, builder.load(address), f"{owner}.{name}")


def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    owner, given = signature.args
    position, kind = owner.fields[name]
    value = context.cast(builder, arguments[1], given, kind)
    tagged(
        builder, builder.store(value, _word(builder, arguments[0], position, value.type)), f"{owner}.{name}"
    )


infer_getattr(_StructFields)
extending.lower_getattr_generic(StructType)(_get_field)
extending.lower_setattr_generic(StructType)(_set_field)


# ---- Records

extending.register_model(RecordType)(
    lambda manager, kind: extending.models.StructModel(
        manager, kind, [("values", kind.array), ("at", types.int64)]
    )
)


def _wide(item: Any) -> Any:
    return item if item in (types.float64, types.uint64) else types.int64


class _RecordFields(AttributeTemplate):  # type: ignore[misc]
    key = RecordType

    def generic_resolve(self, owner: RecordType, name: str) -> Any:
        return (
            _wide(owner.array.item)
            if name in owner.fields
            else types.int64
            if name in ("at", "end")
            else None
        )


def _place(builder: Any, record: Any, position: int) -> tuple[Any, Any]:
    return builder.extract_value(record, 0), builder.add(builder.extract_value(record, 1), INT(position))


def _get_item(context: Any, builder: Any, owner: RecordType, record: Any, name: str) -> Any:
    if name not in owner.fields:
        return _place(builder, record, len(owner.fields) if name == "end" else 0)[1]
    item = _load_item(context, builder, owner.array, *_place(builder, record, owner.fields.index(name)))
    return context.cast(builder, item, owner.array.item, _wide(owner.array.item))


def _set_item(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    owner, given = signature.args
    item = context.cast(builder, arguments[1], given, owner.array.item)
    _store_item(context, builder, owner.array, *_place(builder, arguments[0], owner.fields.index(name)), item)


infer_getattr(_RecordFields)
extending.lower_getattr_generic(RecordType)(_get_item)
extending.lower_setattr_generic(RecordType)(_set_item)
