"""Reactions that replace one part of a term by another, as an equation does in each direction."""

from math import inf

from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import Term
from rhocalc.engine.kernels.machine import AT_LEAST, AT_MOST
from rhocalc.engine.network.growth import NO_KEY, grow
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pricing import CLOSED, add_reaction, write_factors
from rhocalc.engine.network.products import Outcome
from rhocalc.engine.network.reactions import Reaction
from rhocalc.engine.network.species import inside, intern, reached, tied
from rhocalc.engine.network.tables import is_private


def add_replacement(net: Network, old: Term, new: Term) -> int:
    """A reaction of propensity 1 wherever the term holds `old`, and `new` fits in its place."""
    outcome, gains = Outcome(net), dict[Term, int]()
    taken, made = _species(net, old), _species(net, new)
    gates = [(AT_LEAST, cell, net.constant(count)) for cell, count in taken.items()]
    for side, sign in ((taken, -1), (made, 1)):
        for cell, count in side.items():
            outcome.change(cell, sign * count)
            for part, n in inside(net.meaning[cell]).items():
                if type(part) is Send:
                    copies = 1 if is_private(part.channel) else count  # each copy has its own channel
                    gains[part.channel] = gains.get(part.channel, 0) + sign * n * copies
    for channel, gain in gains.items():
        if gain > 0 and (bound := net.theory.capacity(channel)[0]) < inf:
            if is_private(channel):
                gates += [CLOSED] * (gain > bound)
            else:
                gates.append((AT_MOST, net.occupancy(channel), net.constant(bound - gain)))
    # It names no species, so that nothing prices it again as though it had a key.
    index = add_reaction(net, Reaction(NO_KEY, (), (), None, None, (), 1))
    write_factors(net, index, 1.0, gates, set())
    effect = net.machine.effect
    effect[4 * index], effect[4 * index + 1], effect[4 * index + 3] = outcome.finish([], [])
    grow(net)
    return index


def _species(net: Network, term: Term) -> dict[int, int]:
    counts: dict[int, int] = {}
    for species, count in tied(list(reached(term, in_bulk=True))):
        cell = intern(net, species)
        counts[cell] = counts.get(cell, 0) + count
    return counts
