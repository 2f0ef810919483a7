"""The reachable configurations of a model, and the chain over them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.calculus.expressions import Probe, probes
from rhocalc.calculus.processes import After
from rhocalc.calculus.terms import Term, subterms
from rhocalc.engine.network.network import Network
from rhocalc.errors import Place, RhoError
from rhocalc.exact.chain import Chain, Mask, Progress, Vector, silent
from rhocalc.exact.statespace.numbering import MOST_ROWS
from rhocalc.exact.statespace.overflow import too_large
from rhocalc.exact.statespace.replacements import add_replacement
from rhocalc.exact.statespace.search import Search
from rhocalc.theory.theory import Theory

MAX_STATES = 20_000_000
MAX_TRANSITIONS = 400_000_000  # or so many for each MAX_STATES, when more states are allowed


class Edges(NamedTuple):
    """One entry for each reaction that can fire in each state, even if it changes nothing."""

    sources: NDArray[np.int32]
    targets: NDArray[np.int32]
    rates: Vector
    reactions: NDArray[np.int32]  # positions in `net.reactions`


class _Column:
    """A growing array. Room that is never written takes no memory, so it is generous."""

    def __init__(self, dtype: type) -> None:
        self.room: NDArray[Any] = np.empty(0, dtype)
        self.size = 0

    def extend(self, more: NDArray[Any]) -> None:
        end = self.size + len(more)
        if end > len(self.room):
            kept, self.room = self.filled(), np.empty(end * (8 if end < 2**24 else 2), self.room.dtype)
            self.room[: self.size] = kept
        self.room[self.size : end], self.size = more, end

    def filled(self) -> NDArray[Any]:
        return self.room[: self.size]


class StateSpace:
    """`replacements` are further moves from `P | R` to `Q | R`, within capacity, given as (P, Q).

    Each is a reaction of rate 1, whatever the multiplicity, and `self.replacements` holds their positions.
    """

    def __init__(
        self,
        theory: Theory,
        term: Term,
        max_states: int | None = None,
        progress: Progress | None = None,
        replacements: Iterable[tuple[Term, Term]] = (),
    ) -> None:
        max_states = MAX_STATES if max_states is None else max_states
        if not 1 <= max_states <= MOST_ROWS:
            raise RhoError("limit", f"the state limit must be from 1 to {MOST_ROWS:,}, not {max_states}")
        pairs = tuple(replacements)
        require_finite(theory, (term, pairs))
        self.progress = progress or silent
        self.net = Network.start(theory, term, writes_out=True)
        self.replacements = [add_replacement(self.net, *pair) for pair in pairs]
        self._search = Search(self.net, max_states)
        self.configurations = self._search.configurations
        most = MAX_TRANSITIONS * max(max_states, MAX_STATES) // MAX_STATES
        starts, loops, targets, rates = (_Column(dtype) for dtype in (np.int64, bool, np.int32, float))
        starts.extend(np.zeros(1))
        for batch in self._search.batches(merges=True):
            starts.extend(batch.ends + targets.size)
            loops.extend(batch.loops)
            targets.extend(batch.targets)
            rates.extend(batch.rates)
            if targets.size > most:
                raise too_large(self.configurations, f"{most:,} transitions")
            found = len(self.configurations)
            self.progress(f"exploring: {found:,} states", loops.size / found)
        self.chain = Chain(starts.filled(), targets.filled(), rates.filled())
        self.loops: Mask = loops.filled()  # the states in which some firing changes nothing

    def edge_batches(self) -> Iterator[Edges]:
        """The edges in order of source, some at a time. They are found again, not stored."""
        for batch in self._search.batches(merges=False):
            states = np.arange(batch.first, batch.first + len(batch.ends), dtype=np.int32)
            sources = np.repeat(states, np.diff(batch.ends, prepend=0))
            yield Edges(sources, batch.targets.copy(), batch.rates.copy(), batch.reactions.copy())
            self.progress("pricing each redex", batch.first / self.chain.states)

    def edges(self) -> Edges:
        return Edges(*map(np.concatenate, zip(*self.edge_batches(), strict=True)))


def _not_finite(what: str, place: Place | None) -> RhoError:
    message = f"{what} makes time part of the configuration, so only `run` can follow this model"
    return RhoError("not-finite", message, place)


def require_timeless(read: Iterable[Probe]) -> None:
    for probe in read:
        if probe.kind in ("now", "trace"):
            raise _not_finite("`now`" if probe.kind == "now" else f"the trace {probe.subject}", probe.place)


def require_finite(theory: Theory, terms: Term) -> None:
    for table in theory.tables.values():
        if table.is_trace:
            raise _not_finite(f"the trace {table.name}", table.place)
    for event in theory.interventions:
        raise _not_finite("`at`", event.block.place)
    with limits.nesting():
        require_timeless(probes(tuple([key.update for key in theory.all_keys])))
    for part in subterms(terms):
        if type(part) is After:
            raise _not_finite("`after`", part.place)
