"""A model's mathematics as small trees, which can be factored and written as source text."""

from collections import Counter
from collections.abc import Iterator

from attrs import field, frozen

type Formula = float | Constant | Amount | Variable | Apply
type Factors = Counter[Formula]  # each factor's exponent, which is negative for a divisor


@frozen
class Constant:
    """A param, or any other text whose value is known before the run."""

    text: str


@frozen
class Amount:
    """The amount of a species whose molecules are counted."""

    channel: str


@frozen
class Variable:
    """A weight, the time, or the def that an assignment rule became."""

    text: str
    definition: Formula | None = field(default=None, eq=False)


@frozen(cache_hash=True)
class Apply:
    operator: str  # an operator or a function of the language; "negate" and "?" are -A and C ? A : B
    operands: tuple[Formula, ...]
    varies: bool = field(eq=False)
    size: int = field(eq=False)  # its parts, with assignment rules written out


NOW = Variable("now")
TRUE, FALSE = Constant("true"), Constant("false")
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_ARITHMETIC = [("+", "-"), ("*", "/", "%"), ("negate",), ("^",)]
_LEVELS = [("?",), ("or",), ("and",), ("not",), _COMPARISONS, *_ARITHMETIC]  # the loosest first
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
_ATOM = len(_LEVELS)
_EXPANDED_POWER = 8  # a larger power is one factor


def apply(operator: str, *operands: Formula) -> Apply:
    return Apply(operator, operands, any(map(varies, operands)), 1 + sum(map(_size, operands)))


def _size(formula: Formula | None) -> int:
    if isinstance(formula, Variable):
        return _size(formula.definition)
    return formula.size if isinstance(formula, Apply) else 1


def varies(formula: Formula) -> bool:
    return formula.varies if isinstance(formula, Apply) else isinstance(formula, Amount | Variable)


def is_truth(formula: Formula) -> bool:
    match formula:
        case Apply("?", (_, then, _)):
            return is_truth(then)
        case Apply(operator):
            return operator in (*_COMPARISONS, "and", "or", "not")
    return formula in (TRUE, FALSE)


def as_number(formula: Formula) -> Formula:
    return apply("?", formula, 1.0, 0.0) if is_truth(formula) else formula


def as_truth(formula: Formula) -> Formula:
    return formula if is_truth(formula) else apply("!=", formula, 0.0)


def joined(operator: str, operands: list[Formula], empty: Formula) -> Formula:
    return apply(operator, *operands) if len(operands) > 1 else operands[0] if operands else empty


def leaves(formula: Formula) -> set[Formula]:
    """What a formula reads, directly or through assignment rules."""
    pending, seen = [formula], {formula}
    for part in pending:
        inner = part.operands if isinstance(part, Apply) else (getattr(part, "definition", None),)
        pending += (fresh := [one for one in inner if one is not None and one not in seen])
        seen.update(fresh)
    return {part for part in seen if not isinstance(part, Apply)}


def factors(formula: Formula, through_rules: bool = True) -> Factors:
    """A formula as a product, with equal factors cancelled. A negative sign is the factor -1."""
    found: Factors = Counter()

    def collect(part: Formula, power: int) -> None:
        match part:
            case Apply("*", operands):
                for operand in operands:
                    collect(operand, power)
            case Apply("/", (numerator, denominator)):
                collect(numerator, power)
                collect(denominator, -power)
            case Apply("^", (base, float(n))) if n.is_integer() and 0 < abs(n * power) <= _EXPANDED_POWER:
                collect(base, power * int(n))
            case Apply("negate", (operand,)):
                found[-1.0] += power
                collect(operand, power)
            case float() if part < 0:
                collect(apply("negate", -part), power)
            case Variable(_, definition) if through_rules and definition is not None:
                collect(definition, power)
            case _:
                found[part] += power

    collect(formula, 1)
    found[-1.0] %= 2
    return Counter({factor: power for factor, power in found.items() if power and factor != 1.0})


def product(parts: Factors) -> Formula:
    def side(sign: int) -> list[Formula]:
        powers = ((factor, sign * power) for factor, power in parts.items() if sign * power > 0)
        return [factor if n == 1 else apply("^", factor, float(n)) for factor, n in powers]

    numerator, divisors = joined("*", side(1), 1.0), side(-1)
    return apply("/", numerator, joined("*", divisors, 1.0)) if divisors else numerator


def simplified(formula: Formula) -> Formula:
    return product(factors(formula, through_rules=False))


def signed_terms(formula: Formula, is_negative: bool = False) -> Iterator[tuple[bool, Formula]]:
    """The terms of a sum without their signs, each with whether it is subtracted."""
    match formula:
        case Apply("+" | "-" as operator, (first, *rest)):
            yield from signed_terms(first, is_negative)
            for operand in rest:
                yield from signed_terms(operand, is_negative != (operator == "-"))
        case _:
            parts = factors(formula, through_rules=False)
            yield is_negative != bool(parts.pop(-1.0, 0)), product(parts)


def text(formula: Formula, least: int = 0) -> str:
    """Source text, in parentheses if it binds more loosely than the level `least`."""
    match formula:
        case Constant(name) | Variable(name):
            return name
        case Amount(channel):
            return f"amount({channel})"
        case Apply(operator, operands):
            level = _PRECEDENCE.get(operator, _ATOM)
            written = _applied(operator, operands, level)
        case _:
            level, written = (
                _PRECEDENCE["negate"] if formula < 0 else _ATOM,
                repr(formula + 0).removesuffix(".0"),
            )
    return f"({written})" if level < least else written


def _applied(operator: str, operands: tuple[Formula, ...], level: int) -> str:
    if level == _ATOM:
        return f"{operator}({', '.join(map(text, operands))})"
    first = text(operands[0], level + (operator not in ("+", "-", "*", "/")))
    if operator == "?":
        return f"{first} ? {text(operands[1], level + 1)} : {text(operands[2])}"
    if len(operands) == 1:
        return f"-{first}" if operator == "negate" else f"not {first}"
    return f" {operator} ".join([first, *(text(operand, level + 1) for operand in operands[1:])])
