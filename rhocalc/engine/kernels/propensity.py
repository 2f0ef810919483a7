"""Kernels: a reaction's propensity, and keeping it up to date."""

import math

from rhocalc.engine.kernels.factors import through
from rhocalc.engine.kernels.machine import Machine
from rhocalc.engine.kernels.pools import first_member, pool_of, resum
from rhocalc.engine.kernels.sum_tree import mark, put
from rhocalc.engine.kernels.threshold_groups import threshold_propensity
from rhocalc.native.kernel import inline, kernel


@inline
def propensity(m: Machine, reaction: int) -> float:
    """Infinite when Python has to look: the rate is negative or not finite, or the products are needed.

    For a member of a pool, it lacks the shared factor.
    """
    a = _product(m, reaction)
    return a if a >= 0 else math.inf


@inline
def _product(m: Machine, reaction: int) -> float:
    value, factor, at = m.value, m.factor, 4 * reaction
    a: float = m.coefficient[reaction] * value[factor[at + 2]] * value[factor[at + 1]] * value[factor[at]]
    return a if factor[at + 3] == 0 else _further(m, reaction, a)


@kernel
def _further(m: Machine, reaction: int, a: float) -> float:
    steps = m.factor[4 * reaction + 3]
    if a == 0:
        return 0.0
    if steps > 0:
        return through(m, steps, a)
    # One firing may change many of a threshold's channels, and once is enough.
    stamp = m.operand[-steps]
    if m.value[stamp] != m.epoch:
        m.value[stamp], m.value[stamp + 1] = m.epoch, threshold_propensity(m, -steps, a)
    return float(m.value[stamp + 1])


@inline
def _update(m: Machine, reaction: int) -> None:
    a = _product(m, reaction)
    if pool_of(m, reaction) == 0:
        put(m, reaction, a)
    else:
        _update_pool(m, reaction, a)


@kernel
def _update_pool(m: Machine, reaction: int, part: float) -> None:
    pool = pool_of(m, reaction)
    if not 0 <= part < math.inf:
        mark(m, reaction)
        part = 0.0
    put(m, first_member(m, pool), resum(m, pool, reaction, part))


@inline
def refresh(m: Machine, first: int, last: int) -> None:
    """Recompute the reactions that read the cells of a range of changes."""
    for change in range(first, last):
        link = m.first_reader[m.change_cell[change]]
        while link != 0:
            reader, link = m.reader[link], m.reader[link + 1]
            if reader >= 0:
                _update(m, reader)
            elif m.value[m.operand[2 - reader]] != (
                m.value[m.operand[-reader]] <= m.value[m.operand[1 - reader]]
            ):
                _swing(m, m.operand[2 - reader])


@kernel
def _swing(m: Machine, gate: int) -> None:
    m.value[gate] = 1 - m.value[gate]
    link = m.first_reader[gate]
    while link != 0:
        _update(m, m.reader[link])
        link = m.reader[link + 1]


@kernel
def settle(m: Machine) -> None:
    """Give each new or stale reaction its propensity."""
    m.epoch += 1
    for n in range(m.settled, m.reactions + m.stales):
        _update(m, n if n < m.reactions else m.stale[n - m.reactions])
    m.settled, m.stales = m.reactions, 0
