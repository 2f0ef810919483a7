"""Kernels: giving the machine a new reaction's propensity, as rate x geometry x multiplicity x gates."""

import math

from rhocalc.engine.kernels.allocation import make_room
from rhocalc.engine.kernels.machine import ASK, AT_LEAST, AT_MOST, ONE, TIMES, UNRESOLVED, UNUSED, Gate
from rhocalc.engine.kernels.propensity import settle
from rhocalc.engine.kernels.sum_tree import FEW_REACTIONS
from rhocalc.interpreter.bytecode.instructions import LINEAR, KeyCode
from rhocalc.interpreter.evaluator.fallbacks import keep_fault
from rhocalc.interpreter.evaluator.loop import run
from rhocalc.interpreter.reactions.pooling import pool_factors, reads_cell
from rhocalc.interpreter.reactions.products import flatten, product_at
from rhocalc.interpreter.reactions.redexes import NO_KEY, orders
from rhocalc.interpreter.reactions.species import channel_of_message, is_message, species_of, template_of
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.changes import change
from rhocalc.interpreter.tables.lookups import GATE, constant_cell, key_of
from rhocalc.interpreter.tables.records import (
    DROPS,
    FAULTY,
    Channel,
    Group,
    Reaction,
    Species,
    add_factor,
    add_reader,
    add_step,
    end_steps,
    listener_of,
    new_cell,
    new_operands,
    reactant,
    reactant_count,
)
from rhocalc.interpreter.values.heap import PERSISTENT_SEND, kind_of, link_of, set_link
from rhocalc.interpreter.values.sweeping import sweep
from rhocalc.native.host import reserve
from rhocalc.native.kernel import inline, kernel

KEY_CODE_SIZE, GATE_SIZE = len(KeyCode.fields), len(Gate.fields)


@inline
def code_of(s: State, key: int) -> KeyCode:
    return KeyCode(s.keys, KEY_CODE_SIZE * key)


@inline
def body_of(s: State, closure: int, group: int) -> int:
    """The address of an arm's body. It is negative if the body uses no message."""
    return int(s.arguments[template_of(s, closure).end + Group(s.records, group).number])


@inline
def is_consumed(s: State, reaction: Reaction, position: int) -> bool:
    peeks = position != 0 and listener_of(s, reaction.group, position - 1).peeks != 0
    return not (peeks or _is_persistent(s, reaction, position))


@inline
def _is_persistent(s: State, reaction: Reaction, position: int) -> bool:
    sample = reactant(s, reaction, position).sample
    if position == 0 and reaction.group != 0:
        return template_of(s, sample).kind != LINEAR
    return kind_of(s, sample) == PERSISTENT_SEND


@kernel
def price_new(s: State) -> None:
    """Price the reactions that have been found, and bring their propensities up to date."""
    m = s.machine
    while m.reactions < s.reaction_count:
        if s.heap_size > s.sweep_at:
            sweep(s)
        _price(s, m.reactions)
        m.reactions += 1
    make_room(m)
    settle(m)


@kernel
def _price(s: State, index: int) -> None:
    m, reaction = s.machine, Reaction(s.records, s.reactions[index])
    s.factors_size = s.touched_size = 0
    s.pricing, s.common_reads, start = index, -1, s.stack_size
    for turn in range(reactant_count(s, reaction)):  # a message comes first, since `select` loads that early
        position, earlier = (turn + 1) % reactant_count(s, reaction), 0
        for other in range(position):  # a second member of one species has one fewer to choose from
            earlier += int(reactant(s, reaction, other).at == reactant(s, reaction, position).at)
        add_factor(s, TIMES, reactant(s, reaction, position).cell, earlier)
        s.uses[reactant(s, reaction, position).cell] += int(not _is_persistent(s, reaction, position))
    reactants = s.factors_size
    if reaction.key != NO_KEY and not (weigh(s, reaction) and _fund(s, reaction)):
        keep_fault(s, index)
        reaction.stage, s.stack_size = FAULTY, start
    if reaction.stage == FAULTY:
        s.factors_size, s.touched_size, s.coefficient = reactants, 0, 1.0
        add_factor(s, ASK, 0, 0)
    elif s.coefficient != 0:
        if reactants > 6:
            s.coefficient /= orders(s, reaction)
        if s.blocks != 0 and reaction.group != 0:
            _gate_capacities(s, reaction)
        if s.pools != 0 and index >= FEW_REACTIONS and m.timing[code_of(s, reaction.key).counter] == 0:
            pool_factors(s, index, reactants)
    _write_factors(s, index)
    m.effect[4 * index], m.effect[4 * index + 1], m.effect[4 * index + 3] = 0, 0, UNRESOLVED
    m.effect[4 * index + 2] = code_of(s, reaction.key).counter if reaction.key != NO_KEY else UNUSED


@kernel
def weigh(s: State, reaction: Reaction) -> bool:
    """Set the coefficient and add the steps of a reaction's rate and geometry. False on a fault."""
    s.coefficient, s.inputs[0] = s.rates[reaction.key], reaction.indices
    if code_of(s, reaction.key).rate != 0 and not run(s, code_of(s, reaction.key).rate):
        return False
    for position in range(1, reactant_count(s, reaction) if s.geometry_routine != 0 else 0):
        s.inputs[1] = reactant(s, reaction, position).sample
        if not run(s, s.geometry_routine):
            return False
    return True


@kernel
def push_costs(s: State, reaction: Reaction) -> bool:
    """Leave on the stack each counted species that a firing pays, and how many. False on a fault."""
    start = end = s.stack_size
    s.inputs[0] = reaction.indices
    if not run(s, code_of(s, reaction.key).costs):
        return False
    for at in range(start, s.stack_size, 2):
        species, amount, place = species_of(s, s.stack[at]), s.stack[at + 1] >> 1, start
        while place < end and s.stack[place] != species:
            place += 2
        s.stack[place], s.stack[place + 1] = species, amount + (s.stack[place + 1] if place < end else 0)
        end = max(end, place + 2)
    s.stack_size = end
    return True


@inline
def _fund(s: State, reaction: Reaction) -> bool:
    start = s.stack_size
    if code_of(s, reaction.key).costs != 0 and not push_costs(s, reaction):
        return False
    for at in range(start, s.stack_size, 2):
        needed = s.stack[at + 1]
        for position in range(reactant_count(s, reaction)):  # the cost is on top of the redex's own messages
            needed += int(reactant(s, reaction, position).at == s.stack[at])
        add_factor(s, AT_LEAST, Species(s.records, s.stack[at]).cell, constant_cell(s, float(needed)))
        s.uses[Species(s.records, s.stack[at]).cell] += 1
    s.stack_size = start
    return True


@kernel
def _gate_capacities(s: State, reaction: Reaction) -> None:
    """Work out a reaction's products, to see which capacities block it. A fault waits until it fires."""
    m, start, names = s.machine, s.stack_size, s.names
    generator = m.random[0], m.random[1], m.random[2], m.random[3]
    for position in range(reactant_count(s, reaction)):
        s.inputs[position] = reactant(s, reaction, position).sample
    if not (run(s, abs(body_of(s, s.inputs[0], reaction.group))) and flatten(s, start)):
        s.product_count = 0
    s.stack_size = start
    for position in range(s.product_count):
        if is_message(s, product_at(s, position).node):
            _gain(s, channel_of_message(s, product_at(s, position).node), product_at(s, position).copies)
    for position in range(1, reactant_count(s, reaction)):
        if is_consumed(s, reaction, position):
            _gain(s, Channel(s.records, reactant(s, reaction, position).channel), -1)
    if code_of(s, reaction.key).costs != 0:
        push_costs(s, reaction)
    for at in range(start, s.stack_size, 2):
        _gain(s, Channel(s.records, Species(s.records, s.stack[at]).channel), -s.stack[at + 1])
    m.random[0], m.random[1], m.random[2], m.random[3] = generator
    for at in range(s.first_change, s.changes):
        cell = m.change_cell[at]
        if m.change_by[at] > 0:
            add_factor(s, AT_MOST, cell, constant_cell(s, m.value[cell + 1] - m.change_by[at]))
    s.changes, s.stack_size, s.names = s.first_change, start, names


@inline
def _gain(s: State, channel: Channel, by: int) -> None:
    if (
        channel.occupancy != 0
        and channel.flags & DROPS == 0
        and s.machine.value[channel.occupancy + 1] < math.inf
    ):
        change(s, channel.occupancy, float(by))


@inline
def _write_factors(s: State, index: int) -> None:
    m, factors, first, direct = s.machine, s.factors, s.steps, 0
    if index >= len(m.coefficient):
        reserve(m.coefficient, index + 1)
        reserve(m.factor, 4 * len(m.coefficient))
        reserve(m.effect, 4 * len(m.coefficient))
    m.coefficient[index] = s.coefficient
    m.factor[4 * index] = m.factor[4 * index + 1] = m.factor[4 * index + 2] = ONE
    for at in range(0, s.factors_size, 3):
        operation, x, y = factors[at], factors[at + 1], factors[at + 2]
        if operation == TIMES and y == 0 and direct < 3 and s.steps == first:
            m.factor[4 * index + direct] = x
            direct += 1
        else:
            add_step(s, operation, x, y)
        if s.coefficient != 0 and reads_cell(operation):
            add_reader(s, x, index)
        elif s.coefficient != 0 and operation == AT_MOST:
            add_reader(s, _gate_cell(s, x, y), index)
    m.factor[4 * index + 3] = end_steps(s, first)
    for n in range(s.touched_size if s.coefficient != 0 else 0):
        add_reader(s, s.touched[n], index)


@kernel
def _gate_cell(s: State, occupancy: int, limit: int) -> int:
    """A cell that changes only when an occupancy crosses a limit."""
    m, key = s.machine, key_of(s, GATE, occupancy << 1, limit << 1)
    if link_of(s, key) == 0:
        gate = Gate(m.operand, new_operands(s, GATE_SIZE))
        gate.occupancy, gate.limit = occupancy, limit
        gate.is_open = new_cell(s, 1.0 if m.value[occupancy] <= m.value[limit] else 0.0)
        add_reader(s, occupancy, -gate.at)
        set_link(s, key, gate.is_open)
    return link_of(s, key)
