"""Array forms that take more than one NumPy call. Each does what its namesake in `floats` does."""

from typing import Any

lazy import numpy as np

from rhocalc.expressions.floats import LARGEST_ROUNDING, NEGLIGIBLE, TOLERANCE

type Array = Any  # a NumPy array of floats, or one float


def only_where(defined: Array, values: Array) -> Array:
    return np.where(defined, values, np.nan)


def minus(a: Array, b: Array, slack: float) -> Array:
    difference = a - b
    if not slack:
        return difference
    return np.where(abs(difference) < np.minimum(slack * abs(a), LARGEST_ROUNDING), 0.0, difference)


def plus(a: Array, b: Array, slack: float) -> Array:
    return minus(a, -b, slack)


def divide(a: Array, b: Array) -> Array:
    return only_where((b != 0) & (np.isfinite(b) | (abs(a) <= NEGLIGIBLE)), np.divide(a, b))


def floor(a: Array, slack: float) -> Array:
    below = np.floor(a)
    return below + ((minus(below + 1, a, slack) == 0) & (abs(a) < 2.0**52)) if slack else below


def nearest(a: Array, slack: float) -> Array:
    below = np.floor(abs(a))
    size = below + ((minus(abs(a), below + 0.5, slack) >= 0) & (abs(a) < 2.0**52))
    return np.where(a >= 0, size, 0.0 - size)


def quotient(a: Array, b: Array, slack: float) -> Array:
    return only_where((b != 0) & np.isfinite(b), floor(np.divide(a, b), slack))


def modulo(a: Array, b: Array, slack: float) -> Array:
    is_large = (TOLERANCE * abs(a) > LARGEST_ROUNDING) & np.isfinite(b)
    return np.where(is_large, np.mod(a, b), minus(a, b * quotient(a, b, slack), TOLERANCE))


def compare(relation: Any, a: Array, b: Array, slack: float) -> Array:
    return only_where(np.isfinite(a) & np.isfinite(b), relation(minus(a, b, slack), 0))


def power(a: Array, b: Array) -> Array:
    return only_where(np.isfinite(a) & np.isfinite(b) & ((a != 0) | (b >= 0)), np.power(a, b))
