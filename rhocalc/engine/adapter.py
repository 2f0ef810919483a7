"""The engine interface, implemented for a reaction network."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from itertools import compress
from typing import Any
from weakref import WeakKeyDictionary

lazy import numpy as np
lazy from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.calculus.expressions import Reading, readings_in
from rhocalc.calculus.terms import Term, truth
from rhocalc.calculus.values import as_float, number
from rhocalc.engine import shortcuts
from rhocalc.engine.interface import (
    Address,
    Census,
    Engine,
    Entries,
    Family,
    Inspection,
    Patch,
    Reactant,
    Shape,
)
from rhocalc.engine.kernels.machine import AT_MOST, FIRST_KEY
from rhocalc.engine.kernels.propensity import current
from rhocalc.engine.kernels.traces import decayed, write_trace
from rhocalc.engine.network.breakdown import factors, multiplicity
from rhocalc.engine.network.network import Configuration, Network
from rhocalc.engine.network.pooling import unpooled
from rhocalc.engine.network.watching import watch
from rhocalc.logic.formulae import Formula
from rhocalc.theory.lattice import denominator_of
from rhocalc.theory.theory import Theory

# Where some entries are: the dict of entries that this holds for, and its size then; their cells, or -1.
_LOCATED: WeakKeyDictionary[Entries, tuple[dict[Address, int], int, Any]] = WeakKeyDictionary()


def adapt(net: Network | Engine) -> Engine:
    """The engine of whatever a run drives."""
    return NetworkEngine(net) if isinstance(net, Network) else net


def network_engine(theory: Theory, term: Term) -> Engine:
    """An enumerated network at time 0."""
    return NetworkEngine(Network.start(theory, term))


def look_ahead(engine: Engine, arrivals: Iterable[Term] = ()) -> None:
    """Have a network work out the species and entries that may come later, given that these may arrive."""
    if isinstance(engine, NetworkEngine):
        with limits.bulk():
            for process in arrivals:
                engine.net.resolve(engine.net.arrival(process), arrival=True)
        engine.net.anticipate()


class NetworkEngine:
    """Each reaction is a family of one item. Its index is both a handle and the number of its events."""

    def __init__(self, net: Network) -> None:
        self.net = net
        self.theory = net.theory
        self.machine = net.machine
        self.output = net.output

    def follows(self, term: Term) -> bool:
        return all(reading in self.net.followed or reading.kind == "now" for reading in readings_in(term))

    @property
    def size(self) -> int:
        return 50 * len(self.machine.value) + len(self.machine.timer) + len(self.machine.operand)

    def copy(self, following: Iterable[Reading] = ()) -> NetworkEngine:
        self.net.borrowed = True  # whichever of the two grows first takes tables of its own
        twin = self.net.borrow()
        for reading in following:
            twin.own()
            watch(twin, reading)
            twin.followed = (*twin.followed, reading)
        return NetworkEngine(twin)

    def configuration(self) -> Configuration:
        return self.net.configuration()

    def restored(self, saved: Configuration) -> NetworkEngine:
        net = self.net.restored(saved)
        net.settle()
        return NetworkEngine(net)

    def counts(self) -> dict[Term, int]:
        return self.net.counts()

    def read(self, reading: Reading) -> Term | None:
        net, value = self.net, self.machine.value
        if reading.kind in ("weight", "trace"):
            return self._level((reading.subject, *reading.args))
        if reading.kind in ("holds", "count", "fired") and reading in net.watched:
            return (truth if reading.kind == "holds" else int)(value[net.watched[reading]])
        if reading.kind == "fired" and not reading.args:
            position = net.routine.positions.get(reading.subject)
            return 0 if position is None else int(value[FIRST_KEY + position])
        return None

    def _level(self, address: Address) -> Term:
        net = self.net if address in self.net.entries else self._untouched
        cell = net.entry(address)
        if net.theory.tables[address[0]].is_trace:
            return number(decayed(net.machine, cell))
        return net.exact(cell, net.machine.value[cell])

    @cached_property
    def _untouched(self) -> Network:
        """Holds the entries that the run has not met, since reading one must not change its network."""
        net = Network(self.theory, self.net.routine, self.net.writes_out)
        net.machine.weight_seed = self.machine.weight_seed
        return net

    def entries(self) -> Iterator[tuple[Address, Term]]:
        net = self.net
        return ((address, net.exact(cell, net.first_value(cell))) for address, cell in net.entries.items())

    def write(self, address: Address, value: Term) -> None:
        net, m = self.net, self.machine
        if address not in net.entries:
            net.own()
        cell = net.entry(address)
        m.value[cell] = as_float(value, "a level")
        if net.theory.tables[address[0]].is_trace:
            write_trace(m, cell, m.value[cell])
        elif (lattice := m.lattice[cell]) and not ((fine := denominator_of([value])) and lattice % fine == 0):
            net.own()
            net.refine(cell, fine)
        for reaction in net.readers(cell):
            net.outdate(reaction)

    def add(self, process: Term, at: float) -> None:
        self.net.own()
        self.net.schedule(at, self.machine.sequence, process)

    def remove(self, namespace: Formula) -> None:
        self.add(namespace, self.machine.time)  # a network takes the arrival of a formula to mean this

    def families(self, blocked: bool) -> Iterator[Family]:
        net, m = self.net, self.machine
        every = range(m.reactions)
        # With ordinary rates alone, the sums already tell which reactions can fire.
        for index in every if blocked or m.special_keys else compress(every, unpooled(net)):
            if blocked == (not current(m, index)) and multiplicity(net, index):
                yield self.family(index)

    def census(self, blocked: bool) -> Census:
        numbers, propensities = shortcuts.propensities(self.machine, blocked)
        if blocked:
            is_present = np.array([multiplicity(self.net, n) for n in numbers.tolist()], bool)
            numbers, propensities = numbers[is_present], propensities[is_present]
        return Census(numbers, np.ones(len(numbers), np.int64), propensities)

    def family(self, number: int) -> Family:
        reaction, redexes = self.net.reactions[number], multiplicity(self.net, number)
        return Family(reaction.key, reaction.indices, (number,), redexes, current(self.machine, number))

    def inspect(self, redex: int) -> Inspection:
        net, value = self.net, self.machine.value
        found = factors(net, redex)
        reactants = [
            Reactant(net.meaning[cell], int(value[cell]), taken)
            for cell, taken in Counter(net.reactions[redex].species).items()
        ]
        room = {
            cell: value[most] for operation, cell, most in net.gates.get(redex, ()) if operation == AT_MOST
        }
        occupancies = [
            (channel, int(value[cell] + net.theory.capacity(channel)[0] - room[cell]))
            for channel, cell in (net.occupancies.items() if room else ())
            if cell in room
        ]
        return Inspection(
            self.event(redex),
            found.rate,
            found.multiplicity,
            found.geometry,
            found.funded,
            found.within_capacity,
            found.propensity,
            tuple(reactants),
            tuple(occupancies),
        )

    def choose(self, redex: int) -> int:
        return redex

    def event(self, number: int) -> Shape:
        reaction = self.net.reactions[number]
        return Shape(reaction.key, reaction.indices, reaction.receipt, reaction.arm, reaction.messages)

    # ---- Shortcuts

    @property
    def numbering(self) -> Hashable:
        return self.net.reactions

    def reactions_of(self, events: NDArray[np.int32], same_receipt: bool) -> NDArray[np.int32]:
        return events

    def patches(self, earlier: NetworkEngine) -> tuple[Patch, Patch] | None:
        if earlier.numbering is not self.numbering:  # one of them has grown tables of its own
            return None
        return shortcuts.patches(earlier.machine, self.machine)

    def differences(self, other: NetworkEngine) -> tuple[dict[Term, tuple[int, int]], list[Address]] | None:
        if other.net.namespaces is not self.net.namespaces:  # one was rebuilt, so its cells are numbered anew
            return None
        net = max(other.net, self.net, key=lambda one: len(one.meaning))
        old, new = (
            value if len(value) == len(net.initial) else value + net.initial[len(value) :]
            for value in (other.machine.value, self.machine.value)
        )
        cells, meaning = shortcuts.differing(old, new).tolist(), net.meaning
        counts = {meaning[c]: (int(old[c]), int(new[c])) for c in cells if net.species.get(meaning[c]) == c}
        # A trace that is written with the value that it was last given changes only its second cell.
        near = [c - 1 if meaning[c] is None and _is_trace(net, c - 1) else c for c in cells]
        return counts, [*dict.fromkeys(meaning[c] for c in near if net.entries.get(meaning[c]) == c)]

    # ---- Whole tables

    def read_all(self, entries: Entries) -> NDArray[np.float64]:
        cells, is_trace = self._cells(entries), self.theory.tables[entries.table].is_trace
        levels = np.empty(len(cells))
        levels[cells >= 0] = shortcuts.read_cells(self.machine, cells[cells >= 0], is_trace)
        for row in np.flatnonzero(cells < 0):
            levels[row] = as_float(self._level((entries.table, *entries.indices[row].tolist())), "a level")
        return levels

    def write_all(self, entries: Entries, values: NDArray[np.float64]) -> None:
        net, m = self.net, self.machine
        if (self._cells(entries) < 0).any():
            net.own()
            for address in entries:
                net.entry(address)
        if np.frombuffer(m.lattice)[self._cells(entries)].any():
            net.own()
            np.frombuffer(m.lattice)[self._cells(entries)] = 0
        shortcuts.write_cells(m, self._cells(entries), values, self.theory.tables[entries.table].is_trace)

    def _cells(self, entries: Entries) -> NDArray[np.intp]:
        known = self.net.entries
        within, size, cells = _LOCATED.get(entries, (None, 0, None))
        if within is not known or size != len(known):
            cells = np.fromiter((known.get(address, -1) for address in entries), np.intp)
            _LOCATED[entries] = known, len(known), cells
        return np.asarray(cells)


def _is_trace(net: Network, cell: int) -> bool:
    return net.entries.get(net.meaning[cell]) == cell and net.theory.tables[net.meaning[cell][0]].is_trace
