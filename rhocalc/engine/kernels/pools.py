"""Kernels: pools, in which reactions that share a factor are summed without it.

A change to the factor, such as a common supply or a global weight, then costs one product and not one per
reaction. The pool's whole propensity stands in the main tree, at the leaf of its first member.
"""

from rhocalc.engine.kernels.factors import through
from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.random import uniform
from rhocalc.native.struct import Floats, Record


class Pool(Record):
    """A pool's operands."""

    shared_steps: int
    heap: int  # the offset in `m.pooled` of a binary heap of the members' sums
    room: int  # its number of leaves
    members: int  # the operand offset of a list of reactions
    size: int


@inline
def set_in_heap(sums: Floats, heap: int, node: int, value: float) -> float:
    """Write a leaf of the binary heap of sums at an offset, and give the new total."""
    sums[heap + node] = value
    while node > 1:
        value += sums[heap + (node ^ 1)]
        node >>= 1
        sums[heap + node] = value
    return value


@inline
def draw_from_heap(m: Machine, sums: Floats, heap: int, room: int) -> int:
    """The position of a leaf, drawn in proportion to its value."""
    node, target = 1, uniform(m.random) * sums[heap + 1]
    while node < room:
        left = sums[heap + 2 * node]
        passes = int(target >= left) & int(sums[heap + 2 * node + 1] > 0)
        target -= passes * left
        node = 2 * node + passes
    return node - room


@inline
def pool_of(m: Machine, reaction: int) -> int:
    """The offset of its pool's operands, or 0 for a reaction that is in none."""
    return int(m.membership[2 * reaction]) if m.pooled_size != 0 else 0


@inline
def first_member(m: Machine, pool: int) -> int:
    return int(m.operand[Pool(m.operand, pool).members])


@inline
def shared(m: Machine, pool: int, part: float) -> float:
    """A part of a propensity, times the pool's factor."""
    return through(m, Pool(m.operand, pool).shared_steps, part)


@kernel
def resum(m: Machine, pool: int, reaction: int, part: float) -> float:
    """Give a member its own part of its propensity, and give the pool's propensity."""
    header = Pool(m.operand, pool)
    leaf = header.room + m.membership[2 * reaction + 1]
    return shared(m, pool, set_in_heap(m.pooled, header.heap, leaf, part))


@kernel
def draw(m: Machine, pool: int) -> int:
    header = Pool(m.operand, pool)
    return int(m.operand[header.members + draw_from_heap(m, m.pooled, header.heap, header.room)])


@inline
def summed(m: Machine, reaction: int) -> float:
    """What the sums hold for a reaction, with its pool's factor."""
    pool = pool_of(m, reaction)
    if pool == 0:
        return float(m.propensities[reaction])
    header = Pool(m.operand, pool)
    return shared(m, pool, m.pooled[header.heap + header.room + m.membership[2 * reaction + 1]])
