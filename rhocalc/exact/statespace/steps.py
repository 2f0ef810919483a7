"""A firing, described so that it can be recognised in any network of the same model."""

from typing import NamedTuple

from rhocalc.calculus.terms import Term
from rhocalc.engine.network.breakdown import describe
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pricing import label


class Step(NamedTuple):
    key: str  # with its indices
    redex: str
    species: tuple[Term, ...]  # the reactants

    @classmethod
    def of(cls, net: Network, index: int) -> Step:
        reaction = net.reactions[index]
        species = tuple([net.meaning[cell] for cell in reaction.species])
        return cls(label(reaction), describe(net, index, 10_000), species)
