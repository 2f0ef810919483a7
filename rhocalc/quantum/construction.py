"""A model's Hamiltonian and jump operators, on the configurations that rewrites and equations reach."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rhocalc import limits
from rhocalc.calculus.terms import Term
from rhocalc.calculus.values import as_float
from rhocalc.errors import RhoError, placed
from rhocalc.exact.chain import Progress
from rhocalc.exact.statespace.search import Edges
from rhocalc.exact.statespace.space import StateSpace
from rhocalc.quantum.effects import distinct_rows, effects
from rhocalc.quantum.operators import Array, Operators, Sparse
from rhocalc.quantum.phases import phases
from rhocalc.theory.theory import Claim, Theory

MAX_DIMENSION = 1_000_000  # by default
MAX_STEPS = 20_000_000  # firings and uses of equations; it grows in proportion to a larger `max_states`


class Jumps(NamedTuple):
    """Jump operators as parallel arrays, with one item for each non-zero entry."""

    operator: Array
    source: Array
    target: Array
    amplitude: Array
    claim: Array  # for each operator, the position in `claims` of one claim that contributes to it


class Construction:
    def __init__(
        self, theory: Theory, term: Term, max_states: int | None = None, progress: Progress | None = None
    ) -> None:
        for key in theory.all_keys:
            if key.is_instant:
                message = f"{key.name} is instant, and a jump operator needs a finite rate; give it one"
                raise RhoError("model", message, key.place)
        max_states = MAX_DIMENSION if max_states is None else max_states
        moves = [move for one in theory.equations for move in ((one.left, one.right), (one.right, one.left))]
        self.space = space = StateSpace(theory, term, max_states, progress, moves)
        self.dimension = space.chain.states
        edges = _edges(space, MAX_STEPS * max(max_states, MAX_DIMENSION) // MAX_DIMENSION)
        self.hamiltonian = _hamiltonian(theory, space, edges)
        fires = ~np.isin(edges.reactions, space.replacements)
        self._sources, self._targets, self._rates, reactions = (column[fires] for column in edges)
        used, which = np.unique(reactions, return_inverse=True)
        claims: dict[Claim, int] = {}
        numbers = [
            claims.setdefault((reaction.key, reaction.indices), len(claims))
            for reaction in map(space.net.reactions.__getitem__, used.tolist())
        ]
        self.claims = list(claims)  # each key that fires, with its indices
        self._claim = np.array(numbers, np.int64)[which]
        with limits.nesting():
            self._phases = phases(space, self.claims, self._claim, self._sources)

    @cached_property
    def by_effect(self) -> Jumps:
        """An operator for each claim and effect. Each is one-to-one, so H = 0 gives the classical chain."""
        effect = effects(self.space, self._sources, self._targets)
        return self._jumps(self._claim * len(effect) + effect)

    @cached_property
    def by_key(self) -> Jumps:
        position = {key: n for n, key in enumerate(self.space.net.theory.all_keys)}
        return self._jumps(np.array([position[key] for key, _ in self.claims], np.int64)[self._claim])

    def operators(self, jumps: Jumps, coherent: bool = True) -> Operators:
        hamiltonian = self.hamiltonian if coherent else None
        return Operators(self.dimension, hamiltonian, *jumps[:4])

    def _jumps(self, group: Array) -> Jumps:
        """An operator for each group of firings. The square root is taken after their rates are summed."""
        _, example, operator = np.unique(group, return_index=True, return_inverse=True)
        entries, entry = distinct_rows(np.column_stack([operator, self._sources, self._targets]))
        rate, turned = np.bincount(entry, self._rates), np.zeros(len(entries), np.complex128)
        # Under one key, firings with different indices may share an entry and disagree on its phase.
        np.add.at(turned, entry, self._phases * (self._rates / rate[entry]))
        turned[abs(turned) < 1e-12] = 1
        operator, source, target = entries.T
        return Jumps(operator, source, target, np.sqrt(rate) * turned / abs(turned), self._claim[example])


def _edges(space: StateSpace, most: int) -> Edges:
    batches, total = [], 0
    for batch in space.edge_batches():
        batches.append(batch)
        total += len(batch.rates)
        if max(total, space.chain.transitions) > most:
            raise RhoError(
                "limit",
                f"at dimension {space.chain.states:,}, the operators have over {most:,} entries; "
                "shrink the network, or raise --max-states",
            )
    return Edges.joined(batches)


def _hamiltonian(theory: Theory, space: StateSpace, edges: Edges) -> Sparse:
    """Build half of H from the moves from each equation's left to its right, and add the transpose."""
    amplitudes = np.zeros(len(space.net.reactions))
    for equation, forward in zip(theory.equations, space.replacements[::2], strict=True):
        with placed(equation.place):
            amplitudes[forward] = as_float(equation.amplitude, "an equation's amplitude")
    relates = amplitudes[edges.reactions] != 0
    ends = edges.sources[relates], edges.targets[relates]
    half = sparse.csr_array((amplitudes[edges.reactions[relates]], ends), shape=(space.chain.states,) * 2)
    return half + half.T - sparse.diags_array(half.diagonal())
