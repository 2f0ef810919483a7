"""Kernel: the edges out of each state in turn, by the sampler's own propensities and firings."""

import math

from rhocalc.exact.numbering import FULL, number, tag_of
from rhocalc.exact.packing import (
    MOST_FIELDS,
    TAIL,
    Packing,
    encode,
    load,
    node_cell,
    node_code,
    node_next,
    prepend,
)
from rhocalc.native.kernel import Native, inline, kernel
from rhocalc.native.primitives import prefetch, word
from rhocalc.native.struct import Bytes, Floats, Ints, Longs, Struct, struct
from rhocalc.network.firing import ready, rewrite
from rhocalc.network.machine import FIRED, NOT_FINITE, TOO_MANY, Machine
from rhocalc.network.propensity import propensity

# Why the kernel returns. It then stands before a state, with that state loaded, and can start on it again.
PAUSED, ATTEND, BAD_UPDATE, OVERFLOW, WIDEN, STATES_FULL, NODES_FULL, LEVELS_FULL = range(8)
STAMPS = 4096


@struct
class Expansion(Struct):
    machine: Machine
    packing: Packing
    state: int  # the next to expand
    merges: int  # whether to drop self loops, and add up the edges that share a target
    effort: int  # left before a pause
    culprit: int  # the reaction or the cell that Python has to see to
    wanted: int  # the code that did not fit

    # Each reaction hangs on one of its species, and is looked at only where that is present.
    hanging: Ints  # by cell, the last reaction on it, or -1
    earlier: Ints  # by reaction, the one before it on its cell
    standing: Ints  # the cells with reactions that are present at first
    standings: int
    span: Ints  # by reaction: where in `moved` it starts, where its tallies start, and where it ends
    moved: Ints  # the cells that a firing may change: species and weights, descending, and then tallies

    # The state in hand.
    enabled: int
    saved: Floats
    stack: Longs  # (cell, code) of the tail that is being rebuilt
    successor: Longs
    tag: Longs
    stamp: Ints  # by the low bits of a target, the last edge to such a one

    # The rows found since Python last took them.
    rows: int
    most_rows: int
    edges: int
    most_edges: int  # there is room for one more row after these
    ends: Longs
    loops: Bytes  # whether a firing changes nothing
    targets: Ints
    rates: Floats
    reactions: Ints


@kernel
def expand(e: Expansion) -> int:
    p = e.packing
    while e.state < p.states.size and e.rows < e.most_rows and e.edges < e.most_edges and e.effort > 0:
        hashed = load(p, e.machine.value, e.state)
        _enable(e)
        for n in range(e.enabled):
            status = _fire(e, n, hashed)
            if status != PAUSED:
                return status
        if not _record(e):
            return STATES_FULL
        e.state += 1
    return PAUSED


@inline
def _enable(e: Expansion) -> None:
    """List the reactions of positive propensity, after the edges so far."""
    p = e.packing
    e.enabled = 0
    for n in range(e.standings):
        _enable_on(e, e.standing[n])
    for field in range(1, p.fields):
        if p.code[field] != 0 and p.first[p.cell[field]] == 0:
            _enable_on(e, p.cell[field])
    node = p.code[TAIL]
    while node != 0:
        if p.first[node_cell(p, node)] == 0:
            _enable_on(e, node_cell(p, node))
        node = node_next(p, node)


@inline
def _enable_on(e: Expansion, cell: int) -> None:
    reaction = e.hanging[cell] if e.machine.value[cell] != 0 else -1
    while reaction >= 0:
        rate = propensity(e.machine, reaction)
        e.reactions[e.edges + e.enabled], e.rates[e.edges + e.enabled] = reaction, rate
        e.enabled += int(rate > 0)
        e.effort -= 1
        reaction = e.earlier[reaction]


@inline
def _fire(e: Expansion, n: int, hashed: int) -> int:
    """Fire the nth enabled reaction, pack what it leads to, and undo it."""
    m, reaction = e.machine, e.reactions[e.edges + n]
    e.culprit = reaction
    if e.rates[e.edges + n] == math.inf or ready(m, m.effect, reaction) != FIRED:
        return ATTEND
    first, tallies, last = e.span[3 * reaction], e.span[3 * reaction + 1], e.span[3 * reaction + 2]
    for at in range(first, last):
        e.saved[at] = m.value[e.moved[at]]
    status = rewrite(m, m.effect, reaction)
    for at in range(first, last):
        cell = e.moved[at]
        e.saved[at], m.value[cell] = m.value[cell], e.saved[at]
    e.effort -= last - first
    if status == NOT_FINITE:
        return BAD_UPDATE
    if status == TOO_MANY:
        return OVERFLOW
    return _pack(e, n, hashed, first, tallies)


@inline
def _pack(e: Expansion, n: int, hashed: int, first: int, last: int) -> int:
    p, width = e.packing, e.packing.states.width
    for place in range(width):
        e.successor[n * width + place] = p.states.rows[e.state * width + place]
    node, depth = p.code[TAIL], 0
    for at in range(first, last):
        cell = e.moved[at]
        if e.saved[at] == e.machine.value[cell]:
            continue
        code, field = encode(p, cell, e.saved[at]), p.field_of[cell]
        if code == FULL:
            return LEVELS_FULL
        if field != TAIL or p.fields < MOST_FIELDS:
            if field == TAIL or code > p.mask[field]:
                e.culprit, e.wanted = cell, code
                return WIDEN
            hashed = _put(e, n, field, code, hashed)
            continue
        while node_cell(p, node) >= cell:
            e.stack[depth], e.stack[depth + 1] = node_cell(p, node), node_code(p, node)
            depth += 2 * int(node_cell(p, node) != cell)
            node = node_next(p, node)
        e.stack[depth], e.stack[depth + 1] = cell, code
        depth += 2 * int(code != 0)
    while depth > 0:
        depth -= 2
        e.effort -= 4
        node = prepend(p, e.stack[depth], e.stack[depth + 1], node)
        if node == FULL:
            return NODES_FULL
    if node != p.code[TAIL]:
        if node > p.mask[TAIL]:
            e.culprit, e.wanted = 0, node
            return WIDEN
        hashed = _put(e, n, TAIL, node, hashed)
    e.tag[n] = tag_of(hashed)
    prefetch(p.states.table, e.tag[n] >> p.states.shift)
    return PAUSED


@inline
def _put(e: Expansion, n: int, field: int, code: int, hashed: int) -> int:
    p = e.packing
    e.successor[n * p.states.width + p.place[field]] ^= (code ^ p.code[field]) << p.shift[field]
    return word(hashed + word(code - p.code[field]) * p.salt[field])


@inline
def _record(e: Expansion) -> bool:
    """Number the successors, and close the row."""
    states, start = e.packing.states, e.edges
    end, loops = start, 0
    for n in range(e.enabled):
        target = number(states, e.successor, n * states.width, e.tag[n])
        if target == FULL:
            return False
        rate, at = e.rates[start + n], end
        if e.merges:
            if target == e.state:
                loops = 1
                continue
            if start <= e.stamp[target & (STAMPS - 1)] < end:
                at = start
                while at < end and e.targets[at] != target:
                    at += 1
            e.stamp[target & (STAMPS - 1)] = at
        if at < end:
            e.rates[at] += rate
        else:
            e.targets[at], e.rates[at] = target, rate
            end += 1
    e.edges, e.ends[e.rows], e.loops[e.rows] = end, end, loops
    e.rows += 1
    return True


EXPAND = Native(expand, "the explorer")
