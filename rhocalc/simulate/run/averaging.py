"""Adds up the integrals of observables over the waits of some runs, batch by batch.

The integral of a linear observable follows from the means of the cells that it reads. So it is evaluated once
for each batch, and not once for each wait.
"""

import numpy as np

from rhocalc.calculus.expressions import Op, Reading
from rhocalc.calculus.terms import Term, is_dynamic
from rhocalc.calculus.values import REALS
from rhocalc.engine.observables.frame import Column
from rhocalc.simulate.run.engines import Runnable
from rhocalc.simulate.run.rows import blamed_on
from rhocalc.simulate.run.sampling import BATCHES, LENGTH, ROW_HEADER, SLOT
from rhocalc.simulate.run.time_integrals import integrals
from rhocalc.theory.rates import is_op
from rhocalc.theory.theory import Observable

_MOST_WAITING = 2**22  # numbers in the rows of means


def is_linear(term: Term) -> bool:
    """Whether it is a fixed sum of multiples of cells, none of which moves between events."""
    if type(term) is Reading:
        return term.kind in ("count", "weight", "fired", "propensity")
    if type(term) is not Op or not is_dynamic(term):
        return type(term) in REALS
    if term.name in ("sum", "mean") and len(term.args) == 1 and is_op(term.args[0], "list"):
        return all(map(is_linear, term.args[0].args))
    changing = [is_dynamic(part) for part in term.args]
    scales = (term.name == "*" and sum(changing) == 1) or (term.name == "/" and not changing[1])
    return (scales or term.name in ("+", "-", "negate")) and all(map(is_linear, term.args))


class Averager:
    def __init__(self, observables: tuple[Observable, ...], runs: int) -> None:
        self._totals = np.zeros((runs * BATCHES, len(observables)))
        self._linear = {n: one for n, one in enumerate(observables) if is_linear(one.value)}
        self._others = {n: one for n, one in enumerate(observables) if n not in self._linear}
        self._sums: list[Column] = []  # rows that wait, each for all or part of a batch
        self._waiting = 0
        self._net: Runnable | None = None

    @property
    def needs_each_wait(self) -> bool:
        """If not, the kernel adds the rows of each batch up, with each cell times the length of its wait."""
        return bool(self._others)

    def add(self, net: Runnable, waits: Column) -> None:
        self._integrate(net, waits, self._others)
        if not self._linear:
            return
        if self._sums and (
            net is not self._net or self._sums[0].shape[1] != waits.shape[1] or self._waiting > _MOST_WAITING
        ):
            self.totals()
        self._net = net
        self._sums.append(_summed(waits) if self.needs_each_wait else waits.copy())
        self._waiting += self._sums[-1].size

    def totals(self) -> Column:
        """By batch and observable."""
        if self._net and self._sums:
            means = np.concatenate(self._sums)
            means[:, ROW_HEADER:] /= means[:, [LENGTH]]
            self._sums, self._waiting = [], 0
            self._integrate(self._net, means, self._linear)
        return self._totals

    def _integrate(self, net: Runnable, rows: Column, observables: dict[int, Observable]) -> None:
        batches = -1 - rows[:, SLOT].astype(np.intp)
        first, last = batches[0], batches[-1]
        for position, observable in observables.items():
            with blamed_on(observable):
                areas = integrals(net, rows, observable.value)
            self._totals[first : last + 1, position] += np.bincount(batches - first, areas)


def _summed(waits: Column) -> Column:
    firsts = np.flatnonzero(np.diff(waits[:, SLOT], prepend=0))
    sums = waits[firsts]
    sums[:, LENGTH] = np.add.reduceat(waits[:, LENGTH], firsts)
    sums[:, ROW_HEADER:] = np.add.reduceat(waits[:, ROW_HEADER:] * waits[:, [LENGTH]], firsts)
    return sums
