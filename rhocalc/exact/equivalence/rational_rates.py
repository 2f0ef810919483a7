"""Recovers the exact value of each rate, so that 0.1 + 0.2 is 0.3, and 1 + 1e-30 is not 1.

The kernels price in floats. Each distinct price of a reaction is worked out again in fractions, and then
reduced modulo a prime. Two different sums have the same residue with a chance of about 2e-16.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache, partial

import numpy as np
lazy from scipy import sparse

from rhocalc.calculus.expressions import Probe
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import STATE, Term, evaluate, substitute
from rhocalc.engine.network.pricing import env_of
from rhocalc.engine.network.reactions import Reaction
from rhocalc.engine.network.species import contents, inside
from rhocalc.engine.network.tables import is_private
from rhocalc.exact.chain import Vector
from rhocalc.exact.equivalence.partition import Rates
from rhocalc.exact.statespace.search import Edges
from rhocalc.exact.statespace.space import StateSpace
from rhocalc.theory.rates import rate_of

PRIME = 2**52 - 47  # floats hold the sum of two residues exactly
_MIXER = np.int64(0x5851F42D4C957F2D)
_MOST_WAYS = 1_000_000  # among which one redex's rate may be shared


class _IrrationalError(Exception):
    """Some rate is known only as a float."""


def comparable_rates(spaces: Sequence[StateSpace]) -> list[Rates]:
    """Residues if every rate of every space is rational, and otherwise floats."""
    try:
        return [Rates(_Residues(space).matrix(), PRIME) for space in spaces]
    except _IrrationalError:
        return [Rates(space.chain.matrix()) for space in spaces]


class _Residues:
    def __init__(self, space: StateSpace) -> None:
        if space.sums_out:
            raise _IrrationalError
        self.space = space
        self.net = space.net
        self.known: dict[int, int] = {}  # by a hash of the reaction and its propensity as a float
        self.price = cache(self._price)

    def matrix(self) -> sparse.csr_array[np.float64]:
        size = self.space.chain.states
        degrees, targets, residues = np.zeros(size + 1, np.int64), [], []
        for edges in self.space.edge_batches():
            if len(edges.sources):
                counts = np.bincount(edges.sources - edges.sources[0])
                degrees[1 + edges.sources[0] :][: len(counts)] = counts
            targets.append(edges.targets)
            residues.append(self._of(edges))
        columns = np.concatenate(residues), np.concatenate(targets), degrees.cumsum()
        return sparse.csr_array(columns, shape=(size, size))

    def _of(self, edges: Edges) -> Vector:
        hashes, which = np.unique(edges.rates.view(np.int64) ^ edges.reactions * _MIXER, return_inverse=True)
        examples = np.empty(len(hashes), np.int64)
        examples[which] = np.arange(len(which))
        for key, edge in zip(hashes.tolist(), examples.tolist(), strict=True):
            if key not in self.known:
                exact = self._propensity(
                    int(edges.reactions[edge]), int(edges.sources[edge]), edges.rates[edge]
                )
                self.known[key] = exact.numerator * pow(exact.denominator, -1, PRIME) % PRIME
        residues: Vector = np.array([self.known[key] for key in hashes.tolist()], float)[which]
        return residues

    def _propensity(self, index: int, state: int, approximate: float) -> Fraction:
        reaction, (price, geometry) = self.net.reactions[index], self.price(index)
        rate = geometry * _rational(evaluate(price, {STATE: partial(self._read, reaction, state)}))
        if not rate > 0:  # only rounding made it positive
            raise _IrrationalError
        ways = Fraction(approximate) / rate
        redexes = ways.limit_denominator(1 if reaction.share % 1 == 0 else _MOST_WAYS)
        if not (redexes and ways < 2**48):
            raise _IrrationalError
        return rate * redexes

    def _price(self, index: int) -> tuple[Term, Fraction]:
        """A reaction's rate, which may still read the configuration, and its geometric factor."""
        reaction, geometry = self.net.reactions[index], Fraction(1)
        for message in reaction.messages if reaction.receipt else ():
            for factor, _ in self.net.theory.geometric_factors(message.channel):
                geometry *= _rational(factor)
        return substitute(rate_of(reaction.key), env_of(reaction)), geometry

    def _read(self, reaction: Reaction, state: int, probe: Probe) -> Term:
        net, found = self.net, self.space.configurations
        if probe.kind == "weight":
            cell = net.entry((probe.subject, *probe.args))
            return net.exact(cell, found.changed(state).get(cell, net.initial[cell]))
        if is_private(probe.args[0]):
            parts = list(contents(net, reaction.species).items())
        else:
            counts = found.counts(state).items()
            parts = [
                (part, n * count) for cell, count in counts for part, n in inside(net.meaning[cell]).items()
            ]
        return sum(n for part, n in parts if type(part) is Send and probe.args[0].holds(part.channel))


def _rational(value: Term) -> Fraction:
    if not isinstance(value, int | Fraction):
        raise _IrrationalError
    return Fraction(value)
