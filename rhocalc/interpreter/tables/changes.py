"""Kernels: the changes to cells that the event in hand makes.

They are gathered at the end of the machine's own list of changes, so the machine applies them as it does any
effect. If they are worth keeping as the reaction's effect, they simply stay there.
"""

from rhocalc import limits
from rhocalc.engine.kernels.firing import fire
from rhocalc.engine.kernels.machine import UNUSED
from rhocalc.engine.kernels.timers import TIMER_SIZE
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.records import Channel, Link, Species
from rhocalc.limits import TIMERS
from rhocalc.native.host import hosted, reserve
from rhocalc.native.kernel import inline, kernel


@inline
def place_of(s: State, cell: int) -> int:
    """Where the event's change to a cell is, or -1."""
    at = s.change_of[cell]
    return at if s.first_change <= at < s.changes and s.machine.change_cell[at] == cell else -1


@inline
def change(s: State, cell: int, by: float) -> None:
    m, at = s.machine, place_of(s, cell)
    if at >= 0:
        m.change_by[at] += by
        return
    if s.changes >= len(m.change_by):
        reserve(m.change_by, s.changes + 1)
        reserve(m.change_cell, len(m.change_by))
    m.change_cell[s.changes], m.change_by[s.changes], s.change_of[cell] = cell, by, s.changes
    s.changes += 1


@inline
def change_count(s: State, species: Species, by: float) -> None:
    """Change a species' count, and the sums that it is part of."""
    change(s, species.cell, by)
    if species.channel != 0 and Channel(s.records, species.channel).feeds != 0:
        _change_sums(s, Channel(s.records, species.channel).feeds, by)


@kernel
def _change_sums(s: State, link: int, by: float) -> None:
    while link != 0:
        change(s, Link(s.records, link).item, by)
        link = Link(s.records, link).next


@inline
def coming_value(s: State, cell: int) -> float:
    at = place_of(s, cell)
    return float(s.machine.value[cell] + (s.machine.change_by[at] if at >= 0 else 0.0))


@inline
def drop_cancelled(s: State) -> None:
    m, kept = s.machine, s.first_change
    for at in range(s.first_change, s.changes):
        m.change_cell[kept], m.change_by[kept] = m.change_cell[at], m.change_by[at]
        s.change_of[m.change_cell[at]] = kept
        kept += int(m.change_by[at] != 0)
    s.changes = kept


@inline
def keep_changes(s: State) -> int:
    """End a range of changes that stays, and give where it starts."""
    first, s.first_change = s.first_change, s.changes
    return first


@kernel
def perform(s: State, first: int, last: int, counter: int, steps: int) -> int:
    """Have the machine apply an effect. Its first arrival is a spare row for this."""
    rows = s.machine.arrival
    rows[0], rows[1], rows[2], rows[3] = first, last, counter, steps
    return fire(s.machine, rows, 0)


@inline
def apply_changes(s: State) -> None:
    if s.changes > s.first_change:
        perform(s, s.first_change, s.changes, UNUSED, 0)
        s.machine.value[UNUSED], s.changes = 0.0, s.first_change


@kernel
def make_timer_room(s: State, extra: int) -> None:
    m = s.machine
    if m.timers + m.most_timers + extra > m.timer_room:
        if m.timers + extra > TIMERS:
            _refuse_timers(s, m.timers + extra)
        reserve(m.timer, TIMER_SIZE * (m.timers + m.most_timers + extra))
        m.timer_room = len(m.timer) // TIMER_SIZE


@hosted
def _refuse_timers(s: State, count: int) -> None:
    limits.within(count, TIMERS, "pending `after`s")
