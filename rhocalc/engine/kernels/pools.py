"""Kernels: pools, in which reactions that share a factor are summed without it.

A change to the factor, such as a common supply or a global weight, then costs one product and not one per
reaction. The pool's whole propensity stands in the main tree, at the leaf of its first member.

A pool's operands are a header and its members. Their sums are a binary heap of floats in `pooled`.
"""

from rhocalc.engine.kernels.factors import through
from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.random import uniform

SHARED_STEPS, HEAP, ROOM, MEMBERS = range(4)


@inline
def pool_of(m: Machine, reaction: int) -> int:
    """The offset of its operands, or 0 for a reaction that is in none."""
    return int(m.membership[2 * reaction]) if m.pooled_size != 0 else 0


@inline
def first_member(m: Machine, pool: int) -> int:
    return int(m.operand[m.operand[pool + MEMBERS]])


@inline
def shared(m: Machine, pool: int, part: float) -> float:
    """A part of a propensity, times the pool's factor."""
    return through(m, m.operand[pool + SHARED_STEPS], part)


@kernel
def resum(m: Machine, pool: int, reaction: int, part: float) -> float:
    """Give a member its own part of its propensity, and give the pool's propensity."""
    heap, node = m.operand[pool + HEAP], m.operand[pool + ROOM] + m.membership[2 * reaction + 1]
    m.pooled[heap + node] = part
    while node > 1:
        part += m.pooled[heap + (node ^ 1)]
        node >>= 1
        m.pooled[heap + node] = part
    return shared(m, pool, part)


@kernel
def draw(m: Machine, pool: int) -> int:
    heap, room, node = m.operand[pool + HEAP], m.operand[pool + ROOM], 1
    target = uniform(m.random) * m.pooled[heap + 1]
    while node < room:
        left = m.pooled[heap + 2 * node]
        passes = int(target >= left) & int(m.pooled[heap + 2 * node + 1] > 0)
        target -= passes * left
        node = 2 * node + passes
    return int(m.operand[m.operand[pool + MEMBERS] + node - room])


@inline
def current(m: Machine, reaction: int) -> float:
    """The propensity of a reaction in a settled network."""
    pool = pool_of(m, reaction)
    if pool == 0:
        return float(m.propensities[reaction])
    node = m.operand[pool + HEAP] + m.operand[pool + ROOM] + m.membership[2 * reaction + 1]
    return shared(m, pool, m.pooled[node])
