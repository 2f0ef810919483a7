"""Kernels: the things that are found by value, such as channels and constants.

Each is the link of a canonical node, so the heap's hash table is the only one.
"""

import math

from rhocalc.engine.kernels.machine import ARRIVED, ONE, UNRESOLVED
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.records import CHANNEL_SIZE, Channel, new_cell, new_record
from rhocalc.interpreter.values.equality import canonical, look_up
from rhocalc.interpreter.values.heap import (
    LOOKUP,
    is_node,
    link_of,
    push,
    set_link,
)
from rhocalc.native.host import reserve
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import signed_bits

# The first item of a LOOKUP node says what it is the key of. A filter has its routine's address instead.
NUMBERED_CHANNEL, PORT, MESSAGES, RECEIPTS, SINGLE, CONSTANT, GATE, POOL, ENTRY, LOOP, AT = range(-1, -12, -1)


@inline
def start_key(s: State, table: int) -> int:
    """Begin a key on the stack, and give where it starts."""
    push(s, table << 1)
    return s.stack_size - 1


@inline
def channel_of(s: State, word: int) -> int:
    node = canonical(s, word) if is_node(word) else key_of(s, NUMBERED_CHANNEL, word, 0)
    if link_of(s, node) <= 0:
        if link_of(s, node) < 0:  # it was linear until now
            reserve(s.evicted, s.evicted_size + 1)
            s.evicted[s.evicted_size] = -link_of(s, node)
            s.evicted_size += 1
        set_link(s, node, new_record(s, CHANNEL_SIZE))
    return link_of(s, node)


@kernel
def key_of(s: State, table: int, first: int, second: int) -> int:
    start = start_key(s, table)
    push(s, first)
    push(s, second)
    return look_up(s, LOOKUP, start)


@kernel
def occupancy_of(s: State, record: int) -> int:
    channel = Channel(s.records, record)
    if channel.occupancy == 0:
        channel.occupancy = new_cell(s, 0.0)
        new_cell(s, math.inf)
    return channel.occupancy


@kernel
def constant_cell(s: State, value: float) -> int:
    if value == 1:
        return ONE
    key = key_of(s, CONSTANT, signed_bits(value) >> 32 << 1, (signed_bits(value) & 0xFFFFFFFF) << 1)
    if link_of(s, key) == 0:
        set_link(s, key, new_cell(s, value))
    return link_of(s, key)


@kernel
def new_arrival(s: State, word: int, recurs: bool) -> int:
    """An arrival that does not recur gives its number back when it comes."""
    rows, index = s.machine.arrival, s.free_arrival
    if index != 0:
        s.free_arrival = rows[4 * index + 1]
    else:
        index = s.arrival_count
        s.arrival_count += 1
        reserve(rows, 4 * s.arrival_count)
        reserve(s.arriving, s.arrival_count)
    s.arriving[index] = word
    rows[4 * index], rows[4 * index + 1] = int(recurs), 0
    rows[4 * index + 2], rows[4 * index + 3] = ARRIVED, UNRESOLVED
    return int(index)
