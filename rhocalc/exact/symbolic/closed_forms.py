"""Answering queries with sympy expressions in some of a model's params."""

import builtins
import keyword
import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import ArrayLike

from rhocalc import limits
from rhocalc.calculus.expressions import Reading, readings_in
from rhocalc.calculus.terms import STATE, Term, Var, evaluate, free_in, truth
from rhocalc.calculus.values import Undefined, real
from rhocalc.engine.network.pricing import watchers
from rhocalc.engine.network.tables import unchained
from rhocalc.errors import Place, RhoError, placed
from rhocalc.exact.chain import Progress, Vector, silent
from rhocalc.exact.queries.conditions import placed_in
from rhocalc.exact.queries.modalities import ChainFrame
from rhocalc.exact.queries.parsing import Part, Query, read_query
from rhocalc.exact.statespace.timeless import require_finite
from rhocalc.exact.symbolic.algebra import simplified
from rhocalc.exact.symbolic.parametric import ParametricChain, shapes_the_chain
from rhocalc.exact.symbolic.state_reduction import MAX_STATES, SymbolicSolver
from rhocalc.syntax.program import Program, no_such_param


class ClosedForm(NamedTuple):
    """The value is right for all values of the symbols that meet every condition in `where`."""

    value: sympy.Expr
    where: tuple[sympy.Rel, ...]

    def __str__(self) -> str:
        conditions = (f"{note.lhs} {note.rel_op} {note.rhs}" for note in self.where)
        return f"{self.value}{'  where ' * bool(self.where)}{' and '.join(conditions)}"

    def as_dict(self) -> dict[str, Any]:
        value = "inf" if self.value == sympy.oo else _text(self.value)
        return {"value": value, "where": list(map(_text, self.where))}


def closed_forms(
    program: Program,
    queries: Iterable[str],
    symbols: str | Iterable[str],
    max_states: int | None = None,
    progress: Progress | None = None,
) -> list[ClosedForm]:
    program.theory.require_classical()
    require_finite(program.theory, program.term)
    for key in program.theory.all_keys:
        if key.is_instant:
            message = f"{key.name} is instant, and closed forms cannot sum out instant steps"
            raise RhoError("model", f"{message}; leave out --symbolic", key.place)
    params = _params(program, symbols)
    opened = _opened(program, params)
    read = [_untimed(read_query(opened, query)) for query in queries]
    watched = [
        p for query in read for part in query.parts for p in readings_in(part.term) if p.kind != "weight"
    ]
    most = min(MAX_STATES, max_states or MAX_STATES)
    with limits.nesting():
        chain = ParametricChain(opened, params, watched, most, progress or silent)
        solver, frame = SymbolicSolver(chain.rows(), progress), _Listing(chain)
        return [_answer(frame, solver, query) for query in read]


def _params(program: Program, symbols: str | Iterable[str]) -> dict[Var, Term]:
    names = [name.strip() for name in (symbols.split(",") if isinstance(symbols, str) else symbols)]
    for name in names:
        if name not in program.params:
            raise no_such_param(name, program.params)
    return {Var(name): real(program.params[name], f"the symbol {name}") for name in dict.fromkeys(names)}


def _opened(program: Program, params: dict[Var, Term]) -> Program:
    try:
        opened = program.with_params({symbol.text: symbol for symbol in params})
    except RhoError as error:  # the same source was read with numbers, so a symbol is the cause
        raise shapes_the_chain("this", error.place) from None
    for what, terms, place in _structure(opened):
        if not free_in(terms).isdisjoint(params):
            raise shapes_the_chain(what, place)
    return opened


def _structure(program: Program) -> Iterator[tuple[str, tuple[Any, ...], Place | None]]:
    theory = program.theory
    yield "the term", (program.term,), None
    for key in theory.all_keys:
        yield f"what {key.name} claims or costs", (key.formula, key.where, key.costs), key.place
    for capacity in theory.capacities:
        yield "this namespace", (capacity.namespace,), capacity.place
    for namespace, _, place in theory.geometries:
        yield "this namespace", (namespace,), place


def _untimed(query: Query) -> Query:
    if query.times not in ((), (math.inf,), (0, math.inf)):
        message = "a closed form cannot have a time bound: ask for the long run, or use F, G or U with none"
        raise RhoError("model", f"{query.text}: {message}")
    if query.bounds or not hasattr(SymbolicSolver, query.form):
        message = "a closed form needs one of F, G, U and S, with no bound such as P>0.5 in it"
        raise RhoError("model", f"{query.text}: {message}")
    return query


def _answer(frame: _Listing, solver: SymbolicSolver, query: Query) -> ClosedForm:
    algebra = frame.chain.algebra
    shared = dict(algebra.notes)
    with placed_in(query.text):
        columns = [frame.expressions(part) for part in query.parts]
    notes, algebra.notes = algebra.notes, shared
    plain = {symbol: sympy.Symbol(symbol.name) for symbol in algebra.point}
    value = getattr(solver, query.form)(*columns)
    return ClosedForm(value.xreplace(plain), tuple([note.xreplace(plain) for note in simplified(notes)]))


class _Listing(ChainFrame):
    def __init__(self, chain: ParametricChain) -> None:
        super().__init__(chain.net, len(chain.states))
        self.chain = chain
        self.cells = [chain.cells(state) for state in chain.states]
        self._truths: dict[Reading, Vector] = {}

    def column(self, cell: int) -> Vector:
        return np.array([cells.get(cell, 0) for cells in self.cells], float)

    def steps(self) -> tuple[ArrayLike, ArrayLike]:
        return self.chain.ends()

    def expressions(self, part: Part) -> list[Any]:
        with placed(part.place):
            found = [self._expression(part.term, state) for state in range(self.size)]
        if not all(isinstance(value, sympy.Expr) for value in found):
            raise RhoError("model", "this must be a number, not a list", part.place)
        if part.is_condition and not {*found} <= {0, 1}:
            raise RhoError("model", "a condition must be true or false in every configuration", part.place)
        return [value == 1 for value in found] if part.is_condition else found

    def _expression(self, term: Term, state: int) -> Any:
        try:
            return self.chain.algebra.expression(evaluate(term, {STATE: partial(self._read, state)}))
        except Undefined:  # the solver refuses NaN if the answer depends on this state
            return sympy.nan

    def _read(self, state: int, reading: Reading) -> Term:
        chain, net = self.chain, self.net
        if reading.kind == "weight":
            weights = dict(chain.states[state].weights)
            return chain.algebra.term(chain.weight(weights, (reading.subject, *reading.args)))
        if reading.kind == "payloads":
            counts = [self.cells[state].get(cell, 0) for cell, _ in unchained(net.members[reading])]
            return self.exact(reading, np.array(counts))
        if reading.kind == "holds":
            if reading not in self._truths:
                self._truths[reading] = self.values(reading)
            return truth(self._truths[reading][state])
        cell = net.watched[reading]
        if reading.kind == "count":
            return self.cells[state].get(cell, 0)
        rates = [
            rate for _, rate, reaction in chain.steps[state] if cell in watchers(net, reaction, "propensity")
        ]
        return chain.algebra.term(sympy.Add(*rates))


def _text(expression: Any) -> str:
    """Text that `sympy.sympify` reads back, even if a param is called `gamma` or `lambda`."""
    taken = [
        symbol
        for symbol in expression.free_symbols
        if keyword.iskeyword(symbol.name) or symbol.name in sympy.__all__ or hasattr(builtins, symbol.name)
    ]
    return str(expression.xreplace({symbol: sympy.Symbol(f"Symbol({symbol.name!r})") for symbol in taken}))
