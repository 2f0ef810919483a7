"""Configurations as rows of words.

A configuration is how its species and weights differ from the first one's. Each difference is a *code*, 0 for
none. The first cells that ever change get a *field* of bits each, which widens as its codes grow. Any others
go in the *tail*, a sorted list whose nodes are shared, so a species costs nothing where it is absent.
"""

from array import array

import numpy as np

from rhocalc.exact.statespace.numbering import (
    FULL,
    Numbering,
    enlarge,
    number,
    numbering,
    reshape,
    rows_of,
    tag_of,
)
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import word
from rhocalc.native.struct import Bytes, Floats, Ints, Longs, Struct, Words, struct

MOST_FIELDS = 128
TAIL = 0  # the field that holds the first node of the tail
_BITS = 63
_LOW = 2**32 - 1


@struct
class Packing(Struct):
    states: Numbering
    nodes: Numbering  # (a cell above the next node, its code); node 0 ends a tail
    levels: Numbering  # the bits of each value that any weight has taken
    level: Floats  # the rows of `levels`, as floats

    # By cell.
    first: Floats  # its value in the first configuration
    is_weight: Bytes  # or else a trace or a counter: any cell whose code stands for a level, not a count
    field_of: Ints  # TAIL if it has no field of its own
    first_feed: Ints
    feed: Longs  # (sum cell, what one instance adds to it)

    # By field.
    fields: int
    cell: Ints
    place: Ints  # which word
    shift: Longs
    mask: Longs
    salt: Words  # a hash is the sum of codes times salts, and so survives widening
    code: Longs  # in the configuration that is loaded
    changed: Ints  # the fields that loading changes, and their codes before
    former: Longs

    pair: Longs  # a row to look up
    pair_as_floats: Floats


def packing() -> Packing:
    p = Packing(states=numbering(1), nodes=numbering(2), levels=numbering(1), first_feed=array("i", [0]))
    p.pair = np.zeros(2, np.int64)
    p.pair_as_floats = p.pair.view(float)
    enlarge(p.nodes)
    p.nodes.size = 1
    enlarge_levels(p)
    _add_field(p, 0)
    return p


def enlarge_levels(p: Packing) -> None:
    enlarge(p.levels)
    p.level = p.levels.rows.view(float)


@inline
def encode(p: Packing, cell: int, value: float) -> int:
    if not p.is_weight[cell]:
        return int(value) ^ int(p.first[cell])
    if value == p.first[cell]:
        return 0
    p.pair_as_floats[0] = value + 0.0  # -0.0 is 0.0
    found = number(p.levels, p.pair, 0, tag_of(p.pair[0]))
    return FULL if found == FULL else found + 1


@inline
def decode(p: Packing, cell: int, code: int) -> float:
    if not p.is_weight[cell]:
        return float(code ^ int(p.first[cell]))
    level: float = p.level[code - 1] if code != 0 else p.first[cell]
    return level


@inline
def node_cell(p: Packing, node: int) -> int:
    cell: int = p.nodes.rows[2 * node] >> 32
    return cell


@inline
def node_next(p: Packing, node: int) -> int:
    following: int = p.nodes.rows[2 * node] & _LOW
    return following


@inline
def node_code(p: Packing, node: int) -> int:
    code: int = p.nodes.rows[2 * node + 1]
    return code


@kernel
def prepend(p: Packing, cell: int, code: int, node: int) -> int:
    p.pair[0], p.pair[1] = cell << 32 | node, code
    return number(p.nodes, p.pair, 0, tag_of(word(word(p.pair[0]) * p.salt[TAIL] + word(code))))


@inline
def _assign(p: Packing, value: Floats, cell: int, code: int) -> None:
    level = decode(p, cell, code)
    for at in range(p.first_feed[cell], p.first_feed[cell + 1], 2):
        value[p.feed[at]] += (level - value[cell]) * p.feed[at + 1]
    value[cell] = level


@kernel
def _assign_tail(p: Packing, value: Floats, node: int, times: int) -> None:
    while node != 0:
        _assign(p, value, node_cell(p, node), times * node_code(p, node))
        node = node_next(p, node)


@inline
def load(p: Packing, value: Floats, state: int) -> int:
    """Take a machine's cells from the configuration that was last loaded to this one, and give its hash."""
    hashed, row, changed = word(0), state * p.states.width, 0
    for field in range(p.fields):  # with no branch, since which fields differ cannot be predicted
        code = (p.states.rows[row + p.place[field]] >> p.shift[field]) & p.mask[field]
        hashed = word(hashed + word(code) * p.salt[field])
        p.changed[changed], p.former[changed] = field, p.code[field]
        changed += int(code != p.code[field])
        p.code[field] = code
    for n in range(changed):
        field = p.changed[n]
        if field == TAIL:
            _assign_tail(p, value, p.former[n], 0)
            _assign_tail(p, value, p.code[TAIL], 1)
        else:
            _assign(p, value, p.cell[field], p.code[field])
    return hashed


def _add_field(p: Packing, cell: int) -> int:
    p.cell.append(cell)
    p.salt.append(pow(0x9E3779B97F4A7C15, p.fields + 1, 2**64 - 59) | 1)
    for column in (p.place, p.shift, p.mask, p.code, p.changed, p.former):
        column.append(0)
    p.fields += 1
    return p.fields - 1


def widen(p: Packing, cell: int, code: int) -> None:
    """Make room for a code in a cell's field. Cell 0, a constant, stands for the tail."""
    if cell and p.field_of[cell] == TAIL:
        p.field_of[cell] = _add_field(p, cell)
    field = p.field_of[cell]
    kept, bits = codes(p, field), code.bit_length() + 1
    place, start, size = p.place[field], p.shift[field], p.mask[field].bit_length()
    if size:  # take the field out, and close the gap
        words = rows_of(p.states)[:, place]
        words[:] = words & ((1 << start) - 1) | words >> (start + size) << start
        for other in range(p.fields):
            if p.place[other] == place and p.shift[other] > start:
                p.shift[other] -= size
    p.mask[field] = 0
    used = np.bincount(p.place, [mask.bit_length() for mask in p.mask], p.states.width + 1)
    place = int(np.argmax(used + bits <= _BITS))
    if place == p.states.width:
        reshape(p.states, place + 1)
    p.place[field], p.shift[field], p.mask[field] = place, int(used[place]), (1 << bits) - 1
    if size:
        rows_of(p.states)[:, place] |= kept << p.shift[field]


def codes(p: Packing, field: int, states: slice | Longs = slice(None)) -> Longs:
    """What a field holds in each of some states."""
    return (rows_of(p.states)[states, p.place[field]] >> p.shift[field]) & p.mask[field]
