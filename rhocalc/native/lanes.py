"""Four floats at a time. In machine code they are one vector register."""

import math
import operator
from typing import NamedTuple

from rhocalc.native.struct import Floats


class Lanes(NamedTuple):
    a: float
    b: float
    c: float
    d: float

    def __add__(self, other: Lanes) -> Lanes:  # type: ignore[override]
        return Lanes(*map(operator.add, self, other))

    def __mul__(self, other: Lanes) -> Lanes:  # type: ignore[override]
        return Lanes(*map(operator.mul, self, other))


def lanes(a: float, b: float, c: float, d: float) -> Lanes:
    return Lanes(a, b, c, d)


def load(values: Floats, at: int) -> Lanes:
    return Lanes(*values[at : at + 4])


def store(values: Floats, at: int, x: Lanes) -> None:
    values[at], values[at + 1], values[at + 2], values[at + 3] = x


def lane(x: Lanes, position: int) -> float:
    return x[position]


def ceiling(x: Lanes) -> Lanes:
    return Lanes(*map(math.ceil, x))


def at_most(x: Lanes, y: Lanes) -> int:
    """In how many lanes x is at most y."""
    return sum(map(operator.le, x, y))
