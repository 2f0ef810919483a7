"""The interpreter as a run drives it, and as the stepper and the reports see it.

start = Interpreter.start(program.theory, program.process, observed=())
Run(start, key, listener).advance(until=10)
"""

import math
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Self

lazy import numpy as np
lazy from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.calculus.expressions import Reading, readings_in
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import Term, is_dynamic, takes_draws
from rhocalc.calculus.values import as_float, number
from rhocalc.engine import shortcuts
from rhocalc.engine.codegen.routine import Routine
from rhocalc.engine.interface import Address, Census, Entries, Family, Inspection, Patch, Shape
from rhocalc.engine.kernels import timers
from rhocalc.engine.kernels.instants import instant_total
from rhocalc.engine.kernels.machine import FIRED, FIRST_KEY, INTERPRET_ARRIVAL, ROOT
from rhocalc.engine.kernels.pools import pool_of
from rhocalc.engine.kernels.propensity import propensity, refresh_readers, settle
from rhocalc.engine.kernels.sum_tree import is_ready, take_marked
from rhocalc.engine.kernels.traces import decayed, write_trace
from rhocalc.engine.network.network import Configuration, bad_rate
from rhocalc.engine.network.tables import exact_level
from rhocalc.engine.output import printed_line
from rhocalc.errors import Place, RhoError
from rhocalc.interpreter import inspection, snapshots
from rhocalc.interpreter.bytecode.linearity import may_hold_private_name
from rhocalc.interpreter.entry_point import ENTRY_POINT
from rhocalc.interpreter.listing import Listing
from rhocalc.interpreter.reactions import requests
from rhocalc.interpreter.reactions.rebuilding import SLACK, plan_rebuild, size_of_store
from rhocalc.interpreter.runtime import Memo, Runtime
from rhocalc.interpreter.tables.changes import make_timer_room
from rhocalc.interpreter.tables.entries import refine
from rhocalc.interpreter.tables.lookups import new_arrival
from rhocalc.interpreter.tables.records import FAULTY, Reaction, Species, reactant_count
from rhocalc.interpreter.values import heap
from rhocalc.logic.formulae import Formula
from rhocalc.theory.theory import Theory
lazy from rhocalc.interpreter import digests


class Interpreter(Runtime):
    output: tuple[str, ...] = ()  # printed by the first term
    position = range(2**31)  # of each column. Readings are known by their columns, since their cells move

    @classmethod
    def start(cls, theory: Theory, process: Term, observed: Iterable[Term], is_large: bool = False) -> Self:
        """The state at time 0. It raises `Unsupported` for a model that needs the enumerated network."""
        with limits.nesting():
            self = cls(Routine(theory), observed, process, is_large)
        s, m = self.state, self.machine
        self._follow_entries()
        first = self.codec.node(heap.SCOPE, [self.first_template << 1])
        if takes_draws(process) or (is_dynamic(process) and self.routine.drawn):  # each run has its own
            make_timer_room(s, 1)
            m.sequence = timers.FIRST_AT - 1
            timers.schedule(m, 0.0, new_arrival(s, first, False))
            m.sequence = 0
        else:
            heap.push(s, first)
            heap.push(s, 2)
            if self.serve(requests.START) != FIRED:
                raise RhoError("limit", f"the first term has more than {limits.COUNT:,} copies of one part")
            self.output = self._take_lines()
        sequence, self.has_started = m.sequence, True
        for position, event in enumerate(theory.interventions):
            snapshots.schedule(self, event.time, timers.FIRST_AT + position * timers.AT_SPACING, event)
        m.sequence = sequence
        self._work_ahead()
        plan_rebuild(s, 3 * size_of_store(s) + SLACK)
        self.settle()
        for name in ("products", "work", "forward"):  # each run would copy these large buffers
            del getattr(s, name)[:]
        return self

    def _follow_entries(self) -> None:
        for reading in readings_in(self.observed):
            self.follow(reading)

    def _work_ahead(self) -> None:
        """Write effects down ahead of need, so that a finite network never has to evaluate a body again."""
        s, done, arrivals = self.state, 0, 0
        budget = 2 * s.records_size + SLACK
        while (done, arrivals) != (self.machine.reactions, s.arrival_count) and size_of_store(s) < budget:
            arrivals = s.arrival_count
            done = self.serve(requests.WORK_AHEAD, done)
            budget -= 100  # a chain that gains one species in each round is unlikely to end

    def restored(self, saved: Configuration, observed: Iterable[Term] = ()) -> Self:
        """A fresh interpreter of the same model in that configuration, which can observe these terms too."""
        followed = [reading for reading in self.watched if reading.kind in ("weight", "trace")]
        is_large = len(saved.species) > limits.SMALL_TERM
        twin = type(self)(
            self.routine, dict.fromkeys((*self.observed, *followed, *observed)), self.first, is_large
        )
        twin.has_started = True
        snapshots.restore(twin, saved)
        twin._follow_entries()
        twin.settle()
        return twin

    # ---- For a run

    def prepare(self, keeps_log: bool) -> None:
        """Call this before the event loop is entered, and now and then while it runs."""
        self.routine.hasten(self.machine)
        self.machine.interpreter, self.state.logging = ENTRY_POINT.address(), keeps_log
        self.pin()

    def settle(self) -> None:
        settle(self.machine)
        while not is_ready(self.machine):
            self.attend()
            settle(self.machine)

    def attend(self) -> None:
        """Raise the error of a reaction that the kernel has marked with an infinite propensity."""
        m = self.machine
        if not m.marked[ROOT]:
            raise RhoError("runtime", f"the total propensity overflows at time {m.time:.6g}")
        for index in take_marked(m):
            if math.inf not in (m.propensities[index], propensity(m, index)):
                continue  # it was so only in passing
            if pool_of(m, index):  # without its shared factor it may look faulty, and yet have no redex
                self.state.pools = 0
                self.serve(requests.REBUILD)
                return
            reaction = inspection.reaction_at(self, index)
            if reaction.stage == FAULTY:
                raise self.faults[index]
            m.fault, (key, indices) = 0, self.claim_of(reaction)
            raise bad_rate(m, index, key, indices, inspection.rate_of(self, index), self.deferred)

    def make_room(self) -> None:
        make_timer_room(self.state, 0)

    @property
    def is_crowded(self) -> bool:
        return size_of_store(self.state) > self.state.rebuild_at

    def rebuild(self) -> None:
        """Remove the dead species, as the kernel does by itself when no log refers to them."""
        self.serve(requests.REBUILD_IF_WORTHWHILE)

    def forget_log(self) -> None:
        self.state.log_size = 0

    def lines_printed(self, is_arrival: bool, index: int) -> tuple[str, ...]:
        return self._take_lines()

    def _take_lines(self) -> tuple[str, ...]:
        s = self.state
        lines = tuple([printed_line(self.codec.decode_as(Send, n)) for n in s.printed[: s.printed_size]])
        s.printed_size = 0
        return lines

    def culprit(self, is_arrival: bool, index: int) -> tuple[str, Place | None]:
        """What to call a reaction or an arrival in an error, and where it is."""
        if not is_arrival:
            shape = self.event(index)
            return shape.label, shape.key.place
        if (key := self.state.arrived_block) >= 0:
            return "an `at` block", self.theory.keys_and_ats[key].place
        return "an `after`", None

    @property
    def is_vanishing(self) -> bool:
        return instant_total(self.machine) > 0

    @property
    def total(self) -> float:
        return float(shortcuts.propensities(self.machine, blocked=False)[1].sum())

    def exact(self, column: int, level: float) -> Term:
        return exact_level(level, self.machine.lattice[self.machine.column[column]])

    # ---- The engine interface

    @property
    def net(self) -> Self:
        return self

    def follows(self, term: Term) -> bool:
        known = (p.kind == "now" or (p in self.watched and p.kind != "payloads") for p in readings_in(term))
        return term in self.observed or all(known)

    @property
    def size(self) -> int:
        return self.state.heap_size + self.state.records_size + 20 * self.machine.reactions + 500

    def copy(self, following: Iterable[Reading] = ()) -> Self:
        twin = self.borrow()
        for reading in following:
            twin.follow(reading)
        return twin

    def configuration(self) -> Configuration:
        with limits.bulk():
            return snapshots.configuration(self)

    def counts(self) -> dict[Term, int]:
        found = Counter[Term]()
        for term, _, count in snapshots.members(self):
            found[term] += count
        return found

    def read(self, reading: Reading) -> Term | None:
        if reading.kind in ("weight", "trace"):
            m, cell = self.find_entry((reading.subject, *reading.args))
            return (
                number(decayed(m, cell))
                if reading.kind == "trace"
                else exact_level(m.value[cell], m.lattice[cell])
            )
        if reading.kind in ("count", "fired") and (cell := self.codec.compiler.cells.get(reading, 0)):
            return int(self.machine.value[cell])
        if reading.kind == "fired" and not reading.args:
            position = self.routine.positions.get(reading.subject)
            return 0 if position is None else int(self.machine.value[FIRST_KEY + position])
        return None

    def entries(self) -> Iterator[tuple[Address, Term]]:
        lattice = self.machine.lattice
        return ((address, exact_level(first, lattice[cell])) for address, cell, first in self.met_entries())

    def write(self, address: Address, value: Term) -> None:
        self.own()
        cell, m = self.cell_of(address), self.machine
        if self.theory.tables[address[0]].is_trace:
            write_trace(m, cell, as_float(value, "a level"))
        else:
            m.value[cell] = as_float(value, "a level")
            refine(self.state, cell, self.codec.encode(value))
            refresh_readers(m, cell)
        m.epoch += 1

    def add(self, process: Term, at: float) -> None:
        snapshots.schedule(self, at, self.machine.sequence, process)

    def remove(self, namespace: Formula) -> None:
        if self.state.parked and may_hold_private_name(namespace):
            self.serve(requests.EVICT_ALL)
        with self.encoding():
            arrival = new_arrival(self.state, self.codec.encode(namespace), False)
        self.serve(INTERPRET_ARRIVAL, arrival)

    def families(self, blocked: bool) -> Iterator[Family]:
        return Listing(self).families(blocked)

    def census(self, blocked: bool) -> Census:
        return Listing(self).census(blocked)

    def family(self, number: int) -> Family:
        return Listing(self).family(number)

    def inspect(self, redex: inspection.Redex) -> Inspection:
        return inspection.inspect(self, redex)

    def choose(self, redex: inspection.Redex) -> int:
        self.state.forced = array("i", [inspection.node_of(self, member) for member in redex.members])
        self.state.is_forced = any(member.place >= 0 for member in redex.members)
        return redex.reaction

    def event(self, number: int) -> Shape:
        s = self.state
        if number >= 0:
            return inspection.shape_of(self, inspection.reaction_at(self, number))
        reaction = Reaction(s.records, s.log[-1 - number] >> 1)
        return inspection.shape_of(self, reaction, s.log[-number : -number + reactant_count(s, reaction)])

    # ---- Shortcuts

    @property
    def numbering(self) -> Memo:
        return self.memo

    def reactions_of(self, events: NDArray[np.int32], same_receipt: bool) -> NDArray[np.int32]:
        s, found, drawn = self.state, events.copy(), np.flatnonzero(events < 0)
        reactions = shortcuts.view(s.log)[-1 - events[drawn]] >> 1
        if same_receipt:
            records = shortcuts.view(s.records)
            reaction = Reaction(records, reactions)
            is_known = Species(records, records[reaction.end]).bag == 0
            drawn, reactions = drawn[is_known], reactions[is_known]
        found[drawn] = np.searchsorted(shortcuts.view(s.reactions)[: s.reaction_count], reactions)
        return found

    def patches(self, earlier: Self) -> tuple[Patch, Patch] | None:
        shares_tables = earlier.state.records is self.state.records
        return shortcuts.patches(earlier.machine, self.machine) if shares_tables else None

    def differences(self, other: Self) -> tuple[dict[Term, tuple[int, int]], list[Address]]:
        s, old, new = self.state, other.machine.value, self.machine.value
        if other.state.records is not s.records:
            return digests.changed_counts(other, self), digests.changed_entries(other, self)
        counts, entries = {}, {}
        for cell in shortcuts.differing(old, new).tolist():  # species and entries are in order of their cells
            at = bisect_left(s.species, cell, hi=s.species_count, key=lambda at: Species(s.records, at).cell)
            if at < s.species_count and (species := Species(s.records, s.species[at])).cell == cell:
                counts[self.decode_member(species)] = int(old[cell]), int(new[cell])
            elif entry := self.entry_at(cell):
                is_trace = self.machine.lattice[entry.cell] < 0  # a write may change only its second cell
                if cell <= entry.cell + is_trace:
                    entries[entry.address] = other.memo.cells[entry.address] = entry.cell
        return counts, [*entries]

    def read_all(self, entries: Entries) -> NDArray[np.float64]:
        is_trace = self.theory.tables[entries.table].is_trace
        if entries not in self.memo.cell_arrays and not self._are_dense(entries):
            places = [self.find_entry(address) for address in entries]
            if any(m is not self.machine for m, _ in places):
                return np.array([decayed(m, cell) if is_trace else m.value[cell] for m, cell in places])
        return shortcuts.read_cells(self.machine, self._cells(entries), is_trace)

    def write_all(self, entries: Entries, values: NDArray[np.float64]) -> None:
        m, cells, is_trace = self.machine, self._cells(entries), self.theory.tables[entries.table].is_trace
        if not is_trace and shortcuts.view(m.lattice)[cells].any():
            self.own()
            shortcuts.view(m.lattice)[cells] = 0
        shortcuts.write_cells(m, cells, values, is_trace)

    def _cells(self, entries: Entries) -> NDArray[np.intp]:
        if entries not in self.memo.cell_arrays and not self._are_dense(entries):
            self.memo.cell_arrays[entries] = np.fromiter(map(self.cell_of, entries), np.intp)
        return np.asarray(self.memo.cell_arrays[entries])

    def _are_dense(self, entries: Entries) -> bool:
        """If so, their cells are noted, all at once."""
        s, table = self.state, self.dense_tables.get(entries.table)
        cells = table.cells_of(entries.indices) if table else None
        if cells is None or np.isnan(shortcuts.view(s.first_dense_values)[cells - s.observed_cells]).any():
            return False
        self.memo.cell_arrays[entries] = cells
        return True

    def commonest_messages(self, most: int) -> tuple[list[tuple[Term, int]], int]:
        return digests.commonest_messages(self, most)

    def most_changed_weights(self, most: int) -> tuple[list[tuple[Address, Term, Term]], int]:
        m, (entries, count) = self.machine, digests.most_changed_weights(self, most)
        return [
            (address, exact_level(first, m.lattice[cell]), exact_level(m.value[cell], m.lattice[cell]))
            for address, cell, first in entries
        ], count
