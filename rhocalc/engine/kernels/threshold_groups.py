"""Kernels: the total propensity of a threshold's groups, and a draw among them, in O(k * theta).

A candidate channel weighs `take` in a group that has it and `skip` (0 or 1) in one that does not. The total
is the coefficient of x^theta in the product of (skip + take * x). For a rate that is a sum over the binds, a
second polynomial carries the derivative of that product along the summands.

A threshold's operands are a header and a row for each candidate. Most candidates are just three cells: a
count, a weight and a term of the sum. The others have ONE for a count, and steps in place of all three.
A member is a species with a message on the channel: (next, cell, steps, first change, last change).
"""

import math

from rhocalc.engine.kernels.factors import through
from rhocalc.engine.kernels.machine import ONE, Machine
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.random import uniform

STAMP, SIZE, CANDIDATES, SUMS, FACTORS, GATES, HEADER = range(7)
COUNT, WEIGHT, TERM, MEMBERS, SKIP_STEPS, WEIGHT_STEPS, TERM_STEPS, WIDTH = range(8)
TAKE, SKIP, SUMMAND, POSITION, GATHERED = range(5)


@inline
def _offered(m: Machine, member: int) -> float:
    return through(m, m.operand[member + 2], m.value[m.operand[member + 1]])


@kernel
def _gather(m: Machine, at: int) -> int:
    """List in `scratch` the candidates that can matter. `active` counts those that have a message."""
    operand, scratch, value = m.operand, m.scratch, m.value
    row = active = negative = 0
    for position in range(operand[at + CANDIDATES]):
        candidate = at + HEADER + WIDTH * position
        present = value[operand[candidate + COUNT]]
        take, skip = present * value[operand[candidate + WEIGHT]], 1.0
        summand = value[operand[candidate + TERM]]
        if operand[candidate + COUNT] == ONE:
            take = present = 0.0
            member = operand[candidate + MEMBERS]
            while member != 0:
                present += value[operand[member + 1]]
                take += _offered(m, member)
                member = operand[member]
            skip = through(m, operand[candidate + SKIP_STEPS], 1.0)
            summand = through(m, operand[candidate + TERM_STEPS], 1.0 if take != 0 else 0.0)
            take = through(m, operand[candidate + WEIGHT_STEPS], take)
        scratch[row + TAKE], scratch[row + SKIP] = take, skip
        scratch[row + SUMMAND], scratch[row + POSITION] = summand, position
        row += GATHERED * int((take != 0) | (skip == 0))
        active += int(present != 0)
        negative |= int((take < 0) | (summand < 0))
    m.active, m.negative = active, negative
    return row // GATHERED


@inline
def _multiply(m: Machine, at: int, found: int, stride: int) -> int:
    """Multiply in the gathered candidates in turn, and give the offset of the last table.

    With a stride, each table is kept for the draw.
    """
    scratch, size, sums = m.scratch, m.operand[at + SIZE], m.operand[at + SUMS]
    table = GATHERED * found
    for n in range(2 * size + 2):
        scratch[table + n] = 0.0
    scratch[table] = 1.0
    for n in range(found):
        row = GATHERED * n
        take, skip, summand = scratch[row + TAKE], scratch[row + SKIP], scratch[row + SUMMAND]
        plain = derived = 0.0
        for t in range((size + 1) * sums):
            lower = derived + summand * plain
            plain, derived = scratch[table + t], scratch[table + size + 1 + t]
            scratch[table + stride + size + 1 + t] = skip * derived + take * lower
        lower = 0.0
        for t in range(size + 1):
            here = scratch[table + t]
            scratch[table + stride + t] = skip * here + take * lower
            lower = here
        table += stride
    return table


@kernel
def _has_negative_group(m: Machine, at: int, found: int) -> bool:
    scratch, size = m.scratch, m.operand[at + SIZE]
    negative = positive = inhibiting = 0
    for n in range(found):
        negative += int(scratch[GATHERED * n + TAKE] < 0)
        positive += int(scratch[GATHERED * n + TAKE] > 0)
        inhibiting += int(scratch[GATHERED * n + SUMMAND] < 0)
    if negative + positive <= size:
        return False  # there is at most one group, and the total shows its sign
    if negative > 0 and positive > 0:
        return True
    least = scale = 0.0
    for n in range(found if inhibiting > 0 else 0):
        summand = scratch[GATHERED * n + SUMMAND]
        rank = 0
        for other in range(found):
            rival = scratch[GATHERED * other + SUMMAND]
            if scratch[GATHERED * other + TAKE] != 0 and (
                rival < summand or (rival == summand and other < n)
            ):
                rank += 1
        if rank < size and scratch[GATHERED * n + TAKE] != 0:
            least += summand
            scale += abs(summand)
    return least < -1e-14 * scale


@kernel
def threshold_propensity(m: Machine, at: int, a: float) -> float:
    size = m.operand[at + SIZE]
    gate = through(m, m.operand[at + GATES], 1.0)
    found = _gather(m, at) if gate != 0 else 0
    if gate == 0 or m.active < size:
        return 0.0
    if gate == math.inf or (m.negative != 0 and _has_negative_group(m, at, found)):
        return math.inf
    total = m.scratch[_multiply(m, at, found, 0) + size + (size + 1) * m.operand[at + SUMS]]
    return through(m, m.operand[at + FACTORS], a * total)


@kernel
def pick(m: Machine, at: int) -> None:
    """Draw a group in proportion to its propensity: mark it in `picked`, and list its members in `taken`."""
    operand, scratch, size = m.operand, m.scratch, m.operand[at + SIZE]
    found = _gather(m, at)
    stride = 2 * size + 2
    table = _multiply(m, at, found, stride)
    for position in range(operand[at + CANDIDATES]):
        m.picked[position] = 0
    m.takes = 0
    so_far = 0.0
    for back in range(found):
        row = GATHERED * (found - 1 - back)
        table -= stride
        wanted = size - m.takes
        if wanted == 0:
            break
        taking, skipping = scratch[table + wanted - 1], scratch[table + wanted]
        if operand[at + SUMS] != 0:
            taking = scratch[table + size + wanted] + (so_far + scratch[row + SUMMAND]) * taking
            skipping = scratch[table + size + 1 + wanted] + so_far * skipping
        taking, skipping = abs(taking * scratch[row + TAKE]), abs(skipping * scratch[row + SKIP])
        if uniform(m.random) * (taking + skipping) < taking or skipping == 0:
            position = int(scratch[row + POSITION])
            so_far += scratch[row + SUMMAND]
            m.picked[position] = 1
            m.taken[m.takes] = _pick_member(m, operand[at + HEADER + WIDTH * position + MEMBERS])
            m.takes += 1


@kernel
def _pick_member(m: Machine, member: int) -> int:
    chosen, seen = member, 0.0
    while member != 0:
        weight = _offered(m, member)
        seen += weight
        if weight > 0 and (weight == seen or uniform(m.random) * seen < weight):
            chosen = member
        member = m.operand[member]
    return chosen
