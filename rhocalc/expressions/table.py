"""The operators on numbers and truths, one row each. A new function needs only a new row here.

`row.Operator` says what a row holds. The operators on lists, maps and graphs have only an exact form, and
their rows are beside those values, in `rhocalc.calculus`.
"""

import cmath
import math
import operator
from fractions import Fraction
from functools import partial
from typing import Any

from attrs import evolve
lazy import numpy as np
lazy import sympy

from rhocalc import limits
from rhocalc.expressions import arrays, draws, floats, intervals
from rhocalc.expressions.floats import at_most, below, ceil, equal, greater, lesser, opposite
from rhocalc.expressions.intervals import less, negation, not_greater, same, wave
from rhocalc.expressions.row import (
    ANY,
    FALLING,
    NUMBER,
    REAL,
    RISING,
    TRUTH,
    WHOLE,
    Fold,
    Form,
    Kind,
    Monotone,
    Operator,
)
from rhocalc.native.kernel import inline


def _analytic(name: str, machine: Form, array: Form, interval: Form | Monotone) -> Operator:
    """A function that `math`, `cmath` and sympy all know by this name."""
    return Operator(
        name,
        (NUMBER,),
        NUMBER,
        exact=lambda x: getattr(cmath if type(x) is complex else math, name)(x),
        machine=machine,
        array=array,
        symbolic=lambda holds, x: getattr(sympy, name)(x),
        interval=interval,
    )


def _arithmetic(name: str, exact: Form, machine: Form, array: Form, **rest: Any) -> Operator:
    kind = rest.pop("kind", NUMBER)
    return Operator(name, (kind, kind), kind, exact, machine, array, notation="infix", rational=True, **rest)


def _comparison(name: str, kind: Kind, exact: Form, machine: Form, interval: Form) -> Operator:
    return Operator(
        name,
        (kind, kind),
        TRUTH,
        exact=exact,
        machine=machine,
        array=partial(arrays.compare, exact),
        symbolic=lambda holds, a, b: sympy.Integer(holds(a, name, b)),
        interval=interval,
        notation="infix",
        tolerant=True,
    )


def _rounding(name: str, exact: Form, machine: Form, array: Form, symbolic: Form) -> Operator:
    return Operator(name, (REAL,), WHOLE, exact, machine, array, symbolic, RISING, tolerant=True)


def _draw(machine: Form, arguments: int) -> Operator:
    def exact(state: Any, *given: Any) -> float:
        if math.isnan(drawn := float(machine(state, *map(float, given)))):
            raise ValueError
        return drawn

    return Operator(machine.__name__, (REAL,) * arguments, REAL, exact, machine, draws=True)


def _exact_divide(a: Any, b: Any) -> Any:
    return Fraction(a, b) if type(a) is int and type(b) is int else a / b


def _exact_power(base: Any, exponent: Any) -> Any:
    if type(exponent) is not int or type(base) not in (int, Fraction):
        return base**exponent if complex in (type(base), type(exponent)) else math.pow(base, exponent)
    exact = Fraction(base)
    bits = (max(abs(exact.numerator), exact.denominator).bit_length() - 1) * abs(exponent)
    if bits > limits.INTEGER_BITS and (type(base) is Fraction or exponent < 0):
        return math.pow(base, exponent)
    limits.within(bits, limits.INTEGER_BITS, "bits in a number")
    return exact**exponent


def _symbolic_extreme(relation: str, holds: Form, a: Any, b: Any) -> Any:
    """At a tie the simpler one wins, so a weight that meets its ceiling stays there."""
    a, b = sorted((a, b), key=lambda value: (len(value.free_symbols), sympy.count_ops(value)))
    return a if holds(a, relation, b) else b


_symbolic_min, _symbolic_max = partial(_symbolic_extreme, "<="), partial(_symbolic_extreme, ">=")


@inline
def _sin(x: float) -> float:
    return math.sin(x) if abs(x) < math.inf else math.nan


@inline
def _cos(x: float) -> float:
    return math.cos(x) if abs(x) < math.inf else math.nan


_PLUS = _arithmetic(
    "+",
    operator.add,
    floats.plus,
    arrays.plus,
    symbolic=lambda holds, a, b: a + b,
    interval=Monotone((1, 1)),
    tolerant=True,
)
_TIMES = _arithmetic(
    "*",
    operator.mul,
    floats.times,
    operator.mul,
    symbolic=lambda holds, a, b: a * b,
    interval=intervals.times,
)

_ARITHMETIC = (
    _PLUS,
    _TIMES,
    _arithmetic(
        "-",
        operator.sub,
        floats.minus,
        arrays.minus,
        symbolic=lambda holds, a, b: a - b,
        interval=Monotone((1, -1)),
        tolerant=True,
    ),
    _arithmetic(
        "/",
        _exact_divide,
        floats.divide,
        arrays.divide,
        symbolic=lambda holds, a, b: a / b,
        interval=intervals.divide,
    ),
    _arithmetic(
        "%",
        operator.mod,
        floats.modulo,
        arrays.modulo,
        symbolic=lambda holds, a, b: a - b * sympy.floor(a / b),
        interval=intervals.remainders,
        kind=REAL,
        tolerant=True,
    ),
    _arithmetic(
        "^",
        _exact_power,
        floats.power,
        arrays.power,
        symbolic=lambda holds, a, b: a**b,
        interval=intervals.power,
    ),
    Operator(
        "negate",
        (NUMBER,),
        NUMBER,
        exact=operator.neg,
        machine=lambda x: -x,
        array=operator.neg,
        symbolic=lambda holds, x: -x,
        interval=FALLING,
        notation="prefix",
        rational=True,
    ),
    Operator(
        "abs",
        (NUMBER,),
        REAL,
        exact=abs,
        machine=lambda x: abs(x),
        array=abs,
        symbolic=lambda holds, x: _symbolic_max(holds, x, -x) if x.is_real else abs(x),
        interval=intervals.absolute,
        rational=True,
    ),
    Operator(
        "clamp",
        (REAL, REAL, REAL),
        REAL,
        exact=lambda x, low, high: min(max(x, low), high),
        machine=lambda x, low, high: lesser(greater(x, low), high),
        array=lambda x, low, high: np.minimum(np.maximum(x, low), high),
        symbolic=lambda holds, x, low, high: _symbolic_min(holds, _symbolic_max(holds, x, low), high),
        interval=Monotone((1, 1, 1)),
        rational=True,
    ),
)

_ROUNDINGS = (
    _rounding("floor", math.floor, floats.floor, arrays.floor, lambda holds, x: sympy.floor(x)),
    _rounding(
        "ceil",
        math.ceil,
        ceil,
        lambda x, slack: 0.0 - arrays.floor(-x, slack),
        lambda holds, x: sympy.ceiling(x),
    ),
    _rounding(
        "round",
        lambda x: math.floor(abs(Fraction(x)) + Fraction(1, 2)) * (1 if x >= 0 else -1),
        floats.nearest,
        arrays.nearest,
        lambda holds, x: sympy.sign(x) * sympy.floor(abs(x) + sympy.S.Half),
    ),
    Operator(
        "div",
        (REAL, REAL),
        WHOLE,
        exact=lambda a, b: math.floor(a // b),
        machine=floats.quotient,
        array=arrays.quotient,
        symbolic=lambda holds, a, b: sympy.floor(a / b),
        interval=intervals.quotients,
        tolerant=True,
    ),
)

_ANALYTIC = (
    _analytic("exp", floats.exp, lambda x: np.exp(x), RISING),
    _analytic("tanh", lambda x: math.tanh(x), lambda x: np.tanh(x), RISING),
    _analytic(
        "log",
        lambda x: math.log(x) if 0 < x < math.inf else math.nan,
        lambda x: arrays.only_where((x > 0) & (x < math.inf), np.log(x)),
        lambda x: (math.log(x[0]), math.log(x[1])) if 0 < x[0] < math.inf else (math.nan, math.nan),
    ),
    _analytic(
        "sqrt",
        lambda x: math.sqrt(x) if 0 <= x < math.inf else math.nan,
        lambda x: arrays.only_where(x < math.inf, np.sqrt(x)),
        lambda x: (math.sqrt(x[0]), math.sqrt(x[1])) if 0 <= x[0] < math.inf else (math.nan, math.nan),
    ),
    _analytic("sin", _sin, lambda x: np.sin(x), lambda x: wave(x, _sin(x[0]), _sin(x[1]), math.pi / 2)),
    _analytic("cos", _cos, lambda x: np.cos(x), lambda x: wave(x, _cos(x[0]), _cos(x[1]), 0.0)),
    Operator("pi", (), REAL, lambda: math.pi, symbolic=lambda holds: sympy.pi, notation="constant"),
)

# Every number in a kernel or an array is already a real float.
_CONVERSIONS = (
    Operator("float", (REAL,), REAL, float, lambda x: x, operator.pos, lambda holds, x: x, RISING),
    Operator(
        "re",
        (NUMBER,),
        REAL,
        exact=lambda x: x.real,
        machine=lambda x: x,
        array=operator.pos,
        symbolic=lambda holds, x: sympy.re(x),
        interval=RISING,
        rational=True,
    ),
    Operator(
        "im",
        (NUMBER,),
        REAL,
        exact=lambda x: x.imag,
        machine=lambda x: 0.0 if x == x else x,
        array=lambda x: arrays.only_where(x == x, 0.0),
        symbolic=lambda holds, x: sympy.im(x),
        interval=RISING,
        rational=True,
    ),
)

_LOGIC = (
    _comparison("==", ANY, operator.eq, equal, same),
    _comparison(
        "!=",
        ANY,
        operator.ne,
        lambda a, b, slack: opposite(equal(a, b, slack)),
        lambda a, b, slack: negation(same(a, b, slack)),
    ),
    _comparison("<", REAL, operator.lt, below, less),
    _comparison("<=", REAL, operator.le, at_most, not_greater),
    _comparison(">", REAL, operator.gt, lambda a, b, s: below(b, a, s), lambda a, b, s: less(b, a, s)),
    _comparison(
        ">=", REAL, operator.ge, lambda a, b, s: at_most(b, a, s), lambda a, b, s: not_greater(b, a, s)
    ),
    Operator(
        "not",
        (TRUTH,),
        TRUTH,
        exact=operator.not_,
        machine=opposite,
        array=lambda x: arrays.only_where(x == x, x == 0),
        symbolic=lambda holds, x: 1 - x,
        interval=negation,
        notation="prefix",
    ),
)

_OF_ONE_LIST: dict[str, Any] = {"notation": "function", "least": 1, "most": 1}
_EXTREME: dict[str, Any] = {"interval": Monotone((1, 1)), "least": 1, "most": math.inf, "rational": True}
_FOLDS = (
    evolve(_PLUS, name="sum", fold=Fold(0), **_OF_ONE_LIST),
    evolve(_PLUS, name="mean", fold=Fold(0, averages=True), **_OF_ONE_LIST),
    evolve(_TIMES, name="prod", fold=Fold(1), **_OF_ONE_LIST),
    Operator(
        "min",
        (REAL, REAL),
        REAL,
        exact=min,
        machine=lesser,
        array=lambda a, b: np.minimum(a, b),
        symbolic=_symbolic_min,
        fold=Fold(math.inf),
        **_EXTREME,
    ),
    Operator(
        "max",
        (REAL, REAL),
        REAL,
        exact=max,
        machine=greater,
        array=lambda a, b: np.maximum(a, b),
        symbolic=_symbolic_max,
        fold=Fold(-math.inf),
        **_EXTREME,
    ),
)

_DRAWS = (
    _draw(draws.uniform, 2),
    _draw(draws.normal, 2),
    _draw(draws.exponential, 1),
    _draw(draws.gamma, 2),
    _draw(draws.bernoulli, 1),
)

NUMERIC = (*_ARITHMETIC, *_ROUNDINGS, *_ANALYTIC, *_CONVERSIONS, *_LOGIC, *_FOLDS, *_DRAWS)
