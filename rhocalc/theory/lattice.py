"""Which writes keep a weight exact, and which expressions then stand for rationals."""

import math
from collections.abc import Iterable

from rhocalc.calculus.expressions import If, Loop, Op, Probe
from rhocalc.calculus.terms import Env, Term, Var, is_dynamic
from rhocalc.theory.keys import Key, Local, assignments, statements
from rhocalc.theory.rates import is_op

_ON_LISTS = ("min", "max", "sum", "mean", "prod", "list", "index")
_CLOSED_ON_RATIONALS = ("+", "-", "*", "/", "%", "negate", "abs", "clamp", "floor", "div", *_ON_LISTS)


def locals_of(key: Key) -> Env:
    return {step.variable: step.value for step in statements(key.update) if isinstance(step, Local)}


def lattice_constants(value: Term, target: Probe, definitions: Env) -> list[Term] | None:
    """The constants that a write adds, assigns or clamps to. None if it does anything else."""
    if not is_dynamic(value):
        return [value]
    if type(value) is Var:
        return lattice_constants(definitions[value], target, definitions)
    if type(value) is If:
        branches = (value.then, value.otherwise)
    elif is_op(value, "+", "-", "negate", "min", "max", "clamp", "list"):
        branches = value.args
    else:
        return [] if value == target else None
    found = [lattice_constants(branch, target, definitions) for branch in branches]
    return None if None in found else [constant for some in found for constant in some or ()]


def denominator_of(constants: Iterable[Term]) -> int:
    """Of the coarsest lattice that holds them, or 0 if one is a float."""
    return math.lcm(*[0 if type(one) is float else getattr(one, "denominator", 1) for one in constants])


def inexact_tables(keys: Iterable[Key]) -> set[str]:
    """The weights and traces of which some entry may leave its lattice."""
    return {
        step.target.subject
        for key in keys
        for step in assignments(key.update)
        if lattice_constants(step.value, step.target, locals_of(key)) is None
    }


def is_rational(term: Term, inexact: set[str], definitions: Env) -> bool:
    """Whether the true value is a rational that floats only approximate, so that near ties are ties."""
    if not is_dynamic(term):
        return True
    if type(term) is Probe:
        return term.kind not in ("trace", "now") and not (term.kind == "weight" and term.subject in inexact)
    if type(term) is Var:
        inner = [definitions[term]]
    elif type(term) is If:
        inner = [term.then, term.otherwise]
    elif type(term) is Loop:
        inner = [term.body]
    elif type(term) is Op and term.name in _CLOSED_ON_RATIONALS:
        inner = list(term.args)
    else:
        return is_op(term, "==", "!=", "<", "<=", ">", ">=", "not", "len")
    return all(is_rational(part, inexact, definitions) for part in inner)
