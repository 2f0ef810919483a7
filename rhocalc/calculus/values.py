"""Numbers and tuples as terms, and the checks that a value has the type that its place needs."""

import cmath
from fractions import Fraction
from typing import Any, TypeIs, overload

from rhocalc import limits
from rhocalc.calculus.terms import (
    FALSE,
    TRUE,
    Compound,
    Constant,
    Display,
    Env,
    Number,
    Real,
    Term,
    brief,
    substitute,
)
from rhocalc.errors import RhoError
from rhocalc.expressions.row import NUMBER, REAL

REALS, NUMBERS = REAL.types, NUMBER.types


class Tuple(Compound):
    __slots__ = ("items",)

    def __init__(self, items: tuple[Term, ...]) -> None:
        self.items = items
        self._holds(items)

    def fields(self) -> tuple[Any, ...]:
        return self.items

    def substitute(self, env: Env) -> Term:
        return Tuple(tuple([substitute(item, env) for item in self.items]))


class Subset(Constant):
    """A key's `j...` on a threshold that is not written out: some `size` of `members`, not yet drawn."""

    __slots__ = ("members", "size")

    def __init__(self, size: int, members: tuple[Term, ...]) -> None:
        super().__init__(f"any {size} of {len(members)}")
        self.size = size
        self.members = members


class Undefined(RhoError):
    """The types are right, but there is no such value."""


class NeedsGroups(Exception):
    """A threshold has to be written out, for the reason given."""


def is_number(value: Term) -> TypeIs[Number]:
    return type(value) in NUMBERS


def is_real(value: Term) -> TypeIs[Real]:
    return type(value) in REALS


@overload
def number(value: Real) -> Real: ...
@overload
def number(value: Number) -> Number: ...
def number(value: Any) -> Any:
    """The one representation of a number, so that `2` and `2.0` behave alike as well as being equal."""
    kind = type(value)
    if kind is int:
        if value.bit_length() > limits.INTEGER_BITS:
            limits.within(value.bit_length(), limits.INTEGER_BITS, "bits in a number")
        return value
    if kind is Fraction:
        if value.denominator.bit_length() > limits.DENOMINATOR_BITS:
            return number(float(value))
        numerator = number(value.numerator)
        return numerator if value.denominator == 1 else value
    if not cmath.isfinite(value):
        raise OverflowError
    if kind is complex:
        return value if value.imag else number(value.real)
    return number(Fraction(value)) if value.as_integer_ratio()[1] <= 2**20 else value


def numeral(text: str) -> Number:
    """The value of a decimal literal."""
    digits, _, exponent = text.removesuffix("i").lower().partition("e")
    limits.within(len(digits), limits.INTEGER_BITS // 3, "digits in a number")
    if len(exponent) > 5 or abs(int(exponent or 0)) > 308:
        raise RhoError("limit", f"{text[:40]} is out of range: an exponent lies between -308 and 308")
    if text.endswith("i"):
        return number(complex(0, float(text[:-1])))
    return number(int(text) if text.isdigit() else Fraction(text))


def plain_text(value: Term) -> str:
    """A string as it is, and any other value as its source text."""
    return value if type(value) is str else Display.show(value, exact=False)


def wrong(what: str, wanted: str, value: Term) -> RhoError:
    return RhoError("model", f"{what} must be {wanted}, not {brief(value)}")


def real(value: Term, what: str = "an operand") -> Any:
    if type(value) not in REALS:
        raise wrong(what, "a real number" if type(value) is complex else "a number", value)
    return value


def whole(value: Term, what: str, least: int | None = None) -> int:
    if type(value) is not int or (least is not None and value < least):
        raise wrong(what, "a whole number" + ("" if least is None else f" from {least} up"), value)
    return value


def boolean(value: Term, what: str = "a condition") -> bool:
    if value is not TRUE and value is not FALSE:
        raise wrong(what, "true or false", value)
    return value is TRUE


def items(value: Term, user: str) -> tuple[Term, ...]:
    if type(value) is tuple:
        return value
    if type(value) is Tuple:
        return value.items
    if type(value) is Subset:
        raise NeedsGroups(f"{user} needs to know which binds fired")
    raise wrong(f"what {user} ranges over", "a list", value)


def as_float(value: Term, what: str) -> float:
    """A value as the kernel holds it. True is 1."""
    try:
        if type(value) is Fraction:
            return value.numerator / value.denominator
        return float(value is TRUE) if value is TRUE or value is FALSE else float(real(value, what))
    except OverflowError:
        raise wrong(what, "below 1e308", value) from None


def ascending(value: Term) -> tuple[Any, ...]:
    """A sort key: numbers by size, then strings, then lists, then all else by its text."""
    if type(value) in REALS:
        return 0, value
    if type(value) is str:
        return 1, value
    return (2, *map(ascending, value)) if type(value) is tuple else (3, repr(value))
