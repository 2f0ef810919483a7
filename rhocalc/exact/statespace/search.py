"""Drives the breadth-first search, and grows the network and the packing when the kernel asks."""

from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.engine.kernels.firing import ready
from rhocalc.engine.kernels.machine import ASSUME, NEEDS_PRODUCTS, ONE, UNRESOLVED, Effect
from rhocalc.engine.kernels.traces import Trace
from rhocalc.engine.network.effects import resolve, update_of
from rhocalc.engine.network.growth import grow
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pricing import label
from rhocalc.engine.network.tables import reached_fault
from rhocalc.errors import RhoError
from rhocalc.exact.chain import Mask, Vector
from rhocalc.exact.statespace import expansion
from rhocalc.exact.statespace.configurations import Configurations
from rhocalc.exact.statespace.expansion import EXPAND, GROUP, STAMPS, SURVEY, SURVEYED, Expansion
from rhocalc.exact.statespace.numbering import MOST_ROWS, enlarge
from rhocalc.exact.statespace.overflow import too_large
from rhocalc.exact.statespace.packing import enlarge_levels, packing, widen
from rhocalc.interrupts import deferred_interrupt

MAX_SPECIES = 150_000  # each costs Python's time, and far more memory than a state
TRACE_STATE = [Trace.fields.index(name) for name in ("level", "written", "written_low")]  # what a write sets
_ROWS, _EDGES = 1 << 15, 1 << 16  # of a batch, which should stay in the cache
_EFFORT = 5_000_000
_INTERPRETED_EFFORT = 100_000
_REQUESTS = 500  # that the kernel may make of Python in one batch
_WORTH_SURVEYING, _MANY_REACTIONS = 4, 2000  # waiting states, and reactions; a small search never surveys


class Edges(NamedTuple):
    """One entry for each reaction that can fire in each state, even if it changes nothing."""

    sources: NDArray[np.int32]
    targets: NDArray[np.int32]
    rates: Vector
    reactions: NDArray[np.int32]  # positions in `net.reactions`

    @classmethod
    def joined(cls, batches: Iterable[Edges]) -> Edges:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def where(self, chosen: Mask) -> Edges:
        return Edges._make(column[chosen] for column in self)


class Batch(NamedTuple):
    """The edges out of consecutive states. The arrays are overwritten by the next batch."""

    first: int
    ends: NDArray[np.int64]  # of each state's edges
    loops: Mask  # if edges are merged
    vanishing: Mask  # whether a state's edges are instant steps
    targets: NDArray[np.int32]
    rates: Vector
    reactions: NDArray[np.int32]  # unless edges are merged

    def edges(self) -> Edges:
        states = np.arange(self.first, self.first + len(self.ends), dtype=np.int32)
        sources = np.repeat(states, np.diff(self.ends, prepend=0))
        return Edges(sources, self.targets.copy(), self.rates.copy(), self.reactions.copy())


class Search:
    """Numbers the configurations that a network reaches, in the order found. It takes the network over.

    `counters` are cells that count firings, and that are to tell configurations apart.
    """

    def __init__(self, net: Network, max_states: int, counters: Iterable[int] = ()) -> None:
        if not 1 <= max_states <= MOST_ROWS:
            raise RhoError("limit", f"the state limit must be from 1 to {MOST_ROWS:,}, not {max_states}")
        self.net = net
        self.counters = set(counters)
        self.is_full = False  # whether the search has stopped at its limit on states or species
        self.max_states = max_states
        self.packing = p = packing()
        self.configurations = Configurations(net, p)
        enlarge(p.states, max_states)
        p.states.size = 1
        p.states.table[0] = 1  # the first configuration is all zeros, and so is its hash
        self.work = Expansion(machine=net.machine, packing=p, most_rows=_ROWS, most_edges=_EDGES)
        self.work.ends, self.work.loops = np.zeros(_ROWS, np.int64), np.zeros(_ROWS, np.uint8)
        self.work.vanishing = np.zeros(_ROWS, np.uint8)
        self.work.stamp, self.work.versions = array("i", [0] * STAMPS), array("i", [0])
        self.work.unresolved = array("i", [0] * SURVEYED)
        self._catch_up()

    def batches(self, merges: bool, first: int = 0, end: int = MOST_ROWS) -> Iterator[Batch]:
        """Expand a range of states. A batch may be empty. Before an error, the finished rows are given."""
        e, routine = self.work, self.net.routine
        calls = any(plan.update or plan.rate.entry for plan in routine.plans.values())
        while first < min(end, self.packing.states.size):
            routine.hasten(e.machine)
            e.state, e.end, e.merges, e.rows, e.edges = first, end, merges, 0, 0
            e.effort = _INTERPRETED_EFFORT if calls and not routine.address else _EFFORT
            failure = None
            # Ctrl-C inside the interpreted routine would be lost, and leave a wrong edge behind.
            with limits.bulk(), deferred_interrupt() as pressed:
                try:
                    for _ in range(_REQUESTS):
                        if (status := EXPAND(e)) == expansion.PAUSED or pressed.is_set():
                            break
                        self._serve(status)
                except RhoError as error:
                    failure = error
            if pressed.is_set():
                raise KeyboardInterrupt
            flags = (column[: e.rows].view(bool) for column in (e.loops, e.vanishing))
            edges = (column[: e.edges] for column in (e.targets, e.rates, e.reactions))
            batch = Batch(first, e.ends[: e.rows], *flags, *edges)
            first = e.state
            yield batch
            if failure:
                raise failure

    def _serve(self, status: int) -> None:
        e, p = self.work, self.packing
        match status:
            case expansion.WIDEN:
                if e.subject and not (p.field_of[e.subject] or p.first[e.subject] or p.is_weight[e.subject]):
                    e.later_anchors.append(e.subject)
                    e.later_anchor_count += 1
                widen(p, e.subject, e.wanted)
                self._make_room()
            case expansion.STATES_FULL if p.states.size >= self.max_states:
                self.is_full = True
                raise too_large(self.configurations, f"{self.max_states:,} states", adjustable=True)
            case expansion.STATES_FULL:
                enlarge(p.states, self.max_states)
            case expansion.NODES_FULL:
                enlarge(p.nodes)
            case expansion.LEVELS_FULL:
                enlarge_levels(p)
            case expansion.ATTEND:
                self._attend(e.subject)
            case expansion.OVERFLOW:
                raise too_large(self.configurations, f"{limits.COUNT:,} copies of one species")
            case expansion.BAD_UPDATE:
                reaction = self.net.reactions[e.subject]
                what = f"the update of {label(reaction)}"
                if fault := reached_fault(self.net.machine, self.net.deferred, what):
                    raise fault.at(reaction.key.place)
                message = f"{what} meets a value that is undefined or not finite {self._here()}"
                raise RhoError("runtime", message, reaction.key.place)

    def _effect(self, index: int) -> Effect:
        return Effect(self.net.machine.effect, 4 * index)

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
        self._enter([index], frozen)
        waiting = self.packing.states.size - max(self.work.surveyed, self.work.state)
        if waiting >= _WORTH_SURVEYING and len(net.reactions) >= _MANY_REACTIONS:
            self._resolve_ahead()

    def _resolve_ahead(self) -> None:
        """Resolve together what the waiting states need, which saves leaving the kernel for each reaction."""
        net, frozen, resolved = self.net, len(self.net.frozen), []
        for index in dict.fromkeys(self.work.unresolved[: SURVEY(self.work)]):
            if index not in net.faults:
                with suppress(RhoError, RecursionError):  # it is raised again when its state is expanded
                    resolve(net, index)
                    resolved.append(index)
        try:
            grow(net)
        except RecursionError:
            raise limits.too_deep() from None
        self._enter(resolved, frozen)

    def _enter(self, resolved: list[int], frozen: int) -> None:
        """Take in the effects of these reactions. `frozen` species were frozen before they were resolved."""
        net = self.net
        self._catch_up()
        if len(net.frozen) < frozen:
            self._forget_versions(set(resolved))
        for index in resolved:
            self._note_effect(index)
            self._keep_version(index)
        if len(net.species) > MAX_SPECIES:
            self.is_full = True
            raise too_large(self.configurations, f"{MAX_SPECIES:,} distinct messages and receipts")

    def _keep_version(self, index: int) -> None:
        e, m = self.work, self.net.machine
        if m.step[self._effect(index).steps] == ASSUME:
            own, latest = slice(4 * index, 4 * index + 4), len(e.versions)
            e.versions.extend(
                [e.version[index], *m.effect[own], *m.factor[own], *e.spans[3 * index : 3 * index + 3]]
            )
            e.version[index] = latest

    def _forget_versions(self, resolved: set[int]) -> None:
        """A thawed species is a new factor of some reactions, which their versions lack."""
        e = self.work
        for index, latest in enumerate(e.version):
            if latest and index not in resolved:
                self._effect(index).steps = UNRESOLVED
            e.version[index] = 0

    def _catch_up(self) -> None:
        """Enter the network's new cells and reactions."""
        net, e, p = self.net, self.work, self.packing
        cells = range(len(p.first), len(net.meaning))
        levels = self.counters.union(*map(self._table_cells, cells)) if net.entries else self.counters
        for cell in cells:
            p.first.append(net.machine.value[cell])
            p.is_weight.append(cell in levels)
            p.field_of.append(0)
            p.feed.extend([number for pair in net.feeds[cell] for number in pair])
            p.first_feed.append(len(p.feed))
            e.last_anchored.append(-1)
            e.stack.extend((0, 0))
        for index in range(len(e.next_anchored), len(net.reactions)):
            cell = max(net.reactions[index].species, key=self._rarity, default=ONE)
            if p.first[cell] and e.last_anchored[cell] < 0:
                e.initial_anchors.append(cell)
                e.initial_anchor_count += 1
            e.next_anchored.append(e.last_anchored[cell])
            e.last_anchored[cell] = index
            e.spans.extend((0, 0, 0))
            e.version.append(0)
            e.is_instant.append(net.reactions[index].key.is_instant)
            e.instants += e.is_instant[-1]
            if self._effect(index).steps != UNRESOLVED:
                self._note_effect(index)
        self._make_room()
        net.make_room()

    def _table_cells(self, cell: int) -> list[int]:
        """The cells that change when the weight or trace at this cell is written. Otherwise, none."""
        net, address = self.net, self.net.meaning[cell]
        if type(address) is not tuple or net.entries.get(address) != cell:
            return []
        return [cell + n for n in TRACE_STATE] if net.theory.tables[address[0]].is_trace else [cell]

    def _rarity(self, cell: int) -> tuple[bool, bool, int]:
        """Higher for a species that is likelier to be absent."""
        return not self.packing.first[cell], not getattr(self.net.meaning[cell], "persistent", False), cell

    def _note_effect(self, index: int) -> None:
        net, e, m = self.net, self.work, self.net.machine
        effect = self._effect(index)
        own = slice(effect.first_change, effect.last_change)
        changes = dict(zip(m.change_cell[own], m.change_by[own], strict=True))
        if effect.key_cell in self.counters:
            changes[effect.key_cell] = 1.0
        cells = set(changes)
        reaction = net.reactions[index]
        if reaction.key.update and (update := update_of(net, reaction)):
            cells.update(*(self._table_cells(cell) for part in update.walk() for cell in part.writes))
        sums = [cell for cell in cells if net.meaning[cell] is None and not self.packing.is_weight[cell]]
        start = len(e.moved)
        e.moved.extend([*sorted(cells.difference(sums), reverse=True), *sums])
        e.moved_by.extend([changes.get(cell, 0.0) for cell in e.moved[start:]])
        e.saved.extend([0.0] * len(cells))
        e.spans[3 * index : 3 * index + 3] = array("i", [start, len(e.moved) - len(sums), len(e.moved)])

    def _make_room(self) -> None:
        """Make the buffers long enough for a state in which every reaction is enabled."""
        e, most = self.work, len(self.net.reactions) + GROUP
        if len(e.tag) < most:
            e.tag = np.zeros(2 * most, np.int64)
            for name, dtype in (("targets", np.int32), ("rates", np.float64), ("reactions", np.int32)):
                column = np.zeros(_EDGES + 2 * most, dtype)
                column[: e.edges] = getattr(e, name)[: e.edges]
                setattr(e, name, column)
        if len(e.successor) < len(e.tag) * self.packing.states.width:
            e.successor = np.zeros(len(e.tag) * self.packing.states.width, np.int64)
