"""Which weights stay exact, and which expressions then stand for rationals.

A weight whose writes only add, assign or clamp to rational constants is always a multiple of 1/d, for some
whole d. Those multiples are its *lattice*. Kernels hold it as a float, and round each write to the lattice.
"""

import math
from collections.abc import Iterable

from rhocalc.calculus.expressions import If, Loop, Op, Reading
from rhocalc.calculus.operators import OPERATORS
from rhocalc.calculus.terms import Env, Term, Var, is_dynamic, takes_draws
from rhocalc.expressions.floats import TOLERANCE
from rhocalc.expressions.row import TRUTH, WHOLE
from rhocalc.theory.keys import Key, Local, assignments, statements
from rhocalc.theory.rates import is_op
from rhocalc.theory.theory import Theory


def locals_of(key: Key) -> Env:
    return {step.variable: step.value for step in statements(key.update) if isinstance(step, Local)}


def lattice_constants(value: Term, target: Reading, definitions: Env) -> list[Term] | None:
    """The constants that a write adds, assigns or clamps to. None if it does anything else."""
    if not is_dynamic(value):
        return [value]
    if type(value) is Var:
        return lattice_constants(definitions[value], target, definitions)
    if type(value) is If:
        branches: tuple[Term, ...] = (value.then, value.otherwise)
    elif is_op(value, "+", "-", "negate", "min", "max", "clamp", "list"):
        branches = value.args
    else:
        return [] if value == target else None
    found = [lattice_constants(branch, target, definitions) for branch in branches]
    return None if None in found else [constant for some in found for constant in some or ()]


def denominator_of(constants: Iterable[Term]) -> int:
    """The denominator of the coarsest lattice that holds these constants, or 0 if one is a float."""
    return math.lcm(*[0 if type(one) is float else getattr(one, "denominator", 1) for one in constants])


def inexact_tables(theory: Theory) -> set[str]:
    """The weights and traces of which some entry may be on no lattice."""
    return {name for name, table in theory.tables.items() if takes_draws(table.value)} | {
        step.target.subject
        for key in theory.keys_and_ats
        for step in assignments(key.update)
        if lattice_constants(step.value, step.target, locals_of(key)) is None
    }


def is_rational(term: Term, inexact: set[str], definitions: Env) -> bool:
    """Whether the true value is a rational that floats only approximate, so that near ties are ties."""
    if not is_dynamic(term):
        return True
    if type(term) is Reading:
        if term.kind == "draw":
            return term.subject == "bernoulli"
        return term.kind not in ("trace", "now") and not (term.kind == "weight" and term.subject in inexact)
    if type(term) is Var:
        inner = [definitions[term]]
    elif type(term) is If:
        inner = [term.then, term.otherwise]
    elif type(term) is Loop:
        inner = [term.body]
    elif type(term) is Op and OPERATORS[term.name].rational:
        inner = list(term.args)
    else:
        return type(term) is Op and OPERATORS[term.name].gives in (TRUTH, WHOLE)
    return all(is_rational(part, inexact, definitions) for part in inner)


def slack_of(op: Op, inexact: set[str], definitions: Env) -> tuple[float, ...]:
    """The further argument that an operator's forms on floats take, if they take one."""
    if not OPERATORS[op.name].tolerant:
        return ()
    rounds = not all(map(_is_whole, op.args)) and all(is_rational(x, inexact, definitions) for x in op.args)
    return (TOLERANCE if rounds else 0.0,)


def _is_whole(term: Term) -> bool:
    """Whether it is surely a whole number, or a list of them, which floats hold without rounding."""
    if type(term) is Reading:
        return term.kind in ("count", "fired")
    if type(term) is Loop:
        return _is_whole(term.body)
    return type(term) is int or (is_op(term, "+", "-", "*", "sum", "list") and all(map(_is_whole, term.args)))
