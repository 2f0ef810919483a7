"""Kernels: the total propensity of a threshold's groups, and a draw among them, in O(k * theta).

A candidate channel weighs `take` in a group that has it and `skip` (0 or 1) in one that does not. The total
is the coefficient of x^theta in the product of (skip + take * x). For a rate that is a sum over the binds, a
second polynomial carries the derivative of that product along the summands.

A threshold's operands are a `Header`, and then a `Candidate` for each channel.
"""

import math

from rhocalc.engine.kernels.factors import through
from rhocalc.engine.kernels.machine import ONE, Machine, Member
from rhocalc.expressions.floats import greater
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.random import uniform
from rhocalc.native.struct import Record


class Header(Record):
    stamp: int  # two cells: the epoch in which it was last priced, and that price
    size: int  # of a group
    candidates: int
    sums: int  # whether the rate has a sum over the binds
    factors: int  # steps
    gates: int


class Candidate(Record):
    """Most candidates are just four cells. The others have ONE for a count, and use the other fields."""

    count: int
    weight: int
    term: int  # of the sum
    floor: int  # the least that the weight counts as: 0 under `max(0, w)`, or else minus infinity
    members: int
    skip_steps: int
    weight_steps: int
    term_steps: int


HEADER, WIDTH = len(Header.fields), len(Candidate.fields)
TAKE, SKIP, SUMMAND, POSITION, GATHERED = range(5)  # a row of `scratch`


@inline
def _offered(m: Machine, member: int) -> float:
    record = Member(m.operand, member)
    return through(m, record.steps, m.value[record.cell])


@kernel
def _gather(m: Machine, at: int) -> int:
    """List in `scratch` the candidates that can matter. `active` counts those that have a message."""
    operand, scratch, value = m.operand, m.scratch, m.value
    row = active = negative = 0
    for position in range(Header(operand, at).candidates):
        candidate = Candidate(operand, at + HEADER + WIDTH * position)
        present = value[candidate.count]
        take, skip = present * greater(value[candidate.weight], value[candidate.floor]), 1.0
        summand = value[candidate.term]
        if candidate.count == ONE:
            take = present = 0.0
            member = candidate.members
            while member != 0:
                present += value[Member(operand, member).cell]
                take += _offered(m, member)
                member = Member(operand, member).next
            skip = through(m, candidate.skip_steps, 1.0)
            summand = through(m, candidate.term_steps, 1.0 if take != 0 else 0.0)
            take = through(m, candidate.weight_steps, take) if summand == summand else math.nan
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
    scratch, size, sums = m.scratch, Header(m.operand, at).size, Header(m.operand, at).sums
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
def _hides_negative_group(m: Machine, at: int, found: int) -> bool:
    """Whether one of several groups has a negative rate, which their total might not show."""
    scratch, size = m.scratch, Header(m.operand, at).size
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
def has_negative_group(m: Machine, at: int) -> bool:
    """Whether some group's rate is negative, even if their total overflows."""
    found, size = _gather(m, at), Header(m.operand, at).size
    if m.negative == 0:
        return False
    total = m.scratch[_multiply(m, at, found, 0) + size + (size + 1) * Header(m.operand, at).sums]
    return bool(total < 0 or _hides_negative_group(m, at, found))


@kernel
def has_positive_group(m: Machine, at: int) -> bool:
    """Whether some group's rate is positive, even if their total underflows."""
    header, found = Header(m.operand, at), _gather(m, at)
    for row in range(0, GATHERED * found, GATHERED):
        m.scratch[row + TAKE] = 1.0 if m.scratch[row + TAKE] != 0 else 0.0
        m.scratch[row + SUMMAND] = 1.0 if m.scratch[row + SUMMAND] > 0 and m.negative == 0 else 0.0
    return bool(m.scratch[_multiply(m, at, found, 0) + header.size + (header.size + 1) * header.sums] > 0)


@kernel
def threshold_propensity(m: Machine, at: int, a: float) -> float:
    size = Header(m.operand, at).size
    gate = through(m, Header(m.operand, at).gates, 1.0)
    found = _gather(m, at) if gate != 0 else 0
    if gate == 0 or m.active < size:
        return 0.0
    if gate == math.inf or (m.negative != 0 and _hides_negative_group(m, at, found)):
        return math.inf
    total = m.scratch[_multiply(m, at, found, 0) + size + (size + 1) * Header(m.operand, at).sums]
    if total == 0:  # the common factor may still be undefined
        return math.inf if math.isnan(through(m, Header(m.operand, at).factors, 1.0)) else 0.0
    return through(m, Header(m.operand, at).factors, a * total)


@kernel
def pick(m: Machine, at: int) -> None:
    """Draw a group in proportion to its propensity: mark it in `picked`, and list its members in `taken`."""
    operand, scratch, size = m.operand, m.scratch, Header(m.operand, at).size
    found = _gather(m, at)
    stride = 2 * size + 2
    table = _multiply(m, at, found, stride)
    for position in range(Header(operand, at).candidates):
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
        if Header(operand, at).sums != 0:
            taking = scratch[table + size + wanted] + (so_far + scratch[row + SUMMAND]) * taking
            skipping = scratch[table + size + 1 + wanted] + so_far * skipping
        taking, skipping = abs(taking * scratch[row + TAKE]), abs(skipping * scratch[row + SKIP])
        if uniform(m.random) * (taking + skipping) < taking or skipping == 0:
            position = int(scratch[row + POSITION])
            so_far += scratch[row + SUMMAND]
            m.picked[position] = 1
            m.taken[m.takes] = _pick_member(m, Candidate(operand, at + HEADER + WIDTH * position).members)
            m.takes += 1


@kernel
def _pick_member(m: Machine, member: int) -> int:
    chosen, seen = member, 0.0
    while member != 0:
        weight = _offered(m, member)
        seen += weight
        if weight > 0 and (weight == seen or uniform(m.random) * seen < weight):
            chosen = member
        member = Member(m.operand, member).next
    return chosen
