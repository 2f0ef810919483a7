"""Kernels: the functions of one float and the random draws, by number. The operator table has their code."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any

from rhocalc.calculus.values import number as as_number
from rhocalc.expressions.row import NUMBER, REAL, Operator
from rhocalc.expressions.table import NUMERIC
from rhocalc.interpreter.state import State
from rhocalc.interpreter.values.arithmetic import boxed, real, to_float
from rhocalc.interpreter.values.heap import FLOAT, NOTHING
from rhocalc.native.host import hosted
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.struct import Words

# A kernel cannot index a table of functions, so each row gets a copy of one of the next three functions.
# In each copy, these two names stand for the row's machine form and for the copy of the next row.
_form: Callable[..., float]
_next: Callable[..., float]


def _function(generator: Words, number: int, x: float, y: float) -> float:
    return _form(x) if number == 0 else _next(generator, number - 1, x, y)  # noqa: F821


def _draw_by_one(generator: Words, number: int, x: float, y: float) -> float:
    return _form(generator, x) if number == 0 else _next(generator, number - 1, x, y)  # noqa: F821


def _draw_by_two(generator: Words, number: int, x: float, y: float) -> float:
    return _form(generator, x, y) if number == 0 else _next(generator, number - 1, x, y)  # noqa: F821


@inline
def _no_row(generator: Words, number: int, x: float, y: float) -> float:
    return math.nan


def _is_exact_on_floats(row: Operator) -> bool:
    """Whether the row's exact form is its machine form on the nearest float."""
    is_inexact = row.gives in (NUMBER, REAL) and not (row.rational or row.tolerant)
    return bool(row.machine) and is_inexact and len(row.takes) == 1


def _chained(rows: Sequence[Operator]) -> Callable[[Words, int, float, float], float]:
    chain = _no_row
    for row in reversed(rows):
        model = (_draw_by_one, _draw_by_two)[len(row.takes) - 1] if row.draws else _function
        names: dict[str, Any] = {"__name__": __name__, "_form": row.machine, "_next": chain}
        link = FunctionType(model.__code__, names, f"_from_{row.name}")
        link.__qualname__, link.__annotations__ = link.__name__, model.__annotations__
        chain = inline(link)
    return chain


_ROWS = [row for row in NUMERIC if row.draws or _is_exact_on_floats(row)]
FUNCTIONS = {row.name: number for number, row in enumerate(_ROWS) if not row.draws}
DISTRIBUTIONS = {row.name: number for number, row in enumerate(_ROWS) if row.draws}
_by_number = _chained(_ROWS)


@kernel
def call(s: State, number: int, first: int, second: int) -> int:
    """The word that a function or a draw gives, or NOTHING. With one argument, the second is ignored."""
    x, y = to_float(s, first), to_float(s, second)
    if math.isnan(x + y):
        x, y = _rounded(s, first), _rounded(s, second)
    result = math.nan if math.isnan(x + y) else _by_number(s.machine.random, number, x, y)
    word = real(s, result)
    return _large(s, boxed(s, FLOAT, result)) if word == NOTHING and abs(result) < math.inf else word


@inline
def _rounded(s: State, word: int) -> float:
    return to_float(s, _float_in_python(s, word))


@hosted
def _float_in_python(s: State, word: int) -> int:
    """A draw cannot be left to Python, so Python only converts what `to_float` cannot."""
    value = s.host.codec.decode(word)
    with suppress(OverflowError):
        if type(value) in REAL.types:
            return boxed(s, FLOAT, float(value))
    return NOTHING


@hosted
def _large(s: State, word: int) -> int:
    return int(s.host.codec.encode(as_number(to_float(s, word))))
