"""Interval forms: kernels that bound a result, given a (lower, upper) pair for each argument.

Both bounds are NaN if the result may be undefined, and an infinite bound means that there is none. Rounding
keeps the order of floats, so the bounds hold of the machine form as they are, and meet where it is.
"""

import math

from rhocalc.expressions.floats import greater, lesser, limiting_power, minus, modulo, quotient, whole_part
from rhocalc.native.kernel import inline

type Interval = tuple[float, float]


@inline
def between(lower: float, upper: float) -> Interval:
    return (lower, upper) if lower == lower and upper == upper else (math.nan, math.nan)


@inline
def spanning(a: float, b: float) -> Interval:
    return lesser(a, b), greater(a, b)


@inline
def hull(a: Interval, b: Interval) -> Interval:
    """The least interval that holds both. (inf, -inf) is the empty one."""
    return lesser(a[0], b[0]), greater(a[1], b[1])


@inline
def _corners(first: float, second: float, third: float, fourth: float) -> Interval:
    return hull(spanning(first, second), spanning(third, fourth))


@inline
def _product(a: float, b: float) -> float:
    """Zero times an unbounded number is zero."""
    return 0.0 if (a == 0 and b == b) or (b == 0 and a == a) else a * b


@inline
def times(a: Interval, b: Interval) -> Interval:
    return _corners(_product(a[0], b[0]), _product(a[0], b[1]), _product(a[1], b[0]), _product(a[1], b[1]))


@inline
def divide(a: Interval, b: Interval) -> Interval:
    if b[0] > 0 or b[1] < 0:
        return _corners(a[0] / b[0], a[0] / b[1], a[1] / b[0], a[1] / b[1])
    return math.nan, math.nan


@inline
def quotients(a: Interval, b: Interval, slack: float) -> Interval:
    if b[0] > 0 or b[1] < 0:
        return hull(
            spanning(quotient(a[0], b[0], slack), quotient(a[0], b[1], slack)),
            spanning(quotient(a[1], b[0], slack), quotient(a[1], b[1], slack)),
        )
    return math.nan, math.nan


@inline
def remainders(a: Interval, b: Interval, slack: float) -> Interval:
    if a[0] != a[0] or not (b[0] > 0 or b[1] < 0):
        return math.nan, math.nan
    turns = quotients(a, b, slack)
    if turns[0] != turns[1]:
        return lesser(0.0, b[0]), greater(0.0, b[1])
    return hull(
        spanning(modulo(a[0], b[0], slack), modulo(a[0], b[1], slack)),
        spanning(modulo(a[1], b[0], slack), modulo(a[1], b[1], slack)),
    )


@inline
def power(a: Interval, b: Interval) -> Interval:
    found = hull(
        spanning(limiting_power(a[0], b[0]), limiting_power(a[0], b[1])),
        spanning(limiting_power(a[1], b[0]), limiting_power(a[1], b[1])),
    )
    if a[0] < 0 and (b[0] != b[1] or (a[1] > 0 and b[0] < 0)):
        return math.nan, math.nan
    return hull(found, (0.0, 0.0)) if a[0] < 0 < a[1] and b[0] > 0 else found


@inline
def absolute(a: Interval) -> Interval:
    return (0.0, greater(-a[0], a[1])) if a[0] < 0 < a[1] else spanning(abs(a[0]), abs(a[1]))


@inline
def wave(a: Interval, first: float, last: float, crest: float) -> Interval:
    """Bounds on a sine wave, from its values at the ends and the place of one crest."""
    if a[0] != a[0] or a[0] == a[1]:
        return first, last
    if not (a[1] - a[0] < math.tau and abs(a[0]) < 2.0**40):
        return -1.0, 1.0
    # In whole turns from a crest. The margin covers the rounding of the division.
    start, end = (a[0] - crest) / math.tau, (a[1] - crest) / math.tau
    margin = (abs(start) + 1) * 2.0**-48
    start, end = start - margin, end + margin
    return (
        -1.0 if whole_part(end - 0.5) >= start - 0.5 else lesser(first, last),
        1.0 if whole_part(end) >= start else greater(first, last),
    )


@inline
def _truths(surely: bool, possibly: bool, a: Interval, b: Interval) -> Interval:
    if a[0] < math.inf and b[0] < math.inf and a[1] > -math.inf and b[1] > -math.inf:
        return 1.0 if surely else 0.0, 1.0 if possibly else 0.0
    return math.nan, math.nan


@inline
def less(a: Interval, b: Interval, slack: float) -> Interval:
    return _truths(minus(a[1], b[0], slack) < 0, minus(a[0], b[1], slack) < 0, a, b)


@inline
def not_greater(a: Interval, b: Interval, slack: float) -> Interval:
    return _truths(minus(a[1], b[0], slack) <= 0, minus(a[0], b[1], slack) <= 0, a, b)


@inline
def same(a: Interval, b: Interval, slack: float) -> Interval:
    lowest, highest = minus(a[0], b[1], slack), minus(a[1], b[0], slack)
    return _truths(lowest == 0 and highest == 0, lowest <= 0 <= highest, a, b)


@inline
def may_be_true(a: Interval) -> bool:
    return a[0] < 0 or a[1] > 0


@inline
def may_be_false(a: Interval) -> bool:
    return a[0] <= 0 <= a[1]


@inline
def negation(a: Interval) -> Interval:
    return _truths(not may_be_true(a), may_be_false(a), a, a)


@inline
def are_positions(a: Interval, length: float) -> bool:
    """Whether both ends are places in a list of this length."""
    return a[0] >= 0 and a[1] < length and a[0] == whole_part(a[0]) and a[1] == whole_part(a[1])
