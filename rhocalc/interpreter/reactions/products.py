"""Kernels: from the process that a routine leaves on the stack to species, timers and printed lines."""

import math

from rhocalc import limits
from rhocalc.engine.kernels.machine import DROP, LARGE, TIMER, Droppable
from rhocalc.engine.kernels.timers import schedule_after
from rhocalc.interpreter.bytecode.instructions import LINEAR
from rhocalc.interpreter.evaluator.fallbacks import delay_in_python, refuse_start
from rhocalc.interpreter.evaluator.loop import run, times
from rhocalc.interpreter.reactions.linear import park_message, park_receipt
from rhocalc.interpreter.reactions.species import (
    add_members,
    channel_of_message,
    is_message,
    list_arms,
    species_of,
    species_of_message,
    species_of_receipt,
    template_of,
)
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.changes import change_count, coming_value, keep_changes, make_timer_room
from rhocalc.interpreter.tables.lookups import constant_cell, new_arrival
from rhocalc.interpreter.tables.records import DROPS, PRINTS, Channel, Species, add_step, new_operands
from rhocalc.interpreter.values.arithmetic import to_level
from rhocalc.interpreter.values.heap import (
    ACKNOWLEDGING,
    AFTER,
    NIL,
    PAR,
    RECEIPT,
    SCOPE,
    SEND,
    is_empty_map,
    is_node,
    item,
    kind_of,
    pair,
    push,
    size_of,
)
from rhocalc.limits import LIST_LENGTH, SPECIES
from rhocalc.native.host import hosted, reserve
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.struct import Record

# What becomes of messages beyond a capacity. An arrival cannot be blocked, and the first term must fit.
AS_DECLARED, DROPPED, REFUSED = range(3)
_MANY = 1000  # a count that grows by more than this at once is checked against the limit


class Product(Record):
    node: int
    copies: int
    species: int  # 0 for a delay


PRODUCT_SIZE = len(Product.fields)
DROPPABLE_SIZE = len(Droppable.fields)


@inline
def product_at(s: State, position: int) -> Product:
    return Product(s.products, PRODUCT_SIZE * position)


@inline
def _add_product(s: State, node: int, copies: int) -> None:
    product = product_at(s, s.product_count)
    reserve(s.products, product.end)
    product.node, product.copies = node, copies >> 1
    s.product_count += 1


@inline
def flatten(s: State, start: int) -> bool:
    """Move the process on the stack to the products, part by part. False if that meets a fault."""
    s.product_count, end = 0, s.stack_size
    for at in range(start, end, 2):
        node, copies = s.stack[at], s.stack[at + 1]
        if is_message(s, node) or kind_of(s, node) == RECEIPT:
            _add_product(s, node, copies)
        elif not _unfold(s, node, copies):
            s.stack_size = start
            return False
    s.stack_size = start
    return True


@kernel
def _unfold(s: State, node: int, copies: int) -> bool:
    """The parts that wait are kept on the stack, the next on top."""
    base = s.stack_size
    push(s, node)
    push(s, copies)
    while s.stack_size > base:
        s.stack_size -= 2
        top = s.stack_size
        node, copies = s.stack[top], s.stack[top + 1]
        if kind_of(s, node) == PAR:
            for n in range(size_of(s, node) - 2, -1, -2):
                push(s, item(s, node, n))
                push(s, times(s, item(s, node, n + 1), copies))
        elif is_empty_map(s, node):
            continue
        elif kind_of(s, node) != SCOPE:
            _add_product(s, node, copies)
        elif not _open(s, node, copies):
            return False
        if s.product_count > SPECIES:
            _refuse_parts(s, s.product_count)
    return True


@inline
def _open(s: State, scope: int, copies: int) -> bool:
    """Run one copy of a scope. If it made no names and drew nothing, the other copies are the same."""
    stack, top, was_impure = s.stack, s.stack_size, s.impure
    push(s, NIL)
    push(s, 2)
    s.inputs[0], s.impure = scope, 0
    if not run(s, template_of(s, scope).routine):
        return False
    if s.impure != 0 and copies > 2:
        if copies >> 1 > SPECIES:
            _refuse_parts(s, copies >> 1)
        stack[top], stack[top + 1], copies = scope, copies - 2, 2
    s.impure |= was_impure
    low, high = top + 2, s.stack_size - 2
    while low <= high:
        node, count = stack[low], times(s, stack[low + 1], copies)
        stack[low], stack[low + 1] = stack[high], times(s, stack[high + 1], copies)
        stack[high], stack[high + 1] = node, count
        low, high = low + 2, high - 2
    return True


@inline
def _drops(s: State, channel: Channel, excess: int) -> bool:
    bounded = channel.occupancy != 0 and s.machine.value[channel.occupancy + 1] < math.inf
    return bounded and (excess != AS_DECLARED or channel.flags & DROPS != 0)


@kernel
def deliver(s: State, excess: int) -> None:
    """Put the products into the term, one after another."""
    for position in range(s.product_count):
        product = product_at(s, position)
        node, copies = product.node, product.copies
        may_park = s.has_linear != 0 and copies == 1
        if kind_of(s, node) == RECEIPT:
            start = list_arms(s, node)
            if may_park and template_of(s, node).kind == LINEAR and park_receipt(s, node, start + 2):
                s.stack_size = start
                continue
            species = Species(s.records, species_of_receipt(s, node, start))
        elif not is_message(s, node):
            if kind_of(s, node) == AFTER:
                make_timer_room(s, 1)
                schedule_after(s.machine, _delay(s, node), new_arrival(s, _delayed(s, node, copies), False))
                continue
            species = Species(s.records, species_of(s, node))
        elif may_park and park_message(s, node):
            continue
        else:
            channel = channel_of_message(s, node)
            if channel.flags & PRINTS != 0:
                node = _print(s, node, copies)
                if node == 0:
                    continue
                channel = channel_of_message(s, node)
            species = Species(s.records, species_of_message(s, channel, node))
            if _drops(s, channel, excess):
                copies = _admitted(s, channel, node, copies, excess)
        if copies > 0:
            add_members(s, species, node, copies)
        if copies > _MANY:
            add_step(s, LARGE, species.cell, 0)


@kernel
def _admitted(s: State, channel: Channel, message: int, copies: int, excess: int) -> int:
    held = coming_value(s, channel.occupancy)
    room = s.machine.value[channel.occupancy + 1] - held
    if copies > room and excess == REFUSED:
        refuse_start(s, message, int(held) + copies)
    return int(min(copies, room))


@kernel
def _print(s: State, message: int, copies: int) -> int:
    """Keep a message for Python to print, and give the acknowledgement that it asks for, or 0."""
    if s.printed_size + copies > LIST_LENGTH:
        _refuse_lines(s, s.printed_size + copies)
    reserve(s.printed, s.printed_size + copies)
    for n in range(copies):
        s.printed[s.printed_size + n] = message
    s.printed_size += copies
    acknowledges = item(s, item(s, message, 0), 1) >> 1 == ACKNOWLEDGING and size_of(s, message) > 2
    return pair(s, SEND, item(s, message, 2), NIL) if acknowledges else 0


@kernel
def _delay(s: State, after: int) -> float:
    word = item(s, after, 0)
    if not to_level(s, word) >= 0:
        word = delay_in_python(s, word)
    return to_level(s, word)


@inline
def _delayed(s: State, after: int, copies: int) -> int:
    body = item(s, after, 1)
    return body if copies == 1 and is_node(body) else pair(s, PAR, body, copies << 1)


@kernel
def are_counted(s: State) -> bool:
    """Find each product's species, and say whether adding to cells is all that the products need."""
    for position in range(s.product_count):
        product = product_at(s, position)
        product.species = 0
        if is_message(s, product.node) and channel_of_message(s, product.node).flags & PRINTS != 0:
            return False
        if kind_of(s, product.node) != AFTER:
            product.species = species_of(s, product.node)
            if Species(s.records, product.species).bag != 0:
                return False
    return True


@kernel
def write_products(s: State, excess: int) -> None:
    """Add the steps and the changes that `deliver` would amount to at any time. The products are counted."""
    m, timers, drops = s.machine, 0, 0
    for position in range(s.product_count):
        product = product_at(s, position)
        species = Species(s.records, product.species)
        if species.at == 0:
            arrival = new_arrival(s, _delayed(s, product.node, product.copies), True)
            add_step(s, TIMER, constant_cell(s, _delay(s, product.node)), arrival)
            timers += 1
        elif species.channel != 0 and _drops(s, Channel(s.records, species.channel), excess):
            messages = Droppable(m.operand, new_operands(s, DROPPABLE_SIZE))
            messages.copies = constant_cell(s, float(product.copies))
            messages.occupancy = Channel(s.records, species.channel).occupancy
            messages.capacity = messages.occupancy + 1
            change_count(s, species, 1.0)
            messages.first_change, messages.last_change = keep_changes(s), s.changes
            add_step(s, DROP, messages.at, 0)
            product.species, drops = 0, drops + 1
    for position in range(s.product_count):
        product = product_at(s, position)
        if product.species != 0:
            change_count(s, Species(s.records, product.species), float(product.copies))
            if product.copies > _MANY:
                add_step(s, LARGE, Species(s.records, product.species).cell, 0)
    m.most_timers = max(m.most_timers, timers)
    reserve(m.taken, drops + 1)


@hosted
def _refuse_parts(s: State, count: int) -> None:
    limits.within(count, SPECIES, "messages and receipts from one step")


@hosted
def _refuse_lines(s: State, count: int) -> None:
    limits.within(count, LIST_LENGTH, "printed lines at once")
