"""Kernels: the window of time in which each moving reaction's bound holds, and which window ends first.

`m.soonest` is a tournament over the reactions. A node holds 1 + the reaction under it whose window ends
first, or 0 if none ends.
"""

import math

from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.struct import Record


class Window(Record):
    expiry: float
    expiry_low: float
    width: float  # this and the next two are where the next search starts; 0 before the first search
    first_width: float  # of the first window after the configuration changed
    margin: float
    opened: float  # the time
    renewals: float  # since the reaction fired or the configuration changed


WINDOW_SIZE = len(Window.fields)


@inline
def first_to_end(m: Machine) -> int:
    """The reaction whose window ends first, or -1."""
    return int(m.soonest[1]) - 1 if m.special_keys != 0 else -1


@inline
def window_end(m: Machine, reaction: int) -> tuple[float, float]:
    if reaction < 0:
        return math.inf, 0.0
    window = Window(m.window, WINDOW_SIZE * reaction)
    return window.expiry, window.expiry_low


@kernel
def set_window_end(m: Machine, reaction: int, end: float, low: float) -> None:
    node, winner = m.special_room + reaction, reaction + 1 if end < math.inf else 0
    if winner == 0 and m.soonest[node] == 0:
        return
    window = Window(m.window, WINDOW_SIZE * reaction)
    window.expiry, window.expiry_low, m.soonest[node] = end, low, winner
    m.alarm = min(m.alarm, end)
    while node > 1:
        rival = int(m.soonest[node ^ 1])
        rival_end, rival_low = window_end(m, rival - 1)
        if rival_end < end or (rival_end == end and rival_low < low):
            winner, end, low = rival, rival_end, rival_low
        node >>= 1
        if m.soonest[node] == winner and winner != reaction + 1:
            return
        m.soonest[node] = winner
