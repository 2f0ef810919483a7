"""Chooses the builder that a model runs on.

A small model whose species are all known in advance is enumerated in Python, which lets it keep each scope of
private names as one counted species. Any other runs on the interpreter, if that has all that it needs.
"""

from collections.abc import Sequence
from contextlib import suppress

from rhocalc.calculus.expressions import Op, readings_in
from rhocalc.calculus.processes import New
from rhocalc.calculus.receipts import Receipt
from rhocalc.calculus.terms import Term, subterms
from rhocalc.engine.adapter import adapt
from rhocalc.engine.interface import Engine
from rhocalc.engine.network.network import Network
from rhocalc.errors import RhoError, placed
from rhocalc.limits import SPECIES
from rhocalc.syntax.program import Program
lazy from rhocalc.interpreter.bytecode.assembler import Unsupported
lazy from rhocalc.interpreter.interpreter import Interpreter

type Runnable = Network | Interpreter

_MOST_REACTIONS = 5000  # in a first term that is enumerated
_BRIEF_REACTIONS = 1000  # the same, for a model whose terms may never recur
_BRIEF_SPECIES = 100  # that such a model may gain, and up to twice that again if it starts with so many


def first_state(program: Program, observed: Sequence[Term]) -> tuple[Runnable, bool]:
    """A model at time 0, ready for runs that observe these terms, and whether it is a closed network."""
    is_brief = program.is_small and _computes_terms(program.term)
    if network := _small_network(program, observed, _BRIEF_REACTIONS if is_brief else _MOST_REACTIONS):
        size = len(network.species)
        most = size + _BRIEF_SPECIES + min(size, 2 * _BRIEF_SPECIES) if is_brief else SPECIES
        if network.anticipate(most) and network.is_complete:
            return network, True
    if interpreter := _interpreter(program, observed):
        return interpreter, False
    network = Network.start(program.theory, program.term, readings_in(tuple(observed)))
    return network, network.anticipate()


def first_engine(program: Program) -> Engine:
    """A model at time 0, for looking at rather than for running."""
    engine = _small_network(program, (), _MOST_REACTIONS) or _interpreter(program, ())
    return adapt(engine or Network.start(program.theory, program.term))


def _computes_terms(term: Term) -> bool:
    """Whether some receipt makes names or works out values, so that its products may never recur."""
    receipts = (part for part in subterms(term) if type(part) is Receipt)
    return any(type(part) in (New, Op) for receipt in receipts for part in subterms(receipt))


def _small_network(program: Program, observed: Sequence[Term], most_reactions: int) -> Network | None:
    with suppress(RhoError):  # if it is the model's own, the builder that is tried next meets it too
        if program.is_small:
            read = readings_in(tuple(observed))
            return Network.start(program.theory, program.term, read, most_reactions=most_reactions)
    return None


def _interpreter(program: Program, observed: Sequence[Term]) -> Interpreter | None:
    try:
        with placed(program.first.place):
            return Interpreter.start(program.theory, program.process, observed, is_large=not program.is_small)
    except Unsupported:
        return None
