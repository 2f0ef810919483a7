"""Describes one redex of an interpreted term, with the factors of its propensity."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from rhocalc.engine.interface import Inspection, Reactant, Shape
from rhocalc.engine.kernels.factors import after_step
from rhocalc.engine.kernels.machine import AT_LEAST, AT_MOST, END
from rhocalc.engine.kernels.pools import Pool, pool_of
from rhocalc.interpreter.evaluator.loop import run
from rhocalc.interpreter.reactions.pricing import code_of
from rhocalc.interpreter.reactions.redexes import orders
from rhocalc.interpreter.runtime import Runtime
from rhocalc.interpreter.tables.bags import Bag
from rhocalc.interpreter.tables.records import Reaction, Species, add_step, reactant, reactant_count


class Member(NamedTuple):
    """The receipt or a message of a redex."""

    species: int
    kind: int  # which of the species' distinct members it is
    copies: int  # of that kind
    place: int  # in the species' bag, or -1 if it has none


class Redex(NamedTuple):
    reaction: int
    members: tuple[Member, ...]


def reaction_at(runtime: Runtime, index: int) -> Reaction:
    return Reaction(runtime.state.records, runtime.state.reactions[index])


def reactants_of(runtime: Runtime, index: int) -> list[Species]:
    s, reaction = runtime.state, reaction_at(runtime, index)
    return [reactant(s, reaction, n) for n in range(reactant_count(s, reaction))]


def ways_to_take(runtime: Runtime, index: int, copies: Sequence[tuple[Any, float]]) -> float:
    """The number of redexes, given what each bind takes from and how many copies that has."""
    taken, ways = Counter[Any](), 1.0
    for source, count in copies:
        ways *= max(0, count - taken[source])
        taken[source] += 1
    return ways / orders(runtime.state, reaction_at(runtime, index)) if ways and len(copies) > 2 else ways


def node_of(runtime: Runtime, member: Member) -> int:
    s = runtime.state
    species = Species(s.records, member.species)
    return int(s.members[Bag(s.records, species.bag).first + member.place]) if species.bag else species.sample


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
    value, theory = runtime.machine.value, runtime.theory
    nodes = [node_of(runtime, member) for member in redex.members]
    sources = [((member.species, member.kind), member.copies) for member in redex.members]
    shape = shape_of(runtime, reaction_at(runtime, redex.reaction), nodes)
    rate, multiplicity = rate_of(runtime, redex.reaction), ways_to_take(runtime, redex.reaction, sources)
    geometry = math.prod(theory.geometry(one.channel) for one in shape.messages) if shape.receipt else 1.0
    gates = list(_gates(runtime, redex.reaction))
    funded = all(value[cell] >= value[least] for kind, cell, least in gates if kind == AT_LEAST)
    limits = {cell: value[most] for kind, cell, most in gates if kind == AT_MOST}
    has_room = all(value[cell] <= most for cell, most in limits.items())
    parts = ([shape.receipt] if shape.receipt else []) + list(shape.messages)
    # A linear redex is one member, and has one copy of each of its parts.
    present = (member.copies for member in redex.members)
    reactants = Counter(zip_longest(parts, present, fillvalue=1))
    return Inspection(
        shape,
        rate,
        multiplicity,
        geometry,
        funded,
        has_room,
        rate * multiplicity * geometry * funded * has_room,
        tuple([Reactant(part, copies, taken) for (part, copies), taken in reactants.items()]),
        tuple(
            [
                (runtime.channel_counted_by(c), int(value[c] + value[c + 1] - most))
                for c, most in limits.items()
            ]
        ),
    )
