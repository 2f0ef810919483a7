"""The reachable configurations of a model, and the chain over them."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhocalc.calculus.terms import Term
from rhocalc.engine.network.network import Network
from rhocalc.exact.chain import Chain, Mask, Progress, silent
from rhocalc.exact.statespace.configurations import Configurations
from rhocalc.exact.statespace.overflow import too_large
from rhocalc.exact.statespace.replacements import add_replacement
from rhocalc.exact.statespace.search import Edges, Search
from rhocalc.exact.statespace.steps import Step
from rhocalc.exact.statespace.timeless import require_finite, timed
from rhocalc.exact.statespace.vanishing import Sparse, landings
from rhocalc.theory.theory import Theory

MAX_STATES = 20_000_000
MAX_TRANSITIONS = 400_000_000  # or so many for each MAX_STATES, when more states are allowed


class States:
    """Some numbered configurations and the firings out of them: all that an expression can be read on."""

    def __init__(self, configurations: Configurations, progress: Progress) -> None:
        self.configurations = configurations
        self.net = configurations.net
        self.progress = progress

    def edge_batches(self) -> Iterator[Edges]:
        """The edges in order of source, some at a time. They are found again, not stored."""
        raise NotImplementedError

    def edges(self) -> Edges:
        return Edges.joined(self.edge_batches())

    def steps(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The source and the target of each firing, even one that changes nothing."""
        return self.edges()[:2]

    def can_fire(self) -> Mask:
        return np.bincount(self.steps()[0], minlength=len(self.configurations)) > 0


class StateSpace(States):
    """The states are the reachable configurations in which time passes.

    `replacements` are further moves from `P | R` to `Q | R`, within capacity, given as (P, Q). Each is a
    reaction of rate 1, whatever the multiplicity, and `self.replacements` holds their positions.
    """

    def __init__(
        self,
        theory: Theory,
        term: Term,
        max_states: int | None = None,
        progress: Progress | None = None,
        replacements: Iterable[tuple[Term, Term]] = (),
    ) -> None:
        pairs = tuple(replacements)
        require_finite(theory, (term, pairs))
        net = Network.start(theory, term, writes_out=True)
        self.replacements = [add_replacement(net, *pair) for pair in pairs]
        self._search = Search(net, MAX_STATES if max_states is None else max_states)
        super().__init__(self._search.configurations, progress or silent)
        # `loops` marks the states in which some firing changes nothing.
        self.chain, self.loops, self._vanishing = self._explore()
        self.sums_out = bool(self._vanishing.any())  # whether some configurations are not states
        self._landings: Sparse = None
        if self.sums_out:
            self._sum_out()

    def _explore(self) -> tuple[Chain, Mask, Mask]:
        most = MAX_TRANSITIONS * max(self._search.max_states, MAX_STATES) // MAX_STATES
        starts, loops, vanishing, targets, rates = map(_Column, (np.int64, bool, bool, np.int32, float))
        starts.extend(np.zeros(1))
        for batch in self._search.batches(merges=True):
            starts.extend(batch.ends + targets.size)
            loops.extend(batch.loops)
            vanishing.extend(batch.vanishing)
            targets.extend(batch.targets)
            rates.extend(batch.rates)
            if self._search.work.started_timer:
                raise timed("`after`", None)
            if targets.size > most:
                raise too_large(self.configurations, f"{most:,} transitions")
            found = len(self.configurations)
            self.progress(f"exploring: {found:,} states", loops.size / found)
        chain = Chain(starts.finished(), targets.finished(), rates.finished())
        return chain, loops.finished(), vanishing.finished()

    def _sum_out(self) -> None:
        kept = np.flatnonzero(~self._vanishing)
        self._landings = landings(self.chain, self._vanishing, self.configurations, self.progress)
        rates = self.chain.matrix()[kept] @ self._landings
        self.chain = Chain.of(rates, self._landings[[0]].toarray().ravel())
        self.loops = self.loops[kept] | (rates.diagonal() > 0)
        self.configurations = self.configurations.selected(kept)

    def edge_batches(self) -> Iterator[Edges]:
        """A firing that instant steps follow has an edge to each state in which they may end."""
        for batch in self._search.batches(merges=False):
            edges = batch.edges()
            if self.sums_out:
                sources, targets, rates, reactions = edges.where(~self._vanishing[edges.sources])
                ends = self._landings[targets].tocoo()
                states = np.searchsorted(self._found_as, sources).astype(np.int32)
                edges = Edges(states[ends.row], ends.col, rates[ends.row] * ends.data, reactions[ends.row])
            yield edges
            self.progress("pricing each redex", batch.first / len(self._vanishing))

    def steps(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        if self.replacements:
            edges = self.edges()
            return edges.where(~np.isin(edges.reactions, self.replacements))[:2]
        loops = np.flatnonzero(self.loops).astype(np.int32)
        return np.concatenate([self.chain.sources(), loops]), np.concatenate([self.chain.targets, loops])

    def can_fire(self) -> Mask:
        return super().can_fire() if self.replacements else self.loops | (np.diff(self.chain.starts) > 0)

    def firings(self, source: int | None, target: int) -> list[Step]:
        """The fewest firings that make a transition, or that lead from the first term if `source` is None."""
        first, goal = 0 if source is None else source, target
        if self.sums_out:
            first, goal = 0 if source is None else int(self._found_as[source]), int(self._found_as[target])
        routes: dict[int, tuple[int, ...]] = {first: ()}
        pending = deque([first])
        while goal not in routes:
            state = pending.popleft()
            edges = Edges.joined(batch.edges() for batch in self._search.batches(False, state, state + 1))
            for successor, reaction in zip(edges.targets.tolist(), edges.reactions.tolist(), strict=True):
                if successor not in routes:
                    routes[successor] = (*routes[state], reaction)
                    pending.extend([successor] if self._vanishing[successor] else [])
        return [Step.of(self._search.net, reaction) for reaction in routes[goal]]

    @property
    def _found_as(self) -> NDArray[np.int64]:
        """Each state's number in the search, once the vanishing configurations are left out."""
        assert self.configurations.selection is not None
        return self.configurations.selection


class _Column:
    """A growing array. Room that is never written takes no memory, so it is generous."""

    def __init__(self, dtype: type) -> None:
        self.room: NDArray[Any] = np.empty(0, dtype)
        self.size = 0

    def extend(self, more: NDArray[Any]) -> None:
        end = self.size + len(more)
        if end > len(self.room):
            kept, self.room = (
                self.room[: self.size],
                np.empty(end * (8 if end < 2**24 else 2), self.room.dtype),
            )
            self.room[: self.size] = kept
        self.room[self.size : end], self.size = more, end

    def finished(self) -> NDArray[Any]:
        """The array, cut to its size in place. SciPy would copy a mere view of it."""
        self.room.resize(self.size, refcheck=False)
        return self.room
