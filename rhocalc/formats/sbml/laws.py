"""Reads a kinetic law as one or two steps, and recognises mass action."""

from collections import Counter
from collections.abc import Iterator
from math import factorial
from typing import NamedTuple

from rhocalc.formats.sbml.formulas import (
    Amount,
    Apply,
    Constant,
    Factors,
    Formula,
    Variable,
    apply,
    factors,
    joined,
    leaves,
    product,
    signed_terms,
    simplified,
    varies,
)
from rhocalc.formats.sbml.names import SCALE

type Species = Counter[Formula]  # an Amount for each counted species, and any leaf for a boundary species


class Step(NamedTuple):
    """One direction of a reaction."""

    reactants: Species
    products: Species
    propensity: Formula


class MassAction(NamedTuple):
    constant: Formula  # the rate of each set of molecules
    reactants: Species  # with the catalysts, which are also among the products
    products: Species


def counted(species: Species) -> Species:
    return Counter({one: n for one, n in species.items() if isinstance(one, Amount)})


def directions(whole: Step, is_reversible: bool) -> list[Step]:
    """Both directions of a reversible law c × (forward − backward), or else the reaction as it is.

    Level 2 calls every reaction reversible by default, so the law must show it too: each half reads the
    species that it uses up, and does not stop for want of those that it makes. For A → B,
    k A (T − B) is no such law.
    """
    if is_reversible and not mass_action(whole):
        for forward, backward in _differences(whole):
            steps = [
                Step(*whole[:2], product(forward)),
                Step(whole.products, whole.reactants, product(backward)),
            ]
            if _can_drive(forward, steps[0]) and _can_drive(backward, steps[1]):
                return steps
    return [whole._replace(propensity=simplified(whole.propensity))]


def _differences(whole: Step) -> Iterator[tuple[Factors, Factors]]:
    """Each way to read a law as a difference, in it or in a rule that defines none of these species."""
    reactants, products, law = whole
    parts, species = factors(law, through_rules=False), reactants + products
    match [factor for factor in parts if varies(factor)]:
        case [Variable(_, definition) as rule] if definition and parts[rule] == 1 and rule not in species:
            yield from _differences(Step(reactants, products, apply("/", apply("*", law, definition), rule)))
    is_negated = bool(parts.pop(-1.0, 0))
    for difference in (factor for factor, power in parts.items() if power == 1):
        common = product(Counter({factor: power for factor, power in parts.items() if factor != difference}))
        terms = list(signed_terms(difference, is_negated))
        added, subtracted = ([term for sign, term in terms if sign == wanted] for wanted in (False, True))
        if len(added) > 1 and not subtracted:  # as for two enzymes, each with a difference of its own
            halves = [next(_differences(Step(reactants, products, term)), None) for term in added]
            added = [product(half[0]) if half else term for half, term in zip(halves, added, strict=True)]
            subtracted = [product(half[1]) for half in halves if half]
        if added and subtracted and (_reads(added, reactants) or _reads(subtracted, products)):
            forward, backward = (apply("*", common, joined("+", half, 0.0)) for half in (added, subtracted))
            yield factors(forward, through_rules=False), factors(backward, through_rules=False)


def _can_drive(half: Factors, step: Step) -> bool:
    numerator = [factor for factor, power in half.items() if power > 0]
    used, made = counted(step.reactants - step.products), counted(step.products - step.reactants)
    needs_products = any(one not in step.reactants and _vanishes(product(half), one) for one in made)
    return (_reads(numerator, step.reactants) or not used) and not needs_products


def _reads(formulas: list[Formula], species: Species) -> bool:
    return any(leaves(formula) & species.keys() for formula in formulas)


def _vanishes(formula: Formula, species: Formula) -> bool:
    """Whether its form makes a formula 0 when a species is absent."""
    match formula:
        case Apply("*", operands):
            return any(_vanishes(operand, species) for operand in operands)
        case Apply("+", operands):
            return all(_vanishes(operand, species) for operand in operands)
        case Apply("/" | "^" | "sqrt", (first, *_)):
            return _vanishes(first, species)
    return formula == species


def mass_action(step: Step) -> MassAction | None:
    """The step as a join, if its law is a constant times X (X − 1) … for each species that it reads."""
    constant: Factors = Counter()
    offsets: dict[Formula, list[float]] = {}
    for factor, power in factors(step.propensity).items():
        match factor:
            case _ if not varies(factor):
                constant[factor] = power
            case Amount() if power == 1:
                offsets.setdefault(factor, []).append(0)
            case Apply("-", (Amount() as species, float(offset))) if power == 1:
                offsets.setdefault(species, []).append(offset)
            case _:
                return None
    if any(sorted(found) != list(range(len(found))) for found in offsets.values()):
        return None
    reactants: Species = Counter({species: len(found) for species, found in offsets.items()})
    if not counted(step.reactants - step.products) <= reactants:
        return None
    orderings = [float(factorial(n)) for n in reactants.values()]  # a join counts sets, and the law sequences
    rate = simplified(apply("*", product(constant), *orderings))
    return MassAction(rate, reactants, reactants + counted(step.products) - counted(step.reactants))


def in_counts(law: Formula) -> Formula | None:
    """A product of amounts, weights and constants, in the form that needs no generated code."""
    constant: Factors = Counter()
    moving: list[Formula] = []
    for factor, power in factors(law, through_rules=False).items():
        if not varies(factor):
            constant[factor] = power
        elif power > 0 and isinstance(factor, Amount):
            moving += [apply("count", Constant(factor.channel))] * power
            constant[Constant(SCALE)] -= power
        elif power > 0 and isinstance(factor, Variable) and factor.definition is None:
            moving += [factor] * power
        else:
            return None
    return joined("*", [product(constant), *moving], 1.0)


def is_safe(law: Formula) -> bool:
    """Whether its form keeps a law finite and not negative when amounts are 0, given positive params."""
    match law:
        case Apply("+" | "*", operands):
            return all(map(is_safe, operands))
        case Apply("/", (numerator, denominator)):
            return is_safe(numerator) and _is_positive(denominator)
        case Apply("^", (base, exponent)):
            return is_safe(base) and is_safe(exponent) and not (isinstance(exponent, float) and exponent < 0)
    return isinstance(law, Amount) or not varies(law)


def _is_positive(part: Formula) -> bool:
    match part:
        case Apply("+", operands):
            return is_safe(part) and any(map(_is_positive, operands))
        case Apply("*" | "/" | "^", operands):
            return all(map(_is_positive, operands))
    return not varies(part)
