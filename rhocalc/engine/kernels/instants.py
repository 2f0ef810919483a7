"""Kernels: instant reactions, which fire before any time passes.

Their leaves in the sum tree stay 0. Their weights are summed apart, in a binary heap of floats.
"""

from rhocalc.engine.kernels.machine import INSTANT, Effect, Machine
from rhocalc.engine.kernels.pools import draw_from_heap, set_in_heap
from rhocalc.native.kernel import inline, kernel


@inline
def timing_of(m: Machine, reaction: int) -> int:
    """The flags INSTANT and MOVES of a reaction's key."""
    return int(m.timing[Effect(m.effect, 4 * reaction).key_cell]) if m.special_keys != 0 else 0


@inline
def is_instant(m: Machine, reaction: int) -> bool:
    return timing_of(m, reaction) & INSTANT != 0


@inline
def instant_total(m: Machine) -> float:
    """The sum of the enabled instant reactions' weights. Time passes only while it is 0."""
    return float(m.instant_sums[1]) if m.special_keys != 0 else 0.0


@kernel
def set_instant_weight(m: Machine, reaction: int, weight: float) -> None:
    if m.instant_sums[m.special_room + reaction] != weight:
        set_in_heap(m.instant_sums, 0, m.special_room + reaction, weight)
    if weight > 0:
        m.alarm = 0.0


@kernel
def draw_instant(m: Machine) -> int:
    return draw_from_heap(m, m.instant_sums, 0, m.special_room)
