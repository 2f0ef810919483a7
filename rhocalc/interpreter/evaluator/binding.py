"""Kernel: the instructions that refer to the configuration.

They classify a channel, price a reaction, and list the cells that a key's generated code works on.
"""

import math

from rhocalc import limits
from rhocalc.calculus.values import Undefined, number
from rhocalc.engine.codegen.underflow import unless_lost
from rhocalc.engine.kernels.machine import RATE
from rhocalc.engine.network.network import add_drawn_weight
from rhocalc.interpreter.bytecode.instructions import (
    ARRIVAL,
    ASK,
    CAPACITY,
    CLAIM,
    CONSTANT,
    COUNT_CHANNEL,
    DEFER,
    FACTOR,
    FEED,
    FIND_ENTRY,
    MAKE_DRAWN,
    MAKE_TRACE,
    MAKE_WEIGHT,
    MESSAGES,
    OCCUPANCY,
    PAYLOADS,
    READ_CELL,
    READ_WEIGHT,
    RECALL,
    REFINE,
    REMEMBER,
    ROWS,
    SCALE,
    SPLIT,
    STEP,
    TOUCH,
    TOUCHED,
    WATCH,
    WIDTH,
    WRITE_CELL,
    WRITE_UNDEFINED,
)
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.bags import Bag, copies_at
from rhocalc.interpreter.tables.entries import (
    add_entry,
    dense_cell,
    exact_value,
    is_met,
    new_trace,
    new_weight,
    refine,
)
from rhocalc.interpreter.tables.lookups import channel_of, constant_cell, new_arrival, occupancy_of
from rhocalc.interpreter.tables.records import (
    DROPS,
    SPLITS,
    Channel,
    Link,
    Species,
    Update,
    add_factor,
    linked,
    new_cell,
    new_operands,
    new_record,
    touch,
)
from rhocalc.interpreter.values.arithmetic import to_level
from rhocalc.interpreter.values.equality import equal, look_up
from rhocalc.interpreter.values.heap import (
    LIST,
    LOOKUP,
    NOTHING,
    gather,
    item,
    link_of,
    push,
    set_link,
    size_of,
)
from rhocalc.limits import LIST_LENGTH
from rhocalc.native.host import hosted, reserve
from rhocalc.native.kernel import inline, kernel

UNDECIDED = 2  # in `s.claims`, this or more leaves the claim to Python


@kernel
def look_up_arguments(s: State, kind: int, arguments: int) -> int:
    start = s.stack_size
    for n in range(s.arguments[arguments]):
        push(s, s.slots[s.arguments[arguments + 1 + n]])
    return look_up(s, kind, start)


@kernel
def bind(s: State, address: int) -> int:
    """Carry out one instruction, and give the address of the next."""
    operation, a, b, c = s.code[address], s.code[address + 1], s.code[address + 2], s.code[address + 3]
    cell = dense_cell(s, c) if operation == FIND_ENTRY else 0
    if cell != 0:
        s.slots[b] = cell << 1
        return a if is_met(s, cell) else address + WIDTH
    if operation == FIND_ENTRY or operation == RECALL:
        key = look_up_arguments(s, LOOKUP, c)
        found = link_of(s, key)
        if found != 0 and operation == RECALL:
            found = _recall(s, Update(s.records, found))
        s.slots[b] = found << 1 if found != 0 else key
        return a if found != 0 else address + WIDTH
    if operation == READ_WEIGHT or operation == READ_CELL:
        cell = s.slots[b] >> 1 if operation == READ_WEIGHT else b
        result, s.impure = exact_value(s, cell), 1
        if result == NOTHING:
            result = _large_value(s, cell)
        s.slots[a] = result
    elif operation == MESSAGES or operation == PAYLOADS:
        s.slots[a] = _messages(s, b, operation == PAYLOADS)
    elif operation == WRITE_CELL:
        s.machine.value[a] = to_level(s, s.slots[b])
    elif operation == WRITE_UNDEFINED:
        _require_undefined(s)
        s.machine.value[a] = math.nan
    elif FEED <= operation <= SPLIT:
        _classify(s, operation, a, b)
    elif operation == CLAIM:
        _claim(s, a, s.slots[b])
    elif operation == ASK:
        s.claims += UNDECIDED
    elif operation == SCALE:
        level = to_level(s, s.slots[a])
        scaled = s.coefficient / level if b == 1 else s.coefficient * level
        s.coefficient = unless_lost(scaled, s.coefficient, level)
    elif operation == FACTOR:
        add_factor(s, c, s.slots[a] >> 1, 0)
        s.uses[s.slots[a] >> 1] += b
    elif operation == STEP:
        add_factor(s, RATE, b, s.slots[c] >> 1)
        s.common_reads = s.slots[a] >> 1
    elif operation == TOUCH:
        touch(s, s.slots[a] >> 1)
    elif operation == WATCH:
        _watch(s, a, b)
    elif operation == REFINE:
        refine(s, s.slots[a] >> 1, s.slots[b])
    elif operation == ROWS:
        start = s.slots[b] >> 1
        if a != 0:
            _merge_rows(s, start + 1, c)
        s.stack[start] = (s.stack_size - start - 1) // c << 1
    elif operation == REMEMBER:
        set_link(s, s.slots[b], remember(s, s.slots[a] >> 1, s.slots[c] >> 1))
    else:
        s.slots[a] = _numbered(s, operation, b, c) << 1
    return address + WIDTH


@inline
def _numbered(s: State, operation: int, b: int, c: int) -> int:
    """The cell, arrival or offset that an instruction gives."""
    if operation == TOUCHED:
        return s.touched_size
    if operation == DEFER:
        return _defer_fault(s)
    word = s.slots[b]
    if operation == MAKE_WEIGHT:
        return new_weight(s, word, s.slots[c])
    if operation == MAKE_DRAWN:
        return _new_drawn_weight(s, word, item(s, s.slots[c], 0) >> 1, item(s, s.slots[c], 1) >> 1)
    if operation == MAKE_TRACE:
        return new_trace(s, word, to_level(s, s.slots[c]))
    if operation == CONSTANT:
        return constant_cell(s, to_level(s, word))
    if operation == OCCUPANCY:
        return occupancy_of(s, channel_of(s, word))
    if operation == ARRIVAL:
        s.timers_bound += 1
        return new_arrival(s, word, False)
    return _move_to_operands(s, word >> 1)


@inline
def _classify(s: State, operation: int, a: int, b: int) -> None:
    channel = Channel(s.records, s.channel)
    if operation == FEED:
        channel.feeds = linked(s, a, channel.feeds)
    elif operation == SPLIT:
        channel.flags |= SPLITS
    elif operation == COUNT_CHANNEL:
        occupancy_of(s, channel.at)
    elif operation == CAPACITY:
        cell, bound = occupancy_of(s, channel.at) + 1, to_level(s, s.slots[a])
        if bound < s.machine.value[cell] or (bound == s.machine.value[cell] and b != 0):
            s.machine.value[cell] = bound
            channel.flags = channel.flags & ~DROPS | DROPS * b


@inline
def _claim(s: State, key: int, indices: int) -> None:
    """A key may claim a redex in several ways, which is one claim if its indices agree."""
    if s.claims == 0:
        s.claims, s.claimed_key, s.claimed_indices = 1, key, indices
    elif key != s.claimed_key or not equal(s, indices, s.claimed_indices):
        s.claims += 1


@inline
def _watch(s: State, cell: int, follows_propensity: int) -> None:
    m = s.machine
    if follows_propensity == 0:
        touch(s, -cell)
    else:
        reserve(m.summed, 2 * m.sums + 2)
        m.summed[2 * m.sums], m.summed[2 * m.sums + 1] = cell, s.pricing
        m.sums += 1


@kernel
def remember(s: State, operands: int, first: int) -> int:
    """A record of some operands, and of the cells that were touched from a position on."""
    update = Update(s.records, new_record(s, 2 + s.touched_size - first))
    update.operands, update.size = operands, s.touched_size - first
    for n in range(update.size):
        s.records[update.end + n] = s.touched[first + n]
    return update.at


@inline
def _recall(s: State, known: Update) -> int:
    for n in range(known.size):
        touch(s, s.records[known.end + n])
    return known.operands


@inline
def _move_to_operands(s: State, start: int) -> int:
    offset = new_operands(s, s.stack_size - start)
    for n in range(s.stack_size - start):
        s.machine.operand[offset + n] = s.stack[start + n] >> 1
    s.stack_size = start
    return offset


@inline
def _merge_rows(s: State, start: int, width: int) -> None:
    """Join each row to the run that it continues. A row's header is the length of its run."""
    stack, end = s.stack, start
    for row in range(start, s.stack_size, width):
        last, continues = end - width, end > start
        for n in range(1, width):
            continues = continues and stack[row + n] == stack[last + n] + stack[last]
        if continues:
            stack[last] += 2
        else:
            for n in range(width):
                stack[end + n] = stack[row + n]
            end += width
    s.stack_size = end


@kernel
def _messages(s: State, cell: int, first_values: bool) -> int:
    """The messages that a cell counts, or their first values, in no particular order."""
    start = s.stack_size
    if s.machine.value[cell] > LIST_LENGTH and first_values:
        _refuse_payloads(s, int(s.machine.value[cell]))
    for n in range(s.species_count if s.machine.value[cell] != 0 else 0):
        species = Species(s.records, s.species[n])
        count = int(s.machine.value[species.cell])
        if count == 0 or species.channel == 0 or not _feeds(s, Channel(s.records, species.channel), cell):
            continue
        bag = Bag(s.records, species.bag)
        for position in range(bag.size if bag.at != 0 else 1):
            message = s.members[bag.first + position] if bag.at != 0 else species.sample
            if not first_values:
                push(s, message)
            elif size_of(s, message) > 1:
                for _ in range(int(copies_at(s, bag, position)) if bag.at != 0 else count):
                    push(s, item(s, message, 1))
    return gather(s, LIST, start)


@inline
def _feeds(s: State, channel: Channel, cell: int) -> bool:
    link = Link(s.records, channel.feeds)
    while link.at != 0 and link.item != cell:
        link = Link(s.records, link.next)
    return link.at != 0


@hosted
def _new_drawn_weight(s: State, address: int, entry: int, operands: int) -> int:
    name, *indices = s.host.address_of(address)
    cell = new_cell(s, math.nan)
    add_drawn_weight(s.machine, s.host.theory.tables[name], tuple(indices), cell, entry, operands)
    return add_entry(s, address, cell)


@hosted
def _require_undefined(s: State) -> None:
    if not isinstance(s.host.fault, Undefined):
        raise s.host.fault.during_run("an observable")


@hosted
def _defer_fault(s: State) -> int:
    known = [error.args for error in s.host.deferred]
    if s.host.fault.args not in known:
        s.host.deferred.append(s.host.fault)
    return -1 - [*known, s.host.fault.args].index(s.host.fault.args)


@hosted
def _large_value(s: State, cell: int) -> int:
    return int(s.host.codec.encode(number(s.machine.value[cell])))


@hosted
def _refuse_payloads(s: State, count: int) -> None:
    limits.within(count, LIST_LENGTH, "payloads")
