"""Nested dissection by breadth-first levels: an order of elimination that creates few new transitions."""

import numpy as np

from rhocalc.exact.chain import SLICE, Progress
from rhocalc.native.kernel import Native, kernel
from rhocalc.native.struct import Ints, Longs, Struct, struct

_LEAF = 16  # a piece this small is not cut again


@struct
class Dissection(Struct):
    """A tree of fronts, with each parent before its children.

    A *front* is a set of states that are eliminated as one dense matrix. Its *pivots* are the states that cut
    a piece of the graph apart. Its *rim* is the states next to that piece, which are eliminated later.
    """

    states: int
    fronts: int
    seeded: int
    stamp: int
    room: int
    operations: float
    starts: Longs  # the graph, with every edge in both directions
    neighbours: Ints
    pivots: Ints
    pivot_starts: Longs
    rims: Ints
    rim_starts: Longs
    parents: Ints
    seeds: Ints  # a state in each piece that is yet to be cut, and the front that cut it off
    seed_parents: Ints
    placed: Ints
    seen: Longs
    queue: Ints
    levels: Ints


@kernel
def _spread(d: Dissection, root: int) -> int:
    """Queue the piece around `root` breadth first, and list its rim. Returns the number of levels."""
    d.stamp += 1
    stamp = d.seen[root] = d.stamp
    d.queue[0] = root
    rim = d.rim_starts[d.fronts]
    head, tail, count = 0, 1, 0
    while head < tail:
        end = tail
        for at in range(head, end):
            state = d.queue[at]
            for edge in range(d.starts[state], d.starts[state + 1]):
                other = d.neighbours[edge]
                if d.seen[other] != stamp:
                    d.seen[other] = stamp
                    if d.placed[other]:
                        d.rims[rim] = other
                        rim += 1
                    else:
                        d.queue[tail] = other
                        tail += 1
        head = end
        count += 1
        d.levels[count] = end
    d.rim_starts[d.fronts + 1] = rim
    return count


@kernel
def _place(d: Dissection, first: int, end: int) -> None:
    """Make a stretch of the queue the pivots of a new front."""
    at = d.pivot_starts[d.fronts] - first
    d.pivot_starts[d.fronts + 1] = at + end
    for n in range(first, end):
        d.pivots[at + n] = d.queue[n]
        d.placed[d.queue[n]] = 1
    d.stamp += 1
    for n in range(first, end):
        for edge in range(d.starts[d.queue[n]], d.starts[d.queue[n] + 1]):
            other = d.neighbours[edge]
            if not d.placed[other] and d.seen[other] != d.stamp:
                d.seen[other] = d.stamp
                d.seeds[d.seeded] = other
                d.seed_parents[d.seeded] = d.fronts
                d.seeded += 1
    rim = float(d.rim_starts[d.fronts + 1] - d.rim_starts[d.fronts])
    d.operations += ((rim + end - first) ** 3 - rim**3) / 3
    d.fronts += 1


def _cut(d: Dissection) -> int:
    if d.fronts == 0:
        _place(d, 0, 1)
    work = 0
    while d.seeded and work < SLICE // 40 and d.rim_starts[d.fronts] + d.states <= d.room:
        d.seeded -= 1
        if d.placed[d.seeds[d.seeded]]:
            continue
        d.parents[d.fronts] = d.seed_parents[d.seeded]
        count = _spread(d, d.seeds[d.seeded])
        size = d.levels[count]
        first, end = 0, size
        if size > _LEAF:
            count = _spread(d, d.queue[size - 1])
            best = 0.0
            for level in range(1, count - 1):
                low, high = d.levels[level], d.levels[level + 1]
                merit = float(low) * (size - high) / (high - low)
                if merit > best:
                    best, first, end = merit, low, high
        _place(d, first, end)
        work += size
    return d.seeded


_CUT = Native(_cut, "nested dissection")


def dissect(
    starts: Longs, neighbours: Ints, last: int, limit: float, progress: Progress
) -> Dissection | None:
    """The fronts of a connected graph, rooted at `last`; None if they take over `limit` operations."""
    n = len(starts) - 1
    d = Dissection(
        states=n,
        starts=starts,
        neighbours=neighbours,
        **{name: np.zeros(n + 1, np.int32) for name in ("pivots", "parents", "placed", "queue", "levels")},
        **{name: np.zeros(n + 1, np.int64) for name in ("pivot_starts", "rim_starts", "seen")},
        **{name: np.zeros(len(neighbours), np.int32) for name in ("seeds", "seed_parents")},
        rims=np.zeros(4 * n, np.int32),
        room=4 * n,
    )
    d.queue[0] = last
    while _CUT(d) and d.operations <= limit:
        progress("ordering states", d.pivot_starts[d.fronts] / n)
        if d.rim_starts[d.fronts] + n > d.room:
            d.room *= 2
            d.rims = np.resize(d.rims, d.room)
    return d if d.operations <= limit else None
