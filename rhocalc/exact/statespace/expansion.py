"""Kernel: the edges out of each state in turn, by the sampler's own propensities and firings."""

import math

from rhocalc.engine.kernels.firing import ready, rewrite
from rhocalc.engine.kernels.machine import FIRED, NOT_FINITE, TOO_MANY, UNRESOLVED, Effect, Machine
from rhocalc.engine.kernels.propensity import propensity
from rhocalc.engine.kernels.underflow import SMALLEST, has_no_zero_factor
from rhocalc.exact.statespace.numbering import FULL, number, prefetch_row, tag_of
from rhocalc.exact.statespace.packing import (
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
from rhocalc.native.struct import Bytes, Floats, Ints, Longs, Record, Struct, struct

# Why the kernel returns. The state that it could not finish stays loaded, and the next call starts it again.
PAUSED, ATTEND, BAD_UPDATE, OVERFLOW, WIDEN, STATES_FULL, NODES_FULL, LEVELS_FULL = range(8)
STAMPS = 1024
GROUP = 32
SURVEYED = 1024  # the most reactions that one survey lists
_RECALLED = 256


class Span(Record):
    """Where in `moved` the cells of one reaction are. Reaction n has offset 3n of `spans`."""

    first: int
    first_sum: int
    last: int


class Version(Record):
    """A reaction as it was resolved under one set of assumptions. Its effect, factors and span follow."""

    previous: int


@struct
class Expansion(Struct):
    machine: Machine
    packing: Packing
    state: int  # the next to expand
    end: int  # the first not to expand
    merges: int  # whether to drop self loops, and add up the edges that share a target
    effort: int  # left before a pause
    subject: int  # the reaction or the cell that the kernel's request to Python is about
    wanted: int  # the code that did not fit
    started_timer: int  # whether some firing has reached an `after`, which the search then drops

    # Each reaction is anchored to one of its reactants, and is looked at only where that is present.
    last_anchored: Ints  # by cell: the last reaction anchored to it, or -1
    next_anchored: Ints  # by reaction: the next with the same anchor, or -1
    initial_anchors: Ints  # the anchors that are present in the first state
    initial_anchor_count: int
    later_anchors: Ints  # the other species that have a field
    later_anchor_count: int
    is_instant: Bytes  # by reaction
    instants: int
    spans: Ints
    moved: Ints  # the cells that a firing may change: species and weights, descending, and then sum cells
    moved_by: Floats

    # A body that reads weights has products for each of their values, and Python should work them out once.
    version: Ints  # by reaction, its latest in `versions`, or 0
    versions: Ints

    surveyed: int  # the first state that `survey` has not looked at
    unresolved: Ints  # the reactions that it found, perhaps with repeats

    # The successors that wait to be numbered.
    saved: Floats
    stack: Longs  # (cell, code) of the tail that is being rebuilt
    successor: Longs
    tag: Longs
    stamp: Ints  # by the low bits of a target, the last state with an edge to such a one

    # The rows found since Python last took them.
    rows: int
    most_rows: int
    edges: int
    most_edges: int  # there is room for one more group after these
    ends: Longs
    loops: Bytes  # whether a firing changes nothing
    vanishing: Bytes  # whether the row's edges are instant steps
    targets: Ints
    rates: Floats
    reactions: Ints


@kernel
def expand(e: Expansion) -> int:
    """Successors wait in a small group to be numbered, so that their trips to memory overlap."""
    p, status = e.packing, PAUSED
    while e.rows < e.most_rows and e.edges < e.most_edges and e.effort > 0:
        ahead, waiting, most = 0, 0, min(min(p.states.size, e.end) - e.state, e.most_rows - e.rows)
        if most <= 0:
            break
        while ahead < most and waiting < GROUP and status == PAUSED:
            state = e.state + ahead
            hashed = load(p, e.machine.value, state)
            end = _enable(e, e.edges + waiting) - e.edges
            if e.instants != 0:
                end = _prefer_instants(e, e.rows + ahead, e.edges + waiting, e.edges + end) - e.edges
            while waiting < end and status == PAUSED:
                status = _fire(e, state, waiting, hashed)
                waiting += 1
            e.ends[e.rows + ahead] = end
            ahead += int(status == PAUSED)
        if not _record(e, ahead):
            return STATES_FULL
        if status != PAUSED:
            break
    return status


@kernel
def survey(e: Expansion) -> int:
    """List the reactions that lack products and will fire in states still to expand. Give their number."""
    m, found, state = e.machine, 0, max(e.surveyed, e.state)
    while state < min(e.packing.states.size, e.end) and found < SURVEYED and e.effort > 0:
        load(e.packing, m.value, state)
        end = _enable(e, e.edges)
        if e.instants != 0:
            end = _prefer_instants(e, e.rows, e.edges, end)
        for at in range(e.edges, end):
            if found < SURVEYED and Effect(m.effect, 4 * e.reactions[at]).steps == UNRESOLVED:
                e.unresolved[found] = e.reactions[at]
                found += 1
        state += 1
    e.surveyed = state
    return found


@inline
def _enable(e: Expansion, end: int) -> int:
    """List the reactions of positive propensity from `end` on, and give the new end."""
    p = e.packing
    for n in range(e.initial_anchor_count):
        end = _enable_on(e, e.initial_anchors[n], end)
    for n in range(e.later_anchor_count):
        end = _enable_on(e, e.later_anchors[n], end)
    node = p.code[TAIL]
    while node != 0:
        if p.first[node_cell(p, node)] == 0:
            end = _enable_on(e, node_cell(p, node), end)
        node = node_next(p, node)
    e.effort -= e.initial_anchor_count + e.later_anchor_count
    return end


@inline
def _enable_on(e: Expansion, cell: int, end: int) -> int:
    reaction = e.last_anchored[cell] if e.machine.value[cell] != 0 else -1
    while reaction >= 0:
        if e.version[reaction] != 0:
            _recall(e, reaction)
        rate = propensity(e.machine, reaction)
        if rate == 0 and has_no_zero_factor(e.machine, reaction):
            rate = SMALLEST
        e.reactions[end], e.rates[end] = reaction, rate
        end += int(rate > 0)
        e.effort -= 1
        reaction = e.next_anchored[reaction]
    return end


@kernel
def _prefer_instants(e: Expansion, row: int, first: int, end: int) -> int:
    """If some of the listed reactions are instant, keep only those. Give the new end."""
    kept = first
    for at in range(first, end):
        if e.is_instant[e.reactions[at]]:
            e.reactions[kept], e.rates[kept] = e.reactions[at], e.rates[at]
            kept += 1
    e.vanishing[row] = int(kept > first)
    return kept if kept > first else end


@kernel
def _recall(e: Expansion, reaction: int) -> None:
    """Install a recent version of a reaction whose assumptions hold here, if there is one."""
    m, at = e.machine, e.version[reaction]
    for _ in range(_RECALLED):
        if at == 0 or ready(m, m.effect, reaction) == FIRED:
            break
        version = Version(e.versions, at)
        _copy(e.versions, version.end, m.effect, reaction, 4)
        _copy(e.versions, version.end + 4, m.factor, reaction, 4)
        _copy(e.versions, version.end + 8, e.spans, reaction, 3)
        at = version.previous
        e.effort -= 4


@inline
def _copy(source: Ints, at: int, rows: Ints, row: int, width: int) -> None:
    for n in range(width):
        rows[width * row + n] = source[at + n]


@inline
def _fire(e: Expansion, state: int, n: int, hashed: int) -> int:
    """Pack what the nth reaction of the group leads to."""
    m, reaction = e.machine, e.reactions[e.edges + n]
    e.subject = reaction
    if e.rates[e.edges + n] == math.inf or ready(m, m.effect, reaction) != FIRED:
        return ATTEND
    span = Span(e.spans, 3 * reaction)
    first, sums, last = span.first, span.first_sum, span.last
    if (
        Effect(m.effect, 4 * reaction).steps == 0
    ):  # it only adds to cells, so there is nothing to run and undo
        for at in range(first, sums):
            e.saved[at] = m.value[e.moved[at]] + e.moved_by[at]
    else:
        status = _try(e, reaction, first, last)
        if status in (NOT_FINITE, TOO_MANY):
            return BAD_UPDATE if status == NOT_FINITE else OVERFLOW
    e.effort -= last - first
    return _pack(e, state, n, hashed, first, sums)


@inline
def _try(e: Expansion, reaction: int, first: int, last: int) -> int:
    """Fire a reaction and undo it, leaving in `saved` the values that it led to."""
    m = e.machine
    for at in range(first, last):
        e.saved[at] = m.value[e.moved[at]]
    status = rewrite(m, m.effect, reaction)
    if m.timers != 0:
        m.timers, e.started_timer = 0, 1
    for at in range(first, last):
        cell = e.moved[at]
        e.saved[at], m.value[cell] = m.value[cell], e.saved[at]
    return status


@inline
def _pack(e: Expansion, state: int, n: int, hashed: int, first: int, last: int) -> int:
    p, width = e.packing, e.packing.states.width
    for place in range(width):
        e.successor[n * width + place] = p.states.rows[state * width + place]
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
                e.subject, e.wanted = cell, code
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
            e.subject, e.wanted = 0, node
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
def _record(e: Expansion, rows: int) -> bool:
    """Number the group's successors, and close its rows."""
    states, base, first = e.packing.states, e.edges, 0
    for n in range(e.ends[e.rows + rows - 1] if rows > 0 else 0):
        prefetch_row(states, e.tag[n])
    for _ in range(rows):
        start, end, last, loops = e.edges, e.edges, e.ends[e.rows], 0
        for n in range(first, last):
            target = number(states, e.successor, n * states.width, e.tag[n])
            if target == FULL:
                return False
            e.reactions[end] = e.reactions[base + n]
            if e.merges and target == e.state:
                loops = 1
            else:
                end = _add_edge(e, start, end, target, e.rates[base + n])
        e.edges, e.ends[e.rows], e.loops[e.rows], first = end, end, loops, last
        e.rows += 1
        e.state += 1
    return True


@inline
def _add_edge(e: Expansion, start: int, end: int, target: int, rate: float) -> int:
    stamp = target & (STAMPS - 1)
    if e.merges and e.stamp[stamp] == e.state:
        for at in range(start, end):
            if e.targets[at] == target:
                e.rates[at] += rate
                return end
    e.targets[end], e.rates[end], e.stamp[stamp] = target, rate, e.state
    return end + 1


EXPAND = Native(expand, "the explorer")
SURVEY = Native(survey, "the explorer of many distinct messages")
