"""Kernels: telling a propensity that is 0 from one that is too small for a float."""

from rhocalc.engine.kernels.factors import after_step
from rhocalc.engine.kernels.instants import timing_of
from rhocalc.engine.kernels.machine import END, MOVES, Machine
from rhocalc.engine.kernels.pools import Pool, pool_of
from rhocalc.engine.kernels.threshold_groups import Header, has_positive_group
from rhocalc.native.kernel import inline, kernel

SMALLEST = 5e-324  # the float that stands for a rate which is too small for one


@kernel
def underflowed(m: Machine) -> int:
    """In a network whose total is 0, a reaction none of whose factors is 0, or -1."""
    for reaction in range(m.reactions):
        if has_no_zero_factor(m, reaction):
            return reaction
    return -1


@inline
def has_no_zero_factor(m: Machine, reaction: int) -> bool:
    """If so, and its propensity is 0, then that has underflowed."""
    value, factor, at = m.value, m.factor, 4 * reaction
    if value[factor[at + 1]] == 0 or value[factor[at]] == 0 or value[factor[at + 2]] == 0:
        return False
    return m.coefficient[reaction] != 0 and _has_no_zero_step(m, reaction)


@kernel
def _has_no_zero_step(m: Machine, reaction: int) -> bool:
    steps, pool = m.factor[4 * reaction + 3], pool_of(m, reaction)
    if timing_of(m, reaction) & MOVES != 0:  # such a rate may fade away
        return False
    if pool != 0 and _has_zero(m, Pool(m.operand, pool).shared_steps):
        return False
    if steps >= 0:
        return not _has_zero(m, steps)
    header = Header(m.operand, -steps)
    return not (_has_zero(m, header.gates) or _has_zero(m, header.factors)) and has_positive_group(m, -steps)


@inline
def _has_zero(m: Machine, at: int) -> bool:
    while m.step[at] != END:
        if after_step(m, at, 1.0) == 0:
            return True
        at += 3
    return False
