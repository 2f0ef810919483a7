"""Kernels: making room for new reactions in the sum tree, the pools and the other arrays that sampling uses.

An array may be longer than the part in use. What lies beyond that part is zeroed as it comes into use.
"""

from typing import Any

from rhocalc.engine.kernels.machine import ROOT, Machine
from rhocalc.engine.kernels.pools import Pool
from rhocalc.engine.kernels.sum_tree import first_child, set_depth
from rhocalc.engine.kernels.windows import WINDOW_SIZE
from rhocalc.native.host import reserve
from rhocalc.native.kernel import inline, kernel


@kernel
def make_room(m: Machine) -> None:
    """Give every reaction a leaf. Call it after adding reactions, and before settling them."""
    if m.pooled_size != 0:
        _cover_membership(m, m.reactions)
    if m.special_keys != 0 and m.special_room <= m.reactions:
        m.special_room, m.settled = max(m.special_room, 2), 0
        while m.special_room <= m.reactions:
            m.special_room *= 2
        _zero(m.instant_sums, 0, 2 * m.special_room)
        _zero(m.soonest, 0, 2 * m.special_room)
        _zero(m.window, 0, WINDOW_SIZE * m.special_room)
    if m.leaf_room > m.reactions:
        return
    leaves, room, nodes = ROOT + 1, 8, m.leaves + m.leaf_room
    while room < m.reactions:
        leaves, room = first_child(leaves), 8 * room
    if leaves != m.leaves:
        set_depth(m, leaves, room)
        nodes = 0
    size = min(room, (m.reactions + m.reactions // 4) // 8 * 8 + 8)
    _zero(m.tree, nodes, leaves + size)
    _zero(m.marked, nodes, leaves + size)
    _zero(m.propensities, m.leaf_room, size)
    m.leaf_room = size


@kernel
def clear_reactions(m: Machine) -> None:
    """Forget every reaction and pool. No array shrinks, and `make_room` must come before the next draw."""
    m.reactions = m.settled = m.stales = m.sums = m.escaped = m.takes = m.overflowed = 0
    m.leaves = m.leaf_room = m.special_room = m.pooled_size = m.membership_room = 0


@kernel
def join_pool(m: Machine, pool: int, reaction: int, free_operand: int) -> int:
    """Add a reaction to a pool, and give the first operand that is still free.

    A full pool moves its list of members to `free_operand`, with room for twice as many (or for one).
    """
    header = Pool(m.operand, pool)
    size = header.size
    if size == header.room:
        room = max(2 * size, 1)
        reserve(m.operand, free_operand + room)
        header = Pool(m.operand, pool)
        for position in range(size):
            m.operand[free_operand + position] = m.operand[header.members + position]
        _widen_heap(m, header.heap, size)
        header.heap, header.room, header.members = m.pooled_size, room, free_operand
        m.pooled_size += 2 * room
        free_operand += room
    m.operand[header.members + size] = reaction
    header.size = size + 1
    _cover_membership(m, reaction + 1)
    m.membership[2 * reaction], m.membership[2 * reaction + 1] = pool, size
    return free_operand


@inline
def _widen_heap(m: Machine, heap: int, leaves: int) -> None:
    """Copy a heap to the end of `pooled`, as the left half of one that is twice as wide."""
    wider, width = m.pooled_size, 1
    _zero(m.pooled, wider, wider + max(4 * leaves, 2))
    if leaves != 0:
        m.pooled[wider + 1] = m.pooled[heap + 1]
    while width <= leaves:
        for node in range(width):
            m.pooled[wider + 2 * width + node] = m.pooled[heap + width + node]
        width *= 2


@inline
def _cover_membership(m: Machine, reactions: int) -> None:
    if reactions > m.membership_room:
        _zero(m.membership, 2 * m.membership_room, 2 * reactions)
        m.membership_room = reactions


@inline
def _zero(values: Any, first: int, last: int) -> None:
    """Make an array reach to `last`, with zeros from `first` on."""
    for n in range(first, min(last, len(values))):
        values[n] = 0
    reserve(values, last)
