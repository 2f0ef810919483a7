"""A shortcut for small mass-action networks: every propensity at every event, in vector lanes.

It takes the tree's sums in the tree's order, and the same random numbers, so it follows the same path.
Reactions come in blocks of four lanes, and each lane holds two or four consecutive ones, a row each.
"""

import math
from array import array
from collections.abc import Sequence

import numpy as np

from rhocalc.native.kernel import inline, kernel
from rhocalc.native.lanes import Lanes, at_most, lane, lanes, load, store
from rhocalc.native.random import coming, exponential, uniform
from rhocalc.native.struct import Floats, Ints, Struct, struct
from rhocalc.network.firing import repeat
from rhocalc.network.machine import END, ONE, TIMES, Machine
from rhocalc.network.propensity import settle

MOST_REACTIONS = 64
WORTHWHILE = 32  # events, to repay setting up and writing back


@struct
class Small(Struct):
    moves = False

    blocks: int  # 0 if the network does not qualify
    rows: int  # in each block
    columns: int  # factors in each propensity
    coefficient: Floats
    cell: Ints  # of each factor
    offset: Floats
    delta: Floats  # for each reaction, and then for none, what it adds to each factor
    factor: Floats
    propensity: Floats
    cumulative: Floats
    fired: Floats
    due: float


UNFIT = Small(coefficient=array("d", [0]))


def tabulate(m: Machine) -> Small:
    """It qualifies if each propensity is a product of cells, and each effect only changes counts."""
    products = []
    for reaction in range(m.reactions if m.reactions <= MOST_REACTIONS else 0):
        *cells, at = m.factor[4 * reaction : 4 * reaction + 4]
        product = [(cell, 0) for cell in cells if cell != ONE]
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
    return Small(
        blocks=blocks,
        rows=rows,
        columns=columns,
        coefficient=_aligned([m.coefficient[r] if r < m.reactions else 0 for r in order]),
        cell=array("i", [cell for cell, _ in factors]),
        offset=array("d", [offset for _, offset in factors]),
        delta=_aligned(delta),
        **{name: _aligned([0] * len(factors)) for name in ("factor", "propensity", "cumulative", "fired")},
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
def _row(k: Small, row: int, delta: int, columns: int) -> Lanes:
    """Apply the last event to the factors of four reactions, and give their propensities."""
    product = load(k.coefficient, 4 * row)
    for column in range(columns):
        at = 4 * (row * columns + column)
        factor = load(k.factor, at) + load(k.delta, delta + at)
        store(k.factor, at, factor)
        product = product * factor
    store(k.propensity, 4 * row, product)
    return product


@inline
def _block(k: Small, block: int, delta: int, rows: int, columns: int, before: Lanes) -> Lanes:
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
def _events(k: Small, m: Machine, horizon: float, most: int, blocks: int, rows: int, columns: int) -> int:
    time, due, reaction = m.time, k.due, m.reactions
    events = 0
    while True:
        wait = exponential(m.random) if events != 0 else 0.0  # first, while no vector is in a register
        delta = reaction * 4 * rows * blocks * columns
        closed = _spread(-0.0)  # adding this, unlike 0.0, compiles to nothing
        total = running = _block(k, 0, delta, rows, columns, closed)
        for block in range(1, blocks):
            own = _block(k, block, delta, rows, columns, total)
            closed, running = (running, own) if block == 2 else (closed, running + own)
            total = closed + running
        if events != 0:
            due = time + wait / lane(total, 0) if 0 < lane(total, 0) < math.inf else math.nan
        if not due < horizon or events == most:
            break
        target = _spread(coming(m.random)) * total
        reaction = 0
        for row in range(rows * blocks):
            reaction += at_most(load(k.cumulative, 4 * row), target)
        uniform(m.random)  # moved on only now, since its stores would keep the sums out of registers
        place = (reaction & ~15) + 4 * (reaction & (rows - 1)) + ((reaction >> (rows >> 1)) & 3)
        if reaction >= m.reactions or k.propensity[place] == 0:
            break  # rounding led to an empty one, so the caller draws again
        k.fired[reaction] += 1
        time = due
        events += 1
    m.time, k.due = time, due
    return events


@kernel
def burst(k: Small, m: Machine, horizon: float, most: int) -> int:
    """Fire up to `most` events before the horizon, the first at `k.due`, which is left as the next's time."""
    for n in range(4 * k.rows * k.blocks * k.columns):
        k.factor[n] = m.value[k.cell[n]] - k.offset[n]
    if k.columns != 2:
        events = _events(k, m, horizon, most, k.blocks, k.rows, k.columns)
    elif k.rows == 2:  # the commonest shapes get unrolled copies
        events = _events(k, m, horizon, most, 1, 2, 2)
    elif k.blocks == 1:
        events = _events(k, m, horizon, most, 1, 4, 2)
    else:
        events = _events(k, m, horizon, most, k.blocks, 4, 2)
    for reaction in range(m.reactions):
        repeat(m, reaction, k.fired[reaction])
        k.fired[reaction] = 0.0
    m.settled = 0
    settle(m)
    return events
