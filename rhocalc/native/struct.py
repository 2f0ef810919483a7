"""The data that kernels work on, laid out so that Python and machine code see the same memory.

A `Struct` holds named scalars and flat arrays. A `Record` gives names to a few consecutive items of an array.
"""

import ctypes
from array import array
from struct import Struct as Layout
from typing import Annotated, Any, ClassVar, Self, get_type_hints
from weakref import ref

# An `array.array` or a contiguous NumPy array. Only the first kind can grow.
Bytes = Annotated[Any, "uint8", "B"]
Ints = Annotated[Any, "int32", "i"]
Longs = Annotated[Any, "int64", "q"]
Words = Annotated[Any, "uint64", "Q"]
Floats = Annotated[Any, "float64", "d"]

# Machine code sees an array as three words: its address, its length, and the Python object.
ADDRESS, LENGTH, OBJECT, ARRAY_WORDS = range(4)


class Struct(ctypes.Structure):
    """Subclass it under `@struct`, with fields annotated `int`, `float`, an array type or another struct."""

    scalars: ClassVar[dict[str, type]]
    arrays: ClassVar[dict[str, tuple[str, str]]]
    nested: ClassVar[dict[str, type[Struct]]]
    moves: ClassVar[bool] = True  # whether its arrays may be replaced or grow after the first call
    _layout: ClassVar[Layout]

    def __init__(self, **fields: Any) -> None:
        self._located: dict[str, tuple[ref[Any], int, int]] = {}
        for name, (_, code) in self.arrays.items():
            setattr(self, name, array(code))
        for name, value in fields.items():
            setattr(self, name, value)

    def alias(self) -> Self:
        """A struct over the same arrays. Each thread needs its own, since `pin` writes to it."""
        return type(self)(**{name: getattr(self, name) for name in (*self.scalars, *self.arrays)})

    def pin(self) -> int:
        """Record where each array is now, since growing moves it, and give this struct's address."""
        if self.moves or not self._addresses[0]:
            fields, words = self.__dict__, [id(self)]
            for name in self.arrays:
                values = fields[name]
                words += values.buffer_info() if type(values) is array else self._locate(name)
                words.append(id(values))
            for name in self.nested:
                words.append(fields[name].pin())
            self._layout.pack_into(self, 0, *words)
        return ctypes.addressof(self)

    def _locate(self, name: str) -> tuple[int, int]:
        """NumPy is slow to give an address, so that is remembered until the array is replaced."""
        values, known = getattr(self, name), self._located.get(name)
        if not known or known[0]() is not values:
            if values.dtype != (dtype := self.arrays[name][0]) or not values.flags.c_contiguous:
                raise TypeError(f"{name} must be a contiguous array of {dtype}")
            known = self._located[name] = ref(values), values.ctypes.data, values.size
        return known[1:]


def struct[S: Struct](cls: type[S]) -> type[S]:
    """Lay a struct out in words: the Python object, the arrays, the nested structs, and the scalars."""
    hints = {n: h for n, h in get_type_hints(cls, include_extras=True).items() if n in cls.__annotations__}
    cls.scalars = {name: hint for name, hint in hints.items() if hint in (int, float)}
    cls.arrays = {name: hint.__metadata__ for name, hint in hints.items() if hasattr(hint, "__metadata__")}
    cls.nested = {n: hint for n, hint in hints.items() if isinstance(hint, type) and issubclass(hint, Struct)}
    words = 1 + ARRAY_WORDS * len(cls.arrays) + len(cls.nested)
    cls._layout = Layout(f"{words}Q")
    cls._fields_ = [
        ("_addresses", ctypes.c_uint64 * words),
        *((name, ctypes.c_int64 if hint is int else ctypes.c_double) for name, hint in cls.scalars.items()),
    ]
    return cls


class Record:
    """Names for consecutive items of an array. It costs nothing in machine code.

    class Link(Record):
        item: int
        next: int

    Link(values, 6).next  # values[7]
    """

    __slots__ = ("at", "values")
    fields: ClassVar[tuple[str, ...]] = ()

    def __init__(self, values: Any, at: int) -> None:
        self.values = values
        self.at = at

    def __init_subclass__(cls) -> None:
        cls.fields = (*cls.fields, *cls.__annotations__)
        for position, name in enumerate(cls.fields):
            setattr(cls, name, _item(position))

    @property
    def end(self) -> int:
        """The offset that follows the last field."""
        return self.at + len(self.fields)


def _item(position: int) -> property:
    def read(record: Record) -> Any:
        return record.values[record.at + position]

    def write(record: Record, value: Any) -> None:
        record.values[record.at + position] = value

    return property(read, write)
