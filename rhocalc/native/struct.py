"""The one argument of a kernel: named scalars and flat arrays, seen alike by Python and by machine code."""

import ctypes
from array import array
from collections.abc import Callable
from operator import itemgetter
from struct import Struct as Layout
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_type_hints

# An `array.array` or a contiguous NumPy array. Machine code sees a bare pointer, with no length.
Bytes = Annotated[Any, "uint8", "B"]
Ints = Annotated[Any, "int32", "i"]
Longs = Annotated[Any, "int64", "q"]
Words = Annotated[Any, "uint64", "Q"]
Floats = Annotated[Any, "float64", "d"]


class Struct(ctypes.Structure):
    """Subclass it under `@struct`, with fields annotated `int`, `float`, an array type or another struct."""

    scalars: ClassVar[dict[str, type]]
    arrays: ClassVar[dict[str, tuple[str, str]]]
    nested: ClassVar[dict[str, type[Struct]]]
    moves: ClassVar[bool] = True  # whether its arrays may be replaced or grow after the first call
    _layout: ClassVar[Layout]
    _offset: ClassVar[int]
    _buffers: ClassVar[Callable[[dict[str, Any]], tuple[Any, ...]]]

    def __init__(self, **fields: Any) -> None:
        for name, (_, code) in self.arrays.items():
            setattr(self, name, array(code))
        for name, value in fields.items():
            setattr(self, name, value)

    def alias(self) -> Self:
        """One over the same arrays. Threads need one each, since `pin` writes to it."""
        return type(self)(**{name: getattr(self, name) for name in (*self.scalars, *self.arrays)})

    def pin(self) -> int:
        """Record where each array is now, since growing moves it, and give this struct's address."""
        if self.moves or not self._addresses[0]:
            buffers = type(self)._buffers(self.__dict__)
            try:
                addresses = [*map(_START, map(array.buffer_info, buffers))]
            except TypeError:
                addresses = [*map(_address, buffers, self.arrays.items())]
            for name in self.nested:
                addresses.append(getattr(self, name).pin())
            self._layout.pack_into(self, self._offset, *addresses)
        return ctypes.addressof(self)


_START = itemgetter(0)


def _address(buffer: Any, field: tuple[str, tuple[str, str]]) -> int:
    if isinstance(buffer, array):
        return buffer.buffer_info()[0]
    name, (dtype, _) = field
    if buffer.dtype != dtype or not buffer.flags.c_contiguous:
        raise TypeError(f"{name} must be a contiguous array of {dtype}")
    return int(buffer.ctypes.data)


S = TypeVar("S", bound=Struct)


def struct[S: Struct](cls: type[S]) -> type[S]:
    hints = {n: h for n, h in get_type_hints(cls, include_extras=True).items() if n in cls.__annotations__}
    cls.scalars = {name: hint for name, hint in hints.items() if hint in (int, float)}
    cls.arrays = {name: hint.__metadata__ for name, hint in hints.items() if hasattr(hint, "__metadata__")}
    cls.nested = {n: hint for n, hint in hints.items() if isinstance(hint, type) and issubclass(hint, Struct)}
    fetch = itemgetter(*cls.arrays)
    cls._buffers = fetch if len(cls.arrays) > 1 else lambda fields: (fetch(fields),)
    cls._layout = Layout(f"{len(cls.arrays) + len(cls.nested)}Q")
    cls._offset = 8 * len(cls.scalars)
    cls._fields_ = [
        *((name, ctypes.c_int64 if hint is int else ctypes.c_double) for name, hint in cls.scalars.items()),
        ("_addresses", ctypes.c_uint64 * (len(cls.arrays) + len(cls.nested))),
    ]
    return cls
