"""Kernel: the coarsest lumping of a chain that refines a partition, with O(m log n) visits to transitions.

Each block in turn is a *splitter*: the other blocks are split by their states' total rates into it, and it is
split by its own states' rates out of it. When a block splits, its largest part need not become a splitter, so
a state is in one at most log n times. The method is Valmari and Franceschinis's.
"""

import numpy as np
from numpy.typing import NDArray

from rhocalc.exact.chain import SLICE, Progress
from rhocalc.exact.equivalence.partition import Partition, Rates
from rhocalc.native.kernel import Native, inline, kernel
from rhocalc.native.struct import Bytes, Floats, Ints, Longs, Struct, struct

_INTERPRETED = 2000  # on fewer states and transitions, Python is done before machine code has loaded
_UNTOUCHED = -1.0


@struct
class _Refinement(Struct):
    modulus: float
    tolerance: float
    resolution: float
    starts: Longs  # the transitions by source
    targets: Ints
    rates: Floats
    in_starts: Longs  # the transitions by target
    sources: Ints
    in_rates: Floats

    blocks: int
    block: Ints  # by state
    members: Ints  # block b is members[first[b]:end[b]]
    position: Ints  # of each state in `members`
    first: Ints
    end: Ints
    marked: Ints  # by block: how many of its first members have a total
    parent: Ints  # by block: the one that it was split from, and the round in which it was
    born: Longs
    round: int

    splitters: Ints  # a circular queue
    head: int
    waiting: int
    is_waiting: Bytes
    total: Floats  # by state: its rate into the splitter, or out of it
    touched: Ints  # the states that have a total
    touched_blocks: Ints


@inline
def _add(r: _Refinement, state: int, rate: float, touched: int) -> int:
    total = r.total[state]
    if total == _UNTOUCHED:
        r.touched[touched], total = state, 0.0
        touched += 1
    total += rate
    r.total[state] = total - r.modulus if total >= r.modulus else total
    return touched


@inline
def _swap(r: _Refinement, a: int, b: int) -> None:
    r.members[a], r.members[b] = r.members[b], r.members[a]
    r.position[r.members[a]], r.position[r.members[b]] = a, b


@inline
def _enqueue(r: _Refinement, block: int) -> None:
    if not r.is_waiting[block]:
        r.is_waiting[block] = 1
        r.splitters[(r.head + r.waiting) % len(r.splitters)] = block
        r.waiting += 1


@kernel
def _sift(r: _Refinement, first: int, node: int, size: int) -> None:
    while 2 * node + 1 < size:
        child = 2 * node + 1
        if child + 1 < size and r.total[r.members[first + child + 1]] > r.total[r.members[first + child]]:
            child += 1
        if r.total[r.members[first + child]] <= r.total[r.members[first + node]]:
            break
        _swap(r, first + node, first + child)
        node = child


@kernel
def _sort(r: _Refinement, first: int, end: int) -> None:
    """Sort by total. Setting aside the states with the majority's total first bounds the work."""
    majority, lead = 0.0, 0
    for at in range(first, end):
        if lead == 0:
            majority = r.total[r.members[at]]
        lead += 1 if r.total[r.members[at]] == majority else -1
    low, at, high = first, first, end
    while at < high:
        total = r.total[r.members[at]]
        if total > majority:
            high -= 1
            _swap(r, at, high)
            continue
        if total < majority:
            _swap(r, at, low)
            low += 1
        at += 1
    _heapsort(r, first, low - first)
    _heapsort(r, high, end - high)


@kernel
def _heapsort(r: _Refinement, first: int, size: int) -> None:
    for node in range(size // 2 - 1, -1, -1):
        _sift(r, first, node, size)
    for last in range(size - 1, 0, -1):
        _swap(r, first, first + last)
        _sift(r, first, 0, last)


@kernel
def _split(r: _Refinement, block: int) -> None:
    """The unmarked states keep the block's number, or if there are none, those with the largest total."""
    start, marks, oldest = r.first[block], r.first[block] + r.marked[block], r.blocks
    r.marked[block] = 0
    _sort(r, start, marks)
    for at in range(start + 1, min(marks + 1, r.end[block])):
        before = r.total[r.members[at - 1]]
        if at == marks or r.total[r.members[at]] - before > r.tolerance * before + r.resolution:
            part = r.blocks
            r.blocks += 1
            r.first[part], r.end[part], r.first[block] = r.first[block], at, at
            r.parent[part], r.born[part] = block, r.round
            for member in range(r.first[part], at):
                r.block[r.members[member]] = part
    spared = block
    if not r.is_waiting[block]:
        for part in range(oldest, r.blocks):
            if r.end[part] - r.first[part] > r.end[spared] - r.first[spared]:
                spared = part
    if spared != block:
        _enqueue(r, block)
    for part in range(oldest, r.blocks):
        if part != spared:
            _enqueue(r, part)


@kernel
def _use_splitter(r: _Refinement, splitter: int) -> int:
    """Gives the number of transitions visited."""
    touched = visited = blocks = 0
    is_divisible = r.end[splitter] - r.first[splitter] > 1
    for at in range(r.first[splitter], r.end[splitter]):
        state = r.members[at]
        visited += 1 + r.in_starts[state + 1] - r.in_starts[state]
        for edge in range(r.in_starts[state], r.in_starts[state + 1]):
            if r.block[r.sources[edge]] != splitter:
                touched = _add(r, r.sources[edge], r.in_rates[edge], touched)
        for edge in range(r.starts[state], r.starts[state + is_divisible]):
            if r.block[r.targets[edge]] != splitter:
                touched = _add(r, state, r.rates[edge], touched)
    for n in range(touched):
        state = r.touched[n]
        block = r.block[state]
        if r.end[block] - r.first[block] > 1:
            if r.marked[block] == 0:
                r.touched_blocks[blocks] = block
                blocks += 1
            _swap(r, r.position[state], r.first[block] + r.marked[block])
            r.marked[block] += 1
    for n in range(blocks):
        _split(r, r.touched_blocks[n])
    for n in range(touched):
        r.total[r.touched[n]] = _UNTOUCHED
    return visited


def _refine(r: _Refinement) -> int:
    visited = 0
    while r.waiting > 0 and visited < SLICE // 4:
        splitter = r.splitters[r.head]
        r.head, r.waiting, r.is_waiting[splitter] = (r.head + 1) % len(r.splitters), r.waiting - 1, 0
        r.round += 1
        visited += _use_splitter(r, splitter)
    return r.waiting


_REFINE = Native(_refine, "lumping")


def refine(rates: Rates, initial: NDArray[np.int64], progress: Progress) -> Partition:
    """`initial` numbers the blocks to start from, with no gaps."""
    r = _start(rates, initial)
    step = _refine if len(initial) + len(r.targets) < _INTERPRETED else _REFINE
    while True:
        before = r.blocks
        r.splitters[:before], r.is_waiting[:before], r.head, r.waiting = np.arange(before), 1, 0, before
        while step(r):
            progress(f"lumping: {r.blocks:,} classes", r.blocks / len(initial))
        # Sparing a part assumes exact sums. In floats, a large rate may hide a small difference.
        if not rates.tolerance or r.blocks in (before, len(initial)):
            return Partition(r.block, r.parent[: r.blocks], r.born[: r.blocks])


def _start(rates: Rates, initial: NDArray[np.int64]) -> _Refinement:
    forward, backward, size = rates.matrix, rates.matrix.tocsc(), len(initial)
    members, ends = np.argsort(initial, kind="stable"), np.cumsum(np.bincount(initial))
    r = _Refinement(
        **{name: np.zeros(size, np.int32) for name in _BY_STATE},
        modulus=rates.modulus,
        tolerance=rates.tolerance,
        resolution=rates.resolution,
        starts=forward.indptr.astype(np.int64),
        targets=forward.indices.astype(np.int32, copy=False),
        rates=forward.data,
        in_starts=backward.indptr.astype(np.int64),
        sources=backward.indices.astype(np.int32, copy=False),
        in_rates=backward.data,
        blocks=len(ends),
        block=initial.astype(np.int32),
        members=members.astype(np.int32),
        born=np.zeros(size, np.int64),
        is_waiting=np.zeros(size, np.uint8),
        total=np.full(size, _UNTOUCHED),
    )
    r.position[members], r.end[: len(ends)], r.first[1 : len(ends)] = np.arange(size), ends, ends[:-1]
    return r


_BY_STATE = ("position", "first", "end", "marked", "parent", "splitters", "touched", "touched_blocks")
