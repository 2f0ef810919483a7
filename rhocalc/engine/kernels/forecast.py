"""Kernels: a quicker way to select reactions, for as long as the events change no propensity.

That is so for Poisson input to a large network. A *guide* says where each slice of the random numbers starts
among the leaves, which saves descending the tree. A *forecast* selects the next few dozen reactions from a
copy of the generator, and waits for the memory of all of them together. The path is the same without either.
"""

from array import array

from rhocalc.engine.kernels.machine import CALL, ROOT, Effect, Machine
from rhocalc.engine.kernels.sum_tree import accept, is_large, select
from rhocalc.engine.kernels.traces import Trace
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import prefetch, word
from rhocalc.native.random import ahead, bits, exponential, scaled
from rhocalc.native.struct import Longs, Record, Struct, Words, struct

_EVENTS = 32  # in a forecast
_PAUSE = 2000  # draws, after several forecasts have gone wrong early
_NEVER = 2**62
_TRACE_END = Trace.fields.index("guard_high")


class Spot(Record):
    """Where a draw falls."""

    leaf: int
    rest: int  # how many quanta into it


@struct
class Forecast(Struct):
    moves = False

    guide: Longs  # a `Spot` for each slice
    slice_bits: int
    has_guide: int
    drawn: Words  # the random bits that are expected to select each event
    spots: Longs
    used: int
    failures: int  # forecasts in a row that went wrong early
    random: Words
    pause: int  # draws to make in the usual way first


def new_forecast(m: Machine) -> Forecast:
    slice_bits = min((m.reactions // 4).bit_length(), 18) if is_large(m) else 0
    return Forecast(
        guide=array("q", [0, 0]) * 2**slice_bits,
        slice_bits=slice_bits,
        drawn=array("Q", [0]) * _EVENTS,
        spots=array("q", [0, 0]) * _EVENTS,
        random=array("Q", [0]) * 4,
    )


@inline
def discard(forecast: Forecast, m: Machine) -> None:
    """Wait for a calm that pays for a guide. Call this after a change to the tree that bypasses `put`."""
    fits = forecast.slice_bits > 0 and m.reactions < 16 << forecast.slice_bits
    forecast.used, forecast.pause = _EVENTS, m.reactions // 4 if fits else _NEVER
    forecast.has_guide = m.tree_changed = 0


@inline
def select_next(forecast: Forecast, m: Machine) -> int:
    """What `select` gives."""
    forecast.pause -= 1
    if forecast.pause >= 0 or not (_holds(forecast, m) or _renew(forecast, m)):
        return select(m)
    bits(m.random)
    spot = Spot(forecast.spots, 2 * forecast.used)
    forecast.used += 1
    return accept(m, spot.leaf, spot.rest)


@inline
def _holds(forecast: Forecast, m: Machine) -> bool:
    is_usable = forecast.used < _EVENTS and m.tree_changed == 0
    return is_usable and bool(forecast.drawn[forecast.used] == ahead(m.random, 1))


@kernel
def _renew(forecast: Forecast, m: Machine) -> bool:
    if m.tree_changed != 0:
        discard(forecast, m)
        return False
    forecast.failures = forecast.failures + 1 if forecast.used < _EVENTS // 8 else 0
    if forecast.failures > 4:  # the events take random numbers of their own
        forecast.used, forecast.pause = _EVENTS, _PAUSE
        return False
    if forecast.has_guide == 0:
        _make_guide(forecast, m)
    forecast.used = 0
    for n in range(4):
        forecast.random[n] = m.random[n]
    for n in range(_EVENTS):
        forecast.drawn[n] = bits(forecast.random)
        prefetch(forecast.guide, _slice_of(forecast, n).at)
        exponential(forecast.random)
    for n in range(_EVENTS):
        prefetch(m.tree, _slice_of(forecast, n).leaf)
    for n in range(_EVENTS):
        start, spot = _slice_of(forecast, n), Spot(forecast.spots, 2 * n)
        past = scaled(forecast.drawn[n], m.tree[ROOT]) - _first_target(forecast, m, start.at >> 1)
        _find(m, spot, start.leaf, start.rest + past)
        prefetch(m.effect, 4 * (spot.leaf - m.leaves))
    _load_early(forecast, m)
    return True


@inline
def _slice_of(forecast: Forecast, event: int) -> Spot:
    return Spot(forecast.guide, 2 * int(forecast.drawn[event] >> word(64 - forecast.slice_bits)))


@inline
def _first_target(forecast: Forecast, m: Machine, number: int) -> int:
    return scaled(word(number) << word(64 - forecast.slice_bits), m.tree[ROOT])


@inline
def _find(m: Machine, spot: Spot, leaf: int, rest: int) -> None:
    while rest >= m.tree[leaf]:
        leaf, rest = leaf + 1, rest - m.tree[leaf]
    spot.leaf, spot.rest = leaf, rest


@kernel
def _make_guide(forecast: Forecast, m: Machine) -> None:
    leaf, before = m.leaves, 0
    for number in range(1 << forecast.slice_bits):
        spot, target = Spot(forecast.guide, 2 * number), _first_target(forecast, m, number)
        _find(m, spot, leaf, target - before)
        leaf, before = spot.leaf, target - spot.rest
    forecast.has_guide = 1


@inline
def _load_early(forecast: Forecast, m: Machine) -> None:
    """Follow each reaction to its steps, its update's operands, and the cells of the first two."""
    for depth in range(3):
        for n in range(_EVENTS):
            steps = Effect(m.effect, 4 * (Spot(forecast.spots, 2 * n).leaf - m.leaves)).steps
            if depth == 0:
                prefetch(m.step, steps)
            elif steps > 0 and m.step[steps] == CALL:
                first = m.step[steps + 2]
                if depth == 1:
                    prefetch(m.operand, first)
                elif first + 2 <= len(m.operand):
                    for at in range(first, first + 2):
                        prefetch(m.value, m.operand[at])
                        prefetch(m.value, m.operand[at] + _TRACE_END)
