"""Kernels: one step, which rewrites the term, pays the cost and runs the update."""

from rhocalc.engine.kernels.machine import (
    ASSUME,
    BODY,
    CALL,
    DROP,
    END,
    FIRED,
    LARGE,
    NEEDS_PRODUCTS,
    NEEDS_ROOM,
    NOT_FINITE,
    PICK,
    PRINT,
    PRINTED,
    TIMER,
    TOO_MANY,
    UNRESOLVED,
    Droppable,
    Effect,
    Machine,
    Member,
    SharedBody,
)
from rhocalc.engine.kernels.propensity import refresh, refresh_escaped
from rhocalc.engine.kernels.threshold_groups import pick
from rhocalc.engine.kernels.timers import schedule_after
from rhocalc.limits import COUNT
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import invoke
from rhocalc.native.struct import Ints


@inline
def fire(m: Machine, effects: Ints, index: int) -> int:
    """Apply a reaction's or an arrival's effect, and bring the propensities up to date."""
    status = ready(m, effects, index)
    if status == FIRED:
        status = rewrite(m, effects, index)
        m.epoch += 1
        effect = Effect(effects, 4 * index)
        refresh(m, effect.first_change, effect.last_change)
        if m.takes | m.escaped != 0:
            _refresh_rest(m)
    return status


@inline
def ready(m: Machine, effects: Ints, index: int) -> int:
    """FIRED if the effect can be applied as it stands, or else what Python has to supply first."""
    at = Effect(effects, 4 * index).steps
    if at == 0:
        return FIRED
    if at == UNRESOLVED:
        return NEEDS_PRODUCTS
    while m.step[at] == ASSUME:
        if m.value[m.step[at + 1]] != m.value[m.step[at + 2]]:
            return NEEDS_PRODUCTS
        at += 3
    return FIRED if m.timers + m.most_timers <= m.timer_room else NEEDS_ROOM


@inline
def rewrite(m: Machine, effects: Ints, index: int) -> int:
    """Change the cells, and nothing else. The effect must be `ready`."""
    effect = Effect(effects, 4 * index)
    m.value[effect.key_cell] += 1
    at = effect.steps
    if at != 0 and (m.step[at] != CALL or m.step[at + 3] != END):
        return _rewrite_in_steps(m, effects, index)
    _change(m, effect.first_change, effect.last_change, 1.0)
    return NOT_FINITE if at != 0 and invoke(m.routine, m, m.step[at + 1], m.step[at + 2]) != 0 else FIRED


@inline
def repeat(m: Machine, reaction: int, times: float) -> None:
    """`rewrite` some number of times, for an effect that has no steps."""
    effect = Effect(m.effect, 4 * reaction)
    m.value[effect.key_cell] += times
    _change(m, effect.first_change, effect.last_change, times)


@inline
def _change(m: Machine, first: int, last: int, times: float) -> None:
    for change in range(first, last):
        m.value[m.change_cell[change]] += times * m.change_by[change]


@kernel
def _rewrite_in_steps(m: Machine, effects: Ints, index: int) -> int:
    step, operand = m.step, m.operand
    effect = Effect(effects, 4 * index)
    at = effect.steps
    while step[at] == ASSUME:
        at += 3
    m.takes = 0
    if step[at] == PICK:
        pick(m, step[at + 1])
        at += 3
    body = step[at + 1] if step[at] == BODY else 0
    if body != 0:
        m.taken[m.takes] = body
        m.takes += 1
    for n in range(m.takes):
        taken = Member(operand, m.taken[n])
        _change(m, taken.first_change, taken.last_change, 1.0)
    _change(m, effect.first_change, effect.last_change, 1.0)
    body_steps = SharedBody(operand, body).steps if body != 0 else 0
    status = _perform(m, body_steps) if body_steps != 0 else FIRED
    return _perform(m, at) if status == FIRED else status


@kernel
def _perform(m: Machine, at: int) -> int:
    step, operand, value = m.step, m.operand, m.value
    status = FIRED
    while step[at] != END:
        operation, x, y = step[at], step[at + 1], step[at + 2]
        if operation == CALL:
            if invoke(m.routine, m, x, y) != 0:
                return NOT_FINITE
        elif operation == DROP:
            messages = Droppable(operand, x)
            fits = min(value[messages.copies], value[messages.capacity] - value[messages.occupancy])
            if fits != 0:  # in a saturated network most do not, and then nothing needs refreshing
                _change(m, messages.first_change, messages.last_change, fits)
                m.taken[m.takes] = x
                m.takes += 1
        elif operation == TIMER:
            schedule_after(m, value[x], y)
        elif operation == LARGE and value[x] > COUNT:
            return TOO_MANY
        elif operation == PRINT:
            status = PRINTED
        at += 3
    return status


@kernel
def _refresh_rest(m: Machine) -> None:
    """Recompute the readers of what a firing changed beyond its own list of changes."""
    for n in range(m.takes):
        taken = Member(m.operand, m.taken[n])
        refresh(m, taken.first_change, taken.last_change)
    m.takes = 0
    refresh_escaped(m)
