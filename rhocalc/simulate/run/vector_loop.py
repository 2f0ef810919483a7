"""A shortcut for small mass-action networks: every propensity at every event, in vector lanes.

It takes the tree's quanta and the same random numbers, so it follows the same path.
Reactions come in blocks of four lanes, and each lane holds two or four consecutive ones, a row each.
"""

import math
from array import array
from collections.abc import Sequence

import numpy as np

from rhocalc.engine.kernels.clock import later
from rhocalc.engine.kernels.firing import repeat
from rhocalc.engine.kernels.machine import END, ONE, TIMES, Machine
from rhocalc.engine.kernels.propensity import settle
from rhocalc.engine.kernels.sum_tree import FEW_REACTIONS
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.lanes import Lanes, at_most, ceiling, lane, lanes, load, store
from rhocalc.native.random import coming, exponential, uniform
from rhocalc.native.struct import Floats, Ints, Struct, struct

WORTHWHILE = 32  # events, to repay setting up and writing back


@struct
class LaneTables(Struct):
    """A small network's factors and effects, laid out for the lanes."""

    moves = False

    blocks: int  # 0 if the network does not qualify
    rows: int  # in each block
    columns: int  # factors in each propensity
    place: Ints  # of each reaction among the lanes
    scaled: Floats  # its coefficient, in quanta
    cell: Ints  # of each factor
    offset: Floats
    delta: Floats  # for each reaction, and then for none, what it adds to each factor
    factor: Floats
    quanta: Floats
    cumulative: Floats
    fired: Floats
    due: float


UNFIT = LaneTables()


def tabulate(m: Machine) -> LaneTables:
    """It qualifies if each propensity is a product of cells, and each effect only changes counts."""
    if m.special_keys or m.drawn:
        return UNFIT
    products = []
    for reaction in range(m.reactions if m.reactions <= FEW_REACTIONS else 0):
        *cells, at = m.factor[4 * reaction : 4 * reaction + 4]
        product = [(cell, 0) for cell in reversed(cells) if cell != ONE]
        while at > 0 and m.step[at] == TIMES:
            product.append((m.step[at + 1], m.step[at + 2]))
            at += 3
        signs = [m.coefficient[reaction], *(m.value[cell] for cell, _ in product)]
        if m.coefficient[reaction] and (
            at < 0 or m.step[at] != END or m.effect[4 * reaction + 3] or min(signs) < 0
        ):
            return UNFIT
        products.append(product)
    rows, columns = 2 if len(products) <= 8 else 4, max([2, *map(len, products)])
    blocks = -(-len(products) // (4 * rows))
    if not blocks or columns > 4 or any(m.arrival):  # an `at` might turn a weight negative
        return UNFIT
    order = [
        rows * (4 * block + lane) + row for block in range(blocks) for row in range(rows) for lane in range(4)
    ]
    padded = [[*product, *[(ONE, 0)] * columns] for product in (*products, *[[]] * 15)]
    factors = [
        padded[r][column]
        for row in range(0, len(order), 4)
        for column in range(columns)
        for r in order[row : row + 4]
    ]
    delta = array("d")
    for reaction in range(m.reactions):
        first, last = m.effect[4 * reaction : 4 * reaction + 2]
        changes = dict(zip(m.change_cell[first:last], m.change_by[first:last], strict=True))
        delta.extend([changes.get(cell, 0) for cell, _ in factors])
    delta.extend([0] * len(factors))
    return LaneTables(
        blocks=blocks,
        rows=rows,
        columns=columns,
        place=array("i", [*map(order.index, range(len(order))), len(order)]),
        cell=array("i", [cell for cell, _ in factors]),
        offset=array("d", [offset for _, offset in factors]),
        delta=_aligned(delta),
        **{
            name: _aligned([0] * len(factors))
            for name in ("factor", "scaled", "quanta", "cumulative", "fired")
        },
    )


def _aligned(values: Sequence[float]) -> Floats:
    """On a cache line, since a vector that straddles two is slow to load just after it was stored."""
    room = np.empty(len(values) + 8)
    aligned = room[-room.ctypes.data % 64 // 8 :][: len(values)]
    aligned[:] = values
    return aligned


@inline
def _spread(x: float) -> Lanes:
    return lanes(x, x, x, x)


@inline
def _row(k: LaneTables, row: int, delta: int, columns: int) -> Lanes:
    """Apply the last event to the factors of four reactions, and give their quanta."""
    product = load(k.scaled, 4 * row)
    for column in range(columns):
        at = 4 * (row * columns + column)
        factor = load(k.factor, at) + load(k.delta, delta + at)
        store(k.factor, at, factor)
        product = product * factor
    product = ceiling(product)
    store(k.quanta, 4 * row, product)
    return product


@inline
def _block(k: LaneTables, block: int, delta: int, rows: int, columns: int, before: Lanes) -> Lanes:
    """Write a block's running sums, and give its total in every lane."""
    one = _row(k, rows * block, delta, columns)
    two = three = whole = one + _row(k, rows * block + 1, delta, columns)
    if rows == 4:
        third = _row(k, 4 * block + 2, delta, columns)
        three, whole = two + third, two + (third + _row(k, 4 * block + 3, delta, columns))
    beside = lanes(lane(whole, 1), lane(whole, 0), lane(whole, 3), lane(whole, 2))
    pairs = whole + beside
    across = lanes(lane(pairs, 2), lane(pairs, 3), lane(pairs, 0), lane(pairs, 1))
    before = before + lanes(0.0, lane(beside, 1), 0.0, lane(beside, 3))
    before = before + lanes(0.0, 0.0, lane(across, 2), lane(across, 3))
    store(k.cumulative, 16 * block, before + one)
    store(k.cumulative, 16 * block + 4, before + two)
    if rows == 4:
        store(k.cumulative, 16 * block + 8, before + three)
        store(k.cumulative, 16 * block + 12, before + whole)
    return pairs + across


@inline
def _passed(k: LaneTables, target: Lanes, rows: int) -> int:
    count = 0
    for row in range(rows):
        count += at_most(load(k.cumulative, 4 * row), target)
    return count


@inline
def _holds(k: LaneTables, reaction: int, target: float) -> bool:
    """Whether the target lies in a reaction's share, short of the quantum that was rounded up."""
    place = k.place[reaction]
    return bool(1 < k.cumulative[place] - target <= k.quanta[place])


@inline
def _events(
    k: LaneTables, m: Machine, horizon: float, most: int, blocks: int, rows: int, columns: int
) -> int:
    time, low, due, due_low, reaction = m.time, m.time_low, k.due, m.due_low, m.reactions
    least, highest = float(m.least), float(m.most)
    events = 0
    total = _spread(0.0)
    while True:
        saved = m.random[0], m.random[1], m.random[2], m.random[3]
        wait = exponential(m.random) * m.scale if events != 0 else 0.0
        drawn = _spread(coming(m.random))
        # One event seldom moves the shares much. So the next is guessed from the sums as they stood before
        # it, and the processor can work on both at once.
        guess = _passed(k, drawn * total, rows * blocks)
        delta = reaction * 4 * rows * blocks * columns
        total = _block(k, 0, delta, rows, columns, _spread(-0.0))  # unlike 0.0, this compiles to nothing
        for block in range(1, blocks):
            total = total + _block(k, block, delta, rows, columns, total)
        if not least <= lane(total, 0) < highest:
            m.random[0], m.random[1], m.random[2], m.random[3] = saved  # the wait needs another quantum
            due = math.nan if events != 0 else due
            break
        if events != 0:
            due, due_low = later(time, low, wait / lane(total, 0))
        if not due < horizon or events == most:
            break
        target, reaction = drawn * total, guess
        if not _holds(k, reaction, lane(target, 0)):
            reaction = _passed(k, target, rows * blocks)
            if not _holds(k, reaction, lane(target, 0)):
                break  # the tree settles it
        uniform(m.random)
        k.fired[reaction] += 1
        time, low = due, due_low
        events += 1
    m.time, m.time_low, k.due, m.due_low = time, low, due, due_low
    return events


@kernel
def burst(k: LaneTables, m: Machine, horizon: float, most: int) -> int:
    """Fire up to `most` events before the horizon, the first at `k.due`, which is left as the next's time."""
    for n in range(4 * k.rows * k.blocks * k.columns):
        k.factor[n] = m.value[k.cell[n]] - k.offset[n]
    for reaction in range(m.reactions):
        k.scaled[k.place[reaction]] = m.coefficient[reaction] * m.scale
    if k.columns != 2:
        events = _events(k, m, horizon, most, k.blocks, k.rows, k.columns)
    elif k.rows == 2:  # the commonest shapes get unrolled copies
        events = _events(k, m, horizon, most, 1, 2, 2)
    elif k.blocks == 1:
        events = _events(k, m, horizon, most, 1, 4, 2)
    elif k.blocks == 2:
        events = _events(k, m, horizon, most, 2, 4, 2)
    else:
        events = _events(k, m, horizon, most, k.blocks, 4, 2)
    for reaction in range(m.reactions):
        repeat(m, reaction, k.fired[reaction])
        k.fired[reaction] = 0.0
    m.settled = 0
    settle(m)
    return events
