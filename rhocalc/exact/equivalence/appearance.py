"""What is seen of a configuration: its observables or, with none, its messages on global channels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhocalc.calculus.printing import brief
from rhocalc.calculus.processes import Send, parallel
from rhocalc.calculus.terms import Term
from rhocalc.engine.network.species import inside, tied
from rhocalc.engine.network.tables import is_private
from rhocalc.exact.chain import Vector
from rhocalc.exact.equivalence.partition import TOLERANCE
from rhocalc.exact.queries.labelling import values
from rhocalc.exact.statespace.configurations import Numbers
from rhocalc.exact.statespace.space import StateSpace
from rhocalc.theory.theory import Observable

_SHOWN = 6  # observables, in a description


class Appearances:
    """The states of some spaces, laid end to end. Two have the same `number` if they look the same."""

    def __init__(self, spaces: Sequence[StateSpace], observables: Sequence[Observable]) -> None:
        self.spaces = spaces
        self.observables = observables
        columns = map(_levels, map(self._column, observables)) if observables else self._message_hashes()
        self.number = _classes(columns, sum(space.chain.states for space in spaces))

    def describe(self, state: int, beside: int) -> str:
        """What is seen of a state. Of many observables, those come first that tell it from another."""
        if not self.observables:
            for space in self.spaces:
                if state < space.chain.states:
                    break
                state -= space.chain.states
            counts = space.configurations.counts(state).items()
            seen = [
                (one, n * count)
                for cell, count in counts
                for one, n in _seen(space.net.meaning[cell]).items()
            ]
            return brief(parallel(seen), 200) if seen else "no message"
        shown = []
        for one in self.observables:
            column = self._column(one)
            is_same = len({*_levels(column[[state, beside]]).tolist()}) == 1
            shown.append((is_same, f"{one.name} = {column[state]:.15g}".replace("= nan", "is undefined")))
        if len(shown) > _SHOWN:
            shown = [*sorted(shown, key=lambda pair: pair[0])[:_SHOWN], (True, "…")]
        return ", ".join([text for _, text in shown])

    def _column(self, observable: Observable) -> Vector:
        return np.concatenate([values(space, observable.value) for space in self.spaces])

    def _message_hashes(self) -> Iterable[Numbers]:
        """Two 64-bit hashes of the multiset, since a column for each message could fill the memory."""
        generator = Random(0)
        seen = [
            {c: _seen(space.net.meaning[c]) for c in space.configurations.species()} for space in self.spaces
        ]
        for _ in range(2):
            salts = {
                one: generator.getrandbits(64) for cells in seen for found in cells.values() for one in found
            }
            totals = [
                space.configurations.total({cell: _hash(found, salts) for cell, found in cells.items()})
                for space, cells in zip(self.spaces, seen, strict=True)
            ]
            yield _ranks(np.concatenate(totals))[1]


def _hash(messages: Counter[Term], salts: dict[Term, int]) -> int:
    """A signed 64-bit number, which adds as the multisets do."""
    return (sum(n * salts[message] for message, n in messages.items()) + 2**63) % 2**64 - 2**63


def _seen(species: Term) -> Counter[Term]:
    """A species' messages on global channels. One that carries private names is seen under its own `new`."""
    found = Counter[Term]()
    for part, count in inside(species).items():
        if type(part) is Send and not is_private(part.channel):
            found[parallel(tied([(part, 1)]))] += count
    return found


def _levels(column: Vector) -> Numbers:
    """Number the values. Those that differ only by rounding are one, unless both are whole."""
    levels, which = _ranks(column)
    with np.errstate(invalid="ignore"):
        is_whole = levels == np.floor(levels)
        is_near = np.diff(levels) <= TOLERANCE * abs(levels[1:])
    is_same = is_near & np.isfinite(levels[1:]) & ~(is_whole[1:] & is_whole[:-1])
    return np.append(0, np.cumsum(~is_same))[which]


def _classes(columns: Iterable[Numbers], size: int) -> Numbers:
    """Number the distinct rows of some columns, whose own values are numbered."""
    return reduce(lambda left, right: _ranks(left * size + right)[1], columns)


def _ranks(column: NDArray[Any]) -> tuple[NDArray[Any], Numbers]:
    """The distinct values in order, and the position of each entry among them."""
    distinct = np.unique(column)
    return distinct, np.searchsorted(distinct, column)
