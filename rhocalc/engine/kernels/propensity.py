"""Kernels: a reaction's propensity, and keeping it up to date."""

import math

from rhocalc.engine.kernels.factors import through
from rhocalc.engine.kernels.instants import set_instant_weight, timing_of
from rhocalc.engine.kernels.machine import INSTANT, MOVES, Gate, Machine
from rhocalc.engine.kernels.moving import bound
from rhocalc.engine.kernels.pools import first_member, pool_of, resum, summed
from rhocalc.engine.kernels.sum_tree import mark, put
from rhocalc.engine.kernels.threshold_groups import Header, threshold_propensity
from rhocalc.engine.kernels.traces import Trace
from rhocalc.engine.kernels.windows import WINDOW_SIZE, Window
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.random import uniform


@inline
def propensity(m: Machine, reaction: int) -> float:
    """A reaction's propensity, or an instant reaction's weight, computed from the cells.

    It is infinite when Python has to look: the rate is negative or not finite, or the products are needed.
    For a member of a pool, it lacks the shared factor.
    """
    a = _product(m, reaction)
    return a if a >= 0 else math.inf


@kernel
def current(m: Machine, reaction: int) -> float:
    """The present propensity of a reaction in a settled network, or the weight of an instant one."""
    timing = timing_of(m, reaction)
    if timing & MOVES != 0:
        return propensity(m, reaction)
    return float(m.instant_sums[m.special_room + reaction]) if timing != 0 else summed(m, reaction)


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
    stamp = Header(m.operand, -steps).stamp
    if m.value[stamp] != m.epoch:
        m.value[stamp], m.value[stamp + 1] = m.epoch, threshold_propensity(m, -steps, a)
    return float(m.value[stamp + 1])


@inline
def _update(m: Machine, reaction: int) -> None:
    a = _product(m, reaction)
    if m.pooled_size | m.special_keys == 0 or pool_of(m, reaction) | timing_of(m, reaction) == 0:
        put(m, reaction, a)
    elif timing_of(m, reaction) == 0:
        _update_pool(m, reaction, a)
    else:
        _update_special(m, reaction, a, False)


@kernel
def _update_special(m: Machine, reaction: int, a: float, is_renewal: bool) -> None:
    timing = timing_of(m, reaction)
    if timing & MOVES != 0:
        a = bound(m, reaction, a, is_renewal)
    if timing & INSTANT != 0 and 0 <= a < math.inf:
        set_instant_weight(m, reaction, a)
        a = 0.0
    put(m, reaction, a)


@kernel
def renew(m: Machine, reaction: int) -> None:
    """Give a moving reaction a new window, when nothing has changed but the time."""
    _update_special(m, reaction, _product(m, reaction), True)


@kernel
def survives_thinning(m: Machine, reaction: int) -> bool:
    """Whether a reaction that was drawn from the sum tree is to fire at the present time."""
    if timing_of(m, reaction) == 0:
        return True
    a, upper = _product(m, reaction), m.propensities[reaction]
    if a < math.inf and uniform(m.random) * upper < a:
        Window(m.window, WINDOW_SIZE * reaction).renewals = 0.0
        return True
    if not upper / 8 <= a < math.inf:
        _update_special(m, reaction, a, True)
    return False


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
    # With no pools and no special keys, one comparison tells a plain reaction from a gate.
    first_plain = 0 if m.pooled_size | m.special_keys == 0 else 2**31
    for change in range(first, last):
        link = m.first_reader[m.change_cell[change]]
        while link != 0:
            reader, link = m.reader[link], m.reader[link + 1]
            if reader >= first_plain:
                put(m, reader, _product(m, reader))
            elif reader >= 0:
                _update(m, reader)
            else:
                gate = Gate(m.operand, -reader)
                if m.value[gate.is_open] != (m.value[gate.occupancy] <= m.value[gate.limit]):
                    m.value[gate.is_open] = 1 - m.value[gate.is_open]
                    refresh_readers(m, gate.is_open)


@kernel
def refresh_escaped(m: Machine) -> None:
    """Recompute the reactions that read a trace which was written outside its guard."""
    while m.escaped != 0:
        cell = m.escaped
        trace = Trace(m.value, cell)
        m.escaped, trace.next_escaped = int(trace.next_escaped), 0.0
        refresh_readers(m, cell)


@kernel
def refresh_readers(m: Machine, cell: int) -> None:
    link = m.first_reader[cell]
    while link != 0:
        _update(m, m.reader[link])
        link = m.reader[link + 1]


@kernel
def settle(m: Machine) -> None:
    """Give each new or stale reaction its propensity."""
    m.epoch += 1
    refresh_escaped(m)
    for n in range(m.settled, m.reactions + m.stales):
        _update(m, n if n < m.reactions else m.stale[n - m.reactions])
    m.settled, m.stales = m.reactions, 0
