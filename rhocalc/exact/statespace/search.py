"""The breadth-first search: Python's side, which grows the network and the packing as the kernel asks."""

from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.engine.kernels.firing import ready
from rhocalc.engine.kernels.machine import ASSUME, NEEDS_PRODUCTS, ONE, UNRESOLVED
from rhocalc.engine.network.effects import update_of
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pricing import label
from rhocalc.errors import RhoError
from rhocalc.exact.chain import Mask, Vector
from rhocalc.exact.statespace import expansion
from rhocalc.exact.statespace.configurations import Configurations
from rhocalc.exact.statespace.expansion import EXPAND, GROUP, STAMPS, Expansion
from rhocalc.exact.statespace.numbering import enlarge
from rhocalc.exact.statespace.overflow import too_large
from rhocalc.exact.statespace.packing import enlarge_levels, packing, widen
from rhocalc.interrupts import deferred_interrupt

MAX_SPECIES = 150_000  # each costs Python's time, and far more memory than a state
_ROWS, _EDGES = 1 << 15, 1 << 16  # of a batch, which should stay in the cache
_EFFORT = 5_000_000
_INTERPRETED_EFFORT = 100_000
_ERRANDS = 500  # for the kernel, between batches


class Batch(NamedTuple):
    """The edges out of consecutive states. The arrays are overwritten by the next batch."""

    first: int
    ends: NDArray[np.int64]  # of each state's edges
    loops: Mask  # if edges are merged
    targets: NDArray[np.int32]
    rates: Vector
    reactions: NDArray[np.int32]  # unless edges are merged


class Search:
    def __init__(self, net: Network, max_states: int) -> None:
        self.net = net
        self.max_states = max_states
        self.packing = p = packing()
        self.configurations = Configurations(net, p)
        enlarge(p.states, max_states)
        p.states.size = 1
        p.states.table[0] = 1  # the first configuration is all zeros, and so is its hash
        self.work = Expansion(machine=net.machine, packing=p, most_rows=_ROWS, most_edges=_EDGES)
        self.work.ends, self.work.loops = np.zeros(_ROWS, np.int64), np.zeros(_ROWS, np.uint8)
        self.work.stamp, self.work.versions = array("i", [0] * STAMPS), array("i", [0])
        self._catch_up()

    def batches(self, merges: bool) -> Iterator[Batch]:
        """Expand every state, from the first. A batch may be empty."""
        e, routine = self.work, self.net.routine
        e.state, e.merges = 0, merges
        calls = any(plan.update or plan.rate.entry for plan in routine.plans.values())
        while e.state < self.packing.states.size:
            routine.hasten(e.machine)
            first, e.rows, e.edges = e.state, 0, 0
            e.effort = _INTERPRETED_EFFORT if calls and not routine.address else _EFFORT
            # Ctrl-C inside the interpreted routine would be lost, and leave a wrong edge behind.
            with limits.bulk(), deferred_interrupt() as pressed:
                for _ in range(_ERRANDS):
                    if (status := EXPAND(e)) == expansion.PAUSED or pressed.is_set():
                        break
                    self._serve(status)
            if pressed.is_set():
                raise KeyboardInterrupt
            edges = (column[: e.edges] for column in (e.targets, e.rates, e.reactions))
            yield Batch(first, e.ends[: e.rows], e.loops[: e.rows].view(bool), *edges)

    def _serve(self, status: int) -> None:
        e, p = self.work, self.packing
        match status:
            case expansion.WIDEN:
                if e.culprit and not (p.field_of[e.culprit] or p.first[e.culprit] or p.is_weight[e.culprit]):
                    e.arrived.append(e.culprit)
                    e.arrivals += 1
                widen(p, e.culprit, e.wanted)
                self._make_room()
            case expansion.STATES_FULL if p.states.size >= self.max_states:
                raise too_large(self.configurations, f"{self.max_states:,} states", adjustable=True)
            case expansion.STATES_FULL:
                enlarge(p.states, self.max_states)
            case expansion.NODES_FULL:
                enlarge(p.nodes)
            case expansion.LEVELS_FULL:
                enlarge_levels(p)
            case expansion.ATTEND:
                self._attend(e.culprit)
            case expansion.OVERFLOW:
                raise too_large(self.configurations, f"{limits.COUNT:,} copies of one species")
            case expansion.BAD_UPDATE:
                reaction = self.net.reactions[e.culprit]
                message = f"the update of {label(reaction)} gives a value that is not finite {self._here()}"
                raise RhoError("runtime", message, reaction.key.place)

    def _here(self) -> str:
        return self.configurations[self.work.state].located()

    def _attend(self, index: int) -> None:
        net, m = self.net, self.net.machine
        if index in net.faults:
            raise net.faults[index]
        if ready(m, m.effect, index) != NEEDS_PRODUCTS:  # so its rate is bad, and settling says how
            m.settled = 0
            try:
                net.settle()
            except RhoError as error:
                message = error.message.replace("at time 0", self._here())
                raise RhoError(error.kind, message, error.place) from None
        frozen = len(net.frozen)
        net.resolve(index)
        self._catch_up()
        self._note_effect(index)
        if len(net.frozen) < frozen:
            self._forget_versions(index)
        self._keep_version(index)
        if len(net.species) > MAX_SPECIES:
            raise too_large(self.configurations, f"{MAX_SPECIES:,} distinct messages and receipts")

    def _keep_version(self, index: int) -> None:
        e, m = self.work, self.net.machine
        if m.step[m.effect[4 * index + 3]] == ASSUME:
            own, latest = slice(4 * index, 4 * index + 4), len(e.versions)
            e.versions.extend(
                [*m.effect[own], *m.factor[own], *e.span[3 * index : 3 * index + 3], e.version[index]]
            )
            e.version[index] = latest

    def _forget_versions(self, resolved: int) -> None:
        """A thawed species is a new factor of some reactions, which their versions lack."""
        e = self.work
        for index, latest in enumerate(e.version):
            if latest and index != resolved:
                e.machine.effect[4 * index + 3] = UNRESOLVED
            e.version[index] = 0

    def _catch_up(self) -> None:
        """Enter the network's new cells and reactions."""
        net, e, p = self.net, self.work, self.packing
        for cell in range(len(p.first), len(net.meaning)):
            p.first.append(net.machine.value[cell])
            p.is_weight.append(
                type(net.meaning[cell]) is tuple and net.entries.get(net.meaning[cell]) == cell
            )
            p.field_of.append(0)
            p.feed.extend([number for pair in net.feeds[cell] for number in pair])
            p.first_feed.append(len(p.feed))
            e.hanging.append(-1)
            e.stack.extend((0, 0))
        for index in range(len(e.earlier), len(net.reactions)):
            cell = max(net.reactions[index].species, key=self._rarity, default=ONE)
            if p.first[cell] and e.hanging[cell] < 0:
                e.standing.append(cell)
                e.standings += 1
            e.earlier.append(e.hanging[cell])
            e.hanging[cell] = index
            e.span.extend((0, 0, 0))
            e.version.append(0)
            if net.machine.effect[4 * index + 3] != UNRESOLVED:
                self._note_effect(index)
        self._make_room()

    def _rarity(self, cell: int) -> tuple[bool, bool, int]:
        """Higher for a species that is likelier to be absent."""
        return not self.packing.first[cell], not getattr(self.net.meaning[cell], "persistent", False), cell

    def _note_effect(self, index: int) -> None:
        net, e, m = self.net, self.work, self.net.machine
        own = slice(m.effect[4 * index], m.effect[4 * index + 1])
        changes = dict(zip(m.change_cell[own], m.change_by[own], strict=True))
        cells = set(changes)
        reaction = net.reactions[index]
        if reaction.key.update and (update := update_of(net, reaction)):
            cells.update(cell for part in update.walk() for cell in part.writes)
        tallies = [cell for cell in cells if net.meaning[cell] is None]
        start = len(e.moved)
        e.moved.extend([*sorted(cells.difference(tallies), reverse=True), *tallies])
        e.moved_by.extend([changes.get(cell, 0.0) for cell in e.moved[start:]])
        e.saved.extend([0.0] * len(cells))
        e.span[3 * index : 3 * index + 3] = array("i", [start, len(e.moved) - len(tallies), len(e.moved)])

    def _make_room(self) -> None:
        """For a state in which every reaction is enabled."""
        e, most = self.work, len(self.net.reactions) + GROUP
        if len(e.tag) < most:
            e.tag = np.zeros(2 * most, np.int64)
            for name, dtype in (("targets", np.int32), ("rates", np.float64), ("reactions", np.int32)):
                column = np.zeros(_EDGES + 2 * most, dtype)
                column[: e.edges] = getattr(e, name)[: e.edges]
                setattr(e, name, column)
        if len(e.successor) < len(e.tag) * self.packing.states.width:
            e.successor = np.zeros(len(e.tag) * self.packing.states.width, np.int64)
