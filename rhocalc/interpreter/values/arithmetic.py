"""Kernels: exact arithmetic on small integers, ratios and floats.

Each gives the number that the operator table gives in Python, or else NOTHING. Python then works out the
result or the error, so these need only be right where they answer.
"""

import math

from rhocalc.interpreter.state import State
from rhocalc.interpreter.values.heap import (
    FALSE,
    FLOAT,
    INTEGER,
    LARGEST_INTEGER,
    NOTHING,
    RATIO,
    STRING,
    TRUE,
    item,
    kind_of,
    pair,
    size_of,
)
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import from_bits, signed_bits

UNORDERED = 2  # what `compare` gives where Python has to decide
_EXACT = 2**53  # integers up to this are floats too
_ROOM = 2.0**60  # for a product, so that two of them can be added
_DYADIC = 2**20  # a float whose denominator divides this is a rational


@inline
def integer(value: int) -> int:
    return value << 1 if abs(value) <= LARGEST_INTEGER else NOTHING


@kernel
def ratio(s: State, numerator: int, denominator: int) -> int:
    if denominator == 0:
        return NOTHING
    divisor = math.gcd(numerator, denominator) * (1 if denominator > 0 else -1)
    numerator, denominator = numerator // divisor, denominator // divisor
    if denominator == 1 or abs(numerator) > LARGEST_INTEGER:
        return integer(numerator)
    return pair(s, RATIO, numerator << 1, denominator << 1)


@kernel
def real(s: State, value: float) -> int:
    """The number that a float stands for."""
    if not abs(value) < _ROOM:
        return NOTHING
    if value == math.floor(value):
        return int(value) << 1
    if value * _DYADIC == math.floor(value * _DYADIC) if abs(value) < 2.0**40 else True:
        return ratio(s, int(value * _DYADIC), _DYADIC) if abs(value) < 2.0**40 else NOTHING
    return boxed(s, FLOAT, value)


@inline
def boxed(s: State, kind: int, value: float) -> int:
    bits = signed_bits(value)
    return pair(s, kind, bits >> 32 << 1, (bits & 0xFFFFFFFF) << 1)


@kernel
def to_float(s: State, word: int) -> float:
    """The nearest float, or NaN if it is no number or Python has to round it."""
    kind = kind_of(s, word)
    if kind == INTEGER:
        return float(word >> 1)
    if kind == FLOAT:
        return from_bits(item(s, word, 0) >> 1 << 32 | item(s, word, 1) >> 1)
    if kind == RATIO and abs(item(s, word, 0)) <= 2 * _EXACT and item(s, word, 1) <= 2 * _EXACT:
        return item(s, word, 0) / item(s, word, 1)
    return math.nan


@inline
def to_level(s: State, word: int) -> float:
    """As `to_float`, but true is 1 and false is 0."""
    return 1.0 if word == TRUE else 0.0 if word == FALSE else to_float(s, word)


@inline
def _is_rational(s: State, word: int) -> bool:
    return kind_of(s, word) == INTEGER or kind_of(s, word) == RATIO


@inline
def _numerator(s: State, word: int) -> int:
    return (item(s, word, 0) if word & 1 else word) >> 1


@inline
def denominator_of(s: State, word: int) -> int:
    return item(s, word, 1) >> 1 if word & 1 else 1


@inline
def _fits(a: int, b: int) -> bool:
    return abs(float(a) * float(b)) < _ROOM


@kernel
def _cross(s: State, left: int, right: int) -> tuple[int, int, int]:
    """Two rationals as numerators over one denominator, which is 0 if that cannot be done here."""
    if not (_is_rational(s, left) and _is_rational(s, right)):
        return 0, 0, 0
    a, b, c, d = _numerator(s, left), denominator_of(s, left), _numerator(s, right), denominator_of(s, right)
    if b == d:
        return a, c, b
    return (a * d, c * b, b * d) if _fits(a, d) and _fits(c, b) and _fits(b, d) else (0, 0, 0)


@inline
def _inexact(s: State, left: int, right: int, result: float) -> int:
    return real(s, result) if kind_of(s, left) == FLOAT or kind_of(s, right) == FLOAT else NOTHING


@kernel
def add(s: State, left: int, right: int, sign: int) -> int:
    a, b, denominator = _cross(s, left, right)
    if denominator != 0:
        return ratio(s, a + sign * b, denominator)
    return _inexact(s, left, right, to_float(s, left) + sign * to_float(s, right))


@kernel
def multiply(s: State, left: int, right: int) -> int:
    if not (_is_rational(s, left) and _is_rational(s, right)):
        return _inexact(s, left, right, to_float(s, left) * to_float(s, right))
    a, b, c, d = _numerator(s, left), denominator_of(s, left), _numerator(s, right), denominator_of(s, right)
    return ratio(s, a * c, b * d) if _fits(a, c) and _fits(b, d) else NOTHING


@kernel
def divide(s: State, left: int, right: int) -> int:
    a, b, denominator = _cross(s, left, right)
    if denominator != 0 or right == 0:
        return ratio(s, a, b)
    return _inexact(s, left, right, to_float(s, left) / to_float(s, right))


@kernel
def remainder(s: State, left: int, right: int) -> int:
    a, b, denominator = _cross(s, left, right)
    if denominator != 0 or right == 0:
        return ratio(s, a % b, denominator) if b != 0 else NOTHING
    return _inexact(s, left, right, to_float(s, left) % to_float(s, right))


@kernel
def quotient(s: State, left: int, right: int) -> int:
    a, b, denominator = _cross(s, left, right)
    if denominator != 0 or right == 0:
        return integer(a // b) if b != 0 else NOTHING
    return _inexact(s, left, right, to_float(s, left) // to_float(s, right))


@kernel
def power(s: State, base: int, exponent: int) -> int:
    if _is_rational(s, base) and kind_of(s, exponent) == INTEGER:
        result = 2 if abs(exponent) <= 128 else NOTHING
        for _ in range(abs(exponent) >> 1 if result != NOTHING else 0):
            result = multiply(s, result, base) if exponent > 0 else divide(s, result, base)
        return result
    x, y = to_float(s, base), to_float(s, exponent)
    return real(s, math.pow(x, y)) if x > 0 and abs(y * math.log(x)) < 700 else NOTHING


@kernel
def floor(s: State, word: int) -> int:
    return math.floor(to_float(s, word)) << 1 if kind_of(s, word) == FLOAT else quotient(s, word, 2)


@inline
def nearest(s: State, word: int) -> int:
    """A half is rounded away from zero."""
    if kind_of(s, word) == FLOAT:
        value = to_float(s, word)
        below = math.floor(abs(value))
        return (below + int(abs(value) - below >= 0.5)) * (2 if value > 0 else -2)
    if not _is_rational(s, word):
        return NOTHING
    a, b = _numerator(s, word), denominator_of(s, word)
    return (2 * abs(a) + b) // (2 * b) * (2 if a > 0 else -2)


@kernel
def compare(s: State, left: int, right: int) -> int:
    """-1, 0 or 1, as the left is less than, equal to or greater than the right."""
    a, b, denominator = _cross(s, left, right)
    if kind_of(s, left) == STRING and kind_of(s, right) == STRING:
        a, b, denominator = size_of(s, left), size_of(s, right), 1
        for n in range(min(a, b)):
            if item(s, left, n) != item(s, right, n):
                a, b = item(s, left, n), item(s, right, n)
                break
    if denominator != 0:
        return int(a > b) - int(a < b)
    x, y = to_float(s, left), to_float(s, right)
    if x < y or x > y:
        return int(x > y) - int(x < y)
    return 0 if kind_of(s, left) == FLOAT and kind_of(s, right) == FLOAT else UNORDERED
