"""Kernels: one event whose effect the machine does not have.

The event draws its receipt and messages from their species, runs the body, and delivers the products. If all
of those species are counted and the body is pure, the same will happen every time. The effect is then
written down, and the machine fires the reaction by itself from there on.
"""

from rhocalc.engine.kernels.machine import ARRIVED, BODY, CALL, UNRESOLVED, SharedBody
from rhocalc.interpreter.bytecode.instructions import REMOVAL
from rhocalc.interpreter.evaluator.binding import remember
from rhocalc.interpreter.evaluator.fallbacks import raise_fault, raise_update_fault
from rhocalc.interpreter.evaluator.loop import run
from rhocalc.interpreter.reactions.linear import open_redex
from rhocalc.interpreter.reactions.pricing import body_of, code_of, is_consumed, push_costs
from rhocalc.interpreter.reactions.products import (
    AS_DECLARED,
    DROPPED,
    are_counted,
    deliver,
    flatten,
    write_products,
)
from rhocalc.interpreter.reactions.species import template_of
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.bags import Bag, copies_at, draw_position, insert, remove, remove_one
from rhocalc.interpreter.tables.changes import (
    apply_changes,
    change,
    change_count,
    drop_cancelled,
    keep_changes,
    make_timer_room,
    perform,
)
from rhocalc.interpreter.tables.records import (
    EVALUATED,
    FAULTY,
    FIRED_ONCE,
    UNFIRED,
    Link,
    Reaction,
    Species,
    Update,
    add_step,
    end_steps,
    linked,
    new_operands,
    reactant,
    reactant_count,
)
from rhocalc.interpreter.values.heap import LOOKUP, SCOPE, item, kind_of, push
from rhocalc.interpreter.values.sweeping import sweep
from rhocalc.native.host import reserve
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.struct import Ints

_WORTH_SHARING = 10_000  # parts in a body, times reactions; a small network is faster without the detour
SHARED_BODY_SIZE = len(SharedBody.fields)


@kernel
def fire_reaction(s: State, index: int) -> int:
    m, reaction = s.machine, Reaction(s.records, s.reactions[index])
    m.event = index
    if reaction.stage == FIRED_ONCE and resolve_reaction(s, index):
        return _perform_row(s, m.effect, index)
    start, steps = s.stack_size, s.steps
    drawn = _take(s, reaction)
    if reaction.stage == UNFIRED:
        reaction.stage = EVALUATED if drawn else FIRED_ONCE
    is_linear = index < s.has_linear
    if is_linear:
        open_redex(s, s.inputs[0])
    receipt = s.inputs[0] if reaction.group != 0 or is_linear else 0
    if receipt != 0 and not (run(s, abs(body_of(s, receipt, reaction.group))) and flatten(s, start)):
        raise_fault(s, receipt)
    key = code_of(s, reaction.key)
    if key.costs != 0:
        _pay(s, reaction)
    if receipt != 0:
        deliver(s, AS_DECLARED)
    drop_cancelled(s)
    if key.update != 0:
        if not _bind_update(s, reaction):
            raise_update_fault(s, reaction.key, reaction.indices)
        _add_update(s, reaction.key, reaction.update)
    return _perform_once(s, key.counter, steps)


@inline
def _take(s: State, reaction: Reaction) -> bool:
    """Take a reaction's receipt and messages out of the term, as the inputs. True if one came from a bag."""
    count, drawn = reactant_count(s, reaction), False
    for position in range(count):
        species, consumed = reactant(s, reaction, position), is_consumed(s, reaction, position)
        bag, node = Bag(s.records, species.bag), species.sample
        if bag.at != 0:
            place = _place_of(s, bag, s.forced[position]) if s.is_forced != 0 else draw_position(s, bag)
            node, drawn = s.members[bag.first + place], True
            if consumed or _recurs(s, reaction, position):
                remove_one(s, bag, place)
        s.inputs[position] = node
        if consumed:
            change_count(s, species, -1.0)
    if drawn and (count > 2 or s.logging | s.is_forced != 0):
        _finish_taking(s, reaction)
    return drawn


@kernel
def _place_of(s: State, bag: Bag, node: int) -> int:
    place = 0
    while s.members[bag.first + place] != node:
        place += 1
    return place


@inline
def _recurs(s: State, reaction: Reaction, position: int) -> bool:
    """Whether a later bind draws from the same species, and so must not find this member there."""
    found = False
    for later in range(position + 1, reactant_count(s, reaction)):
        found = found or reactant(s, reaction, later).at == reactant(s, reaction, position).at
    return found


@kernel
def _finish_taking(s: State, reaction: Reaction) -> None:
    count, s.is_forced = reactant_count(s, reaction), 0
    for position in range(count):
        bag = Bag(s.records, reactant(s, reaction, position).bag)
        if bag.at != 0 and not is_consumed(s, reaction, position) and _recurs(s, reaction, position):
            insert(s, bag, s.inputs[position], 1)
    if s.logging != 0:
        reserve(s.log, s.log_size + 1 + count)
        s.log[s.log_size], s.machine.event = reaction.at << 1, -1 - s.log_size
        for position in range(count):
            s.log[s.log_size + 1 + position] = s.inputs[position]
        s.log_size += 1 + count


@kernel
def _pay(s: State, reaction: Reaction) -> None:
    start = s.stack_size
    push_costs(s, reaction)
    for at in range(start, s.stack_size, 2):
        change_count(s, Species(s.records, s.stack[at]), -float(s.stack[at + 1]))
    s.stack_size = start


@inline
def _bind_update(s: State, reaction: Reaction) -> bool:
    if reaction.update == 0:
        reaction.update = _bound(s, reaction.key, reaction.indices)
    return reaction.update != 0


@kernel
def _bound(s: State, key: int, indices: int) -> int:
    """The record of the cells that an update works on, or 0 on a fault."""
    start = s.stack_size
    s.inputs[0], s.touched_size, s.timers_bound = indices, 0, 0
    found = remember(s, s.stack[start] >> 1, 0) if run(s, code_of(s, key).update) else 0
    s.stack_size = start
    return found


@kernel
def _add_update(s: State, key: int, record: int) -> None:
    update = Update(s.records, record)
    for n in range(update.size):
        cell = s.records[update.end + n]
        change(s, abs(cell), 1.0 if cell < 0 else 0.0)
    if code_of(s, key).entry >= 0:
        add_step(s, CALL, code_of(s, key).entry, update.operands)


@inline
def _perform_once(s: State, counter: int, steps: int) -> int:
    status = perform(s, s.first_change, s.changes, counter, end_steps(s, steps))
    s.changes, s.steps = s.first_change, steps
    return status


@kernel
def _perform_row(s: State, rows: Ints, index: int) -> int:
    make_timer_room(s, 0)
    return perform(s, rows[4 * index], rows[4 * index + 1], rows[4 * index + 2], rows[4 * index + 3])


@inline
def _write_row(s: State, rows: Ints, index: int, steps: int) -> None:
    rows[4 * index], rows[4 * index + 1], rows[4 * index + 3] = (
        keep_changes(s),
        s.changes,
        end_steps(s, steps),
    )


@kernel
def resolve_reaction(s: State, index: int) -> bool:
    """Write a reaction's effect down, if it is the same every time. Nothing fires."""
    reaction = Reaction(s.records, s.reactions[index])
    reaction.stage, key = EVALUATED, code_of(s, reaction.key)
    for position in range(reactant_count(s, reaction)):
        if reactant(s, reaction, position).bag != 0:
            return False
        s.inputs[position] = reactant(s, reaction, position).sample
    receipt, s.product_count = reactant(s, reaction, 0), 0
    body = body_of(s, receipt.sample, reaction.group) if reaction.group != 0 else 0
    shared = Link(s.records, receipt.detail if body < 0 else 0)
    if body != 0 and shared.item != body and not _are_fixed(s, abs(body)):
        return False
    if key.update != 0 and not _bind_update(s, reaction):
        return False
    if (
        body < 0
        and shared.at == 0
        and s.product_count >= 5
        and s.product_count * s.reaction_count >= _WORTH_SHARING
    ):
        receipt.detail = linked(s, body, _share(s))
        shared = Link(s.records, receipt.detail)
    steps = s.steps
    if body != 0 and shared.item == body:
        add_step(s, BODY, shared.next, 0)
    else:
        write_products(s, AS_DECLARED)
    for position in range(reactant_count(s, reaction)):
        if is_consumed(s, reaction, position):
            change_count(s, reactant(s, reaction, position), -1.0)
    if key.costs != 0:
        _pay(s, reaction)
    drop_cancelled(s)
    if key.update != 0:
        _add_update(s, reaction.key, reaction.update)
    _write_row(s, s.machine.effect, index, steps)
    return True


@kernel
def _are_fixed(s: State, body: int) -> bool:
    """Evaluate a body, or else the stack, and say whether it always gives these counted products."""
    m, start, names = s.machine, s.stack_size - (2 if body == 0 else 0), s.names
    generator, s.impure = (m.random[0], m.random[1], m.random[2], m.random[3]), 0
    if not (run(s, body) and flatten(s, start)) or s.impure != 0:
        m.random[0], m.random[1], m.random[2], m.random[3] = generator
        s.stack_size, s.names = start, names
        return False
    counted = are_counted(s)
    apply_changes(s)  # a new pattern may have moved messages from one bag to another
    return counted


@inline
def _share(s: State) -> int:
    """A neuron has one body and many dendrites, so a large body is written once, and referred to."""
    steps, body = s.steps, SharedBody(s.machine.operand, new_operands(s, SHARED_BODY_SIZE))
    write_products(s, AS_DECLARED)
    body.first_change, body.last_change, body.steps = keep_changes(s), s.changes, end_steps(s, steps)
    return body.at


@kernel
def resolve_arrival(s: State, index: int) -> bool:
    rows = s.machine.arrival
    push(s, s.arriving[index])
    push(s, 2)
    if not _are_fixed(s, 0):
        rows[4 * index] = 2  # it recurs, but has to be evaluated each time
        return False
    steps = s.steps
    write_products(s, DROPPED)
    _write_row(s, rows, index, steps)
    return True


@kernel
def arrive(s: State, index: int) -> int:
    """Bring in what a timer holds: a process, or an `at` block with its indices."""
    rows, node = s.machine.arrival, s.arriving[index]
    s.arrived_block = item(s, node, 1) >> 1 if kind_of(s, node) == LOOKUP else -1
    if rows[4 * index] == 1 and resolve_arrival(s, index):
        return _perform_row(s, rows, index)
    if rows[4 * index] == 0:
        rows[4 * index + 1], s.free_arrival, s.arriving[index] = s.free_arrival, index, 0
    if kind_of(s, node) == SCOPE and template_of(s, node).kind == REMOVAL:
        _remove_messages(s, node)
        return _perform_once(s, ARRIVED, s.steps)
    if kind_of(s, node) != LOOKUP:
        push(s, node)
        push(s, 2)
        return bring_in(s, s.stack_size - 2, DROPPED)
    key, indices, steps = item(s, node, 1) >> 1, item(s, node, 2), s.steps
    if code_of(s, key).update != 0:
        update = _bound(s, key, indices)
        if update == 0:
            raise_update_fault(s, key, indices)
        make_timer_room(s, s.timers_bound)
        _add_update(s, key, update)
    return _perform_once(s, ARRIVED, steps)


@inline
def _remove_messages(s: State, namespace: int) -> None:
    start, s.inputs[0] = s.stack_size, namespace
    for n in range(s.species_count):
        species = Species(s.records, s.species[n])
        if species.channel != 0 and s.machine.value[species.cell] != 0:
            s.inputs[1], bag = species.sample, Bag(s.records, species.bag)
            if not run(s, template_of(s, namespace).routine):
                raise_fault(s, 0)
            if s.stack_size > start:
                change_count(s, species, -s.machine.value[species.cell])
                for position in range(bag.size - 1, -1, -1):
                    remove(s, bag, position, copies_at(s, bag, position))
            s.stack_size = start


@kernel
def bring_in(s: State, start: int, excess: int) -> int:
    """Add the process on the stack to the term."""
    steps = s.steps
    if not flatten(s, start):
        raise_fault(s, 0)
    deliver(s, excess)
    return _perform_once(s, ARRIVED, steps)


@kernel
def work_ahead(s: State, first: int) -> int:
    """Write down the effects of the reactions from `first` on, and of the delays. Give where that got to."""
    m, last = s.machine, s.machine.reactions
    for loops in range(2):  # the long lists of operands come last, so that the short ones stay close together
        for index in range(first, last):
            reaction = Reaction(s.records, s.reactions[index])
            is_live = m.coefficient[index] != 0 and reaction.stage != FAULTY
            if is_live and code_of(s, reaction.key).loops == loops:
                resolve_reaction(s, index)
            if s.heap_size > s.sweep_at:
                sweep(s)
    for index in range(1, s.arrival_count):
        if m.arrival[4 * index + 3] == UNRESOLVED and m.arrival[4 * index] == 1:
            resolve_arrival(s, index)
    return last
