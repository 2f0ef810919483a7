"""Answers a query on a chain, given a way to read expressions on its states."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from rhocalc.calculus.terms import Term
from rhocalc.errors import RhoError, placed
from rhocalc.exact.chain import Chain, Mask, Vector
from rhocalc.exact.queries.conditions import placed_in
from rhocalc.exact.queries.labelling import require_truths, values
from rhocalc.exact.queries.parsing import Bound, Query
from rhocalc.exact.solvers.per_state import Interval, PerStateSolver
from rhocalc.exact.solvers.solver import Solver, UndefinedReward
from rhocalc.exact.statespace.space import States

_COMPARISONS: dict[str, Callable[[Vector, float], Mask]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Checker:
    """A model checker. Keep it: its queries share the long-run distribution."""

    def __init__(self, states: States, chain: Chain) -> None:
        self.states = states
        self.chain = chain

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.chain, self.states.progress)

    def values(self, term: Term, assumed: Mapping[str, Mask] = frozendict()) -> Vector:
        return values(self.states, term, assumed)

    def answer(self, query: Query) -> float | bool:
        with placed_in(query.text):
            columns = self._columns(query)
            if query.form == "truth":
                return bool(columns[0][self.chain.initial > 0].all())
            with self._explaining(query):
                return float(getattr(self.solver, query.form)(*columns, *query.times))

    def _columns(self, query: Query) -> list[Vector]:
        assumed = {bound.name: self._decide(bound, query.form == "truth") for bound in query.bounds}
        columns = []
        for part in query.parts:
            with placed(part.place):
                columns.append(self.values(part.term, assumed))
            if part.is_condition:
                require_truths(self.states, columns[-1], part.place)
        return columns

    def interval(self, query: Query) -> Interval:
        """Bounds on a query's answer, from each state."""
        columns = self._columns(query)
        with self._explaining(query):
            solver = PerStateSolver(self.chain, self.states.progress)
            found: Interval = getattr(solver, query.form)(*columns, *query.times)
        return found

    def _decide(self, bound: Bound, from_start: bool) -> Mask:
        """Where a bound holds. At the top of a query, only the answer from the start counts."""
        with placed(bound.place):
            found = self.interval(bound.query)
        low, high = found.mean(self.chain.initial) if from_start else found
        holds = _COMPARISONS[bound.sign](low, bound.limit)
        if (undecided := holds != _COMPARISONS[bound.sign](high, bound.limit)).any():
            n = int(undecided.argmax())
            where = "from the start" if from_start else self.states.configurations[n].located()
            message = f"the bound {bound.limit:.12g} is too close to decide at the solver's accuracy"
            known = f"the value is between {low[n]:.15g} and {high[n]:.15g} {where}"
            raise RhoError("limit", f"{message}: {known}; move the bound a little", bound.place)
        return np.broadcast_to(holds, self.chain.states)

    @contextmanager
    def _explaining(self, query: Query) -> Iterator[None]:
        try:
            yield
        except UndefinedReward as error:
            where = self.states.configurations[error.state].located()
            message = f"this reward has no finite value {where}; guard it, as in count(a) > 0 ? ... : 0"
            raise RhoError("model", message, query.parts[0].place) from None
