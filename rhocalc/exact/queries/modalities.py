"""`can`, `must` and `nu`, which hold of a state by what its steps lead to."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.sparse import csc_array

from rhocalc.engine.network.tables import Tables
from rhocalc.engine.observables.frame import Frame
from rhocalc.exact.chain import SLICE, Mask
from rhocalc.logic.formulae import And, Formula, Modal, Not, Or
from rhocalc.native.kernel import Native, inline
from rhocalc.native.struct import Bytes, Ints, Longs, Struct, struct

_INTERPRETED = 20_000


@struct
class _Refutation(Struct):
    """A claim is a node of a formula at a state. Each stands until enough of those below it have fallen."""

    states: int
    starts: Longs  # the steps, by target
    sources: Ints
    parent: Ints  # by node; the root is node 0
    steps: Bytes  # whether a node looks at the successors of its state
    variable: Ints  # the leaves that stand for the root
    variables: int
    support: Ints  # by claim
    fallen: Longs
    height: int


@inline
def _weaken(r: _Refutation, claim: int) -> None:
    r.support[claim] -= 1
    if r.support[claim] == 0:
        r.fallen[r.height] = claim
        r.height += 1


def _refute(r: _Refutation) -> int:
    for _ in range(SLICE // 20):
        if r.height == 0:
            break
        r.height -= 1
        node, state = r.fallen[r.height] // r.states, r.fallen[r.height] % r.states
        if node == 0:
            for n in range(r.variables):
                _weaken(r, r.variable[n] * r.states + state)
        elif r.steps[r.parent[node]]:
            for edge in range(r.starts[state], r.starts[state + 1]):
                _weaken(r, r.parent[node] * r.states + r.sources[edge])
        else:
            _weaken(r, r.parent[node] * r.states + state)
    return r.height


_REFUTE = Native(_refute, "fixed points")


class ChainFrame(Frame):
    """All the states of a chain. A subclass says what the steps are."""

    def __init__(self, net: Tables, size: int) -> None:
        super().__init__(net, size)
        self.assumed: dict[str, Mask] = {}  # the states where each free variable of a formula holds

    def steps(self) -> tuple[ArrayLike, ArrayLike]:
        """The source and the target of each firing, even one that changes nothing."""
        raise NotImplementedError

    @cached_property
    def _steps(self) -> Any:
        sources, targets = (np.asarray(ends, np.int32) for ends in self.steps())
        return csc_array((np.ones(len(sources), bool), (sources, targets)), shape=(self.size, self.size))

    def modal(self, formula: Modal) -> Mask:
        if formula.inner is None:
            return self.assumed[formula.variable]
        if formula.kind == "nu":
            return self._greatest(formula.variable, formula.inner)
        inner = self.holds(formula.inner)
        found: Mask = self._steps @ inner if formula.kind == "can" else ~(self._steps @ ~inner)
        return found

    def _greatest(self, variable: str, body: Formula) -> Mask:
        """One round is enough, unless a fixed point inside mentions the variable."""
        outer, holding = self.assumed, np.ones(self.size, bool)
        try:
            while True:
                self.assumed = {**outer, variable: holding}
                found, nested = self._round(variable, body)
                if not nested or np.array_equal(found, holding):
                    return found
                holding = found
        finally:
            self.assumed = outer

    def _round(self, variable: str, body: Formula) -> tuple[Mask, bool]:
        """Assume every claim and withdraw those that fail, in time linear in the chain."""
        nodes: list[tuple[int, bool, ArrayLike]] = []  # parent, whether it steps, support
        leaves, nested = [], False
        itself, degrees = Modal("variable", None, variable), self._steps.sum(axis=1)
        pending = [(body, 0, True)]
        while pending:
            formula, parent, positive = pending.pop()
            if type(formula) is Not:
                pending.append((formula.inner, parent, not positive))
            elif formula == itself:
                leaves.append(len(nodes))
                nodes.append((parent, False, 1))
            elif itself not in formula.walk() or (type(formula) is Modal and formula.kind == "nu"):
                nested |= itself in formula.walk()
                nodes.append((parent, False, self.holds(formula) == positive))
            else:
                pending += [(child, len(nodes), positive) for child in formula.children()]
                if isinstance(formula, And | Or):
                    needs_all = (type(formula) is And) == positive
                    nodes.append((parent, False, 1 if needs_all else len(formula.operands)))
                elif isinstance(formula, Modal):
                    nodes.append((parent, True, 1 if (formula.kind == "must") == positive else degrees))
        parents, stepping, supports = zip(*nodes, strict=True)
        support = np.concatenate([np.full(self.size, amount, np.int32) for amount in supports])
        fallen, first = np.zeros(len(support), np.int64), np.flatnonzero(support == 0)
        fallen[: len(first)] = first
        r = _Refutation(
            states=self.size,
            starts=self._steps.indptr.astype(np.int64),
            sources=self._steps.indices.astype(np.int32),
            parent=np.array(parents, np.int32),
            steps=np.array(stepping, np.uint8),
            variable=np.array(leaves, np.int32),
            variables=len(leaves),
            support=support,
            fallen=fallen,
            height=len(first),
        )
        refute = _refute if len(support) + self._steps.nnz < _INTERPRETED else _REFUTE
        while refute(r):
            pass
        return support[: self.size] > 0, nested
