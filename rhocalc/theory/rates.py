"""The algebra of a key's price: its modulus, its factors, and how it splits over the binds of a threshold."""

from collections.abc import Iterator
from functools import reduce
from itertools import compress
from operator import and_, or_
from typing import NamedTuple, TypeGuard

from rhocalc.calculus.expressions import If, Loop, Op, Ranges, Reading, readings_in
from rhocalc.calculus.terms import STATE, TRUE, Term, Var, free_in, is_dynamic
from rhocalc.logic.formulae import Equal, Formula, Items
from rhocalc.theory.keys import Key
from rhocalc.theory.signs import Sign, Signs


def rate_of(key: Key) -> Term:
    return _modulus_squared(key.price) if key.is_amplitude else key.price


def is_op(term: Term, *names: str) -> TypeGuard[Op]:
    return type(term) is Op and term.name in names


def moves(term: Term) -> bool:
    """Whether its value changes between events."""
    return any(reading.kind in ("trace", "now") for reading in readings_in(term))


def is_definite(channel: Formula) -> bool:
    """Whether a formula describes just one channel, once its variables are known."""
    return all(type(part) is Equal or (type(part) is Items and not part.rest) for part in channel.walk())


def comprehension(term: Term, *aggregates: str) -> Loop | None:
    """The comprehension that the term is a sum, a product or the like of."""
    if not is_op(term, *aggregates) or len(term.args) != 1:
        return None
    inner = term.args[0]
    if type(inner) is Var and inner.collects:
        return Loop("list", Ranges((item := Var("k"),), (inner,)), item, term.place)
    return inner if type(inner) is Loop and inner.kind == "list" else None


def rectified_weight(term: Term) -> Reading | None:
    """The weight in `max(0, w)`, which is how a synapse is kept from having a negative rate."""
    match term:
        case Op(name="max", args=(int(0), Reading() as weight) | (Reading() as weight, int(0))):
            return weight if weight.kind == "weight" else None
    return None


def is_monomial(term: Term) -> bool:
    """Whether it is a constant times factors such as `count(a)`, `w` and `max(0, w)`, given the indices."""
    if not is_dynamic(term) or rectified_weight(term):
        return True
    if type(term) is Reading:
        return term.kind in ("weight", "count")
    if type(term) is If:
        return not is_dynamic(term.condition) and is_monomial(term.then) and is_monomial(term.otherwise)
    if loop := comprehension(term, "prod"):
        return not any(map(is_dynamic, (*loop.ranges.sources, loop.ranges.condition))) and is_monomial(
            loop.body
        )
    if is_op(term, "/"):
        return is_monomial(term.args[0]) and not is_dynamic(term.args[1])
    return is_op(term, "*") and all(map(is_monomial, term.args))


def apart(rate: Term, sign_of: Signs) -> tuple[Term, Term | None]:
    """A rate as two factors. The second, if there is one, needs code but reads no index.

    The second is not worked out where the first is 0. So it may be undefined only if the first is never 0.
    """
    factors = [*_factors(rate)]
    shared = [_reads_no_index(one) and not is_monomial(one) for one in factors]
    if all(map(sign_of, compress(factors, shared))):
        return _divided(factors, shared)
    may_vanish = [sign_of(one) is not Sign.POSITIVE for one in factors]
    if all(map(_reads_no_index, compress(factors, may_vanish))):
        return _divided(factors, [*map(or_, shared, may_vanish)])
    return _divided(factors, [*map(and_, shared, (bool(sign_of(one)) for one in factors))])


def _reads_no_index(term: Term) -> bool:
    return all(type(name) is not Var or name is STATE for name in free_in((term,)))


def _divided(factors: list[Term], is_common: list[bool]) -> tuple[Term, Term | None]:
    own = [factor for factor, common in zip(factors, is_common, strict=True) if not common]
    return _product(own), _product([*compress(factors, is_common)]) if any(is_common) else None


class Split[T](NamedTuple):
    """A rate as `common` times the product of `factor`, and the sum of `summand`, over a group's binds."""

    common: T
    factor: T
    summand: T | None
    over: dict[Var, Var]  # for each variable of those two, the `j...` that it ranges over


def split(rate: Term) -> Split[Term]:
    """Whatever does not split stays in `common`, which then cannot be worked out without a group."""
    common: list[Term] = []
    factors: list[Term] = []
    summand = None
    over: dict[Var, Var] = {}
    for part in _factors(rate):
        loop = comprehension(part, "prod") or (
            comprehension(part, "sum", "mean") if summand is None else None
        )
        if loop is None or [getattr(source, "collects", False) for source in loop.ranges.sources] != [True]:
            common.append(part)
            continue
        (variable,), (binds,), condition = loop.ranges
        assert type(part) is Op and type(binds) is Var
        if part.name == "mean" and condition is not TRUE:
            common.append(part)
            continue
        over[variable] = binds
        body = (
            loop.body if condition is TRUE else If(condition, loop.body, int(part.name == "prod"), part.place)
        )
        if part.name == "prod":
            factors.append(body)
        else:
            summand = body
            common += [Op("/", (1, Op("len", (binds,))))] * (part.name == "mean")
    return Split(_product(common), _product(factors), summand, over)


def hides_nothing(parts: Split[Term], sign_of: Signs) -> bool:
    """Whether a threshold's rate is surely defined where its common part, or the rest of it, is 0."""
    rest = [part for part in (parts.factor, parts.summand) if part is not None]
    common = min(map(sign_of, _factors(parts.common)))
    return common is Sign.POSITIVE or (common is not Sign.UNKNOWN and all(map(sign_of, rest)))


def _factors(term: Term) -> Iterator[Term]:
    if is_op(term, "*"):
        for argument in term.args:
            yield from _factors(argument)
    elif is_op(term, "/"):
        yield from _factors(term.args[0])
        yield Op("/", (1, term.args[1]), term.place)
    else:
        yield term


def _product(factors: list[Term]) -> Term:
    return reduce(lambda left, right: Op("*", (left, right)), factors) if factors else 1


def _modulus_squared(z: Term) -> Term:
    if is_op(z, "*", "/"):
        return Op(z.name, tuple(map(_modulus_squared, z.args)), z.place)
    if type(z) is Op and (loop := comprehension(z, "prod")):
        return Op("prod", (Loop("list", loop.ranges, _modulus_squared(loop.body), loop.place),), z.place)
    if type(z) is If:
        return If(z.condition, _modulus_squared(z.then), _modulus_squared(z.otherwise), z.place)
    real, imaginary = _cartesian(z)
    square = Op("*", (real, real))
    return square if imaginary is None else Op("+", (square, Op("*", (imaginary, imaginary))))


def _cartesian(z: Term) -> tuple[Term, Term | None]:
    """Real and imaginary parts. Weights are real, so only a constant can bring in an imaginary one."""
    if not is_dynamic(z):
        return Op("re", (z,), getattr(z, "place", None)), Op("im", (z,))
    if not is_op(z, "+", "-", "*", "/", "negate", "exp"):
        return z, None
    (a, b), (c, d) = _cartesian(z.args[0]), _cartesian(z.args[-1])
    if b is None and d is None:
        return z, None
    b, d = b or 0, d or 0
    if z.name == "exp":
        return _product([Op("exp", (a,)), Op("cos", (b,))]), _product([Op("exp", (a,)), Op("sin", (b,))])
    if z.name == "negate":
        return Op("negate", (a,)), Op("negate", (b,))
    if z.name == "/":
        size = _modulus_squared(z.args[1])
        c, d = Op("/", (c, size)), Op("/", (Op("negate", (d,)), size))
    elif z.name != "*":
        return Op(z.name, (a, c)), Op(z.name, (b, d))
    return Op("-", (_product([a, c]), _product([b, d]))), Op("+", (_product([a, d]), _product([b, c])))
