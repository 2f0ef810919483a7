"""Fits a Dataset to netCDF 3, so that `to_netcdf` can store it with any engine.

That format has no integers over 32 bits, no lists of strings, and room for one empty axis.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import xarray as xr

_INT32 = range(-(2**31), 2**31)
_EXACT_FLOAT = 2**53


class Lines(str):
    """Strings that are read as a list, and stored as one text with a line for each."""

    __slots__ = ("_lines",)
    _lines: list[str]

    def __new__(cls, lines: Iterable[str]) -> Self:
        self = super().__new__(cls, "\n".join(own := list(lines)))
        self._lines = own
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Lines, (self._lines,)

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: Any) -> Any:
        return self._lines[index]

    def __eq__(self, other: object) -> bool:
        return other == (self._lines if isinstance(other, list) else str(self))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(self._lines)

    __hash__ = str.__hash__


def storable(data: xr.Dataset) -> xr.Dataset:
    """The same values, marked with a type that netCDF 3 has wherever it lacks their own."""
    data = data.assign_attrs({name: _attribute(value) for name, value in data.attrs.items()})
    for variable in data.variables.values():
        values = variable.values
        if values.dtype.kind in "iu" and values.size:
            largest = max(int(values.max()), -int(values.min()))
            if largest not in _INT32:
                variable.encoding["dtype"] = "float64" if largest <= _EXACT_FLOAT else "U21"
        elif values.dtype == object and set(map(type, values.flat)) != {str}:
            labels = np.array(list(set(values.flat)))
            exact = labels.dtype.kind in "if" and labels.size and abs(labels).max() <= _EXACT_FLOAT
            variable.encoding["dtype"] = "float64" if exact else labels.astype(str).dtype
    return data


def _attribute(value: Any) -> Any:
    if value is None:
        return np.nan
    if isinstance(value, int) and value not in _INT32:
        return float(value) if abs(value) <= _EXACT_FLOAT else str(value)
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return Lines(value)
    return value
