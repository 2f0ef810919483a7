"""What the engines' shortcuts have in common: operations on a machine's arrays as wholes."""

import copy
from array import array
from typing import Any, NamedTuple

lazy import numpy as np
lazy from numpy.typing import NDArray

from rhocalc.engine.kernels.machine import INSTANT, MOVES, STATE_ARRAYS, Effect, Machine
from rhocalc.engine.kernels.pools import Pool, shared
from rhocalc.engine.kernels.propensity import current
from rhocalc.engine.kernels.traces import Trace

_ADDRESSES = ("routine", "interpreter", "interpreter_state")  # each machine has its own
_SCALARS = [name for name in Machine.scalars if name not in _ADDRESSES]
_WRITTEN, _WRITTEN_LOW, _TIME_CONSTANT = map(Trace.fields.index, ("written", "written_low", "time_constant"))
_SHORT = 64  # a patch keeps an array of this length whole


class MachinePatch(NamedTuple):
    arrays: dict[str, tuple[Any, Any]]  # (positions, their bits), or (None, the whole array)
    scalars: list[float]

    @property
    def size(self) -> int:
        return 200 + 2 * sum(len(values) for _, values in self.arrays.values())

    def apply(self, engine: Any) -> None:
        m = engine.machine
        for name, (where, values) in self.arrays.items():
            if where is None:
                setattr(m, name, copy.copy(values))
            else:
                _bits(getattr(m, name))[where] = values
        for name, value in zip(_SCALARS, self.scalars, strict=True):
            setattr(m, name, value)


def patches(old: Machine, new: Machine) -> tuple[MachinePatch, MachinePatch]:
    """From the new to the old and the reverse, for two machines that share their tables."""
    back, forth = (MachinePatch({}, [getattr(m, name) for name in _SCALARS]) for m in (old, new))
    for name in STATE_ARRAYS:
        was, now = getattr(old, name), getattr(new, name)
        if len(was) != len(now) or len(now) <= _SHORT:
            back.arrays[name], forth.arrays[name] = (None, was), (None, now)
        else:
            where = differing(was, now)
            back.arrays[name], forth.arrays[name] = (where, _bits(was)[where]), (where, _bits(now)[where])
    return back, forth


def differing(one: array[Any], other: array[Any]) -> NDArray[np.intp]:
    unequal: NDArray[np.bool_] = _bits(one) != _bits(other)
    return unequal.nonzero()[0]


def _bits(values: array[Any]) -> NDArray[Any]:
    return np.frombuffer(values, f"u{values.itemsize}")


def view(values: array[Any]) -> NDArray[Any]:
    """The same memory. The array cannot grow while the view lives."""
    return np.frombuffer(values, values.typecode)


def read_cells(m: Machine, cells: NDArray[np.intp], are_traces: bool) -> NDArray[np.float64]:
    value = np.frombuffer(m.value)
    levels: NDArray[np.float64] = value[cells]
    if are_traces:
        age = (m.time - value[cells + _WRITTEN]) + (m.time_low - value[cells + _WRITTEN_LOW])
        levels *= np.exp(-np.maximum(age, 0) / value[cells + _TIME_CONSTANT])
    return levels


def write_cells(m: Machine, cells: NDArray[np.intp], levels: NDArray[np.float64], are_traces: bool) -> None:
    value = np.frombuffer(m.value)
    value[cells] = levels
    if are_traces:
        value[cells + _WRITTEN], value[cells + _WRITTEN_LOW] = m.time, m.time_low
    # The kernel prices every reaction again in less time than Python takes to find the readers.
    m.settled = m.stales = 0


def timings(m: Machine, reactions: NDArray[np.intp]) -> NDArray[np.uint8]:
    """The flags INSTANT and MOVES of each reaction's key."""
    if not m.special_keys:
        return np.zeros(len(reactions), np.uint8)
    return view(m.timing)[Effect(view(m.effect), 4 * reactions).key_cell]  # type: ignore[arg-type, no-any-return]


def propensities(m: Machine, blocked: bool) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The reactions whose propensity is now 0, or all the others, each with its propensity."""
    found = np.frombuffer(m.propensities)[: m.reactions]
    if m.pooled_size | m.special_keys:
        found = found.copy()
    if m.pooled_size:
        pools, places = view(m.membership)[: 2 * m.reactions].reshape(-1, 2).T
        members = np.flatnonzero(pools)
        distinct, own = np.unique(pools[members], return_inverse=True)
        factors = np.array([shared(m, pool, 1.0) for pool in distinct.tolist()])
        pool = Pool(view(m.operand), pools[members])
        parts = np.frombuffer(m.pooled)[pool.heap + pool.room + places[members]]
        found[members] = parts * np.where(parts > 0, factors[own], 0)
    if m.special_keys:
        flags = timings(m, np.arange(m.reactions))
        instant, moving = np.flatnonzero(flags == INSTANT), np.flatnonzero(flags & MOVES)
        found[instant] = np.frombuffer(m.instant_sums)[m.special_room + instant]
        found[moving] = [current(m, reaction) for reaction in moving.tolist()]
    reactions = (found == 0 if blocked else found != 0).nonzero()[0]
    return reactions, found[reactions]
