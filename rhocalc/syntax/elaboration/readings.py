"""Parse trees to readings: weights, traces, `now`, `count` and the rest, each only where it may be read."""

from collections.abc import Sequence
from typing import Any, cast

from lark import Token

from rhocalc.calculus.expressions import Case, Match, Op, Reading, ReadingKind
from rhocalc.calculus.operators import OPERATORS
from rhocalc.calculus.printing import indexed
from rhocalc.calculus.processes import After
from rhocalc.calculus.terms import Compound, Name, Term, evaluate, is_closed, is_dynamic
from rhocalc.logic.formulae import ANYTHING, Equal, formula_of
from rhocalc.syntax.elaboration import formulae
from rhocalc.syntax.elaboration.scope import AMPLITUDE, OBSERVABLE, Declared, Scope
from rhocalc.syntax.parser import Syntax
from rhocalc.theory.rates import is_definite

FUNCTIONS = ("count", "payloads", "holds", "fired", "propensity")
DRAWS = [name for name, row in OPERATORS.items() if row.draws]


def is_observable(name: Syntax, meaning: Any, scope: Scope) -> bool:
    """Whether a name means an observable. One may share its name with a channel or a key."""
    hidden = name in scope.locals or not (meaning is None or type(meaning) is Name or _is_key(meaning))
    return scope.access is OBSERVABLE and name in scope.observables and not hidden


def named(name: Syntax, indices: Sequence[Syntax], scope: Scope) -> Term:
    """An identifier that is not a value, with its indices."""
    meaning = scope.meaning(name)
    if is_observable(name, meaning, scope):
        return _observable(name, tuple([scope.static(index, "an index") for index in indices]), scope)
    if meaning is None and name == "now" and not indices:
        return _reading("now", "now", (), name, scope)
    if meaning is None and name in OPERATORS and OPERATORS[name].notation == "constant" and not indices:
        return Op(str(name), (), scope.place(name))
    if meaning is None:
        raise scope.undeclared(name)
    if meaning.kind not in ("weight", "trace"):
        use = {
            "key": f"fired({name}) or propensity({name})",
            "def": f"{name}(...)",
            "recursive def": f"{name}(...)",
            "update": f"{name}(...);",
        }
        raise scope.error(name, f"{name} is declared as `{meaning.kind}`, and is used as {use[meaning.kind]}")
    scope.check_arity(name, len(indices), meaning.arity, meaning.arity, "index")
    values = [scope.static(index, "an index") for index in indices]
    return _reading(meaning.kind, str(name), tuple(values), name, scope)


def call(name: Syntax, argument: Syntax, scope: Scope) -> Term:
    kind = cast(ReadingKind, str(name))
    if kind in ("fired", "propensity"):
        return _of_key(kind, name, argument, scope)
    return _reading(kind, "", (formulae.formula(argument, scope),), name, scope)


def draw(name: Syntax, args: tuple[Term, ...], scope: Scope) -> Term:
    return _reading("draw", str(name), args, name, scope)


def check(term: Term, node: Syntax, scope: Scope) -> None:
    """Refuse a term, built elsewhere, that reads what may not be read here."""
    if isinstance(term, tuple):
        for part in term:
            check(part, node, scope)
    elif type(term) is After:
        check(term.delay, node, scope.in_delay())
        check(term.body, node, scope)
    elif is_dynamic(term) and isinstance(term, Compound):
        if type(term) is Reading:
            _reading(term.kind, term.subject, term.args, node, scope)
        check(term.fields(), node, scope)


def _is_key(meaning: Any) -> bool:
    return type(meaning) is Declared and meaning.kind == "key"


def _of_key(kind: ReadingKind, word: Syntax, argument: Syntax, scope: Scope) -> Term:
    narrowed = not isinstance(argument, Token) and argument.data == "index"
    name, indices = (argument.children[0], argument.children[1].children) if narrowed else (argument, [])
    if not isinstance(name, Token):
        raise scope.error(argument, f"{kind} takes a key's name, as in {kind}(k) or {kind}(k[0, _])")
    if name != "default" and not _is_key(scope.globals.get(name)):
        raise scope.error(name, f"{name} is not a key") if name in scope.globals else scope.undeclared(name)
    if narrowed:
        arity = 0 if name == "default" else scope.globals[name].arity
        scope.check_arity(name, len(indices), arity, arity, "index")
    return _reading(
        kind, str(name), tuple([formulae.formula(index, scope) for index in indices]), word, scope
    )


def _observable(name: Syntax, indices: tuple[Term, ...], scope: Scope) -> Term:
    family: dict[tuple[Term, ...], Term] = {one.indices: one.value for one in scope.observables[name].get()}
    wanted = evaluate(Op("list", indices))
    if type(wanted) is tuple and wanted in family:
        return family[wanted]
    first = f"; the first is {indexed(name, next(iter(family)))}" if family else ""
    missing = f"there is no observable {indexed(name, map(evaluate, indices))}{first}"
    if is_closed(wanted):
        raise scope.error(name, missing)
    cases = [Case(Equal(known), (), value) for known, value in family.items()]
    return Match(wanted, (*cases, Case(ANYTHING, (), Op("fail", (missing,), scope.place(name)))))


def _reading(kind: ReadingKind, subject: str, args: tuple[Term, ...], node: Syntax, scope: Scope) -> Reading:
    if kind == "draw" and kind not in scope.access.kinds:
        places = "an update, a receipt's body, an `after`'s delay or a weight's initial value"
        raise scope.error(node, f"{subject}(...) is a random draw, which may stand only in {places}")
    if kind not in scope.access.kinds:
        what = f"the {kind} {subject}" if kind in ("weight", "trace") else kind
        raise scope.error(node, f"{scope.access.what} may not read {what}")
    reading = Reading(kind, subject, args, scope.place(node))
    if kind == "count" and scope.access is AMPLITUDE and not is_definite(formula_of(reading)):
        raise scope.error(node, f"{scope.access.what} may count one definite channel, but not a namespace")
    return reading
