"""Parse trees to the declarations that are not keys."""

from itertools import islice

from rhocalc import limits
from rhocalc.calculus.printing import indexed
from rhocalc.calculus.terms import READY, Budget, Env, Var, evaluate
from rhocalc.calculus.values import as_float, items, real, whole, wrong
from rhocalc.errors import placed
from rhocalc.syntax.elaboration import formulae, statements, terms
from rhocalc.syntax.elaboration.scope import CONSTANT, INITIAL_VALUE, OBSERVABLE, Scope
from rhocalc.syntax.parser import Syntax
from rhocalc.theory.theory import Capacity, Equation, Geometry, Intervention, Observable, Table

FAMILY = 1_000_000  # observables, equations or interventions from one declaration


def table(scope: Scope, name: Syntax, brackets: Syntax, value: Syntax) -> Table:
    variables, inner = statements.indices(brackets, scope)
    is_trace = scope.globals[name].kind == "trace"
    term = evaluate(terms.term(value, inner.may_read(CONSTANT if is_trace else INITIAL_VALUE)))
    return Table(str(name), variables, term, is_trace, scope.place(name))


def capacity(scope: Scope, word: Syntax, name: Syntax, bound: Syntax, drop: Syntax) -> Capacity:
    with placed(scope.place(bound)):
        most = whole(scope.constant(bound), "a capacity", least=0)
    return Capacity(
        evaluate(formulae.formula(name, scope)), min(most, limits.COUNT), bool(drop), scope.place(word)
    )


def geometry(scope: Scope, word: Syntax, brackets: Syntax, name: Syntax, factor: Syntax) -> Geometry:
    variables, inner = statements.indices(brackets, scope)
    namespace, value = evaluate(formulae.formula(name, scope, variables)), inner.constant(factor)
    for variable in variables:
        if variable not in namespace.free:
            raise scope.error(brackets, f"the namespace does not bind {variable.text}")
    return Geometry(namespace, value, scope.place(word))


def _family(header: Syntax, scope: Scope) -> tuple[tuple[Var, ...], Scope, list[Env]]:
    """The variables of `[i in XS]`, the scope under them, and their values for each member."""
    if header is None:
        return (), scope, [{}]
    over, inner = terms.ranges(header, scope.may_read(CONSTANT))
    with placed(scope.place(header)):
        passes = islice(over.each({READY: Budget()}), FAMILY + 1)
        members: list[Env] = [{v: env[v] for v in over.variables} for env in passes]
    if len(members) > FAMILY:
        raise scope.error(header, f"a family may have {FAMILY:,} members at most", "limit")
    return over.variables, inner, members


def observables(scope: Scope, name: Syntax, header: Syntax, value: Syntax) -> list[Observable]:
    variables, inner, members = _family(header, scope)
    term = terms.shared(value, inner.may_read(OBSERVABLE))
    axes = tuple(variable.text for variable in variables)
    distinct = {tuple(env.values()): env for env in members}
    return [
        Observable(str(name), at, evaluate(term, env), axes, scope.place(name))
        for at, env in distinct.items()
    ]


def interventions(scope: Scope, word: Syntax, name: Syntax, when: Syntax, body: Syntax) -> list[Intervention]:
    variables, inner = scope.fresh([name] if name else [])
    block = statements.intervention(body.children, inner, variables, word)
    with placed(scope.place(when)):
        times = items(scope.constant(when), "at each") if name else (scope.constant(when),)
        limits.within(len(times), FAMILY, "times in an `at each`")
        for time in times:
            if real(time, "a time") < 0:
                raise wrong("a time", "0 or more", time)
        return [Intervention(as_float(time, "a time"), block, (time,) if name else ()) for time in times]


def equations(
    scope: Scope, name: Syntax, header: Syntax, left: Syntax, right: Syntax, body: Syntax
) -> list[Equation]:
    _, inner, members = _family(header, scope)
    if [step.data for step in body.children] != ["amplitude"]:
        raise scope.error(name, "an equation has exactly one statement, its `amplitude`")
    amplitude = body.children[0].children[1]
    inner = inner.may_read(CONSTANT)
    sides = [inner.process(left), inner.process(right), inner.term(amplitude)]
    found = []
    for env in members:
        one, other, value = (evaluate(side, env) for side in sides)
        with placed(scope.place(amplitude)):
            real(value, "an equation's amplitude")
        found.append(Equation(indexed(str(name), env.values()), one, other, value, scope.place(name)))
    return found
