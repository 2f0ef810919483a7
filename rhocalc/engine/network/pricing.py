"""Writes a reaction's propensity as factors for the kernel: rate x geometry x multiplicity x funding."""

import math
from array import array

from rhocalc import limits
from rhocalc.calculus.printing import indexed
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import READY, Budget, Env, Term, substitute
from rhocalc.calculus.values import whole
from rhocalc.engine.codegen.routine import Rate
from rhocalc.engine.codegen.underflow import unless_lost
from rhocalc.engine.kernels.machine import ASK, AT_LEAST, FIRST_KEY, ONE, TIMES, UNRESOLVED, UNUSED
from rhocalc.engine.network.operands import Binder
from rhocalc.engine.network.pooling import enrol, own_reads, pool_steps
from rhocalc.engine.network.reactions import Reaction
from rhocalc.engine.network.species import contents, intern
from rhocalc.engine.network.tables import Step, Tables, is_private
from rhocalc.errors import RhoError

CLOSED: Step = (AT_LEAST, UNUSED, ONE)
_UNPRICED = array("i", (ONE, ONE, ONE, 0))
_NEAR_NOTHING: dict[Term, int] = {}


# The factors of a propensity, but for its multiplicity: a constant and the steps that multiply it, the
# geometry, the gates of its costs, and the cells that the steps read.
Price = tuple[float, list[Step], float, list[Step], list[int]]


def label(reaction: Reaction) -> str:
    return indexed(reaction.key.name, reaction.indices)


def env_of(reaction: Reaction) -> Env:
    env = reaction.key.env(reaction.indices) if reaction.indices else {}
    env[READY] = Budget()
    return env


def binder(net: Tables, reaction: Reaction) -> Binder:
    return Binder(net, contents(net, reaction.species) if is_tied(net, reaction) else _NEAR_NOTHING)


def is_tied(net: Tables, reaction: Reaction) -> bool:
    """Whether a redex reaches into a species with private names."""
    return not net.tied.isdisjoint(reaction.species)


def supplies(reaction: Reaction, env: Env) -> dict[Send, int]:
    """The messages that a firing pays."""
    needs: dict[Send, int] = {}
    for amount, channel in reaction.key.costs:
        token = Send(substitute(channel, env))
        needs[token] = needs.get(token, 0) + whole(substitute(amount, env), "a cost", least=0)
        limits.within(needs[token], limits.COUNT, "messages in a cost")
    return {token: amount for token, amount in needs.items() if amount}


def price(net: Tables, reaction: Reaction, rate: Rate | None = None) -> Price:
    rate = rate or net.routine.plans[reaction.key].rate
    if type(rate.term) is not float or rate.common:
        constant, steps, reads = binder(net, reaction).rate(rate, env_of(reaction))
    else:
        constant, steps, reads = rate.term, [], []
    geometry = 1.0
    if net.theory.geometries and reaction.receipt:
        geometry = math.prod([net.theory.geometry(message.channel) for message in reaction.messages])
    return constant, steps, geometry, _funding(net, reaction) if reaction.key.costs else [], reads


def _funding(net: Tables, reaction: Reaction) -> list[Step]:
    gates = []
    for token, amount in supplies(reaction, env_of(reaction)).items():
        needed = amount + reaction.messages.count(token)
        if not is_private(token):
            gates.append((AT_LEAST, intern(net, token), net.constant(needed)))
        elif binder(net, reaction).near.get(token, 0) < needed:
            gates.append(CLOSED)
    return gates


def multiplicity(net: Tables, reaction: Reaction) -> list[Step]:
    """Instances are distinct, so a second one of a species has one fewer to choose from."""
    steps: list[Step] = []
    earlier: list[int] = []
    for cell in reaction.species:
        if cell in earlier:
            steps.append((TIMES, cell, earlier.count(cell)))
        elif cell not in net.frozen:
            steps.append((TIMES, cell, 0))
        earlier.append(cell)
    return steps


def add_reaction(net: Tables, reaction: Reaction) -> int:
    m = net.machine
    index = m.reactions
    if index >= net.most_reactions:
        limits.within(index + 1, net.most_reactions, "shapes of redex")
    net.reactions.append(reaction)
    m.reactions = index + 1
    m.coefficient.append(0.0)
    m.factor.extend(_UNPRICED)
    plan = net.routine.plans.get(reaction.key)
    m.effect.fromlist([0, 0, FIRST_KEY + plan.position if plan else UNUSED, UNRESOLVED])
    if net.narrowed:
        for cell in watchers(net, reaction, "propensity"):
            m.summed.extend((cell, index))
            m.sums += 1
    return index


def watchers(net: Tables, reaction: Reaction, kind: str) -> list[int]:
    """The cells of the watched `fired` or `propensity` readings that take in a reaction."""
    index = net.narrowed.get(f"{kind} {reaction.key.name}")
    near = index.near(reaction.indices) if index else []
    return [cell for reading, cell in near if reaction.comes_under(reading)]


def install(net: Tables, index: int, reaction: Reaction, is_new: bool = False) -> None:
    """Write a reaction's factors. A fault waits until the reaction has a redex."""
    if index not in net.faults:
        try:
            constant, steps, geometry, gates, reads = price(net, reaction)
        except RhoError as error:
            net.faults[index] = error.at(reaction.key.place).during_run(f"the rate of {label(reaction)}")
        else:
            coefficient = unless_lost(reaction.share * constant * geometry, constant, geometry)
            steps = multiplicity(net, reaction) + steps + gates
            reads += reaction.species
            if is_new and coefficient:
                enrol(net, index, steps)
            if net.theory.blocks:
                room = capacity_gates(net, index)
                gates, steps = [*gates, *room], [*steps, *room]
            if gates:
                reads += [net.gate_cell(gate) for gate in gates if gate[0] != ASK]
            if net.pools and (shared := pool_steps(net, index)):
                steps = [step for step in steps if step not in shared]
                reads = own_reads(net, index, reads)
            write_factors(net, index, coefficient, steps, {*reads} if coefficient else set())
            return
    write_factors(net, index, 1.0, [*multiplicity(net, reaction), (ASK, 0, 0)], {*reaction.species})


def capacity_gates(net: Tables, index: int) -> tuple[Step, ...]:
    """Whether a capacity blocks a redex depends on its products, so those are asked for once it has one."""
    return net.gates.get(index, ((ASK, 0, 0),)) if net.theory.blocks else ()


def write_factors(net: Tables, index: int, coefficient: float, steps: list[Step], reads: set[int]) -> None:
    m = net.machine
    m.coefficient[index] = coefficient
    factor, at, direct = m.factor, 4 * index, 0
    factor[at : at + 4] = _UNPRICED
    for operation, cell, offset in steps:
        if operation != TIMES or offset or direct == 3:
            break
        factor[at + direct] = cell
        direct += 1
    if len(steps) > direct:
        factor[at + 3] = net.steps(steps[direct:])
    if index in net.linked or net.theory.blocks or index in net.thresholds:  # these are written again
        known = net.linked.get(index, frozenset())
        net.linked[index], reads = known | reads, reads - known
    first, reader = m.first_reader, m.reader
    for cell in reads:  # from now on, a change to one of these has the propensity recomputed
        reader.fromlist([index, first[cell]])
        first[cell] = len(reader) - 2
    if index < m.settled:
        net.outdate(index)
