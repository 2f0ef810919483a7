"""An interpreted state as a `Configuration` of terms, and back."""

from array import array
from collections.abc import Iterator

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.terms import Term
from rhocalc.engine.kernels import timers
from rhocalc.engine.kernels.clock import low_part
from rhocalc.engine.kernels.machine import FIRST_KEY
from rhocalc.engine.kernels.traces import Trace
from rhocalc.engine.network.network import Configuration, Remainders, StoreLayout
from rhocalc.interpreter.reactions import requests
from rhocalc.interpreter.reactions.rebuilding import SLACK, plan_rebuild, size_of_store
from rhocalc.interpreter.runtime import Runtime
from rhocalc.interpreter.tables.bags import Bag, copies_at
from rhocalc.interpreter.tables.changes import make_timer_room
from rhocalc.interpreter.tables.lookups import AT, new_arrival
from rhocalc.interpreter.tables.records import Species
from rhocalc.interpreter.values import heap
from rhocalc.theory.theory import Intervention


def members(runtime: Runtime, with_dead: bool = False) -> Iterator[tuple[Term, int, int]]:
    """Each part of the term, with its word and its copies. A dead species is given by its sample."""
    s = runtime.state
    for word in runtime.parked():
        yield runtime.codec.decode(word), word, 1
    for at in s.species[s.has_linear : s.species_count]:
        species = Species(s.records, at)
        count, bag = int(s.machine.value[species.cell]), Bag(s.records, species.bag)
        if count and bag.at:
            for place, word in enumerate(s.members[bag.first : bag.first + bag.size]):
                yield runtime.codec.decode(word), word, int(copies_at(s, bag, place))
        elif count or with_dead:
            yield runtime.decode_member(species), runtime.sample_of(species), count


def schedule(
    runtime: Runtime, due: float, order: int, what: Term | Intervention, low: float | None = None
) -> None:
    """Add a timer. Without a low part, `machine.time` stands for this very moment."""
    s, m, codec = runtime.state, runtime.machine, runtime.codec
    with runtime.encoding():
        if type(what) is Intervention:
            position = runtime.routine.plans[what.block].position
            node = codec.node(heap.LOOKUP, [AT << 1, position << 1, codec.encode(what.indices), order << 1])
        else:
            node = heap.pair(s, heap.PAR, codec.encode(what), 2)
            node = heap.item(s, node, 0) if heap.item(s, node, 0) & 1 else node
    make_timer_room(s, 1)
    m.sequence, arrival = order, new_arrival(s, node, False)
    if low is None:
        timers.schedule(m, due, arrival)
    else:
        timers.schedule_exactly(m, due, low, arrival)


def arriving(runtime: Runtime, index: int) -> Term | Intervention:
    s, node = runtime.state, runtime.state.arriving[index]
    if heap.kind_of(s, node) != heap.LOOKUP:
        return runtime.codec.decode(node, is_guarded=True)
    return runtime.theory.interventions[((heap.item(s, node, 3) >> 1) - timers.FIRST_AT) // timers.AT_SPACING]


def _counters(runtime: Runtime) -> dict[Reading | str, int]:
    cells = runtime.codec.compiler.cells
    narrowed: dict[Reading | str, int] = {
        p: cell for p, cell in cells.items() if p.kind == "fired" and p.args
    }
    return narrowed | {key.name: FIRST_KEY + n for n, key in enumerate(runtime.theory.all_keys)}


def configuration(runtime: Runtime) -> Configuration:
    s, m, codec = runtime.state, runtime.machine, runtime.codec
    weights, traces, written_low = {}, {}, {}
    for address, cell, first in runtime.met_entries():
        if runtime.theory.tables[address[0]].is_trace:
            if (trace := Trace(m.value, cell)).level:
                traces[address], written_low[address] = (trace.level, trace.written), trace.written_low
        elif m.value[cell] != first or not m.lattice[cell]:
            weights[address] = m.value[cell], int(m.lattice[cell])
    pending = [timers.Timer(m.timer, timers.TIMER_SIZE * n) for n in range(m.timers)]
    parts = list(members(runtime, with_dead=True))
    closures = {
        n: codec.closure(word)
        for n, (_, word, _) in enumerate(parts)
        if heap.kind_of(s, word) == heap.RECEIPT
    }
    return Configuration(
        [(term, count) for term, _, count in parts],
        weights,
        traces,
        [(timer.due, int(timer.order), arriving(runtime, int(timer.arrival))) for timer in pending],
        m.sequence,
        s.names,
        {name: int(m.value[cell]) for name, cell in _counters(runtime).items() if m.value[cell]},
        m.time,
        tuple(m.random),
        m.scale,
        Remainders(
            m.time_low, m.due_low, written_low, {int(timer.order): timer.due_low for timer in pending}
        ),
        tuple(m.weight_seed),
        StoreLayout(
            (s.rebuild_at, s.rebuilt_size, s.rebuilt_events),
            {n: closure for n, closure in closures.items() if closure[0] <= runtime.last_template},
            s.parked,
        ),
    )


def restore(runtime: Runtime, saved: Configuration) -> None:
    """Put a runtime that holds nothing yet in a configuration."""
    s, m, lows = runtime.state, runtime.machine, saved.remainders
    m.time, m.time_low = saved.time, low_part(saved.time) if lows.time is None else lows.time
    m.due_low, m.weight_seed, s.names = lows.due, array("Q", saved.weight_seed), saved.minted
    m.random, m.scale = array("Q", saved.random), saved.scale
    for address, (value, lattice) in saved.weights.items():
        cell = runtime.cell_of(address)
        m.value[cell], m.lattice[cell] = value, lattice
    for address, (value, written) in saved.traces.items():
        trace = Trace(m.value, runtime.cell_of(address))
        trace.level, trace.written = value, written
        trace.written_low = lows.traces[address] if address in lows.traces else low_part(written)
    for due, order, what in saved.timers:
        schedule(runtime, due, order, what, lows.timers.get(order))
    closures = saved.layout.closures if saved.layout else {}
    with runtime.encoding():
        for position, (term, count) in enumerate(saved.species):
            word = runtime.codec.reopened(*closures[position], term) if position in closures else 0
            heap.push(s, word or runtime.codec.encode(term))
            heap.push(s, count << 1)
    runtime.serve(requests.RESTORE, saved.layout.parked if saved.layout else 0)
    for name, cell in _counters(runtime).items():
        m.value[cell] = saved.fired.get(name, 0)
    m.sequence = saved.sequence
    plan_rebuild(s, 3 * size_of_store(s) + SLACK)
    if saved.layout:
        s.rebuild_at, s.rebuilt_size, s.rebuilt_events = saved.layout.rebuild
