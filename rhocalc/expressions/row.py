"""`Operator`: one row of the table of operators, with its types and its form in each back end."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from attrs import Factory, field, frozen

from rhocalc.native.kernel import inline
from rhocalc.native.registry import KERNELS


class Kind(NamedTuple):
    """The type of an argument or a result. With no `types`, it takes in every value."""

    description: str
    types: frozenset[type] = frozenset()


WHOLE = Kind("a whole number", frozenset({int}))
REAL = Kind("a real number", frozenset({int, Fraction, float}))
NUMBER = Kind("a number", REAL.types | {complex})
TRUTH = Kind("true or false", frozenset({bool}))
ANY = Kind("a value")


class Monotone(NamedTuple):
    """The interval form of an operator that only rises (1) or only falls (-1) in each argument."""

    directions: tuple[int, ...]


RISING, FALLING = Monotone((1,)), Monotone((-1,))


class Fold(NamedTuple):
    """Marks an operator on a list, whose forms combine the result so far with one more item."""

    start: float  # the result before the first item
    averages: bool = False  # the result is finally divided by the number of items

    @property
    def allows_empty(self) -> bool:
        return math.isfinite(self.start) and not self.averages


type Form = Callable[..., Any]


@frozen(eq=False)
class Operator:
    """In the machine, array and interval forms, a truth is 1 or 0 and an undefined value is NaN."""

    name: str
    takes: tuple[Kind, ...]
    gives: Kind
    exact: Form  # on Python's own values; it raises ArithmeticError or ValueError if there is no result
    machine: Form | None = None  # a kernel on floats
    array: Form | None = None  # on NumPy arrays
    symbolic: Form | None = None  # on sympy expressions, after a first argument `holds(left, "<", right)`
    interval: Form | Monotone | None = None  # a kernel on (lower, upper) pairs
    notation: Literal["function", "infix", "prefix", "method", "constant", "special"] = "function"
    least: int = field(default=Factory(lambda row: len(row.takes), takes_self=True))  # arguments
    most: float = field(default=Factory(lambda row: len(row.takes), takes_self=True))
    rational: bool = False  # rational arguments give a rational result
    tolerant: bool = False  # the forms on floats take a last argument `slack`; see `floats.minus`
    fold: Fold | None = None
    draws: bool = False  # the exact and machine forms take the generator's words as a first argument

    def __attrs_post_init__(self) -> None:
        for form in (self.machine, self.interval):
            if callable(form) and form not in KERNELS:
                inline(form)
