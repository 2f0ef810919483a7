"""Machine forms: kernels on floats, which give the same bits in Python as in machine code.

NaN is an undefined value, and every form passes it on. An infinity is a value too large for a float. It may
still be capped or divided into, so `1 / (1 + exp(1000))` is 0, but a form that needs its size gives NaN.
"""

import math

from rhocalc.native.kernel import inline

TOLERANCE = 2.0**-44  # the `slack` for floats that stand for rationals; all other floats get 0
LARGEST_ROUNDING = 2.0**-8  # so that large whole numbers are never taken for equal
LARGEST_EXPONENT = 709.782712893384  # of e, for a float
NEGLIGIBLE = 1e150  # a number below this, divided by one too large for a float, is taken to be 0


@inline
def minus(a: float, b: float, slack: float) -> float:
    """`a - b`, or 0 if that is within `slack` of the size of `a`, and so is only rounding."""
    return 0.0 if slack > 0 and abs(a - b) < min(slack * abs(a), LARGEST_ROUNDING) else a - b


@inline
def plus(a: float, b: float, slack: float) -> float:
    return minus(a, -b, slack)


@inline
def times(a: float, b: float) -> float:
    return a * b


@inline
def divide(a: float, b: float) -> float:
    return math.nan if b == 0 or (abs(b) == math.inf and abs(a) > NEGLIGIBLE) else a / b


@inline
def whole_part(a: float) -> float:
    """The greatest whole number that is at most `a`."""
    return float(math.floor(a)) if abs(a) < 2.0**52 else a


@inline
def floor(a: float, slack: float) -> float:
    below = whole_part(a)
    return below + 1 if slack > 0 and abs(a) < 2.0**52 and minus(below + 1, a, slack) == 0 else below


@inline
def ceil(a: float, slack: float) -> float:
    return 0.0 - floor(-a, slack)


@inline
def nearest(a: float, slack: float) -> float:
    """The nearest whole number. A half goes away from 0."""
    below = whole_part(abs(a))
    size = below + 1 if abs(a) < 2.0**52 and minus(abs(a), below + 0.5, slack) >= 0 else below
    return size if a >= 0 else 0.0 - size


@inline
def quotient(a: float, b: float, slack: float) -> float:
    return floor(a / b, slack) if 0 < abs(b) < math.inf else math.nan


@inline
def modulo(a: float, b: float, slack: float) -> float:
    """The difference always has slack, or rounding could give it the wrong sign."""
    if LARGEST_ROUNDING < TOLERANCE * abs(a) < math.inf and 0 < abs(b) < math.inf:
        return a % b  # the product below would be rounded by more than the slack
    return minus(a, b * quotient(a, b, slack), TOLERANCE)


@inline
def verdict(holds: bool, a: float, b: float) -> float:
    """The truth of a comparison of `a` and `b`."""
    return (1.0 if holds else 0.0) if abs(a) < math.inf and abs(b) < math.inf else math.nan


@inline
def equal(a: float, b: float, slack: float) -> float:
    return verdict(minus(a, b, slack) == 0, a, b)


@inline
def below(a: float, b: float, slack: float) -> float:
    return verdict(minus(a, b, slack) < 0, a, b)


@inline
def at_most(a: float, b: float, slack: float) -> float:
    return verdict(minus(a, b, slack) <= 0, a, b)


@inline
def opposite(a: float) -> float:
    return 1.0 if a == 0 else 0.0 if a == a else a


@inline
def lesser(a: float, b: float) -> float:
    return a if a < b or a != a else b


@inline
def greater(a: float, b: float) -> float:
    return a if a > b or a != a else b


@inline
def exp(a: float) -> float:
    return math.inf if a > LARGEST_EXPONENT else math.exp(a)


@inline
def power(a: float, b: float) -> float:
    return limiting_power(a, b) if abs(a) < math.inf and abs(b) < math.inf else math.nan


@inline
def limiting_power(a: float, b: float) -> float:
    """`a ^ b`, or its limit if an argument is infinite."""
    if a != a or b != b or (a < 0 and b != whole_part(b)) or (a == 0 and b < 0):
        return math.nan
    if a != 0 and not (abs(b) <= 10 and 1e-30 < abs(a) < 1e30) and b * math.log(abs(a)) > 709.78:
        return -math.inf if a < 0 and b / 2 != whole_part(b / 2) else math.inf
    return math.pow(a, b)
