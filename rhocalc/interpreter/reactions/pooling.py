"""Kernel: putting a new reaction in a pool, if many others have some of its factors.

A change to such a factor then costs one product for the pool, and not one for each reaction.
"""

from rhocalc.engine.kernels.allocation import join_pool
from rhocalc.engine.kernels.machine import AT_LEAST, RATE, RECTIFIED, TIMES
from rhocalc.engine.kernels.pools import Pool
from rhocalc.engine.network.pooling import CROWD
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.lookups import POOL, start_key
from rhocalc.interpreter.tables.records import add_reader, add_step, end_steps, new_operands
from rhocalc.interpreter.values.equality import look_up
from rhocalc.interpreter.values.heap import LOOKUP, item, link_of, push, set_link, size_of
from rhocalc.native.kernel import inline, kernel

POOL_SIZE = len(Pool.fields)


@inline
def reads_cell(operation: int) -> bool:
    """Whether a step has to be taken again whenever its cell x changes."""
    return operation == TIMES or operation == RECTIFIED or operation == AT_LEAST


@inline
def _uses(s: State, at: int, common: int) -> int:
    """How many reactions have had a factor, if events can change it."""
    if at == common:
        return int(s.uses[s.touched[s.common_reads]])
    return int(s.uses[s.factors[at + 1]]) if reads_cell(s.factors[at]) else 0


@kernel
def pool_factors(s: State, index: int, reactants: int) -> None:
    """Move the factors that far more reactions have than the others from `s.factors` to a pool."""
    factors, common, most = s.factors, -1, 0
    if 0 <= s.common_reads < s.touched_size:
        s.uses[s.touched[s.common_reads]] += 1
        for at in range(0, s.factors_size, 3):
            common = at if factors[at] == RATE else common
    for at in range(0, s.factors_size, 3):
        most = max(most, _uses(s, at, common))
    if most <= CROWD:
        return
    least, shared_reactants = max(CROWD, most // 2), 0
    for at in range(0, reactants, 3):
        shared_reactants += int(_uses(s, at, common) > least and factors[at + 2] == 0)
    if (
        shared_reactants > 1
    ):  # where each of some species pairs with each of others, every pair would be alone
        return
    start, kept, has_common = start_key(s, POOL), 0, common >= 0 and _uses(s, common, common) > least
    for at in range(0, s.factors_size, 3):
        is_shared = _uses(s, at, common) > least
        for n in range(3):
            if is_shared:
                push(s, factors[at + n] << 1)
            else:
                factors[kept + n] = factors[at + n]
        kept += 0 if is_shared else 3
    key = look_up(s, LOOKUP, start)
    if link_of(s, key) == 0:
        set_link(s, key, _new_pool(s, index, key, has_common))
    s.factors_size, s.touched_size = kept, s.common_reads if has_common else s.touched_size
    s.operands = join_pool(s.machine, link_of(s, key), index, s.operands)


@inline
def _new_pool(s: State, first_member: int, key: int, has_common: bool) -> int:
    """Only a pool's first member has to hear of a change to the shared factors."""
    pool, steps = Pool(s.machine.operand, new_operands(s, POOL_SIZE)), s.steps
    for at in range(1, size_of(s, key), 3):
        add_step(s, item(s, key, at) >> 1, item(s, key, at + 1) >> 1, item(s, key, at + 2) >> 1)
        if item(s, key, at) >> 1 != RATE:
            add_reader(s, item(s, key, at + 1) >> 1, first_member)
    for n in range(s.common_reads, s.touched_size if has_common else s.common_reads):
        add_reader(s, s.touched[n], first_member)
    pool.shared_steps = end_steps(s, steps)
    pool.heap = pool.room = pool.members = pool.size = 0
    return pool.at
