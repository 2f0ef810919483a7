"""A process or a formula given by itself, as the Python API reads them."""

from collections.abc import Mapping, Sequence

from attrs import evolve

from rhocalc import limits
from rhocalc.calculus.terms import Term, Var, evaluate
from rhocalc.errors import Source
from rhocalc.logic.formulae import Formula
from rhocalc.syntax.elaboration import formulae
from rhocalc.syntax.elaboration.scope import CONSTANT, PROCESS, Scope
from rhocalc.syntax.parser import Syntax, parse
from rhocalc.syntax.program import Program


def process(program: Program, text: str, any_channel: bool, meanings: Mapping[str, Term] = {}) -> Term:
    """With `any_channel`, an undeclared identifier is a channel. `meanings` hide the declarations."""
    tree, scope = _parsed(program, text, any_channel)
    with limits.nesting():
        return evaluate(scope.binding(meanings).may_read(PROCESS).term(tree))


def formula(
    program: Program, text: str, variables: Sequence[str], any_channel: bool
) -> tuple[Formula, tuple[Var, ...]]:
    tree, scope = _parsed(program, text, any_channel)
    own = tuple(map(Var, dict.fromkeys(variables)))
    with limits.nesting():
        return evaluate(formulae.formula(tree, scope.may_read(CONSTANT), own)), own


def _parsed(program: Program, text: str, any_channel: bool) -> tuple[Syntax, Scope]:
    scope = evolve(program.scope, source=Source("<term>", text), any_channel=any_channel)
    return parse(scope.source, "phrase"), scope
