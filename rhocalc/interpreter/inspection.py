"""Lists the redexes of an interpreted term lazily, each with the factors of its propensity."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from rhocalc.engine.interface import Family, Inspection, Reactant, Shape
from rhocalc.engine.kernels.factors import after_step
from rhocalc.engine.kernels.machine import AT_LEAST, AT_MOST, END
from rhocalc.engine.kernels.pools import Pool, pool_of
from rhocalc.engine.kernels.propensity import current
from rhocalc.interpreter.evaluator.loop import run
from rhocalc.interpreter.reactions.pricing import code_of
from rhocalc.interpreter.reactions.redexes import orders
from rhocalc.interpreter.runtime import Runtime
from rhocalc.interpreter.tables.bags import Bag, copies_at
from rhocalc.interpreter.tables.records import Reaction, Species, add_step, reactant, reactant_count


class Redex(NamedTuple):
    """A reaction, and the place in its species of the receipt and of each message."""

    reaction: int
    places: tuple[int, ...]


class _Redexes(Sequence[Redex]):
    """Every choice of places, as the digits of a number."""

    def __init__(self, reaction: int, sizes: list[int], species: list[int]) -> None:
        self.reaction, self.species = reaction, species
        self.sizes = sizes  # one less for each earlier bind that takes from the same bag

    def __len__(self) -> int:
        return math.prod(self.sizes)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[n] for n in range(len(self))[position]]
        position, places = range(len(self))[position], list[int]()
        for bind in range(len(self.sizes)):
            place, position = divmod(position, math.prod(self.sizes[bind + 1 :]))
            for taken in sorted(
                p for p, s in zip(places, self.species, strict=False) if s and s == self.species[bind]
            ):
                place += taken <= place
            places.append(place)
        return Redex(self.reaction, tuple(places))


def reaction_at(runtime: Runtime, index: int) -> Reaction:
    return Reaction(runtime.state.records, runtime.state.reactions[index])


def _reactants(runtime: Runtime, index: int) -> list[Species]:
    s, reaction = runtime.state, reaction_at(runtime, index)
    return [reactant(s, reaction, n) for n in range(reactant_count(s, reaction))]


def _ways(runtime: Runtime, index: int, copies: Sequence[tuple[Any, float]]) -> float:
    """The number of redexes, given what each bind takes from and how many copies that has."""
    taken, ways = Counter[Any](), 1.0
    for source, count in copies:
        ways *= max(0, count - taken[source])
        taken[source] += 1
    return ways / orders(runtime.state, reaction_at(runtime, index)) if ways and len(copies) > 2 else ways


def members_of(runtime: Runtime, redex: Redex) -> list[tuple[int, float]]:
    """The node and the number of copies of the receipt and of each message."""
    s, found = runtime.state, []
    for species, place in zip(_reactants(runtime, redex.reaction), redex.places, strict=True):
        bag = Bag(s.records, species.bag)
        member = (s.members[bag.first + place], copies_at(s, bag, place)) if bag.at else None
        found.append(member or (species.sample, s.machine.value[species.cell]))
    return found


def _multiplicity(runtime: Runtime, redex: Redex) -> float:
    sources = zip([one.at for one in _reactants(runtime, redex.reaction)], redex.places, strict=True)
    counts = [copies for _, copies in members_of(runtime, redex)]
    return _ways(runtime, redex.reaction, list(zip(sources, counts, strict=True)))


def families(runtime: Runtime, blocked: bool) -> Iterator[Family]:
    runtime.own()
    m = runtime.machine
    for index in range(m.reactions):
        if bool(propensity := current(m, index)) == blocked:
            continue
        reactants = _reactants(runtime, index)
        if ways := _ways(runtime, index, [(one.at, m.value[one.cell]) for one in reactants]):
            redexes = _redexes(runtime, index, reactants)
            yield Family(*runtime.claim_of(reaction_at(runtime, index)), redexes, ways, propensity)


def _redexes(runtime: Runtime, index: int, reactants: list[Species]) -> Sequence[Redex]:
    bags = [Bag(runtime.state.records, one.bag) for one in reactants]
    offsets = [bag.at for bag in bags]
    if any(bag.counts and offsets.count(bag.at) > 1 for bag in bags):  # one member may fill two binds
        choices = (Redex(index, places) for places in product(*(range(bag.size or 1) for bag in bags)))
        return [redex for redex in choices if _multiplicity(runtime, redex)]
    sizes = [bag.size - offsets[:n].count(bag.at) if bag.at else 1 for n, bag in enumerate(bags)]
    return _Redexes(index, sizes, offsets)


def shape_of(runtime: Runtime, reaction: Reaction, nodes: Sequence[int] = ()) -> Shape:
    key, indices = runtime.claim_of(reaction)
    return Shape(key, indices, *runtime.parts_of(reaction, nodes))


def rate_of(runtime: Runtime, index: int) -> float:
    """The rate of each of a reaction's redexes, before geometry and gates."""
    runtime.own()
    s, m, reaction = runtime.state, runtime.machine, reaction_at(runtime, index)
    steps, sums, uses = s.steps, m.sums, s.uses[:]
    s.coefficient, s.inputs[0], s.factors_size, s.touched_size = s.rates[reaction.key], reaction.indices, 0, 0
    rate = s.coefficient if run(s, code_of(s, reaction.key).rate) else math.nan
    for at in range(0, s.factors_size, 3):
        add_step(s, *s.factors[at : at + 3])
        rate = after_step(m, s.steps - 3, rate)
    s.steps, m.sums, s.uses[: len(uses)] = steps, sums, uses
    return float(rate)


def _gates(runtime: Runtime, index: int) -> Iterator[tuple[int, int, int]]:
    m = runtime.machine
    pool = pool_of(m, index)
    for at in (m.factor[4 * index + 3], Pool(m.operand, pool).shared_steps if pool else 0):
        while m.step[at] != END:
            if m.step[at] in (AT_LEAST, AT_MOST):
                yield m.step[at], m.step[at + 1], m.step[at + 2]
            at += 3


def inspect(runtime: Runtime, redex: Redex) -> Inspection:
    runtime.own()
    value, theory, members = runtime.machine.value, runtime.theory, members_of(runtime, redex)
    shape = shape_of(runtime, reaction_at(runtime, redex.reaction), [node for node, _ in members])
    rate, multiplicity = rate_of(runtime, redex.reaction), _multiplicity(runtime, redex)
    geometry = math.prod(theory.geometry(one.channel) for one in shape.messages) if shape.receipt else 1.0
    gates = list(_gates(runtime, redex.reaction))
    funded = all(value[cell] >= value[least] for kind, cell, least in gates if kind == AT_LEAST)
    limits = {cell: value[most] for kind, cell, most in gates if kind == AT_MOST}
    has_room = all(value[cell] <= most for cell, most in limits.items())
    reactants = Counter(members)
    return Inspection(
        shape,
        rate,
        multiplicity,
        geometry,
        funded,
        has_room,
        rate * multiplicity * geometry * funded * has_room,
        tuple(
            [Reactant(runtime.codec.decode(node), int(n), taken) for (node, n), taken in reactants.items()]
        ),
        tuple(
            [
                (runtime.channel_counted_by(c), int(value[c] + value[c + 1] - most))
                for c, most in limits.items()
            ]
        ),
    )
