"""Numbers, strings, lists and tuples, and the functions on them."""

import cmath
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

from rhocalc import limits
from rhocalc.calculus.terms import FALSE, TRUE, Compound, Constant, Env, Term, substitute, truth
from rhocalc.errors import RhoError

REALS = frozenset({int, Fraction, float})
NUMBERS = REALS | {complex}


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


def number(value: Any) -> Term:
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


def numeral(text: str) -> Term:
    """The value of a decimal literal."""
    digits, _, exponent = text.removesuffix("i").lower().partition("e")
    limits.within(len(digits), limits.INTEGER_BITS // 3, "digits in a number")
    if len(exponent) > 5 or abs(int(exponent or 0)) > 308:
        raise RhoError("limit", f"{text[:40]} is out of range: an exponent lies between -308 and 308")
    if text.endswith("i"):
        return number(complex(0, float(text[:-1])))
    return number(int(text) if text.isdigit() else Fraction(text))


def wrong(what: str, wanted: str, value: Term) -> RhoError:
    from rhocalc.calculus.printing import brief

    return RhoError("model", f"{what} must be {wanted}, not {brief(value)}")


def real(value: Term, what: str = "an operand") -> Any:
    if type(value) not in REALS:
        raise wrong(what, "a real number" if type(value) is complex else "a number", value)
    return value


def numeric(value: Term, what: str = "an operand") -> Any:
    return value if type(value) is complex else real(value, what)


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


def _arithmetic(function: Callable[[Any, Any], Any], check: Callable[[Term], Any]) -> Callable[..., Term]:
    def apply(left: Term, right: Term) -> Term:
        if type(left) is int and type(right) is int:
            result = function(left, right)
            return result if type(result) is int and -(2**62) < result < 2**62 else number(result)
        return number(function(check(left), check(right)))

    return apply


def _comparison(function: Callable[[Any, Any], bool]) -> Callable[..., Term]:
    def apply(left: Term, right: Term) -> Term:
        if type(left) is str and type(right) is str:
            return truth(function(left, right))
        return truth(function(real(left), real(right)))

    return apply


def _transcendental(name: str) -> Callable[..., Term]:
    return lambda x: number(getattr(cmath if type(x) is complex else math, name)(numeric(x)))


def _divide(left: Any, right: Any) -> Any:
    return Fraction(left, right) if type(left) is int and type(right) is int else left / right


def _power(base: Any, exponent: Any) -> Any:
    if type(exponent) is not int or type(base) not in (int, Fraction):
        return base**exponent if complex in (type(base), type(exponent)) else math.pow(base, exponent)
    exact = Fraction(base)
    bits = (max(abs(exact.numerator), exact.denominator).bit_length() - 1) * abs(exponent)
    if bits > limits.INTEGER_BITS and (type(base) is Fraction or exponent < 0):
        return math.pow(base, exponent)
    limits.within(bits, limits.INTEGER_BITS, "bits in a number")
    return exact**exponent


def _join(left: Term, right: Term) -> Term:
    if type(left) not in (tuple, str):
        raise wrong("the left side of ++", "a list or a string", left)
    if type(right) is not type(left):
        raise wrong("the right side of ++", "a string" if type(left) is str else "a list", right)
    limits.within(len(left) + len(right), limits.LIST_LENGTH, "items in a list or a string")
    return left + right


def _index(sequence: Term, position: Term) -> Term:
    members = sequence if type(sequence) is str else items(sequence, "an index")
    if not 0 <= whole(position, "an index") < len(members):
        raise Undefined("model", f"index {position} is out of range for a list of {len(members)}")
    return members[position]


def _length(value: Term) -> Term:
    return value.size if type(value) is Subset else len(value if type(value) is str else items(value, "len"))


def _equal(left: Term, right: Term) -> bool:
    if Subset in (type(left), type(right)):
        raise NeedsGroups("a comparison needs to know which binds fired")
    return bool(left == right)


def _range(*bounds: Term) -> Term:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    span = range(*(whole(bound, "a bound of range") for bound in (start, stop, step)))
    limits.within(-((start - stop) // step), limits.LIST_LENGTH, "items in a range")
    return tuple(span)


def _extreme(pick: Callable[..., Term]) -> Callable[..., Term]:
    def apply(*values: Term) -> Term:
        among = items(values[0], pick.__name__) if len(values) == 1 else values
        if not among:
            raise Undefined("model", f"an empty list has no {pick.__name__}")
        return pick(map(real, among))

    return apply


def _fail(message: Term) -> Term:
    raise RhoError("model", message if type(message) is str else repr(message))


OPERATORS: dict[str, Callable[..., Term]] = {
    "+": _arithmetic(operator.add, numeric),
    "-": _arithmetic(operator.sub, numeric),
    "*": _arithmetic(operator.mul, numeric),
    "/": _arithmetic(_divide, numeric),
    "%": _arithmetic(operator.mod, real),
    "^": _arithmetic(_power, numeric),
    "++": _join,
    "==": lambda left, right: truth(_equal(left, right)),
    "!=": lambda left, right: truth(not _equal(left, right)),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "negate": lambda value: -numeric(value),
    "not": lambda value: truth(not boolean(value)),
    "list": lambda *values: values,
    "index": _index,
}

# Each function, with its least and greatest number of arguments.
FUNCTIONS: dict[str, tuple[Callable[..., Term], int, float]] = {
    "min": (_extreme(min), 1, math.inf),
    "max": (_extreme(max), 1, math.inf),
    "abs": (lambda value: number(abs(numeric(value))), 1, 1),
    "clamp": (lambda value, low, high: min(max(real(value), real(low)), real(high)), 3, 3),
    **{name: (_transcendental(name), 1, 1) for name in ("exp", "log", "sqrt", "sin", "cos")},
    "re": (lambda value: number(numeric(value).real), 1, 1),
    "im": (lambda value: number(numeric(value).imag), 1, 1),
    "floor": (lambda value: math.floor(real(value)), 1, 1),
    "float": (lambda value: number(float(real(value))), 1, 1),
    "div": (_arithmetic(lambda left, right: math.floor(left // right), real), 2, 2),
    "len": (_length, 1, 1),
    "range": (_range, 1, 3),
    "sum": (lambda values: reduce(OPERATORS["+"], items(values, "sum"), 0), 1, 1),
    "prod": (lambda values: reduce(OPERATORS["*"], items(values, "prod"), 1), 1, 1),
    "mean": (lambda values: OPERATORS["/"](FUNCTIONS["sum"][0](values), len(items(values, "mean"))), 1, 1),
    "fail": (_fail, 1, 1),
}
