"""Every step that a term can take, with the term that it leads to."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from attrs import evolve

from rhocalc import limits
from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.processes import After, parallel
from rhocalc.calculus.terms import Term, subterms
from rhocalc.calculus.values import number
from rhocalc.engine.adapter import adapt
from rhocalc.engine.interface import Engine
from rhocalc.engine.network.network import Network
from rhocalc.errors import RhoError
from rhocalc.simulate.run.trajectory import Listener
from rhocalc.simulate.stepper.undo import Rewindable
from rhocalc.theory.keys import Key
from rhocalc.theory.theory import Intervention, Theory


class Firing(NamedTuple):
    key: Key
    indices: tuple[Term, ...]
    propensity: float
    result: Term


def firings(theory: Theory, term: Term) -> Iterator[Firing]:
    """The steps at time 0, with every weight at its initial value. Alike redexes come as one."""
    initial = [table.value for table in theory.tables.values()]
    for part in subterms((term, *initial)):
        if type(part) is Reading and part.kind == "draw":
            raise RhoError("not-finite", "a random draw has too many outcomes to list them", part.place)
    with limits.nesting():
        start = adapt(Network.start(evolve(theory, interventions=()), term, writes_out=True))
        run = Rewindable(start, (0, 0), Listener())
        first = run.snapshot()
        for family in list(first.engine.families(blocked=False)):
            for redex in family.redexes:
                propensity = first.engine.inspect(redex).propensity
                run.fire(run.engine.choose(redex), 0.0)
                yield Firing(family.key, family.indices, propensity, _term(run.engine))
                run.rewind(first)


def _term(engine: Engine) -> Term:
    """The term at time 0, with each pending timer as the `after` that set it."""
    timers = [
        (After(number(Fraction(repr(due))), body), 1)
        for due, _, body in engine.configuration().timers
        if type(body) is not Intervention
    ]
    return parallel([*engine.counts().items(), *timers])
