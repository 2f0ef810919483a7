"""Kernels: times that are held as two floats, so that a short wait is not lost at a large time.

A time is the float nearest to it, and a *low part*, which is what that float lacks. Together they have about
31 digits. The present is `m.time + m.time_low`.
"""

import math

from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.kernel import inline, kernel

TIE = 2.0**-84  # times that agree this closely, relative to their size, differ only by rounding
_LONGEST_DECIMAL = 1e12  # as a whole number
_SIMPLE = 2.0**50  # a fraction is simple if its numerator times its denominator is below this


@inline
def later(time: float, low: float, wait: float) -> tuple[float, float]:
    """A time plus a drawn wait. Only the wait's own last digit is lost."""
    wait += low
    due = time + wait
    return due, wait - (due - time)


@kernel
def delayed(time: float, low: float, delay: float) -> tuple[float, float]:
    """A time plus a written delay. The delay counts as the fraction that it stands for, such as 1/10."""
    due = time + delay
    if due == math.inf:
        return due, 0.0
    part = due - time
    low += (time - (due - part)) + (delay - part) + low_part(delay)
    return due + low, low - (due + low - due)


@inline
def precedes(time: float, low: float, other: float, other_low: float) -> bool:
    """Whether one time comes before another, by more than rounding."""
    return (other - time) + (other_low - low) > TIE * time or (other == math.inf and time < other)


@inline
def is_past(m: Machine, time: float, low: float, point: float) -> bool:
    """Whether a coming time is past a point that a user gave, such as the time of a sample.

    The point stands for every time that rounds to it, so that a run to an event's printed time includes that
    event. But once the clock stands exactly on the point, as after an `at`, all that is later is past it.
    """
    if time != point or m.time != point:
        return time > point
    return abs(m.time_low - low_part(point)) <= TIE * point and precedes(point, m.time_low, time, low)


@inline
def move_to(m: Machine, time: float, low: float) -> None:
    """Set the clock forward to a time, unless it is already past it."""
    if (time - m.time) + (low - m.time_low) > 0:
        m.time, m.time_low = time, low


@kernel
def low_part(number: float) -> float:
    """What a float lacks of the short decimal or simple fraction that rounds to it, or 0 if there is none."""
    denominator = 1.0
    while 0 < number * denominator < _LONGEST_DECIMAL and denominator <= 1e22:
        numerator = float(math.floor(number * denominator + 0.5))
        if numerator / denominator == number:
            return _lack(number, numerator, denominator)
        denominator *= 10
    return _lack_of_fraction(number) if 1 / _SIMPLE < number < _SIMPLE else 0.0


@inline
def _lack_of_fraction(number: float) -> float:
    """The fraction is sought among the convergents of the number's continued fraction."""
    whole = float(math.floor(number))
    numerator, denominator, numerator_before, denominator_before = whole, 1.0, 1.0, 0.0
    rest = number - whole
    while numerator * denominator < _SIMPLE:
        if numerator / denominator == number:
            return _lack(number, numerator, denominator)
        if rest * _SIMPLE < 1:
            break
        whole = float(math.floor(1 / rest))
        rest = 1 / rest - whole
        numerator, numerator_before = whole * numerator + numerator_before, numerator
        denominator, denominator_before = whole * denominator + denominator_before, denominator
    return 0.0


@inline
def _lack(number: float, numerator: float, denominator: float) -> float:
    return ((numerator - number * denominator) - _product_error(number, denominator)) / denominator


@inline
def _halves(number: float) -> tuple[float, float]:
    spread = number * (2.0**27 + 1)
    high = spread - (spread - number)
    return high, number - high


@inline
def _product_error(a: float, b: float) -> float:
    """What rounding takes from `a * b`, exactly, by Dekker's method."""
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return ((a_high * b_high - a * b) + a_high * b_low + a_low * b_high) + a_low * b_low
