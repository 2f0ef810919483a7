"""The value of any expression in one configuration, whether or not the engine follows what it reads."""

from collections import Counter
from typing import cast

lazy import numpy as np
lazy from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.calculus.expressions import Reading, readings_in
from rhocalc.calculus.printing import brief
from rhocalc.calculus.processes import New, Send, parts
from rhocalc.calculus.terms import STATE, Real, Term, evaluate, truth
from rhocalc.calculus.values import Undefined, ascending, boolean, number, real
from rhocalc.engine.interface import Address, Bulk, Engine, Entries, Ranking
from rhocalc.engine.network.species import inside
from rhocalc.errors import RhoError
from rhocalc.logic import whole_term
from rhocalc.logic.formulae import formula_of


def value_of(engine: Engine, term: Term) -> Term:
    with limits.nesting():
        return evaluate(term, {STATE: lambda reading: read_value(engine, reading)})


def satisfies(engine: Engine, condition: Term) -> bool:
    """A condition that is undefined, as one on the mean of no payloads is, does not hold."""
    try:
        return boolean(value_of(engine, condition))
    except Undefined:
        return False


def require_counted(engine: Engine, term: Term) -> None:
    """Refuse an expression that asks how often part of a key has fired, when nothing has kept count."""
    for reading in readings_in(term):
        if reading.kind == "fired":
            read_value(engine, reading)


def level(engine: Engine, address: Address) -> Real:
    """The value of a weight or a trace."""
    is_trace = engine.theory.tables[address[0]].is_trace
    return cast(Real, engine.read(Reading("trace" if is_trace else "weight", address[0], address[1:])))


def levels(engine: Engine, entries: Entries) -> NDArray[np.float64]:
    if isinstance(engine, Bulk):
        return engine.read_all(entries)
    return np.array([level(engine, address) for address in entries], float)


def commonest_messages(engine: Engine, most: int) -> tuple[list[tuple[Term, int]], int]:
    """Some messages with their counts, and the number of distinct messages."""
    if isinstance(engine, Ranking):
        return engine.commonest_messages(most)
    found = Counter[Term]()
    for species, count in engine.counts().items():
        found.update({part: n * count for part, n in inside(species).items() if type(part) is Send})
    return found.most_common(most), len(found)


def most_changed_weights(engine: Engine, most: int) -> tuple[list[tuple[Address, Term, Term]], int]:
    """Some weights with their first and present values, and the number of weights that have changed."""
    if isinstance(engine, Ranking):
        return engine.most_changed_weights(most)
    weights = [(a, first) for a, first in engine.entries() if not engine.theory.tables[a[0]].is_trace]
    changed = [(a, first, last) for a, first in weights if (last := level(engine, a)) != first]
    changed.sort(key=lambda row: -abs(row[2] - real(row[1], "a level")))
    return [*changed[:most]], len(changed)


def read_value(engine: Engine, reading: Reading) -> Term:
    if (known := engine.read(reading)) is not None:
        return known
    match reading.kind:
        case "now":
            return number(engine.machine.time)
        case "propensity":
            under = (one for one in engine.families(False) if one.key.comes_under(reading, one.indices))
            return number(float(sum(family.propensity for family in under)))
        case "holds":
            return truth(whole_term.satisfies(engine.counts(), formula_of(reading)))
        case "fired":
            if engine.read(Reading("fired", reading.subject, ())):
                advice = f"observe it in the model, or watch it before {reading.subject} first fires"
                raise RhoError("model", f"{brief(reading)} has not been counted; {advice}")
            return 0
    counts = engine.counts()
    found = {species: _messages(inside(species), reading) for species in counts}
    total = sum(n * counts[species] for species, messages in found.items() for _, n in messages)
    if reading.kind == "count":
        return total
    limits.within(total, limits.LIST_LENGTH, "payloads")
    payloads: list[Term] = []
    for species, messages in found.items():
        for copy in range(counts[species] if messages else 0):
            if copy and type(species) is New:  # each copy has private names of its own
                messages = _messages(parts(species.opened()[1]), reading)
            payloads += [message.values[0] for message, n in messages if message.values for _ in range(n)]
    return tuple(sorted(payloads, key=ascending))


def _messages(counts: dict[Term, int], reading: Reading) -> list[tuple[Send, int]]:
    return [
        (part, n)
        for part, n in counts.items()
        if type(part) is Send and formula_of(reading).holds(part.channel)
    ]
