"""A shortest sequence of firings that reaches a condition, breadth first, while time stands still."""

from array import array
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from attrs import define

from rhocalc.calculus.expressions import probes
from rhocalc.calculus.terms import Term
from rhocalc.engine.adapter import NetworkEngine, differing
from rhocalc.engine.interface import Engine, Inspection
from rhocalc.engine.kernels.firing import ready, rewrite
from rhocalc.engine.kernels.machine import FIRST_KEY, NEEDS_PRODUCTS, NOT_FINITE, TOO_MANY
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pricing import label
from rhocalc.engine.readings import satisfies
from rhocalc.errors import RhoError
from rhocalc.simulate.stepper.display import Block, Shown, Table, plural

STATES = 20_000  # the bound, unless another is given

type State = tuple[tuple[int, float], ...]  # the cells that differ from where the search began


class Hop(NamedTuple):
    """A reaction, in terms that hold in any network of the model."""

    key: str
    redex: str
    species: tuple[Term, ...]

    @classmethod
    def of(cls, redex: Inspection) -> Hop:
        species = tuple([reactant.species for reactant in redex.reactants])
        return cls(redex.shape.label, redex.shape.text(10_000), species)


@define(repr=False)
class Route(Shown):
    """`firings` is None when none was found. `complete` then says whether every configuration was tried."""

    condition: Term
    firings: list[Hop] | None
    states: int
    depth: int  # every sequence of at most this many firings was tried
    complete: bool
    timed: bool  # whether letting time pass could lead elsewhere

    def blocks(self) -> Iterator[Block]:
        searched = plural(self.states, "configuration")
        if self.firings:
            rows = [(f"{n}.", hop.key, hop.redex[:200]) for n, hop in enumerate(self.firings, 1)]
            yield Table("rlw", (), rows)
            yield f"{plural(len(rows), 'firing')}, and no fewer will do ({searched} searched)"
        elif self.firings is not None:
            yield "the condition holds already"
        elif self.complete:
            yield f"no sequence of firings reaches it: there {'is' if self.states == 1 else 'are'} {searched}"
        else:
            tried = f"not found in {plural(self.depth, 'firing')} or fewer"
            yield f"{tried}; the search stopped at its bound of {searched}, so a longer sequence may exist"
        if self.timed and self.firings != []:
            yield "time stood still in this search: no `after` or `at` arrived, and no trace decayed"

    def as_dict(self) -> dict[str, Any]:
        hops = [{"key": hop.key, "redex": hop.redex} for hop in self.firings or ()]
        fields = {name: getattr(self, name) for name in ("states", "depth", "complete", "timed")}
        return {"firings": None if self.firings is None else hops, **fields}


def search(start: Engine, condition: Term, most: int) -> Route:
    space = _Space(start.net, condition)
    came_by: dict[State, tuple[State, int] | None] = {(): None}
    frontier: deque[tuple[State, int]] = deque([((), 0)])

    def route(end: State | None, depth: int, complete: bool = False) -> Route:
        hops = None if end is None else list[Hop]()
        while hops is not None and end is not None and (link := came_by[end]):
            end = link[0]
            hops.insert(0, Hop.of(NetworkEngine(space.net).inspect(link[1])))
        return Route(condition, hops, len(came_by), depth, complete, space.timed)

    if space.satisfied(()):
        return route((), 0)
    depth = 0
    while frontier:
        state, depth = frontier.popleft()
        for index, successor in space.successors(state):
            if successor not in came_by:
                if len(came_by) >= most:
                    return route(None, depth)
                came_by[successor] = state, index
                if space.satisfied(successor):
                    return route(successor, depth)
                frontier.append((successor, depth + 1))
    return route(None, depth, complete=True)


class _Space:
    """A network of its own, with thresholds written out, which is moved from state to state."""

    def __init__(self, start: Network, condition: Term) -> None:
        self.condition = condition
        reads = tuple(probes(condition))
        twin = start.borrow()
        twin.writes_out = True
        net = self.net = twin.restored(start.configuration()._replace(timers=[]), reads)
        net.settle()
        self.timed = bool(start.machine.timers) or any(t.is_trace for t in net.theory.tables.values())
        self.timed |= any(probe.kind == "now" for probe in reads)
        self._reads_rates = any(probe.kind == "propensity" for probe in reads)
        # Counts of events tell no two configurations apart, unless the condition asks about them.
        counters = {cell for probe, cell in net.watched.items() if probe.kind == "fired"}
        counters.update(range(FIRST_KEY, FIRST_KEY + len(net.routine.plans)))
        self._ignored = counters.difference(net.watched[probe] for probe in reads if probe.kind == "fired")
        self._base = array("d", net.machine.value)
        self._held: State = ()  # what the cells hold
        self._priced: State = ()  # what the propensities are right for

    def satisfied(self, state: State) -> bool:
        if self._reads_rates:
            self._price(state)
        self._hold(state)
        return satisfies(NetworkEngine(self.net), self.condition)

    def successors(self, state: State) -> Iterator[tuple[int, State]]:
        net, m = self.net, self.net.machine
        self._price(state)
        for index in net.enabled():
            self._hold(state)
            if ready(m, m.effect, index) == NEEDS_PRODUCTS:
                self._price(state)
                net.resolve(index)
                net.settle()
            net.make_room()
            if rewrite(m, m.effect, index) in (NOT_FINITE, TOO_MANY):
                what = label(net.reactions[index])
                raise RhoError("runtime", f"{what} overflows on the way", net.reactions[index].key.place)
            self.timed |= m.timers > 0
            m.timers = 0
            self._base.extend(net.initial[len(self._base) :])
            cells = differing(self._base, m.value).tolist()
            self._held = tuple([(cell, m.value[cell]) for cell in cells])
            yield index, tuple([pair for pair in self._held if pair[0] not in self._ignored])

    def _hold(self, state: State) -> None:
        value = self.net.machine.value
        for cell, _ in self._held:
            value[cell] = self._base[cell]
        for cell, level in state:
            value[cell] = level
        self._held = state

    def _price(self, state: State) -> None:
        self._hold(state)
        net, changed = self.net, set(state).symmetric_difference(self._priced)
        for reaction in {reaction for cell, _ in changed for reaction in net.readers(cell)}:
            net.outdate(reaction)
        net.settle()
        self._priced = state
