"""The reaction network of a model, in one configuration, and the saved form of that configuration."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from itertools import compress
from typing import NamedTuple

from rhocalc import limits
from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.expressions import readings_in as readings_in
from rhocalc.calculus.printing import brief, indexed
from rhocalc.calculus.processes import parallel
from rhocalc.calculus.receipts import Receipt
from rhocalc.calculus.terms import READY, Budget, Env, Term
from rhocalc.engine.codegen.routine import Routine
from rhocalc.engine.kernels import timers
from rhocalc.engine.kernels.clock import low_part
from rhocalc.engine.kernels.drawn_weights import DRAWN_SIZE, draw_weights, initial_value
from rhocalc.engine.kernels.firing import ready
from rhocalc.engine.kernels.instants import instant_total, timing_of
from rhocalc.engine.kernels.machine import (
    ASSUME,
    FIRST_KEY,
    MINTED,
    MOVES,
    NEEDS_PRODUCTS,
    ROOT,
    TIMER,
    UNRESOLVED,
    Machine,
)
from rhocalc.engine.kernels.pools import pool_of
from rhocalc.engine.kernels.propensity import current, propensity, settle
from rhocalc.engine.kernels.sum_tree import is_ready, take_marked
from rhocalc.engine.kernels.threshold_groups import has_negative_group
from rhocalc.engine.kernels.traces import Trace
from rhocalc.engine.network.breakdown import factors
from rhocalc.engine.network.effects import resolve, resolve_arrival
from rhocalc.engine.network.growth import grow, match
from rhocalc.engine.network.operands import Binder
from rhocalc.engine.network.pooling import dissolve, unpooled
from rhocalc.engine.network.pricing import label
from rhocalc.engine.network.products import Outcome
from rhocalc.engine.network.species import UNMEASURED, handling_cost, inside, intern, with_sums
from rhocalc.engine.network.tables import Address, Tables, reached_fault
from rhocalc.engine.network.watching import watch
from rhocalc.errors import Place, RhoError
from rhocalc.logic.formulae import Formula
from rhocalc.theory.keys import Key
from rhocalc.theory.theory import Intervention, Table, Theory

_FEW_ATS = 100


class Remainders(NamedTuple):
    """The low parts of a configuration's times. One that is missing is taken from its float."""

    time: float | None = None
    due: float = 0.0  # of the next event
    traces: Mapping[Address, float] = frozendict()
    timers: Mapping[int, float] = frozendict()  # by their order


class StoreLayout(NamedTuple):
    """What the interpreter needs beyond the terms, to go on along the same path."""

    rebuild: tuple[int, int, int]  # the size at which it next rebuilds, and the size and events at the last
    closures: Mapping[int, tuple[int, tuple[Term, ...]]]  # by species: a template, and what it captured
    parked: int  # how many of the first species are on linear channels


class Configuration(NamedTuple):
    """All that a network needs to continue a run. It refers to no cell, so any network can take it up."""

    species: list[tuple[Term, int]]  # in order, with those at 0 too, since the order of reactions follows it
    weights: dict[Address, tuple[float, int]]  # (value, lattice) of those that are not as they started
    traces: dict[Address, tuple[float, float]]  # (value, time of writing)
    timers: list[tuple[float, int, Term | Intervention]]  # (due, order, what arrives)
    sequence: int
    minted: int
    fired: dict[Reading | str, int]  # by key's name, and by narrowed reading
    time: float
    random: tuple[int, ...]
    scale: float
    remainders: Remainders = Remainders()
    weight_seed: tuple[int, ...] = (0, 0)  # it fixes the initial values that are drawn
    layout: StoreLayout | None = None


class Network(Tables):
    """After a method that may add species, `settle` it, or let the sampler's kernel do so."""

    output: tuple[str, ...] = ()  # printed by the first term
    followed: tuple[Reading, ...]

    @classmethod
    def watching(cls, routine: Routine, followed: Iterable[Reading], writes_out: bool) -> Network:
        net = cls(routine.theory, routine, writes_out)
        net.followed = tuple(dict.fromkeys(followed))
        for reading in net.followed:
            watch(net, reading)
        return net

    @classmethod
    def start(
        cls,
        theory: Theory,
        term: Term,
        followed: Iterable[Reading] = (),
        writes_out: bool = False,
        most_reactions: int = limits.REACTIONS,
    ) -> Network:
        """The network at time 0. Only the readings named here can be observed."""
        with limits.nesting(), limits.bulk():
            net = cls.watching(Routine(theory), followed, writes_out)
            m, outcome, net.most_reactions = net.machine, Outcome(net), most_reactions
            outcome.produce(term, {}, "refused")
            net._fill(outcome.changes)
            net.output = tuple(outcome.lines)
            for position, event in enumerate(theory.interventions):
                net.schedule(event.time, timers.FIRST_AT + position * timers.AT_SPACING, event)
            m.sequence = 0
            for operation, delay, arrival in outcome.steps:
                assert operation == TIMER
                net.schedule(m.value[delay], m.sequence, net.arrivals[arrival])
            grow(net)
            net.settle()
            net.most_reactions = limits.REACTIONS
        return net

    def _fill(self, counts: dict[int, int]) -> None:
        for cell, count in with_sums(self, counts).items():
            self.machine.value[cell] = count
        self.frozen = {
            c for c, n in counts.items() if n == 1 and getattr(self.meaning[c], "persistent", False)
        }

    def drawn_entry(self, address: Address) -> int:
        m, table, entry = self.machine, self.theory.tables[address[0]], self.routine.drawn[address[0]]
        name = indexed(table.name, address[1:])
        try:
            env: Env = {**dict(zip(table.indices, address[1:], strict=True)), READY: Budget()}
            operands = Binder(self, {}).entry(entry.block, env).offset
        except RhoError as error:
            raise RhoError(error.kind, f"{name}: {error.message}", error.place or table.place) from None
        cell = self.entries[address] = self.cell(math.nan, address)  # no value is the first one of every run
        self.drawn[cell] = len(m.drawn)
        add_drawn_weight(m, table, address[1:], cell, entry.number, operands)
        return cell

    def schedule(self, due: float, order: int, what: Term | Intervention, low: float | None = None) -> None:
        """Add a timer. Without a low part, `machine.time` stands for this very moment."""
        self.make_room(1)
        self.machine.sequence = order
        if low is None:
            timers.schedule(self.machine, due, self.arrival(what))
        else:
            timers.schedule_exactly(self.machine, due, low, self.arrival(what))

    def make_room(self, extra: int = 0) -> None:
        m = self.machine
        if (needed := m.timers + m.most_timers + extra) > m.timer_room:
            limits.within(needed, limits.TIMERS, "pending `after`s")
            m.timer.frombytes(bytes(8 * timers.TIMER_SIZE * (2 * needed - m.timer_room)))
            m.timer_room = 2 * needed

    def resolve(self, index: int, arrival: bool = False) -> None:
        """Work out the products of a reaction, or of an arrival, and add the reactions that they bring."""
        if self.borrowed:
            self.own()
        try:
            (resolve_arrival if arrival else resolve)(self, index)
            grow(self)
        except RecursionError:
            raise limits.too_deep() from None

    def anticipate(self, most_species: int = limits.SPECIES) -> bool:
        """Resolve reactions and delays ahead of need, within a budget that follows the model's size.

        A finite network then never leaves the kernel, and the runs of an infinite one share a start. The
        answer is whether everything was resolved.
        """
        m = self.machine
        binds = sum(
            len(bind.channels)
            for species in self.species
            for part in inside(species)
            if type(part) is Receipt
            for arm in part.arms
            for bind in arm.binds
        )
        budget = 2000 + 8 * (binds + len(self.species))
        costliest = max((size for size in map(handling_cost, self.counts()) if size < UNMEASURED), default=0)
        index = arrival = 0
        with limits.bulk():
            while index < m.reactions or arrival < len(self.arrivals):
                if m.reactions + len(self.species) >= budget or len(self.species) > most_species:
                    break
                try:
                    if index < m.reactions:
                        index += 1
                        self._resolve_ahead(index - 1)
                    else:
                        arrival += 1
                        self._resolve_arrival_ahead(arrival - 1)
                except RhoError, RecursionError:
                    budget -= 100  # it is raised again if it ever happens
                for cell in self.unmatched:  # terms that keep growing would be slow to build, and to save
                    budget -= max(0, handling_cost(self.meaning[cell]) - costliest) // 50
                match(self)
            grow(self)
            self.settle()
        return (index, arrival) == (m.reactions, len(self.arrivals))

    def _resolve_arrival_ahead(self, index: int) -> None:
        """What a `remove` does depends on its moment, and a long list of `at`s may never be reached."""
        what = self.arrivals[index]
        is_costly = type(what) is Intervention and len(self.theory.interventions) > _FEW_ATS
        if not (is_costly or isinstance(what, Formula)) and self.machine.arrival[4 * index + 3] == UNRESOLVED:
            resolve_arrival(self, index)

    def _resolve_ahead(self, index: int) -> None:
        m = self.machine
        if index in self.thresholds and index in self.outdated and not self.thresholds[index].record:
            grow(self)
        if m.effect[4 * index + 3] == UNRESOLVED and m.coefficient[index] and index not in self.faults:
            resolve(self, index)

    def settle(self) -> None:
        """Bring every propensity up to date."""
        settle(self.machine)
        while not is_ready(self.machine):
            self.attend()
            settle(self.machine)

    def attend(self) -> None:
        """Resolve or report the reactions that the kernel has marked with an infinite propensity."""
        m = self.machine
        if not m.marked[ROOT]:
            raise RhoError("runtime", f"the total propensity overflows at time {m.time:.6g}")
        for index in take_marked(m):
            if math.inf not in (m.propensities[index], propensity(m, index)):
                continue  # it was infinite only in passing, or has been resolved
            needs_products = self.theory.blocks and ready(m, m.effect, index) == NEEDS_PRODUCTS
            if pool_of(m, index):
                self._attend_pooled(index, needs_products and propensity(m, index) == math.inf)
            elif index in self.faults:
                raise self.faults[index]
            elif needs_products:
                self.resolve(index)
            else:
                raise self._bad_rate(index)

    def _attend_pooled(self, index: int, needs_products: bool) -> None:
        """Without its shared factor a reaction may look faulty, and yet have no redex."""
        if needs_products and index not in self.faults:
            with suppress(RhoError):
                self.resolve(index)
                return
        self.own()
        dissolve(self, index)
        grow(self)
        settle(self.machine)

    def _bad_rate(self, index: int) -> RhoError:
        self.machine.fault = 0
        m, reaction, rate = self.machine, self.reactions[index], factors(self, index).rate
        threshold = self.thresholds.get(index)
        has_negative = bool(threshold and has_negative_group(m, threshold.record))
        return bad_rate(m, index, reaction.key, reaction.indices, rate, self.deferred, has_negative)

    def prepare(self, keeps_log: bool) -> None:
        self.routine.hasten(self.machine)

    def lines_printed(self, is_arrival: bool, index: int) -> tuple[str, ...]:
        return self.lines[is_arrival, index]

    def culprit(self, is_arrival: bool, index: int) -> tuple[str, Place | None]:
        """What to call a reaction or an arrival in an error, and where it is."""
        if not is_arrival:
            return label(self.reactions[index]), self.reactions[index].key.place
        due = self.arrivals[index]
        return ("an `at` block", due.block.place) if type(due) is Intervention else (brief(due), None)

    @property
    def is_complete(self) -> bool:
        """Whether every effect is written down for good, so that no run will need Python."""
        m = self.machine
        steps = [m.effect[4 * n + 3] for n in range(m.reactions) if m.coefficient[n]] + [*m.arrival[3::4]]
        return not self.faults and all(at != UNRESOLVED and m.step[at] != ASSUME for at in steps)

    @property
    def is_vanishing(self) -> bool:
        """Whether an instant reaction is enabled, so that no time can pass."""
        return instant_total(self.machine) > 0

    def enabled(self) -> array[int]:
        """The reactions that can fire next, in order: the enabled instant ones, if there are any."""
        return array("i", compress(range(self.machine.reactions), self._chances()))

    @property
    def total(self) -> float:
        """The sum of their propensities, or of their weights if they are instant."""
        return math.fsum(self._chances() if self.machine.special_keys else self.machine.propensities)

    def _chances(self) -> array[float]:
        m = self.machine
        found: array[float] = m.instant_sums[m.special_room :] if self.is_vanishing else unpooled(self)
        if m.special_keys & MOVES:  # the sums hold bounds
            for index in [*compress(range(m.reactions), found)]:
                found[index] = current(m, index)
        return found

    def counts(self) -> dict[Term, int]:
        """The species that are present."""
        value = self.machine.value
        return {self.meaning[cell]: int(value[cell]) for cell in self.species.values() if value[cell]}

    def term(self) -> Term:
        return parallel(self.counts().items())

    def parts(self) -> list[tuple[Term, int]]:
        """The messages and receipts, seen under `new`. Copies of a species share its private names here."""
        return [(part, n * count) for one, count in self.counts().items() for part, n in inside(one).items()]

    def changed_weights(self) -> dict[Address, tuple[Term, Term]]:
        """Each with its first value and its present one."""
        value, tables = self.machine.value, self.theory.tables
        return {
            address: (self.exact(cell, self.first_value(cell)), self.exact(cell, value[cell]))
            for address, cell in self.entries.items()
            if value[cell] != self.first_value(cell) and not tables[address[0]].is_trace
        }

    def configuration(self, living_only: bool = False) -> Configuration:
        m = self.machine
        weights, traces, written_low = {}, {}, {}
        for address, cell in self.entries.items():
            if self.theory.tables[address[0]].is_trace:
                if (trace := Trace(m.value, cell)).level:
                    traces[address], written_low[address] = (trace.level, trace.written), trace.written_low
            elif m.value[cell] != self.initial[cell] or not (living_only or m.lattice[cell]):
                weights[address] = m.value[cell], int(m.lattice[cell])
        pending = [timers.Timer(m.timer, timers.TIMER_SIZE * n) for n in range(m.timers)]
        return Configuration(
            [
                (self.meaning[c], int(m.value[c]))
                for c in self.species.values()
                if m.value[c] or not living_only
            ],
            weights,
            traces,
            [(timer.due, int(timer.order), self.arrivals[int(timer.arrival)]) for timer in pending],
            m.sequence,
            int(m.value[MINTED]),
            {name: int(m.value[cell]) for name, cell in self._counters().items() if m.value[cell]},
            m.time,
            tuple(m.random),
            m.scale,
            Remainders(m.time_low, m.due_low, written_low, {int(t.order): t.due_low for t in pending}),
            tuple(m.weight_seed),
        )

    def restored(self, saved: Configuration, observed: Iterable[Term] = ()) -> Network:
        """A fresh network of the same theory in that configuration, which can observe these terms too."""
        with limits.nesting(), limits.bulk():
            net = self.watching(
                self.routine, (*self.followed, *readings_in(tuple(observed))), self.writes_out
            )
            m, lows = net.machine, saved.remainders
            m.time, m.time_low = saved.time, low_part(saved.time) if lows.time is None else lows.time
            m.due_low, m.weight_seed = lows.due, array("Q", saved.weight_seed)
            draw_weights(m)
            counts = Counter[int]()
            for term, count in saved.species:  # the interpreter may list one species several times
                counts[intern(net, term)] += count
            net._fill(counts)
            for address, (value, lattice) in saved.weights.items():
                cell = net.entry(address)
                m.value[cell], m.lattice[cell] = value, lattice
            for address, (value, written) in saved.traces.items():
                trace = Trace(m.value, net.entry(address))
                trace.level, trace.written = value, written
                trace.written_low = lows.traces[address] if address in lows.traces else low_part(written)
            for due, order, what in saved.timers:
                net.schedule(due, order, what, lows.timers.get(order))
            for name, cell in net._counters().items():
                m.value[cell] = saved.fired.get(name, 0)
            m.sequence, m.value[MINTED] = saved.sequence, saved.minted
            m.random, m.scale = array("Q", saved.random), saved.scale
            grow(net)
        return net

    def _counters(self) -> dict[Reading | str, int]:
        counters: dict[Reading | str, int] = {
            p: c for p, c in self.watched.items() if p.kind == "fired" and p.args
        }
        return counters | {key.name: FIRST_KEY + n for n, key in enumerate(self.theory.all_keys)}


def add_drawn_weight(
    m: Machine, table: Table, indices: tuple[Term, ...], cell: int, entry: int, operands: int
) -> None:
    """Have every run draw the first value of a cell, and give it this run's."""
    name = indexed(table.name, indices)
    stream = int.from_bytes(blake2b(name.encode(), digest_size=7).digest())
    m.drawn.extend((cell, entry, operands, stream))
    m.value[cell] = initial_value(m, len(m.drawn) - DRAWN_SIZE)
    if not math.isfinite(m.value[cell]):
        raise RhoError("model", f"{name}: its drawn value is undefined or not finite", table.place)


def bad_rate(
    m: Machine,
    index: int,
    key: Key,
    indices: tuple[Term, ...],
    rate: float,
    deferred: Sequence[RhoError],
    has_negative_group: bool = False,
) -> RhoError:
    """The error of a reaction that the kernel could not give a propensity."""
    subject, when = f"the rate of {indexed(key.name, indices)}", f"at time {m.time:.6g}"
    if fault := reached_fault(m, deferred, f"{subject} {when}"):
        return fault.at(key.place)
    what = "too large for a float, with its number of redexes"
    if math.isnan(rate):
        what = "undefined (not finite)"
    elif not math.isfinite(rate):
        what = "not finite"
    elif rate < 0:
        what = f"negative ({rate:.6g})"
    elif has_negative_group:
        what = "negative for some group"
    elif timing_of(m, index) & MOVES and propensity(m, index) < math.inf:
        advice = "write it so that each trace, and `now`, appears in it as few times as possible"
        return RhoError("limit", f"{subject} cannot be bounded closely enough {when}; {advice}", key.place)
    return RhoError("runtime", f"{subject} is {what} {when}", key.place)
