"""Kernels: a reaction's propensity, and the tree of sums that selects one."""

import math

from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import prefetch
from rhocalc.native.struct import Floats
from rhocalc.network.machine import ROOT, Machine
from rhocalc.network.steps import through
from rhocalc.network.subsets import threshold_propensity

_CACHED = 500  # a tree with no more inner nodes than this has tables that stay in the cache


@inline
def propensity(m: Machine, reaction: int) -> float:
    """Infinite when Python has to look: the rate is negative or not finite, or the products are needed."""
    value, factor, at = m.value, m.factor, 4 * reaction
    a: float = m.coefficient[reaction] * value[factor[at]] * value[factor[at + 1]] * value[factor[at + 2]]
    if factor[at + 3] != 0:
        a = _further(m, reaction, a)
    return a if a >= 0 else math.inf


@kernel
def _further(m: Machine, reaction: int, a: float) -> float:
    steps = m.factor[4 * reaction + 3]
    if a == 0:
        return 0.0
    if steps > 0:
        return through(m, steps, a)
    # One firing may change many of a threshold's channels, and once is enough.
    stamp = m.operand[-steps]
    if m.value[stamp] == m.epoch:
        known: float = m.tree[m.leaves + reaction]
        return known
    m.value[stamp] = m.epoch
    return threshold_propensity(m, -steps, a)


@inline
def _resum(tree: Floats, node: int) -> None:
    """Each sum is taken afresh, never by differences, so rounding does not build up."""
    c = 8 * (node - 6)
    low = (tree[c] + tree[c + 1]) + (tree[c + 2] + tree[c + 3])
    tree[node] = low + ((tree[c + 4] + tree[c + 5]) + (tree[c + 6] + tree[c + 7]))


@inline
def _climb(tree: Floats, node: int) -> None:
    """`_resum` a node and its ancestors. The sum stays in a register, and is paired up as there."""
    _resum(tree, node)
    total = tree[node]
    while node > ROOT:
        far = (node ^ 4) & ~3
        total = (total + tree[node ^ 1]) + (tree[node ^ 2] + tree[node ^ 3])
        total += (tree[far] + tree[far + 1]) + (tree[far + 2] + tree[far + 3])
        node = (node >> 3) + 6
        tree[node] = total


@inline
def refresh(m: Machine, first: int, last: int) -> None:
    """Recompute the reactions that read the cells of a range of changes."""
    tree, reader = m.tree, m.reader
    waiting = 0  # neighbours share a parent, so its sums wait until we move on
    for change in range(first, last):
        link = m.first_reader[m.change_cell[change]]
        while link != 0:
            reaction = reader[link]
            link = reader[link + 1]
            node = m.leaves + reaction
            tree[node] = propensity(m, reaction)
            parent = (node >> 3) + 6
            if parent != waiting and waiting != 0:
                _climb(tree, waiting)
            waiting = parent
    if waiting != 0:
        _climb(tree, waiting)


@kernel
def settle(m: Machine) -> None:
    """Give each new or stale reaction its leaf."""
    m.epoch += 1
    for reaction in range(m.settled, m.reactions):
        m.tree[m.leaves + reaction] = propensity(m, reaction)
    first, last = m.leaves + m.settled, m.leaves + m.reactions - 1
    while last >= first > ROOT:
        first, last = (first >> 3) + 6, (last >> 3) + 6
        for node in range(first, last + 1):
            _resum(m.tree, node)
    m.settled = m.reactions
    for n in range(m.stales):
        reaction = m.stale[n]
        m.tree[m.leaves + reaction] = propensity(m, reaction)
        _climb(m.tree, ((m.leaves + reaction) >> 3) + 6)
    m.stales = 0


@inline
def select(m: Machine, target: float) -> int:
    """The reaction whose share of the total holds the target, or -1 if rounding led to an empty one."""
    tree = m.tree
    node = ROOT
    while node < m.leaves:
        c = 8 * (node - 6)
        if c >= m.leaves > _CACHED:  # these eight are about to be fired, or to be refreshed as its neighbours
            first = c - m.leaves
            prefetch(m.coefficient, first)
            for line in range(3):
                prefetch(m.effect, 4 * first + 15 * line)
                prefetch(m.factor, 4 * first + 15 * line)
        # Counting the partial sums that are passed needs no branch, which could not be predicted.
        p1, p2 = tree[c], tree[c] + tree[c + 1]
        p3, p4 = p2 + tree[c + 2], p2 + (tree[c + 2] + tree[c + 3])
        pair = tree[c + 4] + tree[c + 5]
        p5, p6, p7 = p4 + tree[c + 4], p4 + pair, p4 + (pair + tree[c + 6])
        child = int(target >= p1) + int(target >= p2) + int(target >= p3) + int(target >= p4)
        child += int(target >= p5) + int(target >= p6) + int(target >= p7)
        s = m.scratch
        s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7] = 0.0, p1, p2, p3, p4, p5, p6, p7
        target -= s[child]
        node = c + child
        if tree[node] == 0:
            return -1
    if m.leaves > _CACHED:
        reactant = m.factor[4 * (node - m.leaves)]
        prefetch(m.value, reactant)
        prefetch(m.reader, m.first_reader[reactant])
    return node - m.leaves
