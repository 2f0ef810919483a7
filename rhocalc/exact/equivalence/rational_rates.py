"""Recovers the exact value of each rate, so that 0.1 + 0.2 is 0.3, and 1 + 1e-30 is not 1.

The kernels price in floats. Most often all rates are multiples of one fraction, and the floats are near
enough to tell which multiples. Otherwise each distinct price of a reaction is worked out again in fractions,
and reduced modulo a prime. Two different sums then have the same residue with a chance of about 2e-16.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache, partial

import numpy as np
lazy from scipy import sparse

from rhocalc.calculus.expressions import If, Reading
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import STATE, Term, evaluate, is_dynamic, substitute
from rhocalc.engine.network.pricing import env_of
from rhocalc.engine.network.reactions import Reaction
from rhocalc.engine.network.species import contents, inside
from rhocalc.engine.network.tables import Tables, is_private
from rhocalc.errors import RhoError
from rhocalc.exact.chain import ROUNDOFF, Chain, Vector
from rhocalc.exact.equivalence.partition import Rates
from rhocalc.exact.statespace.search import Edges
from rhocalc.exact.statespace.space import StateSpace
from rhocalc.logic.formulae import formula_of
from rhocalc.theory.rates import is_op, rate_of

PRIME = 2**52 - 47  # floats hold the sum of two residues exactly
_MIXER = np.int64(0x5851F42D4C957F2D)
_MOST_WAYS = 1_000_000  # among which one redex's rate may be shared


class _IrrationalError(Exception):
    """Some rate is known only as a float."""


def comparable_rates(spaces: Sequence[StateSpace]) -> list[Rates]:
    """In a form that compares exactly if every rate of every space is rational."""
    if not any(space.sums_out for space in spaces):
        denominator = math.lcm(*(_common_denominator(space.net) for space in spaces))
        if 0 < denominator < 2**49 and all(_rounds_within(space.chain, 1 / denominator) for space in spaces):
            return [Rates(space.chain.matrix(copy=False), denominator) for space in spaces]
        with suppress(_IrrationalError):
            return [Rates(_Residues(space).matrix(), modulus=PRIME) for space in spaces]
    return [Rates(space.chain.matrix(copy=False)) for space in spaces]


def _rounds_within(chain: Chain, spacing: float) -> bool:
    """Whether the rounding of any sum of a state's rates is far below the spacing."""
    return bool(chain.exits.max() * (np.diff(chain.starts).max() + 16) * ROUNDOFF < spacing / 16)


def _common_denominator(net: Tables) -> int:
    """Of every propensity that the reactions can have, or 0 if none is known."""
    common = 1
    for reaction in net.reactions:
        try:
            price, geometry = _price(net, reaction)
        except _IrrationalError, RhoError:  # it may be a reaction that never fires
            return 0
        ways = Fraction(reaction.share).limit_denominator(_MOST_WAYS).denominator
        common = math.lcm(common, _denominator(net, price) * geometry.denominator * ways)
        if not 0 < common < 2**49:
            return 0
    return common


def _denominator(net: Tables, term: Term) -> int:
    """Of every value of a polynomial in counts and weights on a lattice. For any other term it is 0."""
    if not is_dynamic(term):
        return term.denominator if isinstance(term, int | Fraction) else 0
    if type(term) is Reading:
        cell = net.entries.get((term.subject, *term.args)) if term.kind == "weight" else None
        return int(term.kind == "count") if cell is None else int(net.machine.lattice[cell])
    if type(term) is If:
        return math.lcm(_denominator(net, term.then), _denominator(net, term.otherwise))
    if is_op(term, "/") and isinstance(term.args[1], int | Fraction):
        return _denominator(net, term.args[0]) * abs(term.args[1].numerator)
    if not is_op(term, "*", "prod", "+", "-", "negate", "sum", "min", "max", "clamp", "abs"):
        return 0
    operands = term.args[0].args if len(term.args) == 1 and is_op(term.args[0], "list") else term.args
    denominators = [_denominator(net, operand) for operand in operands]
    return math.prod(denominators) if term.name in ("*", "prod") else math.lcm(*denominators)


def _price(net: Tables, reaction: Reaction) -> tuple[Term, Fraction]:
    """A reaction's rate, which may still read the configuration, and its geometric factor."""
    geometry = Fraction(1)
    for message in reaction.messages if reaction.receipt else ():
        for factor, _ in net.theory.geometric_factors(message.channel):
            geometry *= _rational(factor)
    return substitute(rate_of(reaction.key), env_of(reaction)), geometry


class _Residues:
    def __init__(self, space: StateSpace) -> None:
        self.space = space
        self.net = space.net
        self.known: dict[int, int] = {}  # by a hash of the reaction and its propensity as a float
        self.price = cache(lambda index: _price(self.net, self.net.reactions[index]))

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

    def _read(self, reaction: Reaction, state: int, reading: Reading) -> Term:
        net, found = self.net, self.space.configurations
        if reading.kind == "weight":
            cell = net.entry((reading.subject, *reading.args))
            return net.exact(cell, found.changed(state).get(cell, net.initial[cell]))
        if is_private(reading.args[0]):
            parts = list(contents(net, reaction.species).items())
        else:
            counts = found.counts(state).items()
            parts = [
                (part, n * count) for cell, count in counts for part, n in inside(net.meaning[cell]).items()
            ]
        return sum(n for part, n in parts if type(part) is Send and formula_of(reading).holds(part.channel))


def _rational(value: Term) -> Fraction:
    if not isinstance(value, int | Fraction):
        raise _IrrationalError
    return Fraction(value)
