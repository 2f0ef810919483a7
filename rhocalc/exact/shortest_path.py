"""Finds a shortest sequence of firings that reaches a condition, while time stands still."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rhocalc.calculus.expressions import Reading, readings_in
from rhocalc.calculus.terms import Term
from rhocalc.engine.codegen.routine import Routine
from rhocalc.engine.network.network import Configuration, Network
from rhocalc.errors import RhoError
from rhocalc.exact.chain import Mask, Progress, silent
from rhocalc.exact.queries.conditions import DEADLOCK
from rhocalc.exact.queries.labelling import frozen_values, require_truths
from rhocalc.exact.statespace.configurations import Numbers
from rhocalc.exact.statespace.numbering import MOST_ROWS
from rhocalc.exact.statespace.search import Batch, Edges, Search
from rhocalc.exact.statespace.space import States
from rhocalc.exact.statespace.steps import Step
from rhocalc.exact.statespace.timeless import require_no_draws
from rhocalc.logic.formulae import Modal, formula_of
from rhocalc.theory.rates import moves
from rhocalc.theory.theory import Theory


class ShortestPath(NamedTuple):
    firings: list[Step] | None  # None when no sequence was found
    states: int  # the configurations searched, up to the one that was found
    depth: int  # every sequence of at most this many firings was tried
    complete: bool  # whether every reachable configuration was tried, and none would do
    timed: bool  # whether letting time pass could lead elsewhere


def shortest_path(
    theory: Theory, start: Configuration, condition: Term, max_states: int, progress: Progress | None = None
) -> ShortestPath:
    """Search breadth first, with the explorer. Where the condition is undefined, it does not hold.

    The condition is tested on whole columns, each time that the search has grown by half.
    """
    reads = tuple(readings_in(condition))
    search = _search_from(theory, start, reads, max_states)
    found, tree = search.configurations, _Tree()
    needs_chain = any(reading != DEADLOCK and _is_modal(reading) for reading in reads)
    needs_edges = needs_chain or any(reading == DEADLOCK or reading.kind == "propensity" for reading in reads)
    tested, hit, failure = 0, None, None
    while True:
        testable = len(tree.can_fire) if needs_edges else tree.size
        if testable > tested and not (needs_chain and failure):
            window = _Window(
                search, tested, np.array(tree.can_fire[tested:testable], bool), testable, progress
            )
            truths = frozen_values(window, condition)
            require_truths(window, np.nan_to_num(truths), getattr(condition, "place", None))
            if (truths == 1).any():
                hit = tested + int((truths == 1).argmax())
                break
            tested = testable
        expanded = len(tree.can_fire)
        if failure or expanded == len(found):
            break
        try:
            for batch in search.batches(False, expanded, MOST_ROWS if needs_chain else expanded * 3 // 2 + 1):
                tree.extend(batch)
                (progress or silent)(f"searching: {len(found):,} states", len(tree.can_fire) / len(found))
        except RhoError as error:  # it matters only if no earlier configuration will do
            failure = error
    timed = bool(start.timers or search.work.started_timer) or any(reading.kind == "now" for reading in reads)
    timed |= any(table.is_trace for table in theory.tables.values())
    timed |= any(moves(key.price) for key in theory.all_keys)
    if hit is not None:
        firings = [Step.of(search.net, reaction) for reaction in tree.path(hit)]
        return ShortestPath(firings, hit + 1, max(0, len(firings) - 1), False, timed)
    if failure and (needs_chain or not search.is_full):
        raise failure
    return ShortestPath(None, len(found), tree.depth_within(tested, complete=not failure), not failure, timed)


def _search_from(theory: Theory, start: Configuration, reads: tuple[Reading, ...], max_states: int) -> Search:
    keys = theory.all_keys
    require_no_draws((tuple([key.update for key in keys]), tuple([term for term, _ in start.species])))
    stored = [reading for reading in reads if reading.kind in ("weight", "trace", "fired")]
    net = Network.watching(Routine(theory), stored, writes_out=True).restored(start._replace(timers=[]))
    net.settle()
    return Search(net, max_states, [net.watched[reading] for reading in stored if reading.kind == "fired"])


def _is_modal(reading: Reading) -> bool:
    return reading.kind == "holds" and any(type(part) is Modal for part in formula_of(reading).walk())


class _Tree:
    """The firing by which the search first reached each configuration."""

    def __init__(self) -> None:
        self.size = 1
        self.can_fire = bytearray()  # by configuration that has been expanded
        self._parents, self._reactions = [np.zeros(1, np.int32)], [np.zeros(1, np.int32)]

    def extend(self, batch: Batch) -> None:
        # Configurations are numbered as they are found, so a new one is larger than all before it.
        largest = np.maximum.accumulate(np.append(self.size - 1, batch.targets))
        firsts = np.flatnonzero(np.diff(largest))
        self._parents.append((batch.first + np.searchsorted(batch.ends, firsts, "right")).astype(np.int32))
        self._reactions.append(batch.reactions[firsts])
        self.size += len(firsts)
        self.can_fire += (np.diff(batch.ends, prepend=0) > 0).tobytes()

    def path(self, state: int) -> list[int]:
        """The reactions that lead to a configuration."""
        parents, reactions, path = np.concatenate(self._parents), np.concatenate(self._reactions), []
        while state:
            path.append(int(reactions[state]))
            state = parents[state]
        return path[::-1]

    def depth_within(self, tested: int, complete: bool) -> int:
        """The most firings that surely lead only to the first `tested` configurations."""
        if complete:
            return len(self.path(self.size - 1))
        if tested < self.size:
            return max(0, len(self.path(tested)) - 1)
        return len(self.path(len(self.can_fire)))  # the next to be found is a step past those not expanded


class _Window(States):
    """A range of the configurations that a search has found."""

    def __init__(
        self, search: Search, first: int, can_fire: Mask, end: int, progress: Progress | None
    ) -> None:
        states: Numbers = np.arange(first, end)
        super().__init__(search.configurations.selected(states), progress or silent)
        self._search, self._first, self._end, self._can_fire = search, first, end, can_fire

    def edge_batches(self) -> Iterator[Edges]:
        for batch in self._search.batches(False, self._first, self._end):
            edges = batch.edges()
            yield edges._replace(sources=edges.sources - np.int32(self._first))

    def can_fire(self) -> Mask:
        return self._can_fire
