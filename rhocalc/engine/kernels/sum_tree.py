"""Kernels: the 8-ary tree of sums that draws a reaction in proportion to its propensity.

It holds each propensity as a whole number of *quanta*, rounded up. Whole numbers add exactly, so a sum can be
kept by differences and never drifts. A draw that falls in what rounding added is no event, which by thinning
leaves the chain exact whatever the size of a quantum. That size changes when the total leaves a wide band.
"""

import math

from rhocalc.engine.kernels.machine import ROOT, Machine
from rhocalc.engine.kernels.pools import draw, pool_of
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import pattern, prefetch, word
from rhocalc.native.random import ahead, bits, scaled, uniform
from rhocalc.native.struct import Longs

FEW_REACTIONS = 64  # with no more than these, every sum is exact as a float too
BAND = 36  # the total may move by so many powers of two
_ROOM = 2**62
_TOO_MANY = pattern(2.0**62)
_FINEST = 2.0**1000  # quanta in a rate of 1
_CACHED = 500  # a tree with no more inner nodes than this has tables that stay in the cache


@inline
def _parent(node: int) -> int:
    return (node >> 3) + ROOT - 2


@inline
def first_child(node: int) -> int:
    return 8 * (node - ROOT + 2)


@inline
def put(m: Machine, reaction: int, a: float) -> None:
    """Give a reaction its propensity."""
    tree, node, quanta = m.tree, m.leaves + reaction, a * m.scale
    m.propensities[reaction] = a
    by = -tree[node]
    if pattern(quanta) < word(_TOO_MANY):  # which rules out a negative number and NaN too
        by += math.ceil(quanta)
    else:
        _leave_out(m, reaction, a)
    if tree[ROOT] + by >= _ROOM:
        m.overflowed = 1
        return
    m.tree_changed |= by
    tree[ROOT] += by
    tree[node] += by
    node = _parent(node)
    m.quanta_before += by * int(node < m.expected)
    while node > ROOT:
        tree[node] += by
        node = _parent(node)


@kernel
def _leave_out(m: Machine, reaction: int, a: float) -> None:
    """It needs a larger quantum, or else Python has to look at it."""
    if 0 <= a < math.inf:
        m.overflowed |= int(a > 0)
        return
    m.propensities[reaction] = math.inf
    mark(m, reaction)


@kernel
def mark(m: Machine, reaction: int) -> None:
    node = m.leaves + reaction
    while node >= ROOT and not m.marked[node]:
        m.marked[node] = 1
        node = _parent(node)


@inline
def is_ready(m: Machine) -> bool:
    """Whether a draw can go ahead. If not, a reaction is marked or the total is past the floats."""
    return _fits(m) or _refit(m)


@inline
def _fits(m: Machine) -> bool:
    total = m.tree[ROOT]
    if m.marked[ROOT] | m.overflowed or total >= m.most:
        return False
    # A coarse quantum can round a tiny propensity to none, which matters once there is nothing else.
    return bool(total >= m.least or m.scale >= (_FINEST if total != 0 else 1))


@kernel
def _refit(m: Machine) -> bool:
    if m.marked[ROOT]:
        return False
    total = _refill(m)
    if total < math.inf and not _fits(m):
        # Only just inside the band, since a total that swings will come back across the rest of it.
        while m.scale * total >= m.most / 2:
            m.scale /= 4
        while m.scale * total < m.least * 2 and m.scale < (_FINEST if total != 0 else 1):
            m.scale *= 4
        _refill(m)
    return total < math.inf


@kernel
def _refill(m: Machine) -> float:
    m.overflowed, m.quanta_before, total = 0, 0, 0.0
    for node in range(m.leaves + m.reactions):
        m.tree[node] = 0
    for reaction in range(m.reactions):
        put(m, reaction, m.propensities[reaction])
        total += m.propensities[reaction]
    return total


@inline
def select(m: Machine) -> int:
    """A reaction, or -1 for no event."""
    tree, total = m.tree, m.tree[ROOT]
    target = scaled(bits(m.random), total)
    if not 0 <= target - m.quanta_before < tree[m.expected]:
        _aim(m, target)
    node, target = _descend(tree, m.expected, target - m.quanta_before)
    reaction = accept(m, node, target)
    if reaction < 0:
        return -1
    if is_large(m):
        reactant = m.factor[4 * reaction]
        prefetch(m.value, reactant)
        prefetch(m.reader, m.first_reader[reactant])
    # This event will seldom move the next draw to another parent of leaves, so that is found now.
    _aim(m, scaled(ahead(m.random, 2), total))
    return reaction


@inline
def accept(m: Machine, leaf: int, rest: int) -> int:
    """The reaction of a draw that falls so far into a leaf, or -1 if that is in what rounding added."""
    reaction: int = leaf - m.leaves
    if rest == m.tree[leaf] - 1 and uniform(m.random) >= m.propensities[reaction] * m.scale - rest:
        return -1
    return draw(m, pool_of(m, reaction)) if pool_of(m, reaction) != 0 else reaction


@inline
def is_large(m: Machine) -> bool:
    return m.leaves > _CACHED


@inline
def _aim(m: Machine, target: int) -> None:
    """Find the parent of the leaf that holds a target, and start to load its reactions."""
    node, left = ROOT, target
    while first_child(node) < m.leaves:
        node, left = _descend(m.tree, node, left)
    m.expected, m.quanta_before = node, target - left
    if is_large(m):
        first = first_child(node) - m.leaves
        for line in range(2):
            prefetch(m.tree, m.leaves + first + 7 * line)
            prefetch(m.coefficient, first + 7 * line)
            prefetch(m.propensities, first + 7 * line)
        for line in range(3):
            prefetch(m.effect, 4 * first + 15 * line)
            prefetch(m.factor, 4 * first + 15 * line)


@inline
def _descend(tree: Longs, node: int, target: int) -> tuple[int, int]:
    """The child that holds a target, and how far into it that lies. No branch could be predicted here."""
    first, child = first_child(node), 7
    tree[0] = target
    for n in range(7):
        target -= tree[first + n]
        tree[n + 1] = target
        child += target >> 63
    return first + child, tree[child]


def take_marked(m: Machine, node: int = ROOT) -> list[int]:
    """The marked reactions, in order. They are no longer marked."""
    if not m.marked[node]:
        return []
    m.marked[node] = 0
    if node >= m.leaves:
        return [node - m.leaves]
    return [one for n in range(8) for one in take_marked(m, first_child(node) + n)]


@inline
def set_depth(m: Machine, leaves: int, room: int) -> None:
    """Start an empty tree whose first leaf is the node `leaves`, and which can hold `room` reactions."""
    m.leaves, m.settled, m.tree_changed = leaves, 0, 1
    m.most = 2**52 if room <= FEW_REACTIONS else _ROOM // 2
    m.least, m.expected, m.quanta_before = m.most >> BAND, _parent(leaves), 0
