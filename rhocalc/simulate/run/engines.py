"""Chooses the builder that a model runs on.

A small model whose species are all known in advance is enumerated in Python, which lets it keep each scope of
private names as one counted species. Any other runs on the interpreter, if that has all that it needs.
"""

from collections.abc import Sequence
from contextlib import suppress

from rhocalc.calculus.expressions import readings_in
from rhocalc.calculus.terms import Term
from rhocalc.engine.adapter import adapt
from rhocalc.engine.interface import Engine
from rhocalc.engine.network.network import Network
from rhocalc.errors import RhoError, placed
from rhocalc.syntax.program import Program
lazy from rhocalc.interpreter.bytecode.assembler import Unsupported
lazy from rhocalc.interpreter.interpreter import Interpreter

type Runnable = Network | Interpreter

_MOST_REACTIONS = 5000  # in a first term that is enumerated


def first_state(program: Program, observed: Sequence[Term]) -> tuple[Runnable, bool]:
    """A model at time 0, ready for runs that observe these terms, and whether it is a closed network."""
    network = _small_network(program, observed)
    is_closed = network is not None and network.anticipate()
    if network and is_closed and network.is_complete:
        return network, True
    if interpreter := _interpreter(program, observed):
        return interpreter, False
    if network is None:
        network = Network.start(program.theory, program.term, readings_in(tuple(observed)))
        is_closed = network.anticipate()
    return network, is_closed


def first_engine(program: Program) -> Engine:
    """A model at time 0, for looking at rather than for running."""
    engine = _small_network(program, ()) or _interpreter(program, ())
    return adapt(engine or Network.start(program.theory, program.term))


def _small_network(program: Program, observed: Sequence[Term]) -> Network | None:
    with suppress(RhoError):  # if it is the model's own, the builder that is tried next meets it too
        if program.is_small:
            read = readings_in(tuple(observed))
            return Network.start(program.theory, program.term, read, most_reactions=_MOST_REACTIONS)
    return None


def _interpreter(program: Program, observed: Sequence[Term]) -> Interpreter | None:
    try:
        with placed(program.first.place):
            return Interpreter.start(program.theory, program.process, observed, is_large=not program.is_small)
    except Unsupported:
        return None
