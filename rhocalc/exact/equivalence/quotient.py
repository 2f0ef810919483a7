"""The coarsest quotient of a chain that keeps what is seen, and the queries on it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
lazy from scipy import sparse

from rhocalc.calculus.terms import Term
from rhocalc.errors import RhoError
from rhocalc.exact.chain import Chain, Mask, Vector
from rhocalc.exact.equivalence.appearance import Appearances
from rhocalc.exact.equivalence.partition import TOLERANCE
from rhocalc.exact.equivalence.rational_rates import comparable_rates
from rhocalc.exact.equivalence.refinement import refine
from rhocalc.exact.equivalence.signatures import by_signatures
from rhocalc.exact.queries.answers import Checker
from rhocalc.exact.queries.parsing import Query
from rhocalc.exact.statespace.search import Edges
from rhocalc.exact.statespace.space import States, StateSpace
from rhocalc.theory.theory import Observable

_FEW = 2000  # transitions, on which Python is done before machine code has loaded


class NotPreservedError(RhoError):
    """An expression tells apart two states of one class."""


class Classes(States):
    """The classes of a lumping, in order of their first states, which stand for them."""

    def __init__(self, whole: StateSpace, observables: Sequence[Observable]) -> None:
        blocks, (rates,), is_done = Appearances([whole], observables).number, comparable_rates([whole]), False
        if rates.denominator and whole.chain.transitions > _FEW:
            blocks, is_done = by_signatures(whole.chain, rates.denominator, blocks, whole.progress)
        if not is_done:
            blocks = refine(rates, blocks, whole.progress).block.astype(np.int64)
        firsts = np.empty(blocks.max() + 1, np.int64)
        firsts[blocks[::-1]] = np.arange(len(blocks))[::-1]
        self.whole = whole
        self.firsts = np.sort(firsts)
        self.of = np.searchsorted(self.firsts, firsts).astype(np.int32)[blocks]  # the class of each state
        super().__init__(whole.configurations.selected(self.firsts), whole.progress)

    def chain(self) -> Chain:
        rows, size = self.whole.chain.matrix(copy=False)[self.firsts].tocoo(), len(self.firsts)
        rates = sparse.coo_array((rows.data, (rows.row, self.of[rows.col])), shape=(size, size))
        return Chain.of(rates, np.bincount(self.of, self.whole.chain.initial).astype(float))

    def edge_batches(self) -> Iterator[Edges]:
        for edges in self.whole.edge_batches():
            own = edges.where(self.firsts[self.of[edges.sources]] == edges.sources)
            yield own._replace(sources=self.of[own.sources], targets=self.of[own.targets])

    def can_fire(self) -> Mask:
        """Whether some state of each class can."""
        return np.bincount(self.of, self.whole.can_fire()) > 0


class QuotientChecker(Checker):
    """Answers on the quotient where that is right, and on the whole chain otherwise."""

    def __init__(self, classes: Classes, whole: Checker) -> None:
        super().__init__(classes, classes.chain())
        self.classes = classes
        self.whole = whole

    def values(self, term: Term, assumed: Mapping[str, Mask] = frozendict()) -> Vector:
        classes = self.classes
        column = self.whole.values(term, {name: holds[classes.of] for name, holds in assumed.items()})
        own = column[classes.firsts]
        if not np.allclose(column, own[classes.of], rtol=TOLERANCE, atol=0, equal_nan=True):
            message = "this expression differs within a class of the quotient; name it in lump(observe=...)"
            raise NotPreservedError("model", message)
        return own

    def answer(self, query: Query) -> float | bool:
        try:
            return self.whole.answer(query) if _counts_jumps(query) else super().answer(query)
        except NotPreservedError:
            return self.whole.answer(query)


def _counts_jumps(query: Query) -> bool:
    """X sees the transitions within a class, which the quotient lacks."""
    return query.form == "next" or any(_counts_jumps(bound.query) for bound in query.bounds)
