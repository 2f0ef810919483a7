"""The value of any observable in every state of a space, whether or not it was named before the search."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from rhocalc import limits
from rhocalc.calculus.expressions import Reading, readings_in
from rhocalc.calculus.terms import Term
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pricing import watchers
from rhocalc.engine.network.species import inside, intern
from rhocalc.engine.network.tables import unchained
from rhocalc.errors import Place, RhoError
from rhocalc.exact.chain import Mask, Vector
from rhocalc.exact.queries.conditions import CAN_FIRE
from rhocalc.exact.queries.modalities import ChainFrame
from rhocalc.exact.statespace.search import TRACE_STATE
from rhocalc.exact.statespace.space import States
from rhocalc.exact.statespace.timeless import require_timeless
from rhocalc.logic.formulae import ANYTHING, Modal
from rhocalc.logic.spatial import Separation
from rhocalc.theory.theory import Theory

_FEW_SPECIES = 200  # that a redex can be looked for column by column


def values(space: States, term: Term, assumed: Mapping[str, Mask] = frozendict()) -> Vector:
    """True is 1, and NaN stands where the value is undefined. `assumed` gives the nested bounds."""
    with limits.nesting():
        labelling = _Labelling(space, readings_of_query(term, space.net.theory))
        labelling.assumed |= assumed
        return labelling.values(term)


def frozen_values(space: States, term: Term) -> Vector:
    """`values` while time stands still, where traces, `now` and `fired` are part of the configuration."""
    with limits.nesting():
        return _Labelling(space, readings_in(term)).values(term)


def require_truths(space: States, column: Vector, place: Place | None) -> None:
    if (strays := (column != 0) & (column != 1)).any():
        state = int(strays.argmax())
        found = "undefined" if np.isnan(column[state]) else f"{column[state]:g}"
        where = space.configurations[state].located()
        raise RhoError("model", f"a condition must be true or false, but this is {found} {where}", place)


def reads_history(term: Term) -> bool:
    """Whether a term reads the time or counts events, so that a configuration does not give it a value."""
    return any(reading.kind in ("fired", "now") for reading in readings_in(term))


def readings_of_query(term: Term, theory: Theory) -> list[Reading]:
    """The readings of a term, which must be functions of the configuration."""
    found = list(readings_in(term))
    require_timeless(found)
    instant = {key.name for key in theory.all_keys if key.is_instant}
    for reading in found:
        name = reading.subject
        if reading.kind in ("fired", "propensity") and name in instant:
            message = f"{name} is instant, so it has no propensity, and the chain does not count its steps"
            raise RhoError("model", f"{message}; observe fired({name}) in `run`", reading.place)
        if reading.kind == "fired":
            message = "fired counts the events of a run, and is no part of a configuration"
            advice = f"R{{propensity({name})}}=? [ C<=t ] is its mean at time t"
            raise RhoError("model", f"{message}; {advice}", reading.place)
    return found


def _bears_on(reading: Reading, species: Term) -> bool:
    """False if the reading asks only for some single parts, as `F | G | _` may, and the species has none."""
    formula = reading.args[0]
    if reading.kind != "holds" or type(formula) is not Separation or ANYTHING not in formula.operands:
        return True
    wanted = [operand for operand in formula.operands if operand != ANYTHING]
    return any(one.sizes() != (1, 1) or any(map(one.holds, inside(species))) for one in wanted)


class _Labelling(ChainFrame):
    """Reads readings on every state, through a network with the search's species and no reactions.

    A reading that looks at many species reads one column in their place: the first state that agrees on them.
    """

    def __init__(self, space: States, read: Iterable[Reading]) -> None:
        super().__init__(
            Network.watching(space.net.routine, read, writes_out=True), len(space.configurations)
        )
        self.space = space
        self.found = found = space.configurations
        self.search_cell: dict[int, int] = {}  # by cell of this network
        if self.net.members or any(reading.kind in ("count", "holds") for reading in self.net.watched):
            with limits.bulk():
                self.search_cell = {
                    intern(self.net, space.net.meaning[cell]): cell for cell in found.species()
                }
        for address, cell in self.net.entries.items():
            if address in space.net.entries:
                self.search_cell[cell] = space.net.entries[address]
                self.net.machine.lattice[cell] = space.net.machine.lattice[self.search_cell[cell]]
        for reading, cell in self.net.watched.items():
            offsets = {"trace": TRACE_STATE, "fired": [0]}.get(reading.kind, [])
            self.search_cell |= {cell + n: space.net.watched[reading] + n for n in offsets}
        self.looked_at: dict[Reading, set[int]] = {}  # the search's cells that such a reading looks at
        self.totals = {cell for reading, cell in self.net.watched.items() if reading.kind == "propensity"}

    def column(self, cell: int) -> Vector:
        if cell in self.search_cell:
            return self.found.column(self.search_cell[cell])
        if cell in self.totals:
            return self._propensity(cell)
        if self.net.initial[cell] or self.net.meaning[cell]:  # a constant, or a weight that nothing touches
            return np.full(self.size, self.net.initial[cell])
        feeds = self.net.feeds
        return self.found.total(
            {theirs: n for ours, theirs in self.search_cell.items() for fed, n in feeds[ours] if fed == cell}
        ).astype(float)

    def _propensity(self, cell: int) -> Vector:
        counted = np.array([cell in watchers(self.net, r, "propensity") for r in self.space.net.reactions])
        total = np.zeros(self.size)
        for edges in self.space.edge_batches():
            np.add.at(total, edges.sources, edges.rates * counted[edges.reactions])
        return total

    def can_search_by_column(self, reading: Reading) -> bool:
        return len(self.net.species) <= _FEW_SPECIES and super().can_search_by_column(reading)

    def species_columns(self, reading: Reading) -> list[Vector]:
        members = [cell for cell, _ in unchained(self.net.members[reading])]
        self.looked_at[reading] = {
            self.search_cell[c] for c in members if _bears_on(reading, self.net.meaning[c])
        }
        firsts, classes = self.found.classes(self.looked_at[reading])
        return [firsts[classes].astype(float)]

    def species_in(self, reading: Reading, row: Vector) -> dict[Term, int]:
        state, cells = int(row[0]), self.looked_at[reading]
        if state % 64 == 0:
            self.space.progress("evaluating on each term", 0.0)
        return {self.space.net.meaning[c]: n for c, n in self.found.counts(state).items() if c in cells}

    def time(self) -> Vector:
        return np.full(self.size, self.space.net.machine.time)

    def modal(self, formula: Modal) -> Mask:
        return self.space.can_fire() if formula == CAN_FIRE else super().modal(formula)

    def steps(self) -> tuple[ArrayLike, ArrayLike]:
        return self.space.steps()
