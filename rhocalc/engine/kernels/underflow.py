"""Kernels: telling a propensity that is 0 from one that is too small for a float."""

from rhocalc.engine.kernels.factors import after_step
from rhocalc.engine.kernels.instants import timing_of
from rhocalc.engine.kernels.machine import END, MOVES, Machine
from rhocalc.engine.kernels.pools import Pool, pool_of
from rhocalc.engine.kernels.threshold_groups import Header, has_positive_group
from rhocalc.native.kernel import inline, kernel


@kernel
def underflowed(m: Machine) -> int:
    """In a network whose total is 0, a reaction none of whose factors is 0, or -1."""
    value, factor = m.value, m.factor
    for reaction in range(m.reactions):
        at, steps = 4 * reaction, factor[4 * reaction + 3]
        if value[factor[at]] == 0 or value[factor[at + 1]] == 0 or value[factor[at + 2]] == 0:
            continue
        pool = pool_of(m, reaction)
        if timing_of(m, reaction) & MOVES != 0:  # such a rate may fade away
            continue
        if m.coefficient[reaction] == 0 or (pool != 0 and _has_zero(m, Pool(m.operand, pool).shared_steps)):
            continue
        if steps >= 0 and not _has_zero(m, steps):
            return reaction
        if steps < 0:
            header = Header(m.operand, -steps)
            if not (_has_zero(m, header.gates) or _has_zero(m, header.factors)) and has_positive_group(
                m, -steps
            ):
                return reaction
    return -1


@inline
def _has_zero(m: Machine, at: int) -> bool:
    while m.step[at] != END:
        if after_step(m, at, 1.0) == 0:
            return True
        at += 3
    return False
